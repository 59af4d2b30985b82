import pickle

import cloudpickle
import pytest

import ordformula
from ordformula import Fit, OrdformulaError, datasets, ordfit, version


@pytest.fixture(scope="module")
def fit():
    return ordfit("rating ~ temp", datasets.load("wine"))


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps, lambda fit: pickle.dumps(fit, 0)])
def test_a_pickle_of_another_version_is_refused_before_its_classes_are_needed(fit, dumps, monkeypatch):
    assert pickle.loads(dumps(fit)).loglik == fit.loglik
    with monkeypatch.context() as patch:
        patch.setattr(version, "__version__", "0.0.1")
        pickled = dumps(fit)
    moved = pickled.replace(b"ordformula.estimation", b"ordformula.elsewhere_").replace(b"a.fit.", b"a.old.")
    with pytest.raises(OrdformulaError, match=f"by ordformula 0.0.1, and this is {ordformula.__version__}"):
        pickle.loads(moved)


def test_a_pickle_with_no_version_is_refused(fit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Fit, "__reduce__")
        pickled = pickle.dumps(fit)
    with pytest.raises(OrdformulaError, match="an earlier version"):
        pickle.loads(pickled.replace(b"ordformula.estimation", b"ordformula.elsewhere_"))
