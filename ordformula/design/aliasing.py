"""Finds the columns that others determine, and parts those that others nearly determine."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from ordformula.design.basis import Basis, ColumnBasis
from ordformula.design.block import Block
from ordformula.design.rows import Chunk
from ordformula.design.source import Source
from ordformula.numerics.arrays import Bools, Floats
from ordformula.numerics.rank import independent_columns, independent_in_gram, upper_factor

PARTS = ("nominal", "location", "scale")

# Shares of a column's sum of squares that the earlier columns leave.
_COMFORTABLE = 1e-6
_ALIASED = 1e-11


def is_comfortable(source: Source, basis: Basis) -> bool:
    """Whether no column is close to a combination of others. What holds for some rows holds for all."""
    grams = source.total(_grams)
    return all(independent_in_gram(gram, _COMFORTABLE).all() for gram in grams) and not any(
        _rounding_only(getattr(basis, part)).any() for part in PARTS
    )


def parted(source: Source, basis: Basis) -> tuple[Basis, dict[str, Bools]]:
    """The basis with nearly collinear dense columns made orthogonal, and the dense columns found aliased.

    A Gram matrix has half the digits of its columns, so this works from their QR decomposition.
    """
    changes, aliased = {}, {}
    for part in PARTS:
        columns: ColumnBasis = getattr(basis, part)
        aliased[part] = np.zeros(len(columns.centre), bool)
        if not len(columns.dense):
            continue
        triangle = upper_factor(np.vstack(source.total(partial(_triangle, part))))
        triangle /= abs(triangle[0, 0])
        rounding = 1e-13 * np.abs(columns.origin())
        floors = np.maximum(1e-7 * np.linalg.norm(triangle[:, 1:], axis=0), rounding)
        keep = independent_columns(triangle, np.append(0, floors))
        aliased[part][columns.dense] = ~keep[1:]
        kept = upper_factor(triangle[:, keep])
        crowded = (kept.diagonal() ** 2 < _COMFORTABLE * (kept**2).sum(axis=0)).any()
        if crowded and not (part == "location" and basis.power_columns):
            centre, mix, which = columns.centre.copy(), np.eye(len(columns.dense)), np.flatnonzero(keep[1:])
            centre[columns.dense[which]] += columns.spread[columns.dense[which]] * kept[0, 1:] / kept[0, 0]
            mix[np.ix_(which, which)] = solve_triangular(kept[1:, 1:], np.eye(len(which)))
            changes[part] = replace(columns, centre=centre, mix=mix)
    return (replace(basis, **changes) if changes else basis), aliased  # type: ignore[arg-type]


def aliased_columns(source: Source, candidates: dict[str, Bools], intercept: bool) -> dict[str, Bools]:
    """Among the candidates, the columns that the intercept and earlier columns determine.

    Nominal columns come before location columns, since they can stand in for them.
    """
    found: dict[str, Bools] = {}
    for gram, parts in zip(source.total(_grams), (PARTS[:2], PARTS[2:]), strict=True):
        considered = np.concatenate([[intercept or "scale" in parts], *(candidates[part] for part in parts)])
        aliased = np.zeros(len(considered), bool)
        aliased[considered] = ~independent_in_gram(gram[considered][:, considered], _ALIASED)
        found.update(zip(parts, np.split(aliased[1:], [len(candidates[parts[0]])]), strict=False))
    return found


def _rounding_only(columns: ColumnBasis) -> Bools:
    return columns.spread < 1e-9 * np.abs(columns.centre)


def _grams(chunk: Chunk) -> tuple[Floats, Floats]:
    return _gram(len(chunk), chunk.nominal, chunk.location), _gram(len(chunk), chunk.scale)


def _gram(n_rows: int, *parts: Block | None) -> Floats:
    """The upper triangle is mirrored, so each product is formed once."""
    ones = np.ones(n_rows)
    blocks = [block for block in parts if block is not None]
    ends = np.cumsum([1, *(block.width for block in blocks)]).tolist()
    gram = np.full((ends[-1], ends[-1]), float(n_rows))
    for index, block in enumerate(blocks):
        place = slice(ends[index], ends[index + 1])
        gram[0, place] = gram[place, 0] = block.sums(ones)
        gram[place, place] = block.cross(ones, block)
        if index:
            gram[place, 1 : ends[1]] = block.cross(ones, blocks[0])
            gram[1 : ends[1], place] = gram[place, 1 : ends[1]].T
    return gram


def _triangle(part: str, chunk: Chunk) -> list[Floats]:
    return [upper_factor(np.vstack([np.ones(len(chunk)), getattr(chunk, part).dense]).T)]
