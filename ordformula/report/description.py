"""A fit in words: its model, its data and its covariance. Nothing here passes over the rows."""

import math

import numpy as np

from ordformula.document import Section
from ordformula.estimation.estimate import Estimate
from ordformula.inference.criteria import aic, bic

MOST_LEVELS_SHOWN = 20

_MODELS = {
    "cumulative": "Cumulative model",
    "adjacent": "Adjacent-category model",
    "continuation": "Continuation-ratio model",
    "multinomial": "Multinomial logit model",
    "probability": "Linear probability model",
    "mean": "Mean score model",
}
_METHODS = {"ml": "maximum likelihood", "wls": "weighted least squares"}


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def title(problem: Estimate) -> str:
    return f"{_MODELS[problem.options.model]}, fitted by {_METHODS[problem.options.method]}"


def formulas(problem: Estimate) -> dict[str, str]:
    spec = problem.spec
    parts = {"Nominal": spec.nominal, "Scale": spec.scale}
    return {"Formula": spec.formula} | {label: part.formula for label, part in parts.items() if part}


def reference_level(problem: Estimate) -> str | None:
    """The level that a multinomial model compares the others with."""
    at = getattr(problem.model, "reference", None)
    return None if at is None else problem.spec.response.labels[at]


def equation(problem: Estimate) -> str:
    layout, spec, model = problem.layout, problem.spec, problem.model
    if layout.regression:
        z = "x'beta" if model.name == "mean" else "x'beta_j"
        return model.equation.format(z=z, reference=reference_level(problem))
    terms = {
        "tau_j": True,
        "x'beta": layout.location_columns,
        "w'gamma_j": layout.nominal_columns,
        "offset": spec.location.has_offset,
        "u": spec.random,
    }
    z = " - ".join(term for term, is_present in terms.items() if is_present)
    return model.equation.format(z=f"({z}) / exp(s'zeta)" if layout.scale_columns else z)


def family(estimate: Estimate) -> str:
    """The family's name, with its shapes."""
    problem = estimate
    chosen, shapes = problem.options.family, problem.layout.shapes
    words = [chosen.name]
    for position, shape in enumerate(chosen.shapes, shapes.start):
        origin = "given" if position in problem.held else "estimated"
        words.append(f"{shape.name} = {estimate.values[position]:.4g} ({origin})")
    return ", ".join(words)


def levels(problem: Estimate) -> str:
    response = problem.spec.response
    labels, joint = response.labels, " < " if problem.dataset.request.ordered else ", "
    if len(labels) > MOST_LEVELS_SHOWN:
        ends = [response.levels[at] for at in np.flatnonzero(response.occurs)[[0, -1]]]
        low, high = (f"{end:.6g}" if isinstance(end, float) else end for end in ends)
        return f"{len(labels):,} levels, from {low} to {high}"
    is_weighted = problem.dataset.request.sampling_weights is not None
    sizes = (f"{n / problem.nobs:.1%} weighted" if is_weighted else f"{n:,.0f}" for n in problem.counts)
    return joint.join(f"{label} ({size})" for label, size in zip(labels, sizes, strict=True))


def rows_used(problem: Estimate) -> str:
    dataset = problem.dataset
    dropped = f"{counted(dataset.n_dropped, 'row')} dropped for missing values"
    source = "" if round(problem.nobs) == dataset.n_input else f", from {counted(dataset.n_input, 'row')}"
    return f"{problem.nobs:,.0f}{source}; {dropped if dataset.n_dropped else 'none dropped'}"


def covariance(estimate: Estimate) -> str:
    problem = estimate
    request, options = problem.dataset.request, problem.options
    clusters = f"clusters of {request.cluster}" if isinstance(request.cluster, str) else "clusters"
    if options.method == "wls":
        text = "from the multinomial covariance of the observed proportions"
        text += "" if request.cluster is None else f", with repeated measures in {clusters}"
        text += f", after adding {options.add:g} to every cell" if options.add else ""
    elif problem.is_robust:
        given = {clusters: request.cluster, "survey weights": request.sampling_weights}
        text = f"sandwich, for {' and '.join(name for name, value in given.items() if value is not None)}"
    else:
        text = f"from the {options.information} information"
    finite = math.isfinite(estimate.residual_df)
    return f"{text}; t tests on {estimate.residual_df:,.0f} df" if finite else text


def convergence(estimate: Estimate) -> str:
    if not estimate.diagnosis.converged:
        return "NO: see the warnings"
    return "yes, with a parameter at a limit" if estimate.diagnosis.on_bound.any() else "yes"


def notes(estimate: Estimate) -> Section:
    ordered = sorted(estimate.notes, key=lambda note: not note.is_warning)
    return Section(remarks=[f"{'Warning' if note.is_warning else 'Note'}: {note.text}" for note in ordered])


def statistics(estimate: Estimate) -> dict[str, float]:
    """The measures of fit that this kind of fit has."""
    problem, value = estimate, estimate.value
    if problem.options.method == "wls":
        return {"Residual chi-square": float(np.maximum(-2 * value, 0))}
    if problem.is_robust:
        return {"Pseudo log-likelihood": value}
    return {"Log-likelihood": value, "AIC": aic(estimate), "BIC": bic(estimate)}
