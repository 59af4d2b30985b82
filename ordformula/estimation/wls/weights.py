"""The inverse covariance of the observed functions, block by block."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordformula.errors import OrdformulaError
from ordformula.estimation.wls.populations import MOST_ENTRIES, Populations
from ordformula.formula import Observations
from ordformula.numerics.arrays import Floats, Ints

MOST_LINKED_FUNCTIONS = 2_000
_SINGULAR = 1e-10  # an eigenvalue of a correlation matrix


class Blocks(NamedTuple):
    """Populations that share subjects, directly or through others, form a block."""

    of_population: Ints
    n_subjects: Ints
    n_functions: Ints


@dataclass(frozen=True, eq=False)
class Weights:
    """An inverse covariance.

    Attributes:
        within: Its entries inside each population, by function, function and population.
        between: The others, in the order of a raveled array of functions by populations.
        variances: The diagonal of the covariance itself, by function and population.
    """

    within: Floats
    variances: Floats
    between: sparse.csr_array | None = None
    blocks: Blocks | None = None

    def times(self, values: Floats) -> Floats:
        product = np.einsum("cdn,dn->cn", self.within, values)
        if self.between is not None:
            product += (self.between @ values.ravel()).reshape(values.shape)
        return product


def independent(influence: Floats, counts: Floats) -> Weights:
    """For observations that are all independent."""
    by_population = influence.transpose(2, 0, 1)
    covariance = (by_population * counts.T[:, None]) @ by_population.transpose(0, 2, 1)
    within = np.ascontiguousarray(_inverted(covariance)[0].transpose(1, 2, 0))
    return Weights(within, np.einsum("ncc->cn", covariance).copy())


def repeated(influence: Floats, populations: Populations, rows: Observations, add: float) -> Weights:
    """From the outer products of each subject's total influence. What `add` adds are independent answers."""
    assert rows.cluster is not None
    n_cuts, n_levels, n_populations = influence.shape
    blocks = _linked(populations, rows.cluster, n_cuts)
    cut, level, population = np.indices(influence.shape).reshape(3, -1)
    by_cell = sparse.csr_array(
        (influence.ravel(), (level * n_populations + population, cut * n_populations + population))
    )
    cells = rows.y.astype(np.intp) * n_populations + populations.codes
    frequency = np.ones(len(cells)) if rows.frequency is None else rows.frequency
    shape = (int(rows.cluster.max()) + 1, n_levels * n_populations)
    by_subject = sparse.csr_array((frequency, (rows.cluster, cells)), shape) @ by_cell
    covariance = sparse.csr_array(by_subject.T @ by_subject + add * (by_cell.T @ by_cell))

    # Without clusters a variance would be of this size, against which a vanishing one is judged.
    usual = np.einsum("cjn,cjn,jn->cn", influence, influence, populations.counts + add).ravel()
    variances, block_of = covariance.diagonal(), np.tile(blocks.of_population, n_cuts)
    singular = np.bincount(block_of, variances < _SINGULAR * usual) > 0
    order, entries = np.argsort(block_of, kind="stable"), []
    for size in np.unique(blocks.n_functions):
        _refuse_singular(populations, blocks, singular)
        members = order[blocks.n_functions[block_of[order]] == size].reshape(-1, size)
        first, second = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        inverse, smallest = _inverted(covariance[first, second].reshape(-1, size, size))
        singular[block_of[members[:, 0]]] = smallest < _SINGULAR
        entries.append((inverse.ravel(), first, second))
    _refuse_singular(populations, blocks, singular)

    values, first, second = map(np.concatenate, zip(*entries, strict=True))
    own = first % n_populations == second % n_populations
    within = np.empty((n_cuts, n_cuts, n_populations))
    within[first[own] // n_populations, *np.divmod(second[own], n_populations)] = values[own]
    between = sparse.csr_array((values[~own], (first[~own], second[~own])), covariance.shape)
    return Weights(within, variances.reshape(n_cuts, -1), between if between.nnz else None, blocks)


def _inverted(covariances: Floats) -> tuple[Floats, Floats]:
    """The inverse of each matrix, and the smallest eigenvalue of its correlations."""
    unit = 1 / np.sqrt(np.einsum("ncc->nc", covariances))[:, :, None]
    values, vectors = np.linalg.eigh(covariances * unit * unit.transpose(0, 2, 1))
    vectors *= unit
    return (vectors / values[:, None]) @ vectors.transpose(0, 2, 1), values[:, 0]


def _linked(populations: Populations, subjects: Ints, n_cuts: int) -> Blocks:
    from scipy.sparse.csgraph import connected_components

    nodes = subjects.astype(np.intp) + len(populations)
    size = int(nodes.max()) + 1
    graph = sparse.csr_array((np.ones(len(nodes)), (populations.codes, nodes)), (size, size))
    # Blocks are numbered from the first node, so those of unused subject codes come last.
    block = connected_components(graph, directed=False)[1]
    of_population = block[: len(populations)]
    n_functions = n_cuts * np.bincount(of_population)
    if n_functions.max() > MOST_LINKED_FUNCTIONS or n_functions @ n_functions > MOST_ENTRIES:
        raise OrdformulaError(
            f"The subjects link up to {n_functions.max():,} response functions in each of "
            f"{len(n_functions):,} sets. The limit is {MOST_LINKED_FUNCTIONS:,} in a set, and "
            f'{MOST_ENTRIES:,} covariances in all. Use fewer populations, or method="ml" with cluster=.'
        )
    return Blocks(of_population, np.bincount(block[len(populations) :])[: len(n_functions)], n_functions)


def _refuse_singular(populations: Populations, blocks: Blocks, singular: np.ndarray) -> None:
    if not singular.any():
        return
    block = singular.argmax()
    n_subjects, n_functions = blocks.n_subjects[block], blocks.n_functions[block]
    cause = (
        f"{n_subjects:,} subjects are too few for {n_functions:,} response functions"
        if n_subjects <= n_functions
        else "in every subject, some answers follow exactly from the others"
    )
    raise OrdformulaError(
        f"The repeated-measures covariance is singular for {populations.names(blocks.of_population == block)}"
        f': {cause}. Use fewer occasions or levels, add=0.5, or method="ml" with cluster=.'
    )
