import pytest

from ordformula import datasets, ordfit


@pytest.fixture(scope="module")
def wine():
    return ordfit("rating ~ temp + contact", datasets.load("wine"))


@pytest.fixture(scope="module")
def cancer():
    return ordfit("y ~ C(occ)", datasets.load("cancer", counts=True), "rev_genlogistic", weights="count")
