"""Smooth terms: the band's coverage, at a point drawn as the predictor is, and the level of the tests."""

from functools import partial

import numpy as np
from scipy.special import expit

from ordformula import ordfit
from tests.validation.designs.basic import CUTS, answers, covers
from tests.validation.rates import Design

CURVES = {"a wave": lambda x: np.sin(2 * x), "a slight bend": lambda x: 0.5 * x + 0.1 * x**2}


def band(curve, n_rows, rng, effect):
    x = rng.normal(size=n_rows + 1)
    fit = ordfit("y ~ s(x)", {"x": x[1:], "y": answers(rng, curve(x[1:]))})
    row = fit.predict({"x": x[:1]}, type="cumulative", interval=True).iloc[1]
    return {"Band of P(Y <= 2)": covers(row, expit(CUTS[1] - curve(x[0])))}


def terms(n_rows, rng, effect):
    """u and z go with x, whose own curve is a wave."""
    x, (u, z) = rng.normal(size=n_rows), rng.normal(size=(2, n_rows))
    u, z = (u + x / 2) / np.hypot(1, 0.5), z + x / 2
    location = np.sin(2 * x) + effect * (0.3 * u**2 + 0.3 * z)
    p_values = ordfit("y ~ s(x) + s(u) + z", {"x": x, "u": u, "z": z, "y": answers(rng, location)}).anova()
    rows = {"The smooth is flat": "s(u)", "The smooth is straight": "s(u): nonlinear", "A plain term": "z"}
    return {name: p_values.loc[row, "p_value"] for name, row in rows.items()}


DESIGNS = [
    *(Design(f"300 rows, {name}", partial(band, one, 300), 1500, 0) for name, one in CURVES.items()),
    Design("300 rows, two smooths", partial(terms, 300), 1500),
]
