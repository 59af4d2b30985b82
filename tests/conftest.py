import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table_a():
    """Two groups of twenty, whose logistic fit is exact: thresholds 0 and log 4, effect log 4."""
    y = np.repeat(["low", "mid", "high"] * 2, [10, 6, 4, 4, 6, 10])
    levels = ["low", "mid", "high"]
    return pd.DataFrame({"y": pd.Categorical(y, levels, ordered=True), "g": np.repeat(["a", "b"], 20)})


@pytest.fixture
def table_b():
    return pd.DataFrame({"x": np.arange(1.0, 13), "y": [1, 1, 2, 1, 2, 3, 1, 2, 3, 2, 3, 3]})


@pytest.fixture
def table_x():
    """Two groups that differ in spread alone."""
    return pd.DataFrame({"y": np.repeat([1, 2, 3] * 2, [2, 6, 2, 4, 2, 4]), "x": np.repeat([0, 1], 10)})


@pytest.fixture
def ratings():
    """Four levels, with numbers, a positive dose and a factor as predictors."""
    rng = np.random.default_rng(11)
    n = 400
    frame = pd.DataFrame({"x": rng.normal(3, 2, n), "w": rng.normal(size=n), "dose": rng.uniform(1, 30, n)})
    frame["g"] = rng.choice(list("abc"), n)
    latent = 0.5 * frame.x + 0.4 * frame.w + (frame.g == "b") + np.sqrt(frame.dose) + rng.logistic(size=n)
    return frame.assign(y=np.quantile(latent, [0.2, 0.5, 0.8]).searchsorted(latent) + 1)
