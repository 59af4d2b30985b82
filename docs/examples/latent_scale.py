"""Both analyses of Uesaka and Asano (1985), "A Latent Scale Linear Model for Ordered Categorical Responses".

Run it with: python docs/examples/latent_scale.py
"""

import pandas as pd

from ordformula import anova, datasets, ordfit

CLASSICAL = ["normal", "logistic", "loglog", "cloglog"]


def show(title, content):
    if isinstance(content, pd.DataFrame):
        formatters = {"df": "{:.0f}".format, "p_value": "{:.3g}".format}
        content = content.to_string(formatters=formatters, float_format="{:.3f}".format, na_rep="")
    print(f"\n{title}\n{'-' * len(title)}\n{content}")


def lack_of_fit(fits):
    """G for each fit, with its degrees of freedom and p-value."""
    tests = {name: fit.gof() for name, fit in fits.items()}
    rows = [{"G": test.statistic, "df": test.df, "p_value": test.p_value} for test in tests.values()]
    return pd.DataFrame(rows, list(tests))


def shares_of_g(fits):
    """How much each row of the table adds to G."""
    return pd.DataFrame({name: fit.gof().components for name, fit in fits.items()})


def mental_health():
    cells = datasets.load("mental_health", counts=True)
    # The paper's standard errors come from the expected information.
    options = {"weights": "count", "populations": "ses", "information": "expected"}
    full = {name: ordfit("health ~ p1 + p2 + p3 + p4 + p5", cells, name, **options) for name in CLASSICAL}
    show("1. Mental health by parents' socioeconomic status", full["normal"].gof().observed)
    show("A location for each status, under four latent distributions", lack_of_fit(full))
    show("Each status's share of G", shares_of_g(full))
    show("Wald tests of the orthogonal polynomials (normal)", full["normal"].anova(test="wald"))

    quadratic, linear = (full["normal"].update(f". ~ {terms}") for terms in ("p1 + p2", "p1"))
    haberman = linear.update(family="logistic", model="adjacent")
    fits = {"normal, quadratic": quadratic, "normal, linear": linear, "linear by linear (Haberman)": haberman}
    show("Simpler models", lack_of_fit(fits))
    show("Linear against quadratic against all five polynomials", anova(linear, quadratic, full["normal"]))
    show("The chosen model", linear.summary())
    return f"Mental health: a normal latent scale, linear in status, has G = {linear.gof().statistic:.3f}."


def cancer():
    cells = datasets.load("cancer", counts=True)
    options = {"weights": "count", "information": "expected"}
    fits = {name: ordfit("y ~ C(occ)", cells, name, **options) for name in CLASSICAL}
    for name, shape in (("rev_genlogistic", 0.1), ("rev_loggamma", 0.5)):
        fits[f"{name} {shape}"] = ordfit("y ~ C(occ)", cells, name, shape=shape, **options)
    show("2. Severity of cancer by occupation", fits["normal"].gof().observed)
    show("The paper's six latent distributions, with its shapes taken as known", lack_of_fit(fits))
    show("Each occupation's share of G", shares_of_g(fits))

    shaped = ("rev_genlogistic", "rev_loggamma")
    estimated = {name: ordfit("y ~ C(occ)", cells, name, weights="count") for name in shaped}
    shapes = [fit.shape for fit in estimated.values()]
    show("The same two families, with their shapes estimated", lack_of_fit(estimated).assign(shape=shapes))
    best = estimated["rev_genlogistic"]
    show("The best family", best.summary())

    # group marks the occupations D, E, H and J.
    grouped = best.update(". ~ group", populations="occ")
    first_cut_only = {"nominal": "~ group", "fix": {"moderate|severe: group": 0}, "populations": "occ"}
    rival = ordfit("y ~ 1", cells, model="continuation", weights="count", **first_cut_only)
    show(
        "Two groups of occupations: ABCFGI and DEHJ",
        lack_of_fit({"rev_genlogistic": grouped, "continuation (Yanagimoto and Shimizu)": rival}),
    )
    as_printed = grouped.update(shape=0.09, information="expected")
    show("Their estimates at the paper's shape, 0.09", as_printed.tidy()[["estimate", "std_error"]])
    return f"Cancer: rev_genlogistic has G = {best.gof().statistic:.3f} with a shape of {best.shape:.3f}."


if __name__ == "__main__":
    show("Conclusions", "\n".join([mental_health(), cancer()]))
