"""One random term: its orthonormal columns, and the names and form of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ordformula.data import Table
from ordformula.errors import OrdformulaError, listing
from ordformula.fitted.random.covariances import Polar, Triangular
from ordformula.formula import RandomTerm
from ordformula.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Term:
    """A random term with the centre of its columns and the form of its covariance."""

    source: RandomTerm
    centre: Floats
    covariance: Triangular

    @property
    def effects(self) -> list[str]:
        return effect_names(self.source)

    @property
    def names(self) -> list[str]:
        group, effects = self.source.group, self.effects
        deviations = [f"sd: {group}: {name}" for name in effects]
        if self.source.has_intercept:
            deviations[0] = f"sd: {group}"
        pairs = self.covariance.cells.T[len(effects) :]
        return deviations + [f"cor: {group}: {effects[column]}, {effects[row]}" for row, column in pairs]

    def columns(self, table: Table) -> Floats:
        """A row for each orthonormal column."""
        if not self.source.slopes.names:
            return np.broadcast_to(1.0, (1, table.n_rows))
        whitening = self.covariance.whitening.copy()
        if self.source.has_intercept:
            whitening[0, 1:] = 0  # subtracting the centre first keeps the digits
        return whitening.T @ (user_columns(self.source, table) - self.centre[:, None])

    def holding(self, held: Mapping[int, float]) -> "Term":
        """With a covariance in whose parameters these natural ones can be held."""
        width = self.covariance.width
        for index, value in held.items():
            if not (value >= 0 if index < width else abs(value) <= 1):
                allowed = "0 or more" if index < width else "from -1 to 1"
                raise OrdformulaError(
                    f"{self.names[index]!r} cannot be held at {value:g}. Give a number that is {allowed}."
                )
        if not held or width == 1:
            return self
        correlations = [index for index in held if index >= width]
        shared = set(range(width)).intersection(*self.covariance.cells.T[correlations].tolist())
        if not shared:
            raise OrdformulaError(
                f"{listing(self.names[index] for index in correlations)} cannot be held or profiled "
                "together: they have no effect in common. Hold fewer; for no correlations write the term "
                "with ||."
            )
        return replace(self, covariance=Polar(self.covariance.whitening, held, min(shared)))


def learn_term(term: RandomTerm, table: Table) -> Term:
    if not term.slopes.names:
        return Term(term, np.zeros(1), Triangular(np.ones((1, 1))))
    if term.slopes.power_factors:
        raise OrdformulaError("power() cannot be a random slope. Use a fixed transformation, such as log(x).")
    columns = user_columns(term, table)
    centre = np.zeros(len(columns))
    if term.has_intercept:
        centre[1:] = columns[1:].mean(axis=1)
    sizes = np.abs(columns).max(axis=1)
    columns -= centre[:, None]
    upper = np.linalg.qr(columns.T, mode="r") / np.sqrt(table.n_rows)
    if len(upper) < len(columns) or (np.abs(upper.diagonal()) <= 1e-13 * sizes).any():
        raise OrdformulaError(
            f"The random effects {listing(effect_names(term))} of {term.group!r} are not identified: one "
            "column is constant or a combination of the others. Leave it out of the random term."
        )
    whitening = np.linalg.inv(upper * np.sign(upper.diagonal())[:, None])
    whitening[0] -= centre @ whitening
    return Term(term, centre, Triangular(whitening))


def user_columns(term: RandomTerm, table: Table) -> Floats:
    """A row for each effect, in the data's units."""
    slopes = term.slopes.encode(table)
    rows = [*slopes.dense, *(() if slopes.sparse is None else slopes.sparse.toarray().T)]
    ordered = [rows[at] for at in np.argsort(slopes.positions)]
    return np.array([np.ones(table.n_rows)] * term.has_intercept + ordered)


def effect_names(term: RandomTerm) -> list[str]:
    return ["Intercept"] * term.has_intercept + list(term.slopes.names)
