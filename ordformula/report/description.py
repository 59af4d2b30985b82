"""A fit in words: its model, its data and its covariance. Nothing here passes over the rows."""

import numpy as np

from ordformula.document import Section
from ordformula.estimation.estimate import Estimate, settings_of
from ordformula.fitted.capabilities import Capability
from ordformula.fitted.model import FittedModel
from ordformula.inference.criteria import aic, bic

MOST_LEVELS_SHOWN = 20


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def title(fit: FittedModel) -> str:
    return f"{fit.model.title}, fitted by {fit.method}"


def formulas(fit: FittedModel) -> dict[str, str]:
    spec = fit.spec
    parts = {"Nominal": spec.nominal, "Scale": spec.scale}
    facts = {"Formula": spec.formula} | {label: part.formula for label, part in parts.items() if part}
    return facts | ({"Penalty": fit.penalization.describe()} if fit.penalization else {})


def reference_level(fit: FittedModel) -> str | None:
    """The level that a multinomial model compares the others with."""
    return fit.model.reference_label(fit.spec.response.labels)


def equation(fit: FittedModel) -> str:
    layout, spec, model = fit.layout, fit.spec, fit.model
    if layout.regression:
        z = "x'beta_j" if model.has_probabilities else "x'beta"
        return model.equation.format(z=z, reference=reference_level(fit))
    terms = {
        "tau_j": True,
        "x'beta": layout.location_columns,
        "w'gamma_j": layout.nominal_columns,
        "offset": spec.location.has_offset,
        "u": spec.random,
    }
    z = " - ".join(term for term, is_present in terms.items() if is_present)
    return model.equation.format(z=f"({z}) / exp(s'zeta)" if layout.scale_columns else z)


def family(fit: FittedModel) -> str:
    """The family's name, with its shapes."""
    chosen, shapes = fit.parameters.family, fit.layout.shapes
    words = [chosen.name]
    for position, shape in enumerate(chosen.shapes, shapes.start):
        origin = "given" if position in fit.held else "estimated"
        words.append(f"{shape.name} = {fit.values[position]:.4g} ({origin})")
    return ", ".join(words)


def levels(fit: Estimate) -> str:
    response = fit.spec.response
    labels, joint = response.labels, " < " if settings_of(fit).dataset.request.ordered else ", "
    if len(labels) > MOST_LEVELS_SHOWN:
        ends = [response.levels[at] for at in np.flatnonzero(response.occurs)[[0, -1]]]
        low, high = (f"{end:.6g}" if isinstance(end, float) else end for end in ends)
        return f"{len(labels):,} levels, from {low} to {high}"
    if not fit.can(Capability.SINGLE_LEVELS):
        return joint.join(labels) + "; some known only as a range"
    is_weighted = settings_of(fit).dataset.rows.sampling is not None
    sizes = (f"{n / fit.nobs:.1%} weighted" if is_weighted else f"{n:,.0f}" for n in fit.counts)
    return joint.join(f"{label} ({size})" for label, size in zip(labels, sizes, strict=True))


def rows_used(fit: FittedModel) -> str:
    dropped = f"{counted(fit.n_dropped, 'row')} dropped for missing values"
    source = "" if round(fit.nobs) == fit.n_input else f", from {counted(fit.n_input, 'row')}"
    source += f", in each of {len(fit.imputations):,} imputations" if fit.imputations else ""
    return f"{fit.nobs:,.0f}{source}; {dropped if fit.n_dropped else 'none dropped'}"


def covariance(fit: Estimate) -> str:
    request = settings_of(fit).dataset.request
    clusters = f"clusters of {request.cluster}" if isinstance(request.cluster, str) else "clusters"
    given = {clusters: request.cluster, "survey weights": request.sampling_weights}
    design = " and ".join(name for name, value in given.items() if value is not None)
    text = (own := settings_of(fit)).covariance_estimator.describe(own.estimator, design)
    return "; ".join(filter(None, [text, fit.reference.describe()]))


def convergence(fit: FittedModel) -> str:
    if not fit.diagnosis.converged:
        return "NO: see the warnings"
    return "yes, with a parameter at a limit" if fit.diagnosis.on_bound.any() else "yes"


def notes(fit: FittedModel) -> Section:
    ordered = sorted(fit.notes, key=lambda note: not note.is_warning)
    return Section(remarks=[f"{'Warning' if note.is_warning else 'Note'}: {note.text}" for note in ordered])


def statistics(fit: FittedModel) -> dict[str, float]:
    """The measures of fit that this fit has."""
    value = fit.loglik
    if fit.imputations:
        return {}
    if not fit.can(Capability.LIKELIHOOD):
        return {"Residual chi-square": float(np.maximum(-2 * value, 0))}
    has_design = fit.spec.roles.cluster is not None or fit.spec.roles.sampling_weights is not None
    if not fit.can(Capability.LIKELIHOOD_RATIO) and (has_design or not fit.penalization):
        return {"Pseudo log-likelihood": value}
    return {"Log-likelihood": value, "AIC": aic(fit), "BIC": bic(fit)}
