"""How clusters' total scores S give the variance of their sum, as a quadratic form S'MS."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ordformula.data.survey import StratifiedDesign
from ordformula.design.rows import Chunk
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.matrices import dense


@dataclass(frozen=True, eq=False)
class Strata:
    """In a stratum of n PSUs, M is (1 - f) n / (n - 1) times I - 11' / n. PSUs with no row have no score."""

    design: StratifiedDesign

    is_linearised = True

    @property
    def df(self) -> int:
        return self.design.df

    @property
    def fewest(self) -> int:
        return len(self.design.stratum)

    @property
    def rank(self) -> int:
        """Of the estimated covariance, at most."""
        fitted = np.bincount(self.design.stratum, minlength=len(self.design.n_psus))
        free = fitted - ((fitted == self.design.n_psus) & (fitted > 1))
        return min(int(free[self._factors > 0].sum()), self.fewest - 1)

    @cached_property
    def _factors(self) -> Floats:
        n = self.design.n_psus
        return (1 - self.design.fraction) * np.where(
            n > 1, n / np.maximum(n - 1, 1), self.design.lonely == "centre"
        )

    @cached_property
    def _means(self) -> Floats:
        """1 / n. A lonely PSU is taken about the grand mean of the scores, which is 0."""
        return (self.design.n_psus > 1) / self.design.n_psus

    def keys(self, chunk: Chunk) -> Floats:
        assert chunk.cluster is not None
        return chunk.cluster[:, None]

    def form(self, keys: Floats) -> Floats:
        root = self.centred(keys[:, 0], np.eye(len(keys)))
        return root.T @ root

    def centred(self, codes: Ints, sums: Floats) -> Floats:
        """The symmetric root of M, times these PSUs' sums."""
        stratum = self.design.stratum[codes]
        fitted = np.bincount(stratum, minlength=len(self._means))
        left = np.where(self._means > 0, 1 - fitted / self.design.n_psus, 1)
        shifts = self._totals(stratum, sums) * ((1 - np.sqrt(left)) / np.maximum(fitted, 1))[:, None]
        return (sums - shifts[stratum]) * np.sqrt(self._factors)[stratum, None]

    def products(self, codes: Ints, sums: Any) -> Floats:
        """S'MS, for dense or sparse sums."""
        if not sparse.issparse(sums):
            root = self.centred(codes, sums)
            return root.T @ root
        stratum = self.design.stratum[codes]
        totals = self._totals(stratum, sums) * np.sqrt(self._factors * self._means)[:, None]
        return dense(sums.T @ (sums * self._factors[stratum, None])) - dense(totals.T @ totals)

    def _totals(self, stratum: Ints, sums: Any) -> Any:
        shape = (len(self._means), len(stratum))
        return sparse.csc_array((np.ones(len(stratum)), stratum, np.arange(len(stratum) + 1)), shape) @ sums


@dataclass(frozen=True)
class Observed:
    """One stratum in which each of `fewest` observations is a cluster."""

    fewest: int

    is_linearised = True

    @property
    def df(self) -> int:
        return self.fewest - 1

    def keys(self, chunk: Chunk) -> None:
        return None

    def form(self, keys: Floats) -> Floats:
        return (len(keys) * np.eye(len(keys)) - 1) / (len(keys) - 1)
