import numpy as np
import pytest

from ordformula.numerics import elimination, sparse_cholesky
from ordformula.numerics.elimination import Elimination, Pattern


def index_for(first, others):
    """Two effects for each of 60 groups, then one for each of 50 and of 6."""
    return np.array([2 * first, 2 * first + 1, 120 + others[0], 170 + others[1]])


@pytest.mark.parametrize("design", ["nested", "crossed"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_it_agrees_with_dense_algebra(monkeypatch, design, is_sparse):
    monkeypatch.setattr(elimination, "_SPARSE_FROM", 0 if is_sparse else np.inf)
    monkeypatch.setattr(elimination, "_SPARSE_COST", 1e-3)
    monkeypatch.setattr(sparse_cholesky, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(elimination, "_CELLS_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    first, anywhere = np.arange(300) % 60, rng.integers(0, [[50], [6]], (2, 300))
    index = index_for(first, anywhere if design == "crossed" else (first % 50, first % 50 // 9))
    pattern, entries, weights = Pattern(index, 2, 60, 176), rng.normal(size=(4, 300)), rng.random(300)
    rows = pattern.matrix(entries).toarray()
    matrix = np.eye(176) + rows.T * weights @ rows
    factored, inverse, right = (
        Elimination(pattern, entries, weights),
        np.linalg.inv(matrix),
        rng.random((176, 2)),
    )

    assert (pattern.symbolic is not None) == is_sparse
    assert factored.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factored.solve(right), inverse @ right, atol=1e-12)
    for asked in (index, index_for(first[::-1], anywhere)):
        np.testing.assert_allclose(factored.inverse_among(asked), inverse[asked[:, None], asked], atol=1e-12)
    with pytest.raises(np.linalg.LinAlgError):
        Elimination(pattern, entries, -weights)
