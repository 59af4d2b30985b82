"""Tables and plots call each number what it is."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from ordformula import OrdformulaError, ordfit, side_by_side


def new_axes():
    return Figure().subplots()


def test_basis_coefficients_are_no_ratios(ratings):
    fit = ordfit("y ~ w + poly(x, 2) * g", ratings, scale="~ bs(dose, 3)")
    table = fit.tidy(exponentiate=True)
    is_basis = table.index.str.contains(r"\(")
    assert ((table.kind == "basis coefficient") == is_basis).all()
    assert table.estimate[is_basis].equals(fit.params[is_basis])
    report = side_by_side(fit, exponentiate=True)
    assert not report.table.index.str.contains(r"\(").any()
    assert "are left out" in str(report)
    ax = fit.plot("forest", new_axes(), exponentiate=True)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["w", "g: b vs a", "g: c vs a"]
    with pytest.raises(OrdformulaError, match="no ratios"):
        fit.plot("forest", exponentiate=True, names=table.index[is_basis][:1])


def test_the_reference_level_is_named(table_a):
    fits = [ordfit("y ~ g", table_a, model="multinomial", reference=level) for level in ("mid", "low")]
    table = side_by_side(*fits, ordfit("y ~ g", table_a)).table
    assert table.loc["Reference level"].tolist() == ["mid", "low", ""]
    assert set(fits[0].tidy(exponentiate=True).reference) == {"mid"}
    assert "Reference level" in repr(fits[0])
    assert "against mid" in fits[0].plot("forest", new_axes()).get_title("left")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([2020.25, 2020.5, 2021.0], ["2020.25", "2020.5", "2021"]),
        ([1 / 3, 1 / 3 + 1e-6, 0.1 + 0.7], ["0.333333", "0.333334", "0.8"]),
        ([100001.0, 100002.0], ["100001", "100002"]),
    ],
)
def test_ticks_keep_levels_apart(ratings, values, labels):
    fit = ordfit("y ~ C(t)", ratings.assign(t=np.resize(values, len(ratings))))
    for kind, axis in (("probabilities", "xaxis"), ("residuals", "xaxis"), ("latent", "yaxis")):
        ticks = getattr(fit.plot(kind, new_axes()), axis).get_ticklabels()
        assert [tick.get_text() for tick in ticks] == labels
