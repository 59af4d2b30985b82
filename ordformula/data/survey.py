"""A survey's design, read from the whole table before `subset=`, missing values or zero weights take rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordformula.data.frames import Frame
from ordformula.data.labels import label_warnings
from ordformula.data.missing import Values, read_without
from ordformula.data.schema import as_identifier, find_gaps
from ordformula.data.survey_columns import Survey, replicate_scales
from ordformula.data.table import Coded, as_coded, group_rows
from ordformula.data.weights import Roles, check_weights
from ordformula.errors import Note, OrdformulaError, listing
from ordformula.numerics.arrays import Floats, Ints

_ROWS_CHECKED = 2_000
_CERTAIN = 0.002  # a row that varies less was sure to be sampled, and is only recalibrated
_MOST_FACTOR = 1.25  # leaving out the smallest usual coefficient of Fay's, 0.3, gives 1 / 1.43


@dataclass(frozen=True, eq=False)
class StratifiedDesign:
    """PSUs drawn within strata, for a linearised covariance.

    A row's PSU is its `cluster` code, in `Observations` and in a `Chunk`. Only PSUs that have a fitted row
    have a code. The others still count in `n_psus`, each with a total score of zero.

    Attributes:
        stratum: The stratum of each PSU that has a code, as a position in `n_psus` and `fraction`.
        n_psus: Each stratum's number of PSUs in the whole table. A stratum may have no fitted row.
        fraction: The share of each stratum's PSUs that was sampled; 0 without `fpc=`.
        lonely: The rule for a stratum with one PSU: "centre" or "certainty". Under "raise", such a stratum
            is left only if its fraction is 1, and so adds no variance.
        notes: Warnings about the labels.
    """

    stratum: Ints
    n_psus: Ints
    fraction: Floats
    lonely: str = "raise"
    notes: tuple[Note, ...] = ()

    @property
    def df(self) -> int:
        """PSUs less strata."""
        return int(self.n_psus.sum()) - len(self.n_psus)

    def of_psus(self, numbers: Sequence[int]) -> "StratifiedDesign":
        """With codes for only these PSUs, in this order."""
        return replace(self, stratum=self.stratum[np.array(numbers)])


@dataclass(frozen=True, eq=False)
class ReplicateDesign:
    """Replicate weights. The covariance sums each one's scale times its squared departure from the estimate.

    The weights travel with the rows, as `replicates` in `Observations` and in a `Chunk`: a row's weight in
    the likelihood, times its entry in column r, is its weight in replicate r. That holds for merged rows too.

    Attributes:
        names: Each replicate's column.
        scales: Each replicate's scale.
        method: How they were made; None if the scales were given.
    """

    names: tuple[str, ...]
    scales: Floats
    method: str | None

    @property
    def df(self) -> int:
        """Replicates less one."""
        return len(self.names) - 1


SurveyDesign = StratifiedDesign | ReplicateDesign


def one_stratum(n_psus: int, n_fitted: int) -> StratifiedDesign:
    """The design of `sampling_weights=` with `cluster=`."""
    return StratifiedDesign(np.zeros(n_fitted, np.intp), np.array([n_psus]), np.zeros(1))


def count_clusters(frame: Frame, roles: Roles) -> int:
    """The clusters in all of a table's rows."""
    clusters = roles.read("cluster", frame)
    assert clusters is not None
    return int(as_coded(clusters).occurs().sum())


def read_psus(survey: Survey, frame: Frame, na_values: Mapping[str, Values]) -> tuple[Ints, StratifiedDesign]:
    """Each row's PSU, and the design with a code for every PSU. Repeated rows change nothing, given `psu`."""
    if not frame.n_rows:
        raise OrdformulaError("There are no rows to fit: the data is empty.")
    labels = {
        name: _labels(frame, name, na_values) for name in (survey.strata, survey.psu) if name is not None
    }
    strata = (
        Coded(np.zeros(frame.n_rows, np.intp), ("all",)) if survey.strata is None else labels[survey.strata]
    )
    psus = first = np.arange(frame.n_rows)
    if survey.psu is not None:
        psus, first = group_rows(labels.values(), frame.n_rows)
    stratum = strata.codes[first].astype(np.intp)
    n_psus = np.bincount(stratum)
    fraction = np.zeros(len(n_psus))
    if survey.fpc is not None:
        values = check_weights(read_without(frame, survey.fpc, na_values), f"The fpc {survey.fpc!r}", False)
        fraction = _sampled_fractions(survey.fpc, values, strata, n_psus)
    notes = tuple(note for name, column in labels.items() for note in label_warnings(name, column.levels))
    design = StratifiedDesign(stratum, n_psus, fraction, survey.lonely, notes)
    _check_lonely(design, strata.levels)
    return psus, design


def _labels(frame: Frame, name: str, na_values: Mapping[str, Values]) -> Coded:
    column = read_without(frame, name, na_values)
    if gaps := find_gaps({name: column})[0]:
        raise OrdformulaError(
            f"The survey's column {name!r} is missing in {gaps[name].sum():,} of the rows. Every row needs "
            "its place in the design, even if it is not fitted. Fill them in, or drop rows that were not "
            "in the sample."
        )
    return as_identifier(name, column)


def _sampled_fractions(name: str, values: Floats, strata: Coded, n_psus: Ints) -> Floats:
    given = np.empty(len(n_psus))
    given[strata.codes] = values
    if (varies := ~np.isclose(values, given[strata.codes], rtol=1e-6, atol=0)).any():
        raise OrdformulaError(
            f"The fpc {name!r} varies within the stratum {strata.levels[strata.codes[varies.argmax()]]!r}. "
            "Give each stratum one value: its number of PSUs in the population, or the fraction sampled."
        )
    if given.max() > 1 and (is_short := given < n_psus).any():
        at = is_short.argmax()
        raise OrdformulaError(
            f"The fpc {name!r} is {given[at]:g} in the stratum {strata.levels[at]!r}, whose sample has "
            f"{n_psus[at]:,} PSUs. Give all strata their numbers of PSUs in the population, or all their "
            "sampled fractions, from 0 to 1."
        )
    fraction = n_psus / given if given.max() > 1 else given
    if fraction.min() == 1:
        raise OrdformulaError(
            f"The fpc {name!r} says that every PSU of the population was sampled, so every standard error "
            "would be 0. Correct it, or leave out fpc=."
        )
    return fraction


def _check_lonely(design: StratifiedDesign, labels: tuple[Any, ...]) -> None:
    if not design.df:
        raise OrdformulaError(
            "No stratum of the survey has more than one PSU, so there is no variation between PSUs to "
            "estimate errors from. Check psu= and strata=."
        )
    lonely = np.flatnonzero((design.n_psus == 1) & (design.fraction < 1))
    if len(lonely) and design.lonely == "raise":
        raise OrdformulaError(
            f"Strata with only one PSU show no variance: {listing(labels[at] for at in lonely)}. "
            "If rows were removed, pass the whole table with subset=. Otherwise merge such strata with "
            'others, or give Survey() lonely="centre" (about the grand mean, which is conservative) or '
            'lonely="certainty" (they add no variance).'
        )


def scale_notes(design: ReplicateDesign, ratios: Floats) -> tuple[Note, ...]:
    """A warning if the method's scale does not suit the replicates, which have these ratios to the weights.

    Under every method, the replicates give the total of a single row a variance of about its square.
    """
    variances = np.square(ratios[:: 1 + len(ratios) // _ROWS_CHECKED] - 1) @ design.scales
    variances = variances[variances > _CERTAIN]
    if design.method is None or not len(variances):
        return ()
    if 1 / _MOST_FACTOR < (factor := float(np.sqrt(np.median(variances)))) < _MOST_FACTOR:
        return ()
    text = (
        f'The replicate weights do not suit method="{design.method}": standard errors will be about '
        f"{factor:.2g} times what they should be. Check the method, and for Fay's its fay=, in the survey's "
        "documentation. If they are right, as when the weights hold a finite-population correction, give "
        f"scale={design.scales[0]:.6g} in place of method=."
    )
    return (Note(text, is_warning=True),)


def replicate_design(survey: Survey, weight: float, replicate: float) -> ReplicateDesign:
    """`weight` and `replicate` are the mean full weight and the mean replicate weight, over many rows."""
    if 0.5 < replicate < 2 and not 0.5 < replicate / weight < 2:
        raise OrdformulaError(
            f"The replicate weights average {replicate:.3g}, and {survey.weights!r} {weight:.3g}, so "
            "they look like multipliers. replicates= takes full weights: multiply each by the weight."
        )
    return ReplicateDesign(tuple(survey.replicates or ()), replicate_scales(survey), survey.method)
