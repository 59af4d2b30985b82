"""Merges a factor's levels into groups within which the response does not differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordformula.document import Report, Section
from ordformula.errors import OrdformulaError, unknown
from ordformula.estimation.estimate import Estimate
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.fitted.reference import JointTest
from ordformula.formula.factors import Factor
from ordformula.inference.anova import default_test
from ordformula.inference.level_effects import LevelEffects, level_contrasts
from ordformula.inference.ratio import ratio_statistic, restricted
from ordformula.inference.restrictions import combination_test, estimated_outer, is_corrected, name_of_test
from ordformula.numerics.arrays import Ints
from ordformula.numerics.rank import independent_columns
from ordformula.progress import progress

MOST_LEVELS, MOST_EFFECTS = 100, 1_000
_NAMES = {"lr": "likelihood-ratio", "wald": "Wald"}


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Report):
    """A factor's levels, merged.

    Attributes:
        variable: The factor.
        groups: The levels of each group, at the last step before the path's test first rejects.
        path: A row for each merge, by the number of groups left: the two groups `merged`, and the test of
            all the merges so far against the fit.
        test: `"lr"` or `"wald"`; with an estimated shape or power, also the name of a test that stands in
            for the likelihood ratio.
        alpha: The level of that test.
    """

    variable: str
    groups: list[list[Any]]
    path: pd.DataFrame
    test: str
    alpha: float

    def sections(self) -> Sequence[Section]:
        facts = {f"Group {number}": _spell(group) for number, group in enumerate(self.groups, 1)}
        remarks = [
            f"Each row is a {_NAMES.get(self.test, self.test)} test against the fit with "
            f"every level apart. Merging stops before the first p-value under {self.alpha:g}.",
            "The data chose these groups, so later tests and intervals that use them are optimistic.",
        ]
        return [Section(f"Groups of {self.variable}", facts), Section("Merge path", None, self.path, remarks)]


@np.errstate(all="ignore")
def merge_levels(fit: Estimate, variable: str, alpha: float) -> Groups:
    """Agglomerative clustering: join the two closest groups, by their Wald distance, until one is left."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise OrdformulaError(f"alpha= takes a significance level between 0 and 1, not {alpha!r}.")
    fit.require(Capability.TESTS, "groups()")
    factor, terms = _find_factor(fit, variable)
    variable, levels, table = factor.variables[0], factor.levels or (), fit.rows.table
    by_refits = default_test(fit) == "lr" and (fit.can(Capability.ROWS) or bool(estimated_outer(fit)))
    by_ratio = by_refits and fit.can(Capability.LIKELIHOOD_RATIO) and fit.can(Capability.ROWS)
    by_ratio &= fit.can(Capability.OTHER_MODELS) and not (estimated_outer(fit) and is_corrected(fit))
    is_regular = all(np.isfinite(fit.errors[at][fit.estimated[at]]).all() for at in terms.values())
    if not (by_ratio or is_regular):
        raise OrdformulaError(
            f"An effect of {variable!r} has no finite estimate, so Wald tests cannot merge its levels. Merge "
            "the sparse ones yourself first."
        )
    codes = factor.values(table)[0].astype(np.intp)
    examples = np.unique(codes, return_index=True)[1]
    each_level = table.take(0 * examples).assign(variable, table[variable][examples])
    effects = LevelEffects(fit, each_level, terms)

    def refitted(leaders: Ints) -> JointTest:
        """The levels that lose their rows become aliased, which counts the degrees of freedom."""
        rows = replace(fit.rows, table=table.assign(variable, table[variable][examples[leaders[codes]]]))
        smaller = restricted(fit, {}, replace(fit.dataset, rows=rows))
        df = fit.n_estimated - int(smaller.estimated.sum())
        return JointTest(ratio_statistic(fit.value, smaller.value), df, np.inf)

    def tied(leaders: Ints) -> JointTest:
        """By restrictions on the same rows, since merging them would merge the populations of WLS."""
        contrasts = level_contrasts(fit, each_level, terms)
        matrix = np.concatenate(contrasts - contrasts[leaders])
        matrix = matrix[independent_columns(matrix.T, np.full(len(matrix), 1e-8))]
        return combination_test(fit, matrix)

    def members(leaders: Ints, leader: int) -> list[Any]:
        return [levels[at] for at in np.flatnonzero(leaders == leader)]

    leaders = chosen = np.arange(len(levels))
    steps, rejected = [], False
    for _ in progress(range(len(levels) - 1), "Merging levels"):
        alive = np.unique(leaders)
        # Wald's distance fails for an infinite effect, so then each group's nearest neighbour is refitted.
        pairs = [effects.closest(alive)] if is_regular else effects.neighbours(alive)
        merges = {(first, second): np.where(leaders == second, first, leaders) for first, second in pairs}
        tests = {pair: refitted(merged) for pair, merged in merges.items()} if by_ratio else {}
        pair = min(tests, key=lambda one: tests[one].statistic, default=pairs[0])
        if is_regular:
            effects.join(*pair)
        test = tests[pair] if by_ratio else tied(merges[pair]) if by_refits else effects.wald(fit.reference)
        chance = test.p_value
        steps.append((" + ".join(_spell(members(leaders, one)) for one in pair), *test, chance))
        leaders, rejected = merges[pair], rejected or chance < alpha or (test.df > 0 and np.isnan(chance))
        chosen = chosen if rejected else leaders
    index = pd.RangeIndex(len(levels) - 1, 0, -1, name="groups")
    path = pd.DataFrame(steps, index, ["merged", "statistic", "df", "denominator_df", "p_value"])
    if not np.isfinite(path["denominator_df"]).any():
        del path["denominator_df"]
    name = name_of_test(fit) if by_refits else "wald"
    name = "lr" if by_ratio or name == "likelihood ratio" else name
    groups = [members(chosen, leader) for leader in np.unique(chosen)]
    return Groups(variable, groups, path, name, float(alpha))


def _spell(levels: list[Any]) -> str:
    return ", ".join(map(str, levels))


def _find_factor(fit: FittedModel, variable: str) -> tuple[Factor, dict[str, list[int]]]:
    """The factor, and its parameters in each block. It may be named by its column or its term."""
    spec = fit.spec
    factors = [one for one in spec.all_factors() if one.levels is not None and len(one.variables) == 1]
    factor = next((one for one in factors if variable in (one.variables[0], one.atom.name)), None)
    if factor is None:
        if variable in spec.variables:
            raise OrdformulaError(f"{variable!r} is not a factor in this fit. Write it as C({variable}).")
        raise unknown("factor", variable, dict.fromkeys(one.variables[0] for one in factors))
    name, column = factor.atom.name, factor.variables[0]
    terms = {key: at for key, at in fit.terms().items() if name in getattr(spec, key[0]).factors[key[1]]}
    elsewhere = any(column in one.variables and one.atom.name != name for one in spec.all_factors())
    elsewhere |= any(column in (*term.variables, *term.slopes.variables) for term in spec.random)
    crossed = any(len(getattr(spec, part).factors[term]) > 1 for part, term in terms)
    if elsewhere or crossed or any(fit.held.keys() & set(at) for at in terms.values()):
        raise OrdformulaError(
            f"groups() needs {column!r} as a main effect alone: in no interaction, other term or fix=. "
            "Refit without those, or cross the factors in one column and group that."
        )
    n_levels = len(factor.levels or ())
    if n_levels > MOST_LEVELS or sum(map(len, terms.values())) > MOST_EFFECTS:
        raise OrdformulaError(
            f"{column!r} has {n_levels:,} levels, and groups() is limited to {MOST_LEVELS} levels and "
            f"{MOST_EFFECTS:,} effects. Merge some first, or fit it as a random effect: (1 | {column})."
        )
    return factor, {"nominal" if fit.model.regression else part: at for (part, _), at in terms.items()}
