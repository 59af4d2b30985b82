"""Directions u with rows @ u >= 0, by linear programming."""

import numpy as np

from ordformula.numerics.arrays import Bools, Floats

_ZERO = 1e-8
_ROWS_A_ROUND = 300


class Cone:
    """By constraint generation, so that a million rows cost little more than a hundred."""

    def __init__(self, rows: Floats) -> None:
        """The rows should be of length about one, or zero."""
        self._rows = rows
        self._given = np.zeros(len(rows), bool)
        self._given[:: max(1, len(rows) // _ROWS_A_ROUND)] = True

    def furthest(self, aim: Floats) -> Floats:
        """The direction in the cone and the unit box that goes furthest along `aim`."""
        from scipy.optimize import linprog

        while True:
            given = self._rows[self._given]
            direction = linprog(
                -aim / max(np.abs(aim).max(), 1e-300),
                A_ub=-given,
                b_ub=np.zeros(len(given)),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": 1e-10},
            ).x
            if direction is None:
                return np.zeros(len(aim))
            slack = self._rows @ direction
            broken = np.flatnonzero((slack < -1e-10) & ~self._given)
            if not len(broken):
                return direction
            self._given[broken[np.argsort(slack[broken])[:_ROWS_A_ROUND]]] = True

    def interior(self) -> tuple[Floats, Bools]:
        """A direction that makes positive every row that can be, and which rows those are."""
        total, positive = np.zeros(self._rows.shape[1]), np.zeros(len(self._rows), bool)
        while not positive.all():
            direction = self.furthest(self._rows[~positive].sum(axis=0))
            gained = (self._rows @ direction > _ZERO) & ~positive
            if not gained.any():
                break
            total, positive = total + direction, positive | gained
        return total, positive

    def reaches(self, aim: Floats) -> bool:
        """Whether some direction in the cone has a positive component along `aim`."""
        return bool(aim @ self.furthest(aim) > 100 * _ZERO * np.abs(aim).max())
