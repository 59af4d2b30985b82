"""The inverse covariance of the observed functions, block by block."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordformula.data import Observations
from ordformula.errors import OrdformulaError
from ordformula.estimators.wls.populations import MOST_ENTRIES, Populations, by_likelihood
from ordformula.models.base import Model
from ordformula.numerics.arrays import Bools, Floats, Ints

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


def repeated(
    influence: Floats, populations: Populations, rows: Observations, add: float, model: Model
) -> Weights:
    """For subjects who answer several times."""
    assert rows.cluster is not None
    n_cuts, _, n_populations = influence.shape
    blocks = _linked(populations, rows.cluster, model)
    covariance = _over_subjects(influence, populations, rows, add)
    variances, block_of = covariance.diagonal(), np.tile(blocks.of_population, n_cuts)
    # Without clusters a variance would be of this size, against which a vanishing one is judged.
    usual = np.einsum("cjn,cjn,jn->cn", influence, influence, populations.counts + add).ravel()
    singular = np.bincount(block_of, variances < _SINGULAR * usual) > 0
    if not singular.any():
        inverse, singular = _inverted_by_block(covariance, block_of)
    if singular.any():
        raise _singular_error(populations, blocks, int(singular.argmax()), model)

    values, (first, second) = inverse.data, inverse.coords
    own = first % n_populations == second % n_populations
    within = np.empty((n_cuts, n_cuts, n_populations))
    within[first[own] // n_populations, *np.divmod(second[own], n_populations)] = values[own]
    between = sparse.csr_array((values[~own], (first[~own], second[~own])), covariance.shape)
    return Weights(within, variances.reshape(n_cuts, -1), between if between.nnz else None, blocks)


def _over_subjects(
    influence: Floats, populations: Populations, rows: Observations, add: float
) -> sparse.csr_array:
    """The sum of outer products of each subject's total influence. `add` adds independent answers."""
    assert rows.cluster is not None
    _, n_levels, n_populations = influence.shape
    cut, level, population = np.indices(influence.shape).reshape(3, -1)
    by_cell = sparse.csr_array(
        (influence.ravel(), (level * n_populations + population, cut * n_populations + population))
    )
    cells = rows.y.astype(np.intp) * n_populations + populations.codes
    frequency = np.ones(len(cells)) if rows.frequency is None else rows.frequency
    shape = (int(rows.cluster.max()) + 1, n_levels * n_populations)
    by_subject = sparse.csr_array((frequency, (rows.cluster, cells)), shape) @ by_cell
    return sparse.csr_array(by_subject.T @ by_subject + add * (by_cell.T @ by_cell))


def _inverted_by_block(covariance: sparse.csr_array, block_of: Ints) -> tuple[sparse.coo_array, Bools]:
    """The inverse, and which blocks are singular. Blocks of one size are inverted together."""
    sizes, order = np.bincount(block_of), np.argsort(block_of, kind="stable")
    singular, entries = np.zeros(len(sizes), bool), []
    for size in np.unique(sizes):
        members = order[sizes[block_of[order]] == size].reshape(-1, size)
        first, second = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
        inverse, smallest = _inverted(covariance[first, second].reshape(-1, size, size))
        singular[block_of[members[:, 0]]] = smallest < _SINGULAR
        entries.append((inverse.ravel(), first, second))
    values, first, second = map(np.concatenate, zip(*entries, strict=True))
    return sparse.coo_array((values, (first, second)), covariance.shape), singular


def _inverted(covariances: Floats) -> tuple[Floats, Floats]:
    """The inverse of each matrix, and the smallest eigenvalue of its correlations."""
    unit = 1 / np.sqrt(np.einsum("ncc->nc", covariances))[:, :, None]
    values, vectors = np.linalg.eigh(covariances * unit * unit.transpose(0, 2, 1))
    vectors *= unit
    return (vectors / values[:, None]) @ vectors.transpose(0, 2, 1), values[:, 0]


def _linked(populations: Populations, subjects: Ints, model: Model) -> Blocks:
    from scipy.sparse.csgraph import connected_components

    nodes = subjects.astype(np.intp) + len(populations)
    size = int(nodes.max()) + 1
    graph = sparse.csr_array((np.ones(len(nodes)), (populations.codes, nodes)), (size, size))
    # Blocks are numbered from the first node, so those of unused subject codes come last.
    block = connected_components(graph, directed=False)[1]
    of_population = block[: len(populations)]
    n_functions = model.n_cuts * np.bincount(of_population)
    if n_functions.max() > MOST_LINKED_FUNCTIONS or n_functions @ n_functions > MOST_ENTRIES:
        raise OrdformulaError(
            f"The subjects link up to {n_functions.max():,} response functions in each of "
            f"{len(n_functions):,} sets. The limit is {MOST_LINKED_FUNCTIONS:,} in a set, and "
            f"{MOST_ENTRIES:,} covariances in all. Use fewer populations, or keep cluster= and use "
            f"{by_likelihood(model)}."
        )
    return Blocks(of_population, np.bincount(block[len(populations) :])[: len(n_functions)], n_functions)


def _singular_error(populations: Populations, blocks: Blocks, block: int, model: Model) -> OrdformulaError:
    n_subjects, n_functions = blocks.n_subjects[block], blocks.n_functions[block]
    cause = (
        f"{n_subjects:,} subjects are too few for {n_functions:,} response functions"
        if n_subjects <= n_functions
        else "in every subject, some answers follow exactly from the others"
    )
    return OrdformulaError(
        f"The repeated-measures covariance is singular for {populations.names(blocks.of_population == block)}"
        f": {cause}. Use fewer occasions or levels, or add=0.5, or keep cluster= and use "
        f"{by_likelihood(model)}."
    )
