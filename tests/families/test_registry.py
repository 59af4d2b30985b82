"""Look-up, registration by hand, and plugins that are installed in a temporary folder."""

import importlib
import subprocess
import sys
import warnings

import numpy as np
import pytest
from scipy.special import expit

from ordformula import families
from ordformula.errors import OrdformulaError, OrdformulaWarning
from ordformula.families import LatentFamily, registry

PREAMBLE = """
from scipy.special import expit
from ordformula import families
from ordformula.families import LatentFamily, hookimpl

class Wide(LatentFamily):
    def __init__(self, name, *aliases):
        self.name, self.aliases = name, aliases
    def cdf(self, z):
        return expit(z / 2)
"""


def hook(result):
    return f"@hookimpl\ndef ordformula_families():\n    return {result}\n"


def notebook_class(name="mine", unit=1.0, **attributes):
    return type("Mine", (LatentFamily,), {"name": name, "cdf": lambda self, z: expit(z / unit)} | attributes)


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registry", registry.Registry())


@pytest.fixture
def install(tmp_path, monkeypatch):
    modules = []

    def install_plugin(module, source):
        (tmp_path / f"{module}.py").write_text(PREAMBLE + source)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[ordformula]\n{module} = {module}\n")
        modules.append(module)
        monkeypatch.syspath_prepend(tmp_path)

    yield install_plugin
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ("Probit", "normal"),
        ("LOGIT", "logistic"),
        ("double_exp1", "loglog"),
        ("double_exp2", "cloglog"),
        ("cauchit", "cauchy"),
        ("Rev_Max_Probit", "rev_max_normal"),
    ],
)
def test_names_aliases_and_prefixes_in_any_case(asked, name):
    assert families.get(asked).name == name


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ("logistc", "Did you mean 'logistic'"),
        ("max_nromal", "Did you mean 'max_normal'"),
        ("rev_" * 5000 + "normal", "at most 4 prefixes"),
        (3, "type int is not a family"),
        (LatentFamily, "has the name None"),
        (notebook_class(cdf=LatentFamily.cdf), "has no CDF"),
        (notebook_class(cdf=lambda self, z: expit(-z)), "does not rise"),
        (notebook_class(cdf=lambda self, z, nu: expit(z) ** nu), "one number for each entry of shapes"),
        (notebook_class(pdf=lambda self, z: expit(z)), "not the derivative"),
        (notebook_class(sf=lambda self, z: expit(-2 * z)), "cannot be used"),
        (notebook_class(shapes=("nu",)), "Shape"),
        (notebook_class(aliases="other"), "tuple of names"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_not_a_family_is_refused(asked, message):
    with pytest.raises(OrdformulaError, match=message):
        families.get(asked)


def test_registering_again_replaces_the_family_and_its_aliases():
    families.register(notebook_class(aliases=("old",)))
    second = notebook_class(unit=2.0)
    assert families.register(second) is second
    assert families.get("rev_MINE").cdf(2.0) == pytest.approx(expit(1.0))
    assert registry.names().count("mine") == 1
    with pytest.raises(OrdformulaError, match="Unknown family 'old'"):
        families.get("old")


@pytest.mark.parametrize("name", ["logistic", "PROBIT", "max_normal"])
def test_registering_a_taken_name_is_refused(name):
    with pytest.raises(OrdformulaError, match="is taken by the family"):
        families.register(notebook_class(name))


def test_a_plugin_is_listed_with_its_package_and_gets_the_prefixes(install):
    install("good", hook("[Wide('wide', 'broad')]"))
    table = families.available().set_index("name")
    assert table.loc["wide"].tolist() == ["broad", "", "good"]
    assert table.loc["loggamma"].tolist() == ["", "nu", "ordformula"]
    assert families.get("max_broad").cdf(1.0, 3) == pytest.approx(expit(0.5) ** 3)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit('gone')", "gone"),
        ("def broken(:", "SyntaxError"),
        ("def ordformula_families(): return []", "marked with @hookimpl"),
        ("@hookimpl\ndef ordformula_family(): return []", "unknown hook 'ordformula_family'"),
        ("@hookimpl\ndef ordformula_families(extra): return []", "extra"),
        (hook("1 / 0"), "ZeroDivisionError"),
        (hook("None"), "must return a list"),
        (hook("Wide('alone')"), "must return a list"),
        (hook("['text', 3]"), "not a family"),
        ("Wide.cdf = lambda self, z: z\n" + hook("[Wide('line')]"), "'line' cannot be used"),
        (hook("[Wide('Logistic')]"), "taken by the family 'logistic' from ordformula"),
        (hook("[Wide('new', 'probit')]"), "taken by the family 'normal'"),
        (hook("[Wide('rev_logistic')]"), "taken by the family 'logistic'"),
    ],
)
def test_a_broken_plugin_gives_one_warning_and_harms_nothing(install, source, cause):
    install("bad", source)
    install("good", hook("[Wide('wide')]"))
    with pytest.warns(OrdformulaWarning, match="plugin 'bad'") as caught:
        assert families.get("logistic").cdf(1.0) == pytest.approx(expit(1.0))
        assert families.get("wide").cdf(2.0) == pytest.approx(expit(1.0))
        assert families.get("rev_logistic").cdf(1.0) == pytest.approx(expit(1.0))
    assert len(caught) == 1
    assert cause in str(caught[0].message)
    with pytest.raises(OrdformulaError, match=r"Did you mean 'wide'.* plugin 'bad'"):
        families.get("wid")


def test_one_plugin_cannot_take_the_name_of_another(install):
    install("first", hook("[Wide('wide')]"))
    install("second", hook("[Wide('wide'), Wide('own')]"))
    with pytest.warns(OrdformulaWarning, match=r"plugin 'second'.* 'wide' from first"):
        packages = families.available().set_index("name")["package"]
    assert packages[["wide", "own"]].tolist() == ["first", "second"]


def test_the_registry_is_complete_when_warnings_are_errors(install):
    install("bad", "1 / 0")
    install("good", hook("[Wide('wide')]"))
    with warnings.catch_warnings(action="error"), pytest.raises(OrdformulaWarning):
        families.get("logistic")
    assert families.get("wide").name == "wide"


@pytest.mark.parametrize("is_imported_first", [False, True])
def test_a_plugin_may_look_up_a_family_as_it_is_imported(install, is_imported_first):
    install("curious", "BASE = families.get('normal')\n" + hook("[Wide('wide')]"))
    if is_imported_first:
        importlib.import_module("curious")
    assert np.isclose(families.get("wide").cdf(0.0), 0.5)


def test_plugins_load_at_the_first_look_up_and_not_at_import(install, tmp_path):
    install("good", hook("[Wide('wide')]"))
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from ordformula import families\n"
        "print('good' in sys.modules); families.get('normal'); print('good' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["False", "True"]
