"""A look for higher peaks where the objective is not concave.

Scale terms, heavy tails, and adjacent categories under any family but the logistic can all give several,
usually because one peak fits an outlying row and another gives it up. The search goes on for longer the
less the data determine the fit, and the more peaks it meets.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from ordformula.design.point import Point
from ordformula.estimation.crossing import crosses
from ordformula.estimation.objective import Likelihood, Optimizer
from ordformula.estimation.problem import Problem
from ordformula.estimation.profile_steps import maximize_jointly
from ordformula.estimation.starts import DEEPEST, ColdStart, random_starts, without_outliers
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.newton import Result

_GRID = np.linspace(-12, 12, 25)
_FEWEST, _WHEN_STUCK, _WHEN_VAGUE, _FOR_EACH_PEAK, _MOST = 4, 12, 48, 30, 210  # starts
_VAGUE = 0.8  # a variance in the solver's coordinates, which are of order one
_MOST_WORK = 20_000_000  # rows times parameters times starts
# Shares of the log-likelihood. Climbs from the depths are slow, and a large fit is seldom that wrong.
_DEEPEST_IN_SAMPLE, _LOWEST_START_IN_SAMPLE = 0.1, 2.0
_SAME = 2e-5  # climbs that end this close are on one peak
_PROMISING, _IRRELEVANT = 2.0, 10.0  # behind the highest


class LocalMaxima(NamedTuple):
    """What the search saw.

    Attributes:
        lead: The height of the peak above the next highest.
        is_rugged: Whether there were too many peaks to be confident that none is higher.
    """

    lead: float = np.inf
    is_multimodal: bool = False


def is_concave(problem: Problem, point: Point) -> bool:
    """At fixed powers and shapes."""
    if problem.layout.scale_columns:
        return False
    distribution = point.distribution
    if distribution.family.name == "logistic" or problem.likelihood is None:
        return True
    _, _, density, slope = distribution.tails(distribution.centre + distribution.spread * _GRID)
    log_concave = (np.diff(slope[density > 1e-12]) * distribution.spread < 1e-4).all()
    return bool(log_concave) and problem.model.name != "adjacent"


@dataclass
class _Search:
    """Climbs at each start's own powers and shapes; from any new peak that does well, in those too.

    Attributes:
        reached: For each value of the powers and shapes, each climb's peak, or NaN if it reached none.
        peaks: The heights of the peaks in all the parameters.
    """

    problem: Problem
    optimizer: Optimizer
    free: Bools
    cold: ColdStart
    best: Result
    is_sample: bool = False
    reached: dict[bytes, list[float]] = field(default_factory=lambda: defaultdict(list))
    peaks: list[float] = field(default_factory=list)

    def behind(self, height: float) -> float:
        """How far below the best, in units that grow with the data, as the valleys do."""
        return (self.best.value - height) / max(abs(self.best.value) / 60, 1)

    def visit(self, start: Floats) -> Result | None:
        """The climb from this start, if it found something new."""
        n_inner, parameters = self.problem.layout.n_inner, self.optimizer.parameters
        inner = self.free & parameters.is_inner
        cold = self.cold(start)  # a start that some row rules out is drawn in
        starts = [start, *(cold + share * (start - cold) for share in (0.4, 0.1))]
        if self.is_sample:
            lowest = (1 + _LOWEST_START_IN_SAMPLE) * self.best.value
            evaluate = self.optimizer.objective.evaluate
            starts = [next((x for x in starts if evaluate([parameters.point(x)])[0].value > lowest), cold)]
        rival = self.optimizer.maximize(starts, inner, 1e-6, iterations=40)
        if rival and not rival.converged and self.behind(rival.value) < _PROMISING:
            rival = self.optimizer.maximize([rival.x], inner, 1e-6, iterations=100)
        if rival is None or crosses(self.problem, parameters, rival):
            return None
        heights, behind = self.reached[start[n_inner:].tobytes()], self.behind(rival.value)
        is_new = not any(abs(self.behind(height) - behind) < _SAME for height in heights)
        heights.append(rival.value if rival.converged or behind > _IRRELEVANT else np.nan)
        is_promising = behind < (_PROMISING if rival.converged else 0)
        if is_new and is_promising and abs(behind) > _SAME / 4:
            top = maximize_jointly(self.optimizer, [rival.x], self.free) or rival
            if not crosses(self.problem, parameters, top):
                self._record(top)
        return rival if is_new else None

    def _record(self, top: Result) -> None:
        if top.value > self.best.value + _SAME / 2:
            self.best, top = top, self.best
        if top.converged and not top.diverging:
            self.peaks.append(top.value)

    def explore(self, n_rows: int, effort: float) -> list[Result]:
        """Visit scattered starts until a higher peak is unlikely. Returns the distinct climbs."""
        own = self.visit(self.best.x)
        row_weight = max(-self.best.value / (2 * n_rows), 1)  # counts sharpen the peaks, but merge none
        largest_variance = row_weight / max((own or self.best).factored.smallest_pivot, 1e-9)
        vagueness = 1 if self.problem.likelihood is None else min(largest_variance / _VAGUE, 1)
        least = max(effort * vagueness * _WHEN_VAGUE, _FEWEST)
        most = int(np.clip(_MOST_WORK / (n_rows * self.free.sum()), _FEWEST, _MOST))
        deepest = _DEEPEST_IN_SAMPLE if self.is_sample else DEEPEST
        starts = random_starts(self.optimizer, self.free, self.cold, lambda: self.best, deepest)
        found = [own]
        for count, start in enumerate(islice(starts, most), 1):
            found.append(self.visit(start))
            n_peaks = self.n_peaks()
            if count >= least and (n_peaks == 1 or count >= effort * _FOR_EACH_PEAK * n_peaks):
                break
            if count >= _WHEN_STUCK and not self.best.converged:  # it claims nothing that needs confirming
                break
        return [result for result in found if result and result.converged]

    def n_peaks(self) -> int:
        """The most at any one shape. Climbs that got nowhere count as one more."""
        counts = [1]
        for heights in self.reached.values():
            depths = np.sort(list(map(self.behind, heights)))
            steps = np.diff(depths[depths < _IRRELEVANT], prepend=-np.inf)
            counts.append(np.count_nonzero(steps > _SAME) + np.isnan(depths[-1]))
        return int(max(counts))

    def maxima(self) -> LocalMaxima:
        leads = [self.best.value - peak for peak in self.peaks if self.behind(peak) > 10 * _SAME]
        lead = min(leads, default=np.inf)
        return LocalMaxima(lead, self.n_peaks() > _MOST / _FOR_EACH_PEAK)


def highest_peak(
    problem: Problem, optimizer: Optimizer, best: Result, free: Bools, cold: ColdStart, effort: float
) -> tuple[Result, LocalMaxima]:
    """`effort` is the share of the usual number of starts to make."""
    search, pilot = _Search(problem, optimizer, free, cold, best), problem.pilot
    scout = optimizer.on(pilot) if pilot and isinstance(optimizer.objective, Likelihood) else None
    for start in without_outliers(
        scout if scout and problem.is_distributed else optimizer, free, cold(best.x)
    ):
        search.visit(start)
    inner = free & optimizer.parameters.is_inner
    if pilot and scout and (own := scout.maximize([best.x], inner, 1e-2, iterations=20)):
        # A large fit is searched further only if its sample has other peaks.
        trial = _Search(problem, scout, inner, cold, own, is_sample=True)
        for peak in trial.explore(pilot.n_rows, effort):
            if np.abs(peak.x - own.x).max() > 0.5:
                search.visit(peak.x)
        if trial.n_peaks() == 1 or problem.is_distributed:
            return search.best, search.maxima()._replace(is_multimodal=trial.maxima().is_multimodal)
    search.explore(problem.source.n_rows, effort)
    return search.best, search.maxima()
