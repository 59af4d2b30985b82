import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table_x():
    return pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [1, 2, 3] * 2, "count": [2, 6, 2, 4, 2, 4]})


@pytest.fixture
def rows():
    """A true proportional odds model, with a frequency and a subject for each row."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=300), "g": rng.choice(list("abc"), 300)})
    latent = data["x"] + 0.7 * (data["g"] == "b") + rng.logistic(size=300)
    y = np.searchsorted([-1, 0.3, 1.5], latent) + 1
    return data.assign(y=y, count=rng.integers(1, 4, 300), id=np.arange(300) // 3)


@pytest.fixture
def repeated(rows):
    """Those rows, each as often as its frequency, shuffled."""
    return rows.loc[rows.index.repeat(rows["count"])].sample(frac=1, random_state=0)


@pytest.fixture
def wide():
    return pd.DataFrame(
        {"x": [0, 1, 2], "low": [30, 20, 0], "mid": [15, 20, 25], "high": [5, 20, 45]}, list("pqr")
    )


@pytest.fixture
def grouped():
    """Thirty subjects with a random intercept, nested in ten sites."""
    rng = np.random.default_rng(5)
    subject, x = np.arange(300) // 10, rng.normal(size=300)
    latent = x + 1.5 * rng.normal(size=30)[subject] + rng.logistic(size=300)
    return pd.DataFrame({"y": np.searchsorted([-1, 1], latent), "x": x, "id": subject, "site": subject // 3})


@pytest.fixture
def continuous():
    rng = np.random.default_rng(8)
    x = rng.normal(size=400)
    return pd.DataFrame({"x": x, "y": x + rng.logistic(size=400)})
