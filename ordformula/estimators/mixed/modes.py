"""The most likely random effects given the responses, and the Hessian there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordformula.design.chain import Terms
from ordformula.estimators.mixed.conditional import Conditional
from ordformula.estimators.mixed.hessian import Hessian, factorise, newton_step
from ordformula.numerics.arrays import Floats

_MOST_STEPS, _MOST_HALVINGS = 60, 20
_LONGEST_STEP = 4.0
_LAST_STEP = 3e-7  # Newton's method leaves an error of about its square
_SURE_STEP = 1e-5  # so short that rounding could hide its gain
_FAR_OUT, _IMPOSSIBLE = -1e4, -1e50  # log probabilities of a row; models floor log(0) at -1e100


@dataclass(frozen=True, eq=False)
class Mode:
    """`values` has the joint log density of each independent part.

    `terms` are the rows' own there, and `score` and `curvature` their derivatives in the shift.
    """

    effects: Floats
    values: Floats
    terms: Terms
    score: Floats
    curvature: Floats
    hessian: Hessian


def find_mode(conditional: Conditional, start: Floats | None = None) -> Mode | None:
    """None if some row has no probability."""
    zeros = np.zeros(conditional.batch.pattern.size)
    mode = _newton(conditional, conditional.terms, zeros if start is None else start, _FAR_OUT)
    if mode is None:  # a thin or bounded tail has no usable gradient, but the logistic's has
        logistic = _newton(conditional, conditional.logistic_terms, zeros, _IMPOSSIBLE)
        mode = logistic and _newton(conditional, conditional.terms, logistic.effects, _IMPOSSIBLE)
    return mode


def _newton(
    conditional: Conditional, terms_at: Callable[[Floats], Terms], effects: Floats, lowest_start: float
) -> Mode | None:
    """Newton's method, damped separately for independent groups."""
    pattern, loads = conditional.batch.pattern, conditional.loads
    n_parts = pattern.n_blocks if pattern.is_block_diagonal else 1

    def by_part(value: Floats, effects: Floats) -> Floats:
        total = np.bincount(pattern.blocks, value) if n_parts > 1 else value.sum()
        return total - 0.5 * np.square(effects).reshape(n_parts, -1).sum(axis=1)

    terms = terms_at(conditional.shifted(effects))
    if not (terms.value / conditional.weight).min() > lowest_start:
        return None
    values, length, at_kink = by_part(terms.value, effects), np.inf, np.zeros(n_parts, bool)
    for count in range(_MOST_STEPS + 1):
        score, curvature = -terms.gradient.sum(axis=0), terms.information.sum(axis=(0, 1))
        if not np.isfinite(values.sum() + score.sum() + curvature.sum()):
            return None
        if length < _LAST_STEP or count == _MOST_STEPS:
            break
        gradient = pattern.scatter(loads, score) - effects
        if (step := newton_step(conditional, curvature, gradient)) is None:
            return None
        step = step.reshape(n_parts, -1)
        step[at_kink] = 0
        lengths = np.abs(step).max(axis=1)
        if (length := lengths.max()) < _LAST_STEP**2:
            break
        fractions = _LONGEST_STEP / np.maximum(lengths, _LONGEST_STEP)
        lowest = values - 1e-13 * np.abs(values)
        for _ in range(_MOST_HALVINGS):
            trial = effects + (fractions[:, None] * step).ravel()
            terms = terms_at(conditional.shifted(trial))
            values = by_part(terms.value, trial)
            fell = ~(values >= lowest) & (fractions * lengths > _SURE_STEP)
            if not fell.any():
                break
            fractions[fell] /= 2
            at_kink |= fell & (fractions * lengths <= _SURE_STEP)
        effects = trial
    curved = factorise(pattern, loads, curvature)
    return curved and Mode(effects, values, terms, score, *curved)
