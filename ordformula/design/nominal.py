"""The chain rule for effects that differ from cut to cut."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ordformula.design.block import Block
from ordformula.design.layout import Layout
from ordformula.design.point import Cuts
from ordformula.design.semiseparable import Semiseparable
from ordformula.numerics.arrays import Floats, Ints

_MOST_PRODUCTS = 4_000_000  # of pairs of columns, over the rows of a chunk
_CUTS_PER_PRODUCT = 8  # with so few columns, the cuts' factors are best multiplied once for each product


def add_nominal(
    layout: Layout,
    cuts: Cuts,
    by_run: Ints,
    terms: Any,
    shared: list[Any],
    gradient: Floats,
    matrix: Floats | None,
) -> None:
    """Add the nominal effects' sums to the gradient and the information. `by_run` has each slot's cut."""
    assert cuts.nominal is not None
    n_cuts, width, information = layout.n_cuts, cuts.nominal.width, terms.information
    head = n_cuts * (1 + width)
    for run, places in zip(_runs(cuts), by_run, strict=True):
        block = cuts.nominal.take(run)
        effects = places[:, None] + np.arange(n_cuts, head, n_cuts)
        np.subtract.at(gradient, effects, block.sums(terms.gradient[:, run]))
        if matrix is None:
            continue
        by_cut = matrix[:head, :head].reshape(1 + width, n_cuts, 1 + width, n_cuts).transpose(1, 3, 0, 2)
        own = information if cuts.window is None else information[:, :, run]
        for firsts, seconds, crosses in _crosses(own, block):
            is_apart = firsts != seconds
            by_cut[places[firsts], places[seconds]] += crosses
            by_cut[places[seconds[is_apart]], places[firsts[is_apart]]] += crosses[is_apart]
        for slot in shared:
            columns = slot.block.take(run)
            for effect, weights in zip(effects, slot.with_cuts[:, run], strict=True):
                matrix[:, head:][effect, slot.place] -= block.cross(weights, columns)


def _runs(cuts: Cuts) -> list[slice]:
    return [slice(None)] if cuts.window is None else [run for _, run in cuts.window.runs()]


def _crosses(information: Floats | Semiseparable, block: Block) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Pairs of slots, each with the information between their thresholds and effects.

    That between the thresholds themselves is left at 0.
    """
    if isinstance(information, np.ndarray):
        firsts, seconds = np.nonzero(np.triu(information.any(axis=2)))
        yield firsts, seconds, _weighted_crosses(block, len(firsts))(information[firsts, seconds])
        return
    n_cuts, n_products = len(information.diagonal), block.width * (block.width + 3) // 2
    if information.factors and block.sparse is None and _CUTS_PER_PRODUCT * n_products <= n_cuts:
        firsts, seconds = np.triu_indices(n_cuts)
        sums = np.array([information.total(product)[firsts, seconds] for product in _products(block)])
        yield firsts, seconds, _unpacked(sums.T, block.width)
        return
    crosses = _weighted_crosses(block, n_cuts * (n_cuts + 1) // 2 if information.factors else n_cuts)
    for firsts, seconds, entries in information.pairs():
        yield firsts, seconds, crosses(entries)


def _weighted_crosses(block: Block, n_pairs: int) -> Callable[[Floats], Floats]:
    """The function that gives X' diag(w) X for each row w, where X is -1 and then the block's columns."""
    width = block.width
    if block.sparse is None and width <= 4 * n_pairs and width * block.dense.size <= 2 * _MOST_PRODUCTS:
        products = _products(block).T  # formed once for all the pairs
        return lambda weights: _unpacked(weights @ products, width)

    def one_by_one(weights: Floats) -> Floats:
        crosses = np.zeros((len(weights), 1 + width, 1 + width))
        crosses[:, 0, 1:] = crosses[:, 1:, 0] = -block.sums(weights)
        for cross, row in zip(crosses, weights, strict=True):
            cross[1:, 1:] = block.cross(row, block)
        return crosses

    return one_by_one


def _products(block: Block) -> Floats:
    """Minus each column, and then the product of each pair of columns."""
    columns, width = block.dense, block.width
    products = np.empty((width * (width + 3) // 2, columns.shape[1]))
    np.negative(columns, out=products[:width])
    start = width
    for column in range(width):
        np.multiply(
            columns[column], columns[column:], out=products[start : (start := start + width - column)]
        )
    return products


def _unpacked(sums: Floats, width: int) -> Floats:
    """Symmetric matrices from sums of the `_products`."""
    firsts, seconds = (places[1:] for places in np.triu_indices(1 + width))
    crosses = np.zeros((len(sums), 1 + width, 1 + width))
    crosses[:, firsts, seconds] = crosses[:, seconds, firsts] = sums
    return crosses
