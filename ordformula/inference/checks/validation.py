"""Internal validation: the bootstrap's optimism (Efron 1983; Harrell 2015, 5.3), or cross-validation."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data.survey import ReplicateDesign
from ordformula.errors import OrdformulaError, choose, collected_warnings, warn
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.data_summary import weights_of
from ordformula.fitted.model import FittedModel
from ordformula.inference.checks.bootstrap import has_one_maximum, reweighted
from ordformula.inference.checks.observed import predicted_shares
from ordformula.inference.checks.performance import by_measure
from ordformula.inference.checks.refusals import generator, require_count, require_levels, require_size
from ordformula.inference.checks.resampling import Resampler
from ordformula.inference.checks.scoring import Scored, measures_of
from ordformula.numerics.arrays import Floats, Ints
from ordformula.prediction.predictor import Predictor
from ordformula.progress import progress

_FOLDS = 10
_TOLERANCE = 1e-8  # of the Newton decrement, for each row; far below the error of resampling
_MOST_CELLS = 50_000_000
_UNBOUNDED = ("log_loss", "calibration_slope")  # under separation they depend on where the optimizer stopped

Measures = dict[str, float]


@np.errstate(all="ignore")
def validate(fit: Estimate, n: int, method: str, seed: Any) -> pd.DataFrame:
    n, rng = require_count(n, 2), generator(seed)
    is_bootstrap = choose("method of validation", method, ("bootstrap", "cv")) == "bootstrap"
    _check(fit, n, is_bootstrap)
    refits, names = _Refits(fit, is_bootstrap), measures_of(fit)
    apparent = refits.measures(refits.own, refits.weight, bool(fit.diagnosis.limits.any()))
    with collected_warnings():
        pairs = list((_bootstrap if is_bootstrap else _cross_validation)(refits, n, rng))
    if not pairs:
        raise OrdformulaError(f"Every resample failed. Most often: {refits.failures.most_common(1)[0][0]}")
    gaps = pd.DataFrame([{name: seen[name] - unseen[name] for name in names} for seen, unseen in pairs])
    gaps = gaps.where(np.isfinite(gaps))
    table = by_measure({"apparent": apparent, "optimism": gaps.mean()}, names)
    table["corrected"] = table["apparent"] - table["optimism"]
    table.attrs.update(method=method, unit=refits.source.unit, n=refits.count, failures=dict(refits.failures))
    if remarks := _remarks(refits, gaps, "resamples" if is_bootstrap else "repetitions"):
        warn(" ".join(remarks))
    return table


def _check(fit: Estimate, n: int, is_bootstrap: bool) -> None:
    require_levels(fit, "validate()")
    fit.require(Capability.ROWS, "validate()")
    remedy = "Hold some rows out, and give them to performance()."
    if isinstance(fit.dataset.survey, ReplicateDesign):
        raise OrdformulaError(f"validate() resamples PSUs, and replicate weights do not name them. {remedy}")
    if fit.layout.is_continuous:
        raise OrdformulaError(
            f"validate() needs every level in each resample, and {fit.spec.response.name!r} has "
            f"{fit.model.n_levels:,}. Group its values."
        )
    require_size(len(fit.rows.y), fit.model.n_levels, "validate()", remedy, _MOST_CELLS)
    if not is_bootstrap and n > _FOLDS and n % _FOLDS:
        raise OrdformulaError(
            f'With method="cv", n= counts the refits: up to {_FOLDS} folds, or a multiple of {_FOLDS} to '
            f"repeat them, not {n}."
        )


class _Refits:
    """Fits the model to resamples, and predicts all the rows as if their groups were new."""

    def __init__(self, fit: Estimate, is_bootstrap: bool) -> None:
        source = Resampler(fit, with_table=False)
        self.fit, self.source = fit, source.rescaled() if is_bootstrap else source
        self.rows, self.count, self.failures = source.rows, 0, Counter[str]()
        self.weight, self.own = weights_of(self.rows), self._shares(fit)
        self.tolerance = _TOLERANCE * len(self.rows.y)
        # A penalty's strength, like a shape, must be chosen again, which takes a new fit.
        reweights = self.rows is fit.rows and not fit.penalization and has_one_maximum(fit)
        self.design = fit.design_rows(self.rows.table) if reweights else None
        # By the score equations, a free model has a slope of 1 on its own rows.
        is_free = not (fit.held or fit.layout.nominal_columns) and fit.layout.structure is None
        self.own_slope = 1.0 if reweights and is_free and fit.basis.offset is None else None

    def predict(self, drawn: Ints) -> tuple[Floats, bool] | None:
        """The probabilities from a resample, and whether it is separated; None if it fails."""
        self.count += 1
        try:
            return self._predict(drawn)
        except OrdformulaError as error:
            self.failures[str(error)] += 1
            return None

    def measures(self, shares: Floats, weight: Floats, is_separated: bool) -> Measures:
        kept = weight > 0
        scored = Scored.of(self.fit, self.rows.y[kept], [(slice(None), shares[:, kept])])
        return _bounded(scored.measures(weight[kept]), is_separated)

    def _predict(self, drawn: Ints) -> tuple[Floats, bool]:
        fit, weights = self.fit, self.source.weights(drawn)
        if not np.bincount(self.rows.y, weights).all():
            name = fit.spec.response.name
            raise OrdformulaError(f"A level of {name!r} was absent from the resample. Merge rare levels.")
        if self.design is not None and (found := reweighted(fit, weights, self.tolerance)):
            shares = fit.model.probabilities(found.point.cuts(self.design).z, found.point.distribution)
            if shares.min() >= 0:
                return shares, False
        refit = fit.update(self.source.resample(drawn))
        if (refit.aliased & ~fit.aliased).any():
            raise OrdformulaError(
                "A level of a predictor was absent from the resample, or its columns were collinear. "
                "Merge rare levels of the predictors."
            )
        is_separated = bool(refit.diagnosis.limits.any())
        if not (refit.optimum.converged or is_separated or refit.optimum.touching is not None):
            raise OrdformulaError("The fit did not converge.")
        return self._shares(refit), is_separated

    def _shares(self, fit: FittedModel) -> Floats:
        return np.hstack([shares for _, shares in predicted_shares(Predictor.of(fit), self.rows.table)])


def _bounded(measures: Measures, is_separated: bool) -> Measures:
    return measures | dict.fromkeys(_UNBOUNDED, np.nan) if is_separated else measures


def _bootstrap(refits: _Refits, n: int, rng: np.random.Generator) -> Iterator[tuple[Measures, Measures]]:
    """Each refit's performance on its own resample, and on the original rows."""
    with closing(progress(range(n), "Validating")) as numbers:  # type: ignore[type-var]
        for _ in numbers:
            if found := refits.predict(drawn := refits.source.draw(rng)):
                scored = Scored.of(refits.fit, refits.rows.y, [(slice(None), found[0])])
                seen = scored.measures(refits.source.weights(drawn), refits.own_slope)
                yield seen, _bounded(scored.measures(refits.weight), found[1])


def _cross_validation(
    refits: _Refits, n: int, rng: np.random.Generator
) -> Iterator[tuple[Measures, Measures]]:
    """For each repetition, the fit's own performance and that of the held-out predictions, on the same rows.

    The folds' predictions are pooled, since one fold has too few rows for a slope.
    """
    fit, source = refits.fit, refits.source
    with closing(progress(range(max(1, n // _FOLDS)), "Validating")) as numbers:  # type: ignore[type-var]
        for _ in numbers:
            parts, is_separated = [], False
            for kept, held_out in source.folds(min(n, _FOLDS), rng):
                if found := refits.predict(kept):
                    rows = np.flatnonzero(held_out)
                    parts.append((rows, held_out[rows], found[0][:, rows]))
                    is_separated |= found[1]
            if parts:
                rows, weight, shares = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
                unseen = Scored.of(fit, refits.rows.y[rows], [(slice(None), shares)]).measures(weight)
                covered = np.bincount(rows, weight, len(refits.weight))
                yield refits.measures(refits.own, covered, False), _bounded(unseen, is_separated)


def _remarks(refits: _Refits, gaps: pd.DataFrame, rounds: str) -> list[str]:
    remarks, lacking = [], gaps.isna()
    if refits.failures:
        remarks.append(
            f"{refits.failures.total():,} of {refits.count:,} resamples failed and are left out. "
            f"Most often: {refits.failures.most_common(1)[0][0]}"
        )
    if names := " or ".join(gaps.columns[lacking.any()]):
        remarks.append(
            f"In {lacking.any(axis=1).sum():,} of {len(gaps):,} {rounds}, {names} had no finite value, as "
            "under separation. Its optimism comes from the others, and may be too small."
        )
    return remarks
