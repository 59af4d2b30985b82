"""The table of populations by levels, and the response functions that it gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ordformula.errors import OrdformulaError, listing
from ordformula.families.base import Distribution
from ordformula.formula import Dataset
from ordformula.models.base import LikelihoodModel, Model
from ordformula.numerics.arrays import Bools, Floats, Ints

MOST_ENTRIES = 50_000_000  # of the response functions' covariance
_MOST_NAMED = 6
_SMALLEST_SHARE = 1e-10  # below it, inverting the covariance leaves fewer than six digits


@dataclass(frozen=True, eq=False)
class Populations:
    """The rows of the table.

    Attributes:
        codes: The population of each of the dataset's rows.
        labels: A row for each population.
        counts: A row for each level and a column for each population, without `add`.
    """

    codes: Ints
    labels: pd.DataFrame
    counts: Floats

    @classmethod
    def of(cls, dataset: Dataset, model: Model) -> "Populations":
        rows, (codes, labels) = dataset.rows, dataset.populations()
        _refuse_single_rows(np.bincount(codes, rows.frequency), labels, model)
        if len(labels) * model.n_levels * model.n_cuts > MOST_ENTRIES:
            raise OrdformulaError(
                f"{len(labels):,} populations with {model.n_levels} levels are past the limit of weighted "
                f"least squares, {MOST_ENTRIES:,} for populations times levels times response functions. "
                f"Merge levels, or use {by_likelihood(model)}."
            )
        cells = rows.y.astype(np.intp) * len(labels) + codes
        counts = np.bincount(cells, rows.frequency, model.n_levels * len(labels))
        return cls(codes, labels, counts.reshape(model.n_levels, -1).astype(float))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> Floats:
        return self.counts.sum(axis=0)

    @property
    def keys(self) -> pd.DataFrame:
        """The labels, or a number for each population if there are no predictors."""
        return self.labels if self.labels.shape[1] else pd.DataFrame({"population": range(1, len(self) + 1)})

    def name(self, population: int) -> str:
        values = ", ".join(f"{name}={column.iloc[population]}" for name, column in self.labels.items())
        return values or f"population {population + 1}"

    def names(self, chosen: Bools) -> str:
        """Some populations, for a message."""
        found = np.flatnonzero(chosen)
        return _joined([self.name(at) for at in found[:_MOST_NAMED]], len(found))

    def cell_names(self, chosen: Bools, levels: tuple[str, ...]) -> str:
        """Some cells, for a message."""
        found = np.argwhere(chosen.T)
        names = [f"{levels[level]!r} at {self.name(at)}" for at, level in found[:_MOST_NAMED]]
        return _joined(names, len(found))


def _joined(names: list[str], total: int) -> str:
    return "; ".join(names) + (f"; and {total - len(names):,} more" if total > len(names) else "")


def by_likelihood(model: Model) -> str:
    """The options that a message offers instead. The linear models have no likelihood of their own."""
    nearest = f'model="{"multinomial" if model.has_probabilities else "cumulative"}" with '
    return ("" if isinstance(model, LikelihoodModel) else nearest) + 'method="ml"'


def _refuse_single_rows(sizes: Floats, labels: pd.DataFrame, model: Model) -> None:
    """Even with add=, which would then supply most of the data."""
    if 2 * (single := int((sizes == 1).sum())) > len(sizes):
        finest = [labels.nunique().idxmax()] if len(labels.columns) else ["each row"]
        raise OrdformulaError(
            f"Weighted least squares needs proportions, but {single:,} of the {len(sizes):,} populations "
            f"have a single observation, as with a continuous predictor. Group the values of "
            f"{listing(finest)}, or use {by_likelihood(model)}."
        )


def ratios_and_influence(model: Model, counts: Floats, distribution: Distribution) -> tuple[Floats, Floats]:
    """The response functions before the family's quantile, and how one more answer would move each.

    The influence is by function, level and population. Neither result depends on the family.
    """
    levels, sizes = np.eye(model.n_levels), counts.sum(axis=0)
    if not isinstance(model, LikelihoodModel):
        ratios = model.link(counts / sizes, distribution)
        return ratios, (model.link(levels, distribution)[:, :, None] - ratios[:, None]) / sizes
    (below, above), (in_below, in_above) = model.odds(counts), model.odds(levels)
    total = below + above
    influence = in_below[:, :, None] * (above / total**2)[:, None]
    influence -= in_above[:, :, None] * (below / total**2)[:, None]
    return below / total, influence


def refuse_empty_cells(
    populations: Populations, model: Model, add: float, scores: Floats, levels: tuple[str, ...]
) -> None:
    """A full set of functions needs every cell. A mean needs only two different scores."""
    empty = populations.counts + add < _SMALLEST_SHARE * populations.sizes
    consequence = "make a response function infinite or its covariance singular"
    if not model.has_probabilities:
        scores = scores[:, None]
        empty &= np.where(empty, np.inf, scores).min(axis=0) == np.where(empty, -np.inf, scores).max(axis=0)
        consequence = "leave a population's mean with no variance"
    elif not isinstance(model, LikelihoodModel):
        consequence = "make the proportions' covariance singular"
    if not empty.any():
        return
    remedy = "Use add=0.5 to add a half to every cell"
    if add or populations.counts[empty].any():
        remedy = f"A share under {_SMALLEST_SHARE:g} is lost in rounding, so use a larger add="
    raise OrdformulaError(
        f"These empty cells {consequence}: {populations.cell_names(empty, levels)}. "
        f"{remedy}, merge levels, or use {by_likelihood(model)}."
    )
