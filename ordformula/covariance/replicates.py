"""The covariance from a survey's replicate weights: a refit for each, on the one encoded design."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse

from ordformula.covariance.base import Scores, ScoreTests, Variance
from ordformula.covariance.leverage import corrected
from ordformula.covariance.sandwich import PSEUDO_LIKELIHOOD, in_working_coordinates, require_variance
from ordformula.data.survey import ReplicateDesign
from ordformula.design.rows import Chunk
from ordformula.design.source import Source, add, collect
from ordformula.errors import Note, OrdformulaError, listing
from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.problem import Problem
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.diagnosis import Diagnosis
from ordformula.fitted.sandwich_reference import AdjustedWald
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.covariance import Replicated
from ordformula.optimize.outer import maximize_jointly
from ordformula.optimize.settings import SETTINGS
from ordformula.progress import progress

T = TypeVar("T")

_TOLERANCE = 1e-6  # for the Newton decrement; the step that follows leaves about 1e-7 standard errors
_LEAST_RATIO = 1e-5  # keeps every value of a continuous response, and so every threshold, in each replicate
_METHODS = {"brr": "balanced repeated", "jk1": "jackknife", "sdr": "successive-difference"}


@dataclass(frozen=True, eq=False)
class Replication:
    """The sum over replicates of each one's scale times its squared departure from the estimate."""

    design: ReplicateDesign

    name: ClassVar[str] = "replicates"
    lacks: ClassVar[Mapping[Capability, str]] = {
        **PSEUDO_LIKELIHOOD,
        Capability.RESAMPLING: "would ignore the survey's design. The fit's own errors and intervals already "
        "come from its replicate weights.",
    }

    def variance(self, optimum: Optimum, diagnosis: Diagnosis) -> Variance:
        estimator, regular, parameters = optimum.estimator, diagnosis.regular, optimum.parameters
        problem, information = estimator.problem, estimator.information(optimum, regular)
        ranges = problem.model.ranges
        n_responses = problem.model.n_levels if ranges is None else len(ranges.low)
        changes, counts = problem.source.total(
            partial(_changes_and_counts, estimator.scores(optimum, regular), n_responses)
        )
        if ranges is not None:
            counts = np.column_stack([ranges.totals(np.arange(n_responses), one) for one in counts.T])
        steps = np.zeros((len(regular), len(changes)))
        scores = in_working_coordinates(optimum, changes)[regular]
        require_variance(information, diagnosis, scores * np.sqrt(self.design.scales))
        steps[regular] = information.solve(scores)
        refits = [
            _refit(optimum, regular, at, steps[:, at], counts[:, at])
            for at in progress(range(len(changes)), "Replicates")
        ]
        scales, notes = self._scales(refits)
        points = [x for x in refits if not isinstance(x, str)]
        unit = np.sqrt(scales[[not isinstance(x, str) for x in refits]])
        root = np.where(regular[:, None], (np.array(points) - optimum.x).T * unit, 0)
        root = root if information.definite else root * np.nan
        variance = corrected(root, len(points) - 1, optimum, regular, information, _Patterns(scales))
        if problem.layout.scale_columns and parameters.is_inner[regular].all():
            # With a shape or a power, the natural parameters are too far from normal for their squares.
            natural = parameters.natural_directions(optimum.x, optimum.point, variance.covariance.root)
            departures = np.array([parameters.natural(x) for x in points]) - parameters.natural(optimum.x)
            natural[:, : len(points)] = departures.T * unit
            variance = variance._replace(covariance=Replicated(variance.covariance.root, natural=natural))
        return variance._replace(notes=notes)

    def score_tests(self, problem: Problem, scores: Scores, information: Floats) -> ScoreTests:
        root = problem.source.total(partial(_changes, scores)).T * np.sqrt(self.design.scales)
        return ScoreTests(information, root, AdjustedWald(self.design.df))

    def describe(self, estimator: Estimator, design: str) -> str:
        method = _METHODS.get(self.design.method or "", self.design.method)
        return f"from a survey's {len(self.design.names):,} {f'{method} ' if method else ''}replicates"

    def _scales(self, refits: list[Floats | str]) -> tuple[Floats, tuple[Note, ...]]:
        """With the share of the replicates that failed spread over the others, and a warning of them."""
        failed = np.array([isinstance(one, str) for one in refits])
        if not failed.any():
            return self.design.scales, ()
        by_cause: dict[str, list[str]] = {}
        for name, cause in zip(self.design.names, refits, strict=True):
            if isinstance(cause, str):
                by_cause.setdefault(cause, []).append(name)
        causes = "; ".join(f"{cause} in {listing(names)}" for cause, names in by_cause.items())
        text = f"{failed.sum():,} of the {len(failed):,} replicates have no estimate: {causes}."
        remedy = "Merge rare levels, or drop the terms that rest on few rows."
        if 2 * failed.sum() >= len(failed):
            raise OrdformulaError(f"{text} Too few are left for a covariance. {remedy}")
        scales = np.where(failed, 0, self.design.scales)
        text += f" The covariance comes from the others, scaled up, and so may be too small. {remedy}"
        return scales * self.design.scales.sum() / scales.sum(), (Note(text, is_warning=True),)


def _refit(optimum: Optimum, regular: Bools, replicate: int, step: Floats, counts: Floats) -> Floats | str:
    """A replicate's solution, from the linear prediction of it; or why it has none."""
    problem = optimum.estimator.problem
    least = _LEAST_RATIO * problem.layout.is_continuous
    if not (least or counts.all()):
        return "a level of the response has no weight"
    change = partial(_in_replicate, replicate, least)
    source = collect(problem.source, change) if problem.in_memory else _Changed(problem.source, change)
    optimizer, tolerance = optimum.optimizer.over(source), max(_TOLERANCE, problem.tolerance)
    assert optimizer is not None
    starts = [np.clip(optimum.x + step, *optimizer.bounds), optimum.x]
    found = maximize_jointly(replace(optimizer, tolerance=tolerance), starts, regular)
    if found and found.is_regular and not optimizer.crosses(found.x):
        return found.x
    problem = replace(problem, source=source, counts=counts + least * problem.counts, pilot=None)
    try:
        again = replace(optimum.estimator, problem=problem).fit(optimum.parameters.held, search=False)
    except OrdformulaError:
        return "the fit does not converge"
    if (again.free != optimum.free).any() or again.result.factored.smallest_pivot < SETTINGS.no_curvature:
        return "the data are separated or an effect is undetermined"
    if not again.converged:
        return "the fit does not converge"
    return found.x if optimum.separation and found else again.x


def _in_replicate(replicate: int, least: float, chunk: Chunk) -> Chunk:
    assert chunk.replicates is not None
    weights = chunk.weights * np.maximum(chunk.replicates[:, replicate], least)
    return replace(chunk, replicates=None).reweighted(weights)


def _changes(scores: Scores, chunk: Chunk) -> Floats:
    """A row for each replicate: how its weights change the total score."""
    assert chunk.replicates is not None
    weighted = scores(chunk) * chunk.weights[:, None]
    return chunk.replicates.T @ weighted - weighted.sum(axis=0)


def _changes_and_counts(scores: Scores, n_levels: int, chunk: Chunk) -> tuple[Floats, Floats]:
    by_level = sparse.csc_array((chunk.weights, chunk.y, np.arange(len(chunk) + 1)), (n_levels, len(chunk)))
    return _changes(scores, chunk), by_level @ chunk.replicates


@dataclass(frozen=True)
class _Changed:
    """A source whose chunks are changed where they are stored, and may be left with no rows."""

    source: Source
    change: Callable[[Chunk], Chunk]

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    def total(self, function: Callable[[Chunk], T]) -> T:
        return self.source.total(partial(_unless_empty, function, self.change)).value


@dataclass
class _Optional:
    value: Any

    def __iadd__(self, other: "_Optional") -> "_Optional":
        if self.value is None or other.value is None:
            return other if self.value is None else self
        return _Optional(add(self.value, other.value))


def _unless_empty(
    function: Callable[[Chunk], Any], change: Callable[[Chunk], Chunk], chunk: Chunk
) -> _Optional:
    return _Optional(function(changed) if len(changed := change(chunk)) else None)


@dataclass(frozen=True, eq=False)
class _Patterns:
    """Rows that every replicate reweights alike are one cluster, so the PSUs need not be known."""

    scales: Floats

    is_linearised = False
    fewest = 1

    def keys(self, chunk: Chunk) -> Floats:
        assert chunk.replicates is not None
        return chunk.replicates.round(2)  # published weights are rounded

    def form(self, keys: Floats) -> Floats:
        return (keys - 1) * self.scales @ (keys - 1).T
