"""The marginal likelihood of a quadratic penalty's weights, by Laplace's approximation (Wood 2011).

Read as a normal prior, the penalty lets all the parameters be integrated out. With A the penalized
information and r each form's rank, the logarithm of the integral is

    penalized log-likelihood + sum(r log weight) / 2 - log det A / 2.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ordformula.estimators.base import Estimator, Optimum
from ordformula.estimators.penalized.quadratic import Quadratic
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.bordered import Bordered, Factored
from ordformula.numerics.covariance import Covariance
from ordformula.optimize.newton import INFEASIBLE, Derivatives, Evaluate, newton

_TOLERANCE, _MOST_ITERATIONS = 1e-4, 50
_INNER_TOLERANCE = 1e-12
_STEP = 0.01  # in standard errors, of the difference that gives the change in log det A
_LEAST_SHARE = 0.03
_LARGEST_SCORE = 3.0  # in standard errors; with less, a weak signal's intervals are too short
_REACH = 30.0  # of a log weight from its start
_LOG_FACTORS = np.arange(-20, 8, 0.05)  # on a weight, over which its posterior is summed
_LARGE_EFFECT = 2.5  # on the latent scale; the spread of the half-normal prior of weight^-1/2


@dataclass(frozen=True, eq=False)
class Posterior:
    """The normal approximation at a maximum. In its coordinates z, A is the identity, and x is `root` z."""

    optimum: Optimum
    penalty: Quadratic
    root: Floats

    @classmethod
    def at(cls, optimum: Optimum, root: Floats | None = None) -> "Posterior":
        penalty, result = optimum.estimator.penalty, optimum.result
        assert isinstance(penalty, Quadratic)
        return cls(
            optimum,
            penalty,
            Covariance.inverse_of(result.factored, result.moving).root if root is None else root,
        )

    @cached_property
    def roots(self) -> list[Floats]:
        """Each form's weighted root, in z."""
        return self.penalty.roots_times(
            self.optimum.parameters.inner_directions(self.optimum.point, self.root)
        )

    @cached_property
    def shrunk(self) -> list[Floats]:
        """Each form's weighted root times the estimate."""
        return self.penalty.roots_times(self.optimum.point.inner)

    @cached_property
    def lost(self) -> Floats:
        """The degrees of freedom that each form takes."""
        return np.array([np.square(root).sum() for root in self.roots])

    @cached_property
    def moves(self) -> Floats:
        """The derivative of the estimate in each log weight: a row in z."""
        return -np.array([shrunk @ root for shrunk, root in zip(self.shrunk, self.roots, strict=True)])

    def marginal(self, chosen: Bools) -> Derivatives:
        """In the log weights. The Hessian leaves out that the information changes with the estimate."""
        optimum, ranks = self.optimum, np.array([len(root) for root in self.roots])
        base, sizes = optimum.result.factored.log_determinant, np.array([one @ one for one in self.shrunk])
        gradient = (ranks - sizes - self.lost) / 2
        for at in np.flatnonzero(chosen):
            gradient[at] -= self._change_in_determinant(self.moves[at], base) / 2
        stacked, starts = np.vstack(self.roots), np.cumsum(ranks) - ranks
        overlaps = np.add.reduceat(np.add.reduceat(np.square(stacked @ stacked.T), starts), starts, axis=1)
        information = np.diag(sizes + self.lost) / 2 - self.moves @ self.moves.T - overlaps / 2
        value = optimum.value + (ranks[chosen] @ np.log(self.penalty.weights[chosen]) - base) / 2
        return Derivatives(value, gradient[chosen], Bordered.from_dense(information[np.ix_(chosen, chosen)]))

    def _change_in_determinant(self, move: Floats, base: float) -> float:
        if not (length := float(np.linalg.norm(move))):
            return 0.0
        optimum, moving = self.optimum, self.optimum.result.moving
        there = optimum.optimizer.derivatives(moving, optimum.x + self.root @ move * (_STEP / length))
        if there.information is None or not there.is_finite():
            return 0.0
        change = Factored(there.information.restricted(moving)).log_determinant - base
        return float(np.nan_to_num(change)) * length / _STEP

    def averaged_root(self, chosen: Bools) -> Floats:
        """A root of the mean squared error about the estimate, over the posterior of each chosen weight.

        Given its weight, a form that the data seem to rule out would leave no uncertainty at all. The
        log-likelihood is taken as quadratic, so in the form's eigenvectors each weight has a closed form.
        """
        covariance, factors = np.eye(self.root.shape[1]), np.exp(_LOG_FACTORS)
        is_concave = self.optimum.estimator.criterion.is_concave(self.optimum.point)
        for at in np.flatnonzero(chosen):
            shares, vectors = np.linalg.eigh(self.roots[at] @ self.roots[at].T)
            shares = np.maximum(shares, 1e-14)
            directions = self.roots[at].T @ vectors / np.sqrt(shares)
            estimate = self.shrunk[at] @ vectors / np.sqrt(shares)
            if not is_concave:
                # The rows' curvature may then be 0 or less beside a score that is not, and the quadratic
                # would rise without end. So they get enough information to make the score a likely one.
                shares = np.minimum(shares, np.maximum(1 - (estimate / _LARGEST_SCORE) ** 2, 0.5))
            shares = np.minimum(shares, 1)
            precisions = 1 - shares + np.outer(factors, shares)
            logs = (estimate**2 / precisions + _LOG_FACTORS[:, None] - np.log(precisions)).sum(axis=1) / 2
            variance = 1 / self.penalty.weights[at]
            widest = max((_LARGE_EFFECT * self.optimum.point.distribution.spread) ** 2, 9 * variance)
            chances = special.softmax(logs - _LOG_FACTORS / 2 - variance / factors / widest / 2)
            changes = (estimate * (1 / precisions - 1)).T * np.sqrt(chances)
            added = np.hstack(
                [directions * np.sqrt(np.maximum(chances @ (1 / precisions) - 1, 0)), directions @ changes]
            )
            covariance += added @ added.T
        return self.root @ np.linalg.cholesky(covariance)


def _calibrated(evaluate: Evaluate) -> Evaluate:
    """With the Hessian scaled down to the curvature along the last step, where that was far less.

    With more columns than rows, what `Posterior.marginal` leaves out cancels nearly all the rest.
    """
    last: list[tuple[Floats, Floats, Floats]] = []

    def scaled(x: Floats) -> Derivatives:
        here, share = evaluate(x), 1.0
        if here.information is None:
            return here
        for before, gradient, matrix in last:
            step = x - before
            share = abs(
                2 * step @ (gradient - here.gradient) / (step @ (matrix + here.information.corner) @ step)
            )
        last[:] = [(x, here.gradient, here.information.corner)]
        share = max(share, _LEAST_SHARE) if share < 0.5 else 1.0
        return replace(here, information=Bordered.from_dense(share * here.information.corner))

    return scaled


def choose_weights(
    first: Optimum, with_weights: Callable[[Floats], Estimator], chosen: Bools
) -> tuple[Optimum, bool]:
    """The fit at the `chosen` weights that maximize the marginal likelihood, and whether it had a maximum."""
    best, best_value = Posterior.at(first), -np.inf
    initial, tolerance = best.penalty.weights, max(first.estimator.problem.tolerance, _INNER_TOLERANCE)

    def fit(logs: Floats, search: bool = False) -> Optimum:
        weights, near = initial.copy(), best.optimum
        weights[chosen] = np.exp(logs)
        change = np.log(weights / best.penalty.weights)
        x = near.x + best.root @ (np.where(change > 0, -np.expm1(-change), change) @ best.moves)
        starts = [(near.parameters.point(x), x)] if np.isfinite(x).all() else []
        return with_weights(weights).fit(
            None, [*starts, (near.point, near.x)], search, None if search else tolerance
        )

    def evaluate(logs: Floats) -> Derivatives:
        nonlocal best, best_value
        optimum = first if logs is origin else fit(logs)
        if not optimum.converged or optimum.optimizer.barrier:
            return INFEASIBLE
        posterior = Posterior.at(optimum)
        found = posterior.marginal(chosen)
        if found.value > best_value:
            best, best_value = posterior, found.value
        return found

    origin = np.log(initial[chosen])
    least = np.array([form.least for form in best.penalty.forms])[chosen] / first.point.distribution.spread**2
    bounds, free = (np.maximum(origin - _REACH, np.log(least)), origin + _REACH), np.ones(len(origin), bool)
    # Nominal effects that cross under a weak penalty may not under a stronger one.
    for start in (origin, origin + 3, origin + 6):
        if result := newton(_calibrated(evaluate), start, free, bounds, _TOLERANCE, _MOST_ITERATIONS):
            return fit(result.x, search=True), bool(result.moving.all()) and result.decrement < 0.1
    return first, False
