"""Run where ordformula has no extras: the main job works, and each feature that needs an extra names it."""

from importlib import import_module
from importlib.util import find_spec

from ordformula import OrdformulaError, datasets, load, ordfit, side_by_side

assert not any(map(find_spec, ["matplotlib", "docx", "sklearn", "dask"]))

for name in datasets.available()["name"]:
    datasets.load(name)
fit = ordfit("rating ~ temp + contact + (1 | judge)", datasets.load("wine"))
assert "-81.53" in str(fit.summary())
assert "Reference" in side_by_side(fit).to_latex()
fit.save("fit.json")
assert load("fit.json").params.equals(fit.params)

# Dask has no entry: only someone who has it can pass its frames.
for extra, feature in [
    ("plot", lambda: fit.plot("forest")),
    ("plot", lambda: fit.profile("temp[T.warm]").plot()),
    ("docx", lambda: fit.summary().to_docx("summary.docx")),
    ("docx", lambda: fit.effects("temp").to_docx("effects.docx")),
    ("sklearn", lambda: import_module("ordformula.sklearn").OrdinalClassifier()),
]:
    try:
        feature()
    except (OrdformulaError, ImportError) as error:
        assert f"ordformula[{extra}]" in str(error), error
    else:
        raise AssertionError(f"A feature ran without the extra {extra!r}.")
