"""The chain rule from derivatives in the cuts to derivatives in the inner parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordformula.design.block import Block
from ordformula.design.parameters import Layout
from ordformula.design.point import Cuts
from ordformula.numerics.arrays import Floats, Ints
from ordformula.numerics.bordered import Bordered
from ordformula.numerics.newton import Derivatives


class Terms(NamedTuple):
    """Each row's value, gradient (slots, rows) and information (slots, slots, rows) in its cuts."""

    value: Floats
    gradient: Floats
    information: Floats | None


@dataclass
class Sums:
    """Derivatives summed over rows, with every cut still a parameter of its own.

    In a banded layout the thresholds' part is a `band`, so that a chunk pays only for those that it meets.
    It has a column for each cut from `first` (counted from the missing one below the lowest), and rows for
    the gradient, the diagonal, the entry beside it and the edge.
    """

    value: float
    gradient: Floats
    information: Floats | None
    band: Floats | None = None
    first: int = 0
    n_cuts: int = 0

    def __iadd__(self, other: "Sums") -> "Sums":
        self.value += other.value
        self.gradient += other.gradient
        if self.information is not None:
            self.information += other.information
        if other.band is not None:
            self._whole_band()[:, other.first : other.first + other.band.shape[1]] += other.band
        return self

    def _whole_band(self) -> Floats:
        assert self.band is not None
        if (width := self.band.shape[1]) < self.n_cuts + 2:
            part, self.band = self.band, np.zeros((len(self.band), self.n_cuts + 2))
            self.band[:, self.first : self.first + width], self.first = part, 0
        return self.band

    def derivatives(self, layout: Layout) -> Derivatives:
        gradient, matrix = self.gradient, self.information
        if layout.banded:
            band = self._whole_band()[:, 1:-1]
            bordered = None if matrix is None else Bordered(band[1], band[2], band[3:].T, matrix)
            return Derivatives(self.value, np.concatenate([band[0], gradient]), bordered)
        if layout.structure is not None:
            tie = _tie(layout)
            gradient, matrix = gradient @ tie, None if matrix is None else (tie.T @ matrix) @ tie
        return Derivatives(self.value, gradient, None if matrix is None else Bordered.from_dense(matrix))


def _tie(layout: Layout) -> Any:
    """From the inner parameters to those with every cut free."""
    blocks = [layout.structure] * (1 + len(layout.nominal_columns))
    rest = layout.n_inner - layout.nominal.stop
    return sparse.csr_array(sparse.block_diag([*blocks, sparse.eye_array(rest)] if rest else blocks))


def accumulate(layout: Layout, cuts: Cuts, terms: Terms, weight: Floats | None) -> Sums:
    """Sum the rows' terms, which are overwritten."""
    value, gradient, information = terms
    if weight is not None:
        gradient *= weight
        if information is not None:
            information *= weight
    total = float(value.sum() if weight is None else value @ weight)
    shared = _shared_slots(cuts, gradient, information)
    n_slots, width = len(gradient), layout.n_inner - layout.nominal.stop
    starts = np.array([0, len(value)]) if cuts.window is None else cuts.window.starts

    # By run and slot: the gradient, the information with each slot, and that with each shared column.
    own = np.add.reduceat(gradient, starts[:-1], axis=1).T[:, :, None]
    tail_gradient, corner = np.zeros(width), None
    if information is not None:
        within = np.add.reduceat(information, starts[:-1], axis=2).transpose(2, 0, 1)
        edge, corner = np.zeros((len(own), n_slots, width)), np.zeros((width, width))
    for index, (block, place, slope, with_cuts, with_shared) in enumerate(shared):
        tail_gradient[place] = block.sums(slope)
        if corner is not None:
            edge[:, :, place] = block.sums_by_run(with_cuts, starts)
            for (other, other_place, *_), weights in zip(shared[: index + 1], with_shared, strict=True):
                corner[place, other_place] = block.cross(weights, other)
                corner[other_place, place] = corner[place, other_place].T

    if layout.banded and cuts.window is not None:
        first, offsets = int(cuts.window.run_levels[0]), cuts.window.run_levels - cuts.window.run_levels[0]
        band = np.zeros((1 if corner is None else 3 + width, offsets[-1] + 2))
        for slot in (0, 1):
            at = slice(slot, len(offsets) + slot) if offsets[-1] < len(offsets) else offsets + slot
            band[0, at] += own[:, slot, 0]
            if corner is not None:
                band[1, at] += within[:, slot, slot]
                band[2, at] += within[:, 0, 1] * (1 - slot)
                band[3:, at] += edge[:, slot].T
        return Sums(total, tail_gradient, corner, band, first, layout.n_cuts)

    places = _places(layout, cuts, n_slots).ravel()
    head = layout.n_cuts * (1 + len(layout.nominal_columns))
    full_gradient = np.concatenate([np.zeros(head), tail_gradient])
    np.add.at(full_gradient, places, own.ravel())
    matrix = None
    if corner is not None:
        matrix = np.zeros((head + width, head + width))
        matrix[head:, head:] = corner
        by_run = places.reshape(-1, n_slots)
        np.add.at(matrix, (by_run[:, :, None], by_run[:, None, :]), within)
        np.add.at(matrix[:, head:], places, edge.reshape(len(places), width))
    if cuts.nominal is not None:
        _add_nominal(layout, cuts, Terms(value, gradient, information), shared, full_gradient, matrix)
    if matrix is not None:
        matrix[head:, :head] = matrix[:head, head:].T
    return Sums(total, full_gradient, matrix)


class _Shared(NamedTuple):
    """A slot that all of a row's cuts share: the location or the log spread."""

    block: Block
    place: slice  # among the parameters after the nominal ones
    slope: Floats
    with_cuts: Any
    with_shared: Any  # information with each earlier shared slot, and with itself


def _shared_slots(cuts: Cuts, gradient: Floats, information: Floats | None) -> list[_Shared]:
    """Differentiate in the shared slots, and carry the cuts' derivatives, in place, to the latent scale."""
    shared, split = [], cuts.location.width
    scale_cuts = scale_self = None
    if cuts.precision is not None:
        scale_slope = -np.einsum("cn,cn->n", gradient, cuts.z)
        if information is not None:
            scale_cuts = gradient - np.einsum("cdn,dn->cn", information, cuts.z)
            scale_self = -np.einsum("cn,cn->n", scale_cuts, cuts.z)
            scale_cuts *= cuts.precision
            information *= np.square(cuts.precision)
        gradient *= cuts.precision
    if split:
        with_cuts = None if information is None else _minus_sum(information)
        with_self = None if with_cuts is None else [_minus_sum(with_cuts)]
        shared.append(_Shared(cuts.location, slice(0, split), _minus_sum(gradient), with_cuts, with_self))
    if cuts.scale is not None:
        earlier = [_minus_sum(scale_cuts)] if split and scale_cuts is not None else []
        place = slice(split, split + cuts.scale.width)
        shared.append(_Shared(cuts.scale, place, scale_slope, scale_cuts, [*earlier, scale_self]))
    return shared


def _minus_sum(values: Floats) -> Floats:
    total = values[0] + values[1] if len(values) == 2 else values.sum(axis=0)  # twice as quick for a window
    return np.negative(total, out=total)


def _places(layout: Layout, cuts: Cuts, n_slots: int) -> Ints:
    """The cut in each slot of each run. A slot beyond an end has zero derivatives, so any cut will do."""
    if cuts.window is None:
        return np.arange(n_slots)[None]
    return np.minimum(np.maximum(cuts.window.run_levels[:, None] + (-1, 0), 0), layout.n_cuts - 1)


def _add_nominal(
    layout: Layout, cuts: Cuts, terms: Terms, shared: list[_Shared], gradient: Floats, matrix: Floats | None
) -> None:
    assert cuts.nominal is not None
    n_cuts, n_slots = layout.n_cuts, len(terms.gradient)
    head = n_cuts * (1 + cuts.nominal.width)
    runs = [slice(None)] if cuts.window is None else [run for _, run in cuts.window.runs()]
    for run, places in zip(runs, _places(layout, cuts, n_slots).tolist(), strict=True):
        block = cuts.nominal.take(run)
        effects = [slice(n_cuts + cut, head, n_cuts) for cut in places]
        for effect, sums in zip(effects, block.sums(terms.gradient[:, run]), strict=True):
            gradient[effect] -= sums
        if matrix is None or terms.information is None:
            continue
        firsts, seconds = np.nonzero(np.triu(terms.information[:, :, run].any(axis=2)))
        pairs = terms.information[firsts, seconds, run]
        for first, second, sums, cross in zip(
            firsts, seconds, block.sums(pairs), block.crosses(pairs), strict=True
        ):
            for one, other in {(first, second), (second, first)}:
                matrix[effects[one], effects[other]] += cross
                matrix[effects[one], places[other]] -= sums
                matrix[places[other], effects[one]] -= sums
        for slot in shared:
            columns = slot.block.take(run)
            for effect, weights in zip(effects, slot.with_cuts[:, run], strict=True):
                matrix[effect, head:][:, slot.place] -= block.cross(weights, columns)


def row_gradients(layout: Layout, cuts: Cuts, gradient: Floats, select: Ints | None = None) -> Any:
    """Each row's own gradient in the inner parameters, from that in its cuts.

    `select` gives the cut in each slot where that is not the usual one, for all rows or by slot and row.
    The matrix is sparse where a dense one would be mostly zeros.
    """
    gradient = gradient.copy()
    n_slots, n_rows = gradient.shape
    shared = _shared_slots(cuts, gradient, None)
    if select is None:
        select = _places(layout, cuts, n_slots).T
        select = select if cuts.window is None else select.repeat(cuts.window.run_lengths, axis=1)
    places = np.broadcast_to(select.reshape(n_slots, -1), gradient.shape).T.ravel()
    ends = np.arange(n_rows + 1) * n_slots
    by_cut = sparse.csr_array((gradient.T.ravel(), places, ends), (n_rows, layout.n_cuts))
    by_cut = by_cut if layout.structure is None else by_cut @ layout.structure
    by_cut = by_cut.toarray() if sparse.issparse(by_cut) and not layout.banded else by_cut
    parts = [by_cut]
    if cuts.nominal is not None:
        nominal = _side_by_side([cuts.nominal.matrix(-weights) for weights in by_cut.T])
        parts.append(nominal[:, np.arange(nominal.shape[1]).reshape(layout.n_thresholds, -1).T.ravel()])
    parts += [slot.block.matrix(slot.slope) for slot in shared]
    return _side_by_side([*parts, np.zeros((n_rows, len(layout.random_names)))])


def _side_by_side(parts: list[Any]) -> Any:
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)
