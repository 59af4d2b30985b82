"""Adjusted means, and the contrasts between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordformula.data import Table
from ordformula.data.labels import as_text
from ordformula.document import Report, Section
from ordformula.errors import OrdformulaError, choose, listing
from ordformula.fitted.reference import critical_value
from ordformula.prediction.averaging import averages, choose_measure
from ordformula.prediction.delta import Faults
from ordformula.prediction.estimates import Estimates
from ordformula.prediction.grid import crossed, replace_columns
from ordformula.prediction.multiplicity import ADJUSTMENTS
from ordformula.prediction.nesting import Nesting
from ordformula.prediction.outputs import BY_LEVEL
from ordformula.prediction.sample import Sample
from ordformula.prediction.tables import labelled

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
    _estimates: Estimates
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
        n_means = len(self._names)
        n_outputs = len(self.table) // n_means
        if not 0 < (count := n_means * (n_means - 1) // 2 * n_outputs) <= MOST_PAIRS:
            raise OrdformulaError(
                f"pairs() makes from 1 to {MOST_PAIRS:,} comparisons, and these means give {count:,}. "
                "Choose the values to compare: means({name: [values]})."
            )
        earlier, later = np.triu_indices(n_means, 1)
        identity = sparse.eye_array(n_means, format="csr")
        families = [
            self._estimates.take(np.arange(n_means) * n_outputs + output)
            .combined(identity[later] - identity[earlier])
            .tests(self.level, adjust=adjust)
            for output in range(n_outputs)
        ]
        names = np.array(self._names, dtype=object)
        contrasts = pd.DataFrame({"contrast": names[later] + " - " + names[earlier]})
        columns = {name: np.transpose([one[name] for one in families]) for name in families[0]}
        return labelled([contrasts], self._outputs, columns)

    def sections(self) -> Sequence[Section]:
        """The table, with how it was averaged."""
        table = self.table.set_index(list(self.table.columns[: self.table.columns.get_loc("estimate")]))
        return [Section(_TITLES[self.type], table=table, remarks=self._remarks)]


@np.errstate(all="ignore")
def means(sample: Sample, variables: Any, type: str | None, weights: str, level: float, at: Any) -> Means:
    """See `Fit.means`."""
    fitted = sample.fitted
    default = "prob" if fitted.model.has_probabilities else "mean"
    kind = choose("type of mean", default if type is None else type, (*BY_LEVEL, "mean", "latent"))
    choose("value of weights=", weights, ("equal", "observed"))
    critical_value(level)
    faults = Faults()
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
    shown, compared = (
        replace(
            total.combined(shares_within).estimates(measure.covariance, fitted.reference, measure.scale),
            invariant=sample.invariant if kind == "latent" else None,
        )
        for total in averages(measure, table, shares, within)
    )
    faults.warn()
    cells = pd.DataFrame({name: sample.labels(name, settings[name]) for name in names})
    columns = shown.intervals(level)
    labels = [", ".join(map(as_text, row)) for row in cells.itertuples(index=False, name=None)]
    if kind == "latent":
        remarks.append("Measured from the mean of the thresholds.")
    remarks.append(f"Intervals are at {100 * level:g}% confidence.")
    return Means(labelled([cells], outputs, columns), kind, level, labels, outputs, compared, remarks)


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
