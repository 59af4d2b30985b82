"""Predicted probabilities against observed levels: each row's losses, and the measures that they give."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ordformula.fitted.model import FittedModel
from ordformula.inference.checks.concordance import somers_d
from ordformula.inference.checks.recalibration import Recalibration
from ordformula.models.base import LikelihoodModel
from ordformula.numerics.arrays import Floats, Ints

LOSSES = ("log_loss", "brier", "ranked_probability", "accuracy", "mean_absolute_error")
MEASURES = (*LOSSES[:3], "c_index", "somers_d", *LOSSES[3:], "calibration_slope")
_NEED_ORDER = ("ranked_probability", "c_index", "somers_d", "mean_absolute_error")


def measures_of(fit: FittedModel) -> list[str]:
    """Those that mean something for this model."""
    lacking = () if fit.model.is_ordered or fit.model.n_levels == 2 else _NEED_ORDER
    has_link = isinstance(fit.model, LikelihoodModel)
    return [name for name in MEASURES[: None if has_link else -1] if name not in lacking]


def losses(shares: Floats, y: Ints, scores: Floats) -> Floats:
    """A row for each of `LOSSES`. `shares` is (level, row), and `scores` has a number for each level."""
    own = shares.take(y.astype(np.intp) * len(y) + np.arange(len(y)))
    cumulative = shares[:-1].cumsum(axis=0)
    median = (cumulative < 0.5 - 1e-9).sum(axis=0)
    cumulative -= np.arange(len(cumulative))[:, None] >= y
    ranked = np.einsum("jn,jn->n", cumulative, cumulative) / len(cumulative)
    brier = np.einsum("jn,jn->n", shares, shares) - 2 * own + 1
    return np.array(
        [-np.log(own), brier, ranked, shares.argmax(axis=0) == y, abs(scores[median] - scores[y])]
    )


def recalibration(fit: FittedModel, counts: Ints) -> Recalibration | None:
    """None for a model with no link."""
    model = fit.model
    return Recalibration.of(model, fit.distribution, counts) if isinstance(model, LikelihoodModel) else None


@dataclass(frozen=True, eq=False)
class Scored:
    """All that the measures need of some predictions. It grows with the rows, and not with the levels."""

    y: Ints
    losses: Floats
    mean_rank: Floats
    recalibration: Recalibration | None
    cuts: Floats

    @classmethod
    def of(cls, fit: FittedModel, y: Ints, blocks: Iterable[tuple[slice, Floats]]) -> "Scored":
        """From blocks of rows, in order, with their probabilities. The fit gives the scores and the link."""
        model, scores, parts = fit.model, fit.scores[fit.spec.response.occurs], []
        link = recalibration(fit, np.bincount(y, minlength=model.n_levels))
        for block, shares in blocks:
            cuts = link.predicted_cuts(shares, y[block]) if link else shares[:0]
            parts.append((losses(shares, y[block], scores), np.arange(len(shares)) @ shares, cuts))
        each, mean_rank, cuts = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return cls(y, each, mean_rank, link, cuts)

    def shift_from(self, other: "Scored", weight: Floats) -> Floats:
        """A column with the mean difference in the mean rank, and then in each slot's cut."""
        cuts = self.cuts - other.cuts
        if self.recalibration and self.recalibration.model.windowed:  # a cut stands in both slots
            cuts[:] = cuts.mean(axis=0)
        return np.vstack([self.mean_rank - other.mean_rank, cuts]) @ weight[:, None] / weight.sum()

    def less(self, shifts: Floats) -> "Scored":
        """With each row's column of `shift_from` taken away. The losses stay as they are."""
        return replace(self, mean_rank=self.mean_rank - shifts[0], cuts=self.cuts - shifts[1:])

    def measures(self, weight: Floats, slope: float | None = None) -> dict[str, float]:
        """Each of `MEASURES`, with any `slope` that is known. Weights of 0 must leave every level a row."""
        kept = slice(None) if weight.all() else np.flatnonzero(weight)
        y, weight = self.y[kept], weight[kept] / weight.max()
        d = somers_d(self.mean_rank[kept], y, weight)
        if slope is None:
            slope = self.recalibration.slope(self.cuts[:, kept], y, weight) if self.recalibration else np.nan
        means = dict(zip(LOSSES, self.losses[:, kept] @ weight / weight.sum(), strict=True))
        return means | {"c_index": (1 + d) / 2, "somers_d": d, "calibration_slope": slope}
