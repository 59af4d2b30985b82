"""Power by Whitehead's formula, and designs simulated from a fit."""

import numpy as np
import pandas as pd
import pytest

from ordformula import OrdformulaError, OrdformulaWarning, datasets, load, ordfit, power_analysis

SHARES = [0.15, 0.15, 0.2, 0.3, 0.2]


@pytest.fixture(scope="module")
def mixed():
    return ordfit("rating ~ temp + (1 | judge)", datasets.load("wine"))


def test_whiteheads_figures():
    assert power_analysis(SHARES, 2, n=200).power == pytest.approx(0.784, abs=5e-4)
    plan = power_analysis(SHARES, 2, power=0.9)
    assert (plan.n, plan.power) == (pytest.approx(276.2, abs=0.05), 0.9)
    assert "139 and 139" in str(plan)


def test_identities():
    even = power_analysis(SHARES, 2, power=0.9).n
    assert power_analysis(pd.Series(SHARES[::-1]), 0.5, power=0.9).n == pytest.approx(even)
    assert power_analysis(SHARES, 2, power=0.9, fraction=1 / 3).n == pytest.approx(even * 9 / 8)
    assert power_analysis(SHARES, 1, n=50, alpha=0.01).power == pytest.approx(0.01)
    large = power_analysis(SHARES, 1.01, power=0.8, alpha=0.01).n
    assert power_analysis(SHARES, 1.01, n=large, alpha=0.01).power == pytest.approx(0.8, abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probabilities": [0.33, 0.33, 0.33]}, "add to 0.99, not to 1"),
        ({"probabilities": [20, 80]}, "add to 100"),
        ({"probabilities": [1.2, -0.2]}, "from 0 to 1"),
        ({"probabilities": [0.5, np.nan]}, "from 0 to 1"),
        ({"probabilities": [SHARES, SHARES]}, "averaged over both"),
        ({"probabilities": {"a": 1}}, "one list"),
        ({"probabilities": [0, 1]}, "no size"),
        ({"odds_ratio": 1}, "No size reaches"),
        ({"odds_ratio": -2}, "odds_ratio="),
        ({"power": 1}, "no size reaches 1"),
        ({"power": 0.01}, "any size has"),
        ({"power": None}, "either n="),
        ({"n": 100}, "either n="),
        ({"n": 0.9, "power": None}, "2 or more"),
        ({"alpha": 5}, "alpha="),
        ({"fraction": 1}, "fraction="),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(OrdformulaError, match=message):
        power_analysis(**{"probabilities": SHARES, "odds_ratio": 2, "power": 0.9} | changes)


@pytest.mark.parametrize("options", [{}, {"scale": "~ temp"}, {"model": "multinomial"}, {"method": "wls"}])
def test_new_rows_follow_their_predictions(options):
    data = datasets.load("wine").assign(rating=lambda wine: wine["rating"].astype(int).clip(2, 4))
    fit = ordfit("rating ~ temp", data, **options)
    drawn = fit.simulate(seed=0, newdata={"temp": ["warm"] * 40_000})["sim_1"]
    expected = fit.predict({"temp": ["warm"]}).iloc[0]
    np.testing.assert_allclose(drawn.value_counts(normalize=True).sort_index(), expected, atol=0.01)


def test_the_fitted_rows_as_new_ones_give_the_same_draws(mixed):
    pd.testing.assert_frame_equal(mixed.simulate(3, 1, datasets.load("wine")), mixed.simulate(3, 1))


def test_rows_of_a_new_group_share_its_effect():
    fit = ordfit("rating ~ temp + (1 | judge)", datasets.load("wine"), "normal", fix={"sd: judge": 2})
    design = pd.DataFrame({"judge": np.repeat([f"new {at}" for at in range(400)], 4), "temp": "cold"})
    design["rating"] = fit.simulate(seed=0, newdata=design)["sim_1"]
    assert ordfit("rating ~ (1 | judge)", design, "normal").params["sd: judge"] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("groups", [True, False])
def test_a_saved_model_draws_the_same(mixed, tmp_path, groups):
    mixed.save(tmp_path / "model.json", groups=groups)
    model = load(tmp_path / "model.json")
    design = pd.DataFrame({"judge": ["a", "a", None, "b"], "temp": ["cold", None, "warm", "warm"]}, [*"wxyz"])
    drawn = model.simulate(20, 0, design)
    pd.testing.assert_frame_equal(drawn.astype(float), mixed.simulate(20, 0, design).astype(float))
    assert drawn["sim_1"].isna().to_dict() == {"w": False, "x": True, "y": True, "z": False}
    with pytest.raises(OrdformulaError, match="newdata="):
        model.simulate()


def test_designs_that_cannot_be_drawn(mixed):
    with pytest.raises(OrdformulaError, match="'judge' in newdata"):
        mixed.simulate(newdata={"temp": ["cold"]})
    with pytest.raises(OrdformulaError, match="no complete row"):
        mixed.simulate(newdata={"temp": ["cold"], "judge": [None]})
    with pytest.warns(OrdformulaWarning):
        fit = ordfit("rating ~ temp + heat", datasets.load("wine").assign(heat=lambda wine: wine["temp"]))
    with pytest.raises(OrdformulaError, match="aliased"):
        fit.simulate(newdata={"temp": ["cold"], "heat": ["warm"]})
