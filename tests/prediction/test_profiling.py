"""With an estimated shape, the tests of effects and comparisons agree with the likelihood ratio."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ordformula import datasets, ordfit

CANCER = datasets.load("cancer").assign(w=3.0)


@pytest.mark.parametrize("options", [{}, {"method": "wls"}, {"sampling_weights": "w"}])
def test_a_plain_effect_is_seen_at_every_level(options):
    """Occupation J has a likelihood ratio of 18.7, but its effect on "severe" is only 1.7 standard errors."""
    fit = ordfit("y ~ C(occ)", CANCER, family="rev_genlogistic", **options)
    two = {"occ": ["A", "J"]}
    effects, means = fit.effects(two), fit.means(two)
    assert effects.estimate[2] < 2 * effects.std_error[2]
    assert effects.conf_low[2] > 0
    ratios = [means.pairs(compare=one) for one in ("ratio", "odds_ratio", "win_odds")]
    for table in (effects, fit.effects(two, type="mean"), means.pairs(), *ratios):
        assert_allclose(table.statistic.abs(), np.sqrt(18.7), rtol=0.12)


def test_a_limit_is_where_the_test_rejects():
    fit = ordfit("y ~ C(occ)", CANCER, family="rev_genlogistic")
    two = {"occ": ["A", "H"]}
    row = fit.effects(two, at="severe").iloc[0]
    at_p = fit.effects(two, at="severe", level=1 - row.p_value).iloc[0]
    assert abs(at_p.conf_low) < 0.01 * row.std_error
