"""Quadrature rules for the standard normal distribution in several dimensions."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, permutations, product

import numpy as np
from scipy.special import roots_genlaguerre, roots_hermitenorm

from ordformula.numerics.arrays import Floats

_GOLDEN = (1 + 5**0.5) / 2
# Rules on the sphere, by dimension and points on a line: each orbit's generator, and the weight of its nodes.
# Their degrees are 7 and 11. Those in three dimensions are Lebedev's (1976); those in four are the vertices
# of two 24-cells, and of the 600-cell (Stroud 1971).
_SPHERES: dict[tuple[int, int], dict[tuple[float, ...], float]] = {
    (3, 5): {(1, 0, 0): 1 / 21, (1, 1, 0): 4 / 105, (1, 1, 1): 9 / 280},
    (3, 7): {(1, 0, 0): 4 / 315, (1, 1, 0): 64 / 2835, (1, 1, 1): 27 / 1280, (1, 1, 3): 14641 / 725760},
    (4, 5): dict.fromkeys([(1, 0, 0, 0), (1, 1, 0, 0), (1, 1, 1, 1)], 1 / 48),
    (4, 7): dict.fromkeys([(1, 0, 0, 0), (1, 1, 1, 1), (_GOLDEN, 1, 1 / _GOLDEN, 0)], 1 / 120),
}


@dataclass(frozen=True)
class Rule:
    """Gauss-Hermite's product rule, or a spherical-radial rule (Monahan and Genz 1997).

    Attributes:
        points: In each dimension; or if `is_spherical`, on each of some lines through the centre. One point
            is Laplace's method.
    """

    points: int
    width: int
    is_spherical: bool = False

    @classmethod
    def cheapest(cls, points: int, width: int) -> "Rule":
        return cls(points, width, (width, points) in _SPHERES)

    def finer(self, most: int) -> "Rule":
        """The next rule, with at most so many points."""
        if self.is_spherical:
            return Rule(7, self.width, True) if self.points < 7 else Rule(8, self.width)
        return Rule(min(self.points + 2 * (self.points // 3), most), self.width)

    def describe(self) -> str:
        if self.is_spherical:
            return f"adaptive spherical-radial, {self.size} nodes"
        each = " a dimension" * (self.width > 1)
        return "Laplace" if self.points == 1 else f"adaptive Gauss-Hermite, {self.points} points{each}"

    @property
    def has_accurate_errors(self) -> bool:
        """The coarser spherical rules can give accurate estimates, with standard errors 0.4% off."""
        return not self.is_spherical or self.points >= 7

    @property
    def size(self) -> int:
        return len(self.log_weights)

    @cached_property
    def basis(self) -> Floats:
        """A row of ones, and then the nodes, a column for each."""
        return np.vstack([np.ones(self.size), _nodes(self.points, self.width, self.is_spherical)[0]])

    @cached_property
    def products(self) -> Floats:
        """Those of each pair of the basis's rows."""
        return (self.basis[:, None] * self.basis).reshape(-1, self.size)

    @cached_property
    def log_weights(self) -> Floats:
        """Over the normal kernel."""
        nodes, logs = _nodes(self.points, self.width, self.is_spherical)
        return logs + np.square(nodes).sum(axis=0) / 2


@cache
def _nodes(points: int, width: int, is_spherical: bool) -> tuple[Floats, Floats]:
    """With the logarithms of their weights."""
    if not is_spherical:
        nodes, weights = roots_hermitenorm(points)
        grid = np.indices((points,) * width).reshape(width, -1)
        return nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=0)
    sphere = {node: weight for one, weight in _SPHERES[width, points].items() for node in _orbit(one)}
    directions = np.transpose(list(sphere)) / np.linalg.norm(list(sphere), axis=1)
    # Half the squared radius has a gamma distribution. This is its Gauss-Radau rule, with a node at 0.
    halves, shares = roots_genlaguerre(points // 2, width / 2)
    shares = shares / shares.sum() * width / 2 / halves
    nodes = np.hstack([np.zeros((width, 1)), np.kron(np.sqrt(2 * halves), directions)])
    return nodes, np.log(np.append(1 - shares.sum(), np.kron(shares, list(sphere.values()))))


def _orbit(point: tuple[float, ...]) -> list[tuple[float, ...]]:
    """Its even permutations with every choice of signs. Some repeat."""
    orders = [
        order
        for order in permutations(range(len(point)))
        if sum(one > other for one, other in combinations(order, 2)) % 2 == 0
    ]
    return [node for order in orders for node in product(*((point[at], -point[at]) for at in order))]
