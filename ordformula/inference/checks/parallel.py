"""Tests that each term has the same effect at every threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordformula.design.rows import Chunk
from ordformula.errors import OrdformulaError, choose, listing, warn
from ordformula.estimation.choices import MOST_UNBANDED_LEVELS
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import p_value
from ordformula.inference.checks.augmented import AugmentedModel, Score
from ordformula.inference.checks.brant import binary_effects
from ordformula.inference.checks.refusals import require_size
from ordformula.numerics.arrays import Floats
from ordformula.progress import progress

_MOST_PARAMETERS = 2_000
_MOST_LEVELS_IN_ORDER = 20  # keeping more thresholds from crossing is very slow
_BRANT_OBSERVATIONS_A_PARAMETER = 25
_OVERALL = "overall"

Statistic = tuple[float, int]


@dataclass(frozen=True)
class _SharedEffects:
    """The location effects that were estimated, as well-conditioned combinations of the inner columns.

    Attributes:
        effects: The natural effects, in the rows, that a unit of each combination gives.
        terms: Each row of the result, with its own effects' positions.
    """

    fit: Estimate
    combinations: Floats
    effects: Floats
    terms: list[tuple[str, list[int]]]

    @classmethod
    def of(cls, fit: Estimate, with_margins: bool) -> "_SharedEffects":
        """`with_margins` gives an interaction the terms within it, without which its coding would matter."""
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
            fit, combinations, (natural @ combinations)[free], [*terms, (_OVERALL, list(range(free.sum())))]
        )

    def columns(self, chunk: Chunk) -> Floats:
        return self.fit.point.location_block(chunk).times(self.combinations.T)

    def directions(self, own: list[int]) -> Floats:
        """Orthonormal columns: the combinations that change only these effects."""
        return np.linalg.qr(np.linalg.inv(self.effects)[:, own])[0]

    def augmented(self, directions: Floats) -> AugmentedModel:
        """The model in which the effects in these directions differ at each threshold after the first."""
        count, n_thresholds = directions.shape[1], self.fit.layout.n_thresholds
        larger = AugmentedModel.of(
            self.fit, "nominal", lambda chunk: directions.T @ self.columns(chunk), count
        )
        return larger.without(np.arange(count) * n_thresholds)

    def scores(self) -> tuple[Score, list[Floats]]:
        """The score of all the departures, and for each term the directions that change the model."""
        score = self.augmented(np.eye(len(self.effects))).score(expected=True)
        later = np.eye(self.fit.layout.n_thresholds - 1)
        return score, [score.split(np.kron(self.directions(own), later))[0] for _, own in self.terms]


@np.errstate(all="ignore")
def parallel_tests(fit: Estimate, method: str) -> pd.DataFrame:
    fit.require(Capability.SINGLE_LEVELS, "test_parallel()")
    methods = {"brant": _brant, "score": _score, "lr": _likelihood_ratio}
    choose("method", method, methods)
    _require_parallel_effects(fit, method)
    tested = _SharedEffects.of(fit, with_margins=method != "brant")
    names = pd.Index([name for name, _ in tested.terms], name="term")
    table = pd.DataFrame(list(methods[method](tested)), names, ["statistic", "df"])
    if not table["df"].any():
        raise OrdformulaError(
            "There is nothing to test: the scale, shape or nominal terms already allow all that "
            "non-parallel effects would. Test the model without them."
        )
    # A sandwich makes a Wald statistic too large, but not a score statistic.
    residual_df = fit.residual_df if method == "brant" else math.inf
    table["p_value"] = p_value(table["statistic"], table["df"], residual_df)
    if method == "brant" and (table["p_value"] < 0.05).any():
        _warn_of_small_sample(fit, len(tested.effects))
    return table


def _warn_of_small_sample(fit: FittedModel, n_effects: int) -> None:
    """In simulation Brant's 5% test rejects about 5% + 30% * parameters / observations of true models."""
    layout = fit.layout
    n_parameters = layout.n_cuts * (1 + len(layout.nominal_columns) + n_effects)
    if fit.nobs < _BRANT_OBSERVATIONS_A_PARAMETER * n_parameters:
        warn(
            f"Brant's test rejects too often in a small sample, and its binary fits have {n_parameters:,} "
            f'parameters for {fit.nobs:,.0f} observations. Confirm it with method="score".'
        )


def _require_parallel_effects(fit: Estimate, method: str) -> None:
    layout = fit.layout
    count = int(fit.estimated[layout.location].sum())
    refusals = [
        (layout.regression, f'model="{fit.model.name}" assumes no parallel effects. Fit an ordinal model.'),
        (layout.n_cuts < 2, "two levels have one threshold, so the effects are parallel by definition."),
        (not count, "the formula has no estimated effect that the thresholds share. Add a term."),
        (
            layout.n_cuts >= MOST_UNBANDED_LEVELS or count * layout.n_cuts > _MOST_PARAMETERS,
            f"{count:,} effects at each of {layout.n_cuts:,} thresholds are too many: the limits are "
            f"{MOST_UNBANDED_LEVELS} levels and {_MOST_PARAMETERS:,} effects in all. Merge levels.",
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
        fit.require(Capability.LIKELIHOOD_RATIO, "A likelihood ratio", 'Use method="score" or "brant".')
    fit.require(Capability.ROWS, "test_parallel()")
    require_size(fit.source.n_rows, count, "test_parallel()", "Test a sample, or fewer terms.")


def _brant(tested: _SharedEffects) -> Iterator[Statistic]:
    effects, covariance = binary_effects(tested.fit, tested.columns)
    differences = np.diff(np.eye(len(effects)), axis=0)
    for name, own in tested.terms:
        contrasts = np.kron(differences, np.linalg.qr(tested.effects[own].T)[0].T)
        yield _quadratic_form(contrasts @ effects.ravel(), contrasts @ covariance @ contrasts.T, name, tested)


def _score(tested: _SharedEffects) -> Iterator[Statistic]:
    score, by_term = tested.scores()
    for (name, _), directions in zip(tested.terms, by_term, strict=True):
        yield _quadratic_form(
            score.value @ directions, directions.T @ score.variance @ directions, name, tested
        )


def _likelihood_ratio(tested: _SharedEffects) -> Iterator[Statistic]:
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
        yield found.get(tuple(own), 0.0), new.shape[1]
    if touching:
        warn(
            f"With non-parallel effects for {listing(touching)} the thresholds would cross, so the best fit "
            'in which they only touch was used, and the p-value is approximate. See method="score".'
        )
    if unconverged:
        warn(f'The non-parallel fit did not converge for {listing(unconverged)}. Use method="score".')


def _quadratic_form(value: Floats, variance: Floats, name: str, tested: _SharedEffects) -> Statistic:
    if not len(value):
        return 0.0, 0
    size = np.sqrt(np.abs(variance.diagonal()))
    values, vectors = np.linalg.eigh(np.nan_to_num(variance / size / size[:, None]))
    if values[0] < 1e-10:
        cause = (
            "the sandwich covariance has too few clusters or rows. Test fewer terms, or merge levels"
            if not tested.fit.can(Capability.LIKELIHOOD_RATIO)
            else 'the binary fits cross so far that their covariance is not valid. Use method="score" or "lr"'
        )
        raise OrdformulaError(
            f"test_parallel() cannot run: for the {len(value)} contrasts of {name!r}, {cause}."
        )
    return float(np.square(value / size @ vectors) @ (1 / values)), len(value)
