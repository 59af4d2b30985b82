"""What the package assumes of formulaic beyond its public interface."""

import numpy as np
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_allclose

from ordformula.formula.formulaic_private import (
    centred_spline,
    is_stateful,
    reduced_terms,
    unwrapped,
    with_state,
)


def test_a_transform_applies_the_state_that_it_learned():
    assert is_stateful(TRANSFORMS["center"])
    assert not is_stateful(np.log)
    center = with_state(TRANSFORMS["center"], {})
    assert_allclose(center(np.array([1.0, 3.0])), [-1, 1])
    assert_allclose(center(np.array([10.0])), [8])


def test_a_spline_gives_centred_columns_and_learns_plain_values():
    state, spline = {}, centred_spline("cr")
    columns = unwrapped(with_state(spline, state)(np.arange(9.0), 3))
    assert is_stateful(spline)
    assert type(columns) is dict
    assert_allclose([column.sum() for column in columns.values()], [0, 0, 0], atol=1e-12)
    assert all(np.asarray(value).dtype.kind in "bf" for value in state.values())


def test_terms_are_reduced_in_the_order_given():
    nested, main = (0, 1), (0,)
    assert reduced_terms([main, nested], [True, True], True) == [(((0, True),),), (((0, False), (1, True)),)]
    assert reduced_terms([nested, main], [True, True], False) == [(((0, False), (1, False)),), ()]
