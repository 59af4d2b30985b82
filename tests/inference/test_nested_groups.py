import numpy as np
import pytest

from ordformula import anova, ordfit
from tests.inference.test_few_groups import sample

pytestmark = pytest.mark.filterwarnings("ignore::ordformula.OrdformulaWarning")
KIND = ["`C(kind)[T.1]` = 0", "`C(kind)[T.2]` = 0"]


@pytest.mark.parametrize(
    ("smaller", "options", "hypothesis"),
    [
        ("x", {}, KIND),
        ("I(3 - 2 * x)", {}, KIND),
        ("x + kind", {}, "2 * `C(kind)[T.1]` - `C(kind)[T.2]` = 0"),
        ("x + offset(kind / 2)", {}, ["`C(kind)[T.1]` = 0.5", "`C(kind)[T.2]` = 1"]),
        ("x + C(kind)", {"fix": {"C(kind)[T.1]": 1}}, "`C(kind)[T.1]` = 1"),
        ("x + C(kind)", {"thresholds": "equidistant"}, "`1|2` + `1|2` - `0|1` - `2|3` = 0"),
    ],
)
def test_two_fits_get_the_corrected_test_in_any_coding(smaller, options, hypothesis):
    data = sample(groups=12, levels=4)
    large = ordfit("y ~ x + C(kind) + (1 | g)", data)
    row = anova(ordfit(f"y ~ {smaller} + (1 | g)", data, **options), large).iloc[1]
    assert row.p_value == pytest.approx(large.wald(hypothesis).p_value, rel=1e-6)


def test_a_variance_added_with_an_effect_is_still_found():
    data = sample(groups=12)
    row = anova(ordfit("y ~ x", data), ordfit("y ~ x + arm + (1 | g)", data)).iloc[1]
    assert row.df == 2 and row.p_value < 0.01 and "number of groups" in row.note


def test_with_no_group_to_spare_the_test_is_withheld():
    data = sample(groups=4)
    row = anova(ordfit("y ~ x + (1 | g)", data), ordfit("y ~ x + C(g) + (1 | g)", data)).iloc[1]
    assert np.isnan(row.p_value) and "withheld" in row.note
