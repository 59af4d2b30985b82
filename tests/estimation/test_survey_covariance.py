"""The covariance under strata and replicate weights, against its definition."""

import numpy as np
import pandas as pd
import pytest

import ordformula
from ordformula import OrdformulaError, OrdformulaWarning, Survey, ordfit
from tests.estimation.test_few_clusters import corrected, unequal

MODELS = [{}, {"scale": "~ z"}, {"nominal": "~ z"}, {"model": "multinomial"}, {"family": "genlogistic"}]
NAMES = [f"r{at}" for at in range(24)]
FAY = Survey("w", replicates=NAMES, method="brr", fay=0.5)
JACKKNIFE = Survey("w", replicates=NAMES, method="jk1")


def replicated(factors=None):
    data = unequal(24)
    factors = np.random.default_rng(1).choice([0.5, 1.5], (24, 24)) if factors is None else factors
    return data.join(pd.DataFrame(factors[data.g] * data[["w"]].to_numpy(), columns=NAMES))


def jackknifed():
    return replicated((1 - np.eye(24)) * 24 / 23)


@pytest.mark.parametrize(
    ("options", "lonely"), list(zip(MODELS[:4], ["centre", "certainty"] * 2, strict=True))
)
def test_strata_fractions_lonely_and_empty_psus(options, lonely):
    data = unequal(20).assign(stratum=lambda t: np.where(t.g == 19, 3, t.stratum)).eval("f = stratum / 10")
    survey = Survey("w", psu="g", strata="stratum", fpc="f", lonely=lonely)
    fit = ordfit("y ~ x", data, survey=survey, subset="g > 4", **options)

    def influence(psu, step=1e-3):
        weights = (data.w * (1 + sign * step * (data.g == psu)) for sign in (1, -1))
        up, down = (ordfit("y ~ x", data, sampling_weights=w, subset="g > 4", **options) for w in weights)
        return (up.params - down.params).to_numpy() / (2 * step)

    totals, expected = pd.DataFrame([influence(psu) for psu in range(20)]), 0
    for stratum, own in totals.groupby(data.groupby("g").stratum.first().to_numpy()):
        spread = own.cov() * len(own) if len(own) > 1 else own.T @ own * (lonely == "centre")
        expected += (1 - stratum / 10) * spread.to_numpy()
    assert fit.vcov.to_numpy() == pytest.approx(expected, rel=2e-3, abs=1e-6)
    assert "20 PSUs in 4 strata, no fitted row in 5" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("options", MODELS[:4])
@pytest.mark.parametrize(
    ("make", "survey", "scale"), [(replicated, FAY, 1 / 6), (jackknifed, JACKKNIFE, 23 / 24)]
)
def test_replicates_are_refits(options, make, survey, scale):
    data = make()
    fit = ordfit("y ~ x", data, survey=survey, **options)
    refits = np.array([ordfit("y ~ x", data, sampling_weights=name, **options).params for name in NAMES])
    departures = refits - fit.params.to_numpy()
    assert fit.vcov.to_numpy() == pytest.approx(scale * departures.T @ departures, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize(("response", "options"), [("y", MODELS[4]), ("latent", {})])
def test_small_replicates_approach_the_linearised_covariance(response, options):
    data = replicated(1 + 0.02 * (np.eye(24) - 1 / 24))
    survey = Survey("w", replicates=NAMES, scale=24 / 23 / 0.02**2)
    fit, linearised = (
        ordfit(f"{response} ~ x + z", data, survey=one, **options) for one in (survey, Survey("w", psu="g"))
    )
    assert fit.se.to_numpy() == pytest.approx(linearised.se.to_numpy(), rel=0.02)
    assert fit.test_parallel().p_value.iloc[0] == pytest.approx(
        linearised.test_parallel().p_value.iloc[0], rel=0.02
    )


def test_a_jackknife_keeps_the_thresholds_of_a_continuous_response():
    data = jackknifed()[::3]
    fit = ordfit("latent ~ x", data, survey=JACKKNIFE)
    refits = np.array([ordfit("latent ~ x", data, sampling_weights=name).coef["x"] for name in NAMES])
    assert fit.se["x"] ** 2 == pytest.approx(23 / 24 * np.sum((refits - fit.coef["x"]) ** 2), rel=1e-3)


def test_replicates_have_the_degrees_of_freedom_of_their_psus():
    data = jackknifed()
    fit, linearised = (ordfit("y ~ x + arm", data, survey=one) for one in (JACKKNIFE, Survey("w", psu="g")))
    assert corrected(fit)[1] == pytest.approx(corrected(linearised)[1], rel=0.02)
    assert corrected(fit)[0] == pytest.approx(fit.se[["x", "arm"]].to_numpy())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(y=t.y.mask((t.g == 3) & (t.y == 3), 4)), "a level of the response has no weight"),
        (lambda t: t.assign(arm=(t.g == 3) * 1), "the data are separated or an effect is undetermined"),
        (lambda t: t.assign(arm=((t.g == 3) | (t.g == 5) & (t.y == 3)) * 1), "the data are separated.*"),
    ],
)
def test_a_replicate_without_an_estimate_is_reported(change, cause):
    with pytest.warns(OrdformulaWarning, match=f"1 of the 24 replicates have no estimate: {cause} in '?r3"):
        fit = ordfit("y ~ x + arm", change(jackknifed()), survey=JACKKNIFE)
    assert np.isfinite(fit.se).all()


def test_too_many_failures_are_an_error():
    data = replicated()
    data.loc[data.y == 0, NAMES[:12]] = 0
    with pytest.raises(OrdformulaError, match="12 of the 24 replicates"):
        ordfit("y ~ x", data, survey=FAY)


@pytest.mark.parametrize("survey", [JACKKNIFE, Survey("w", psu="g", strata="stratum")])
def test_partitions_saving_and_the_bootstrap(survey, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    data = jackknifed()
    fit = ordfit("y ~ x", data, scale="~ z", survey=survey)
    fit.save(tmp_path / "fit.json")
    parts = dask.from_pandas(data, 1).repartition(divisions=[0, 5, 300, len(data) - 1])  # one is in a PSU
    for other in (ordformula.load(tmp_path / "fit.json"), ordfit("y ~ x", parts, scale="~ z", survey=survey)):
        pd.testing.assert_frame_equal(other.tidy(), fit.tidy(), rtol=1e-4)
    with pytest.raises(OrdformulaError, match=r"bootstrap\(\) would ignore the survey"):
        fit.bootstrap(5)


def test_one_stratum_can_be_resampled():
    fit = ordfit("y ~ x", unequal(40), survey=Survey("w", psu="g"), subset="g > 2")
    drawn = fit.bootstrap(20, seed=0, statistic=lambda refit: refit.se["x"])
    assert drawn.replicates.to_numpy().mean() == pytest.approx(fit.se["x"], rel=0.3)


def test_replicates_that_do_not_suit_their_method_draw_a_warning():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "y": rng.integers(3, size=300), "w": 5.0})
    ratios = rng.choice([0.5, 1.5], (30, 16))[np.arange(300) % 30]
    ratios[:200] = 1  # chosen with certainty
    names = [f"r{number}" for number in range(16)]
    data[names] = 5 * ratios
    right = ordfit("y ~ x", data, survey=Survey("w", replicates=names, method="brr", fay=0.5))
    with pytest.warns(OrdformulaWarning, match=r"about 0.5 times.*scale=0.0625 "):
        wrong = ordfit("y ~ x", data, survey=Survey("w", replicates=names, method="brr"))
    given = ordfit("y ~ x", data, survey=Survey("w", replicates=names, scale=0.0625))
    np.testing.assert_allclose([wrong.se, given.se], [right.se / 2] * 2)
