"""Adjusted means, and the contrasts between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordformula.data import Table
from ordformula.data.labels import as_text
from ordformula.document import Report, Section
from ordformula.errors import OrdformulaError, choose, listing
from ordformula.fitted.reference import critical_value
from ordformula.numerics.covariance import Covariance
from ordformula.prediction.averaging import averages, choose_measure
from ordformula.prediction.delta import Faults, Total
from ordformula.prediction.grid import crossed, replace_columns
from ordformula.prediction.multiplicity import ADJUSTMENTS, adjusted
from ordformula.prediction.nesting import Nesting
from ordformula.prediction.outputs import BY_LEVEL
from ordformula.prediction.sample import Sample
from ordformula.prediction.tables import labelled, wald_columns

MOST_PAIRS = 2_000_000
_TITLES = {
    "prob": "Adjusted probabilities",
    "cumulative": "Adjusted cumulative probabilities",
    "exceedance": "Adjusted exceedance probabilities",
    "mean": "Adjusted mean scores",
    "latent": "Adjusted latent means",
}


@dataclass(frozen=True, eq=False, repr=False)
class Means(Report):
    """Adjusted means, made by `Fit.means`.

    Attributes:
        table: A row for each combination of the variables' values (and each level, for probabilities).
        type: What was averaged.
        level: The confidence level of the intervals.
    """

    table: pd.DataFrame
    type: str
    level: float
    _names: list[str]
    _outputs: pd.Index | None
    _total: Total
    _covariance: Covariance
    _residual_df: float
    _remarks: list[str]

    @np.errstate(all="ignore")
    def pairs(self, adjust: str = "holm") -> pd.DataFrame:
        """The difference between every two means, each later one minus an earlier one.

        Args:
            adjust: "holm", "bonferroni", "tukey", "fdr" (Benjamini-Hochberg) or "none". The pairs at one
                response level are one family. Intervals are simultaneous unless this is "none": Tukey's
                under "tukey", and otherwise Bonferroni's.
        """
        choose("adjustment", adjust, ADJUSTMENTS)
        total = self._total
        n_means, n_outputs = total.value.shape
        if not 0 < (count := n_means * (n_means - 1) // 2 * n_outputs) <= MOST_PAIRS:
            raise OrdformulaError(
                f"pairs() makes from 1 to {MOST_PAIRS:,} comparisons, and these means give {count:,}. "
                "Choose the values to compare: means({name: [values]})."
            )
        earlier, later = np.triu_indices(n_means, 1)
        value = total.value[later] - total.value[earlier]
        error, tails, critical = np.empty(value.shape), np.empty(value.shape), np.empty(n_outputs)
        for output in range(n_outputs):
            gradient, known = total.gradient[:, output], total.has_error[:, output]
            gradient = np.where(known[:, None], gradient - gradient[known.argmax()], 0)  # what cancels, first
            matrix = self._covariance.of(gradient)
            variance = matrix[earlier, earlier] + matrix[later, later] - 2 * matrix[earlier, later]
            error[:, output] = np.where(known[earlier] & known[later], np.sqrt(variance.clip(0)), np.nan)
            statistics = value[:, output] / error[:, output]
            tails[:, output], critical[output] = adjusted(statistics, adjust, self.level, self._residual_df)
        names = np.array(self._names, dtype=object)
        contrasts = pd.DataFrame({"contrast": names[later] + " - " + names[earlier]})
        columns = wald_columns(value, error, critical, self._residual_df) | {"p_value": tails}
        return labelled([contrasts], self._outputs, columns)

    def sections(self) -> Sequence[Section]:
        """The table, with how it was averaged."""
        table = self.table.set_index(list(self.table.columns[:-4]))
        return [Section(_TITLES[self.type], table=table, remarks=self._remarks)]


@np.errstate(all="ignore")
def means(sample: Sample, variables: Any, type: str | None, weights: str, level: float, at: Any) -> Means:
    """See `Fit.means`."""
    fitted = sample.fitted
    default = "prob" if fitted.model.has_probabilities else "mean"
    kind = choose("type of mean", default if type is None else type, (*BY_LEVEL, "mean", "latent"))
    choose("value of weights=", weights, ("equal", "observed"))
    critical, faults = critical_value(level, fitted.residual_df), Faults()
    chosen = sample.chosen(variables)
    names = list(chosen)
    settings = crossed(
        {
            name: sample.few_values(name, f"Choose some: means({{{name!r}: [values]}})")
            if values is None
            else values
            for name, values in chosen.items()
        }
    )
    nominal = fitted.spec.nominal
    if kind == "latent" and nominal and (both := set(names) & set(nominal.variables)):
        raise OrdformulaError(
            f'{listing(sorted(both))} has nominal effects, which no latent mean shows. Use type="cumulative".'
        )
    observed = sample.observed('means(weights="observed")') if weights == "observed" else None
    nesting = Nesting.of(fitted.data_summary, names, observed)
    settings, within, shares_within = nesting.expand(settings, chosen)
    if observed:
        (table, shares), remarks = observed, ["Averaged over the sample."]
    else:
        table, remarks = _balanced(sample, list(within))
        shares = np.full(table.n_rows, 1 / table.n_rows)
    remarks += nesting.remarks()
    if fitted.spec.random:
        remarks.append("Averaged over the population of groups.")

    # Every setting with some of the rows: this shows how sharp the latent distributions can be.
    some = np.arange(max(table.n_rows, within.n_rows))
    probe = table.take(some % table.n_rows)
    probe = replace_columns(probe, within.take(some % within.n_rows))
    measure, outputs = choose_measure(fitted, kind, at, probe, min(table.n_rows, within.n_rows), faults)
    total, compared = (one.combined(shares_within) for one in averages(measure, table, shares, within))
    error = total.errors(measure.covariance)
    low, high = measure.limits(total.value, error, critical)
    faults.warn()
    cells = pd.DataFrame({name: sample.labels(name, settings[name]) for name in names})
    columns = {"estimate": total.value, "std_error": error, "conf_low": low, "conf_high": high}
    labels = [", ".join(map(as_text, row)) for row in cells.itertuples(index=False, name=None)]
    if kind == "latent":
        remarks.append("Measured from the mean of the thresholds.")
    remarks.append(f"Intervals are at {100 * level:g}% confidence.")
    return Means(
        labelled([cells], outputs, columns), kind, level,
        labels, outputs, compared, measure.covariance, fitted.residual_df, remarks,
    )  # fmt: skip


def _balanced(sample: Sample, chosen: list[str]) -> tuple[Table, list[str]]:
    """Every combination of the other factors, with covariates at their means; and the remarks that say so."""
    levels = {name: sample.levels(name) for name in sample.predictors if name not in chosen}
    factors = {name: values for name, values in levels.items() if values is not None}
    covariates = {name: sample.predictors[name].typical for name in levels if name not in factors}
    remarks = [f"Averaged with equal weights over the levels of {', '.join(factors)}."] if factors else []
    if covariates:
        held = ", ".join(f"{name} = {value[0]:.4g}" for name, value in covariates.items())
        remarks.append(f"Covariates are at their means: {held}.")
    return crossed({**factors, **covariates}), remarks
