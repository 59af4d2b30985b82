"""Tests that each term has the same effect at every threshold."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordformula.design.rows import Chunk
from ordformula.errors import OrdformulaError, choose, listing, warn
from ordformula.estimation.choices import MOST_UNBANDED_LEVELS
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.reference import JointTest
from ordformula.inference.checks.augmented import AugmentedModel, Score
from ordformula.inference.checks.brant import binary_differences
from ordformula.inference.checks.grouped import MOST_BANDS, bands
from ordformula.inference.checks.refusals import require_size
from ordformula.numerics.arrays import Floats
from ordformula.progress import progress

_MOST_PARAMETERS = 2_000
_MOST_LEVELS_IN_ORDER = 20  # keeping more thresholds from crossing is very slow
_FEW_LEVELS = 7  # with more, a departure at each threshold spreads the test's power too thinly
_FILLED = 10  # observations, in a level that can bear a departure of its own
# Brant's 5% test rejects about 5% + 30% * parameters / observations of true models, and too few where a
# level is rare.
_BRANT_OBSERVATIONS_A_PARAMETER = 50
_OVERALL = "overall"
_NO_TEST = JointTest(0.0, 0, math.inf)


@dataclass(frozen=True)
class _SharedEffects:
    """The location effects that were estimated, as well-conditioned combinations of the inner columns.

    Attributes:
        model: The fit's own, or that for its levels pooled.
        effects: The natural effects, in the rows, that a unit of each combination gives.
        terms: Each row of the result, with its own effects' positions.
    """

    model: AugmentedModel
    combinations: Floats
    effects: Floats
    terms: list[tuple[str, list[int]]]

    @classmethod
    def of(cls, model: AugmentedModel, with_margins: bool) -> "_SharedEffects":
        """`with_margins` gives an interaction the terms within it, without which its coding would matter."""
        fit = model.fit
        free = fit.estimated[fit.layout.location]
        natural = fit.basis.location.natural(np.eye(len(free)))
        combinations = np.linalg.qr(np.linalg.solve(natural, np.eye(len(free))[:, free]))[0]
        place = np.cumsum(free) - 1
        part, terms = fit.spec.location, []
        effects = {name: [place[at] for at in columns if free[at]] for name, columns in part.terms.items()}
        for name in filter(effects.__getitem__, effects):
            margins = [one for one in effects if with_margins and part.factors[one] < part.factors[name]]
            own = sorted(at for one in (name, *margins) for at in effects[one])
            terms.append((f"`{name}`" if name == _OVERALL else name, own))
        return cls(
            model, combinations, (natural @ combinations)[free], [*terms, (_OVERALL, list(range(free.sum())))]
        )

    def columns(self, directions: Floats) -> Callable[[Chunk], Floats]:
        point, combinations = self.model.fit.point, self.combinations @ directions
        return lambda chunk: point.location_block(chunk).times(combinations.T)

    def directions(self, own: list[int]) -> Floats:
        """Orthonormal columns: the combinations that change only these effects."""
        return np.linalg.qr(np.linalg.inv(self.effects)[:, own])[0]

    def augmented(self, directions: Floats) -> AugmentedModel:
        """The model in which the effects in these directions differ at each threshold after the first."""
        count = directions.shape[1]
        larger = self.model.adding("nominal", self.columns(directions), count)
        return larger.without(np.arange(count) * larger.problem.layout.n_thresholds)

    def scores(self, departures: Floats | None = None) -> tuple[Score, list[Floats]]:
        """The score of all the departures, and for each term the directions that change the model.

        Each column of `departures` is a pattern over the thresholds after the first; by default, any.
        """
        score = self.augmented(np.eye(len(self.effects))).score(expected=True)
        if departures is None:
            departures = np.eye(self.model.problem.layout.n_thresholds - 1)
        return score, [score.split(np.kron(self.directions(own), departures))[0] for _, own in self.terms]


@np.errstate(all="ignore")
def parallel_tests(fit: Estimate, method: str | None) -> pd.DataFrame:
    fit.require(Capability.SINGLE_LEVELS, "test_parallel()")
    if not fit.can(Capability.OTHER_MODELS):  # the scores of shrunken effects do not have a mean of 0
        fit.require(Capability.LIKELIHOOD_RATIO, "test_parallel()")
    if method is not None:
        return _table(fit, choose("method", method, _METHODS))
    if fit.model.n_levels > _FEW_LEVELS or fit.counts.min() < _FILLED:
        return _table(fit, "smooth")
    layout = fit.layout
    width = 1 + len(layout.nominal_columns) + fit.estimated[layout.location].sum()
    is_large = fit.counts.min() * layout.n_cuts >= _BRANT_OBSERVATIONS_A_PARAMETER * width
    is_large &= fit.nobs >= _BRANT_OBSERVATIONS_A_PARAMETER * width * layout.n_cuts
    if is_large and fit.can(Capability.LIKELIHOOD_RATIO):
        with suppress(OrdformulaError):  # another model, or a separated binary fit
            return _table(fit, "brant")
    return _table(fit, "score")


def _table(fit: Estimate, method: str) -> pd.DataFrame:
    model, layout = AugmentedModel.of(fit), fit.layout
    is_plain = layout.tridiagonal and layout.structure is None and not layout.nominal_columns
    pools = method == "smooth" and is_plain and fit.model.n_levels > MOST_BANDS
    _require_parallel_effects(fit, method, MOST_BANDS - 1 if pools else layout.n_cuts)
    tested = _SharedEffects.of(model.pooled(bands(fit.counts)) if pools else model, method != "brant")
    title, run = _METHODS[method]
    tests, names = list(run(tested)), pd.Index([name for name, _ in tested.terms], name="term")
    table = pd.DataFrame(tests, names, ["statistic", "df", "denominator_df"])
    if not table["df"].any():
        raise OrdformulaError(
            "There is nothing to test: the scale, shape or nominal terms already allow all that "
            "non-parallel effects would. Test the model without them."
        )
    table["p_value"] = [test.p_value for test in tests]
    if np.isinf(table["denominator_df"]).all():
        del table["denominator_df"]
    table.columns.name, table.attrs["method"] = title, method
    return table


def _require_parallel_effects(fit: Estimate, method: str, n_cuts: int) -> None:
    layout = fit.layout
    count = int(fit.estimated[layout.location].sum())
    refusals = [
        (layout.regression, f'model="{fit.model.name}" assumes no parallel effects. Fit an ordinal model.'),
        (layout.n_cuts < 2, "two levels have one threshold, so the effects are parallel by definition."),
        (not count, "the formula has no estimated effect that the thresholds share. Add a term."),
        (
            n_cuts >= MOST_UNBANDED_LEVELS or count * n_cuts > _MOST_PARAMETERS,
            f"{count:,} effects at each of {n_cuts:,} thresholds are too many: the limits are "
            f"{MOST_UNBANDED_LEVELS} levels and {_MOST_PARAMETERS:,} effects in all. "
            + ("Merge levels, or test fewer terms." if method == "smooth" else 'Use method="smooth".'),
        ),
        (
            method == "lr" and fit.model.windowed and layout.n_cuts >= _MOST_LEVELS_IN_ORDER,
            f'the likelihood ratio takes up to {_MOST_LEVELS_IN_ORDER} levels. Use method="score".',
        ),
        (
            not fit.diagnosis.converged,
            "the fit is not a finite maximum, as its summary explains. Merge sparse levels or drop the term.",
        ),
    ]
    for applies, reason in refusals:
        if applies:
            raise OrdformulaError(f"test_parallel() cannot run: {reason}")
    refit = 'Fit the term as nominal, with update(nominal="~ x"), and'
    fit.require(Capability.LIKELIHOOD, "test_parallel()", f"{refit} test its effects' equality with wald().")
    fit.require(Capability.INDEPENDENT_ROWS, "test_parallel()", f"{refit} compare the fits with anova().")
    if method == "lr":
        for capability in (Capability.LIKELIHOOD_RATIO, Capability.OTHER_MODELS):
            fit.require(capability, "A likelihood ratio", 'Use method="score" or "brant".')
    if fit.can(Capability.ROWS):
        require_size(fit.source.n_rows, count, "test_parallel()", "Test a sample, or fewer terms.")


def _brant(tested: _SharedEffects) -> Iterator[JointTest]:
    fit, count = tested.model.fit, len(tested.effects)
    differences, tests = binary_differences(fit, tested.columns(np.eye(count)), count)
    size = np.sqrt(np.abs(tests.information.diagonal()))
    if np.linalg.eigvalsh(np.nan_to_num(tests.information / size / size[:, None]))[0] < 1e-10:
        raise OrdformulaError(
            "Brant's test cannot run: the binary fits cross so far that their covariance is not valid. "
            'Use method="score".'
        )
    for _, own in tested.terms:
        contrasts = np.kron(np.eye(fit.layout.n_cuts - 1), np.linalg.qr(tested.effects[own].T)[0])
        yield tests.test(differences, contrasts)


def _score(tested: _SharedEffects, departures: Floats | None = None) -> Iterator[JointTest]:
    score, by_term = tested.scores(departures)
    return (score.tests.test(score.value, new) if new.size else _NO_TEST for new in by_term)


def _smooth(tested: _SharedEffects) -> Iterator[JointTest]:
    """Effects that are linear or quadratic in the share of the responses below the threshold."""
    counts, n_thresholds = tested.model.problem.counts, tested.model.problem.layout.n_thresholds
    below = (np.cumsum(counts) / counts.sum())[:n_thresholds]
    degree = np.clip(np.sum(counts >= _FILLED) - 2, 1, 2)
    return _score(tested, np.linalg.qr((below[1:, None] - below[0]) ** np.arange(1, degree + 1))[0])


def _likelihood_ratio(tested: _SharedEffects) -> Iterator[JointTest]:
    found: dict[tuple[int, ...], float] = {}  # a lone term is also the overall test
    touching, unconverged = [], []
    pairs = list(zip(tested.terms, tested.scores()[1], strict=True))
    for (name, own), new in progress(pairs, "Refitting"):
        if new.size and tuple(own) not in found:
            found[tuple(own)], optimum = tested.augmented(tested.directions(own)).refit()
            if optimum.touching is not None:
                touching.append(name)
            elif optimum.result.decrement > 1e-4:
                found[tuple(own)] = math.nan
                unconverged.append(name)
        yield JointTest(found.get(tuple(own), 0.0), new.shape[1], math.inf)
    if touching:
        warn(
            f"With non-parallel effects for {listing(touching)} the thresholds would cross, so the best fit "
            'in which they only touch was used, and the p-value is approximate. See method="score".'
        )
    if unconverged:
        warn(f'The non-parallel fit did not converge for {listing(unconverged)}. Use method="score".')


_METHODS: dict[str, tuple[str, Callable[[_SharedEffects], Iterator[JointTest]]]] = {
    "brant": ("Brant's test", _brant),
    "score": ("Score test", _score),
    "smooth": ("Smooth score test", _smooth),
    "lr": ("Likelihood ratio", _likelihood_ratio),
}
