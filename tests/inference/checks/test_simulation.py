import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, datasets, ordfit


@pytest.mark.parametrize("options", [{"scale": "~ x"}, {"model": "adjacent"}, {"model": "multinomial"}])
def test_draws_have_the_fitted_probabilities(rows, options):
    fit = ordfit("y ~ x", rows, **options)
    drawn = fit.simulate(1000, seed=0)
    assert (drawn.dtypes == rows["y"].dtype).all()
    for level, shares in fit.predict().items():
        np.testing.assert_allclose((drawn == level).mean(axis=1), shares, atol=0.07)
    assert drawn.iloc[:, :2].equals(fit.simulate(2, seed=0))


def test_labels_and_dropped_rows():
    data = datasets.load("wine").set_axis(range(100, 172))
    data.loc[101, "temp"] = None
    drawn = ordfit("rating ~ temp", data).simulate(seed=1)["sim_1"]
    assert drawn.dtype == data["rating"].dtype
    assert drawn.index[drawn.isna()].tolist() == [101]


def test_cells_are_drawn_as_their_observations(table_x):
    drawn = ordfit("y ~ x", table_x.assign(count=table_x["count"] * 100), weights="count").simulate(seed=2)
    assert drawn.index.value_counts().sort_index().tolist() == [200, 600, 200, 400, 200, 400]
    assert drawn.loc[0, "sim_1"].nunique() == 3


def test_wide_table_keeps_its_totals(wide):
    fit = ordfit("cbind(low, mid, high) ~ x", wide)
    drawn = fit.simulate(400, seed=3)
    assert drawn["sim_7"].sum(axis=1).to_dict() == {"p": 50, "q": 60, "r": 70}
    mean = drawn.T.groupby(level=1, sort=False).mean().T
    np.testing.assert_allclose(mean, fit.gof().fitted, atol=0.7)


def test_continuous_response_gives_back_its_parameters(continuous):
    fit = ordfit("y ~ x", continuous, scale="~ x", fix={"scale: x": 0.4})
    drawn = fit.simulate(20, seed=4).melt()["value"]
    again = ordfit("y ~ x", pd.DataFrame({"y": drawn, "x": np.tile(continuous["x"], 20)}), scale="~ x")
    np.testing.assert_allclose(again.params[["x", "scale: x"]], fit.params[["x", "scale: x"]], atol=0.08)


def test_random_effects_are_drawn_anew(grouped):
    drawn = ordfit("y ~ x + (1 | id)", grouped).simulate(300, seed=5)
    together = np.corrcoef(drawn)
    assert together[:10, :10][np.triu_indices(10, 1)].mean() > 0.15
    assert abs(together[:10, 10:].mean()) < 0.03


@pytest.mark.parametrize("n", [0, 1.5, True, 10**9, 10**6])
def test_bad_counts_are_refused(rows, n):
    with pytest.raises(OrdformulaError, match=r"n= takes|the limit is"):
        ordfit("y ~ x", rows).simulate(n)
