"""Each random term's share of the latent variance."""

import numpy as np
import pandas as pd
from scipy import special

from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.fitted.model import FittedModel
from ordformula.fitted.random.reference import FEWEST_DF, GroupsReference, RemlStep
from ordformula.fitted.random.structure import loading_at, structure_of
from ordformula.fitted.reference import critical_value
from ordformula.inference.checks.measures import latent_variance
from ordformula.numerics.arrays import Floats

_LOG2_DRAWS = 13


@np.errstate(all="ignore")
def intraclass_correlations(fit: FittedModel, level: float) -> pd.DataFrame:
    """A row for each term, and with several terms one for their total."""
    critical_value(level)
    structure, reml = structure_of(fit.point), _checked_step(fit)

    def ratios(point: Point) -> Floats:
        """Each term's mean variance, over that of the latent error."""
        loading = loading_at(point)
        by_column = (reml.moments * (loading @ loading.T)).sum(axis=1)
        variances = np.array([by_column[structure.rows[term]].sum() for term in structure.terms])
        return variances / latent_variance(point.distribution)

    estimates, root = ratios(fit.point), fit.inner_covariance.root
    loadings = np.zeros((len(estimates), root.shape[1]))
    for position in range(fit.layout.random.start, fit.layout.size):
        if root[position].any():
            loadings += np.outer(fit.parameters.derivative(ratios, fit.x, position), root[position])
    is_interior = np.array(
        [not fit.diagnosis.on_bound[fit.layout.random][at].any() for _, at in structure.parts]
    )
    errors = np.where(is_interior, np.linalg.norm(loadings, axis=1), np.nan)

    names = [term.names[0].removeprefix("sd: ") for term in structure.terms]
    sums = np.eye(len(names))
    if len(names) > 1:
        names, sums = [*names, "(total)"], np.vstack([sums, np.ones(len(names))])
    total = 1 + estimates.sum()
    shares = sums @ estimates / total
    share_errors = np.linalg.norm((sums - shares[:, None]) @ loadings, axis=1) / total
    draws = _pivotal_draws(reml, estimates, errors, latent_variance(fit.point.distribution))
    low, high = np.quantile(
        sums @ draws / (1 + draws.sum(axis=0)), [(1 - level) / 2, (1 + level) / 2], axis=1
    )
    is_unbounded = sums @ (reml.df < FEWEST_DF) > 0
    columns = {
        "estimate": shares,
        "std_error": np.where((sums @ is_interior > 0) & (share_errors != 0), share_errors, np.nan),
        "conf_low": np.where(is_unbounded, 0, np.minimum(low, shares)),
        "conf_high": np.where(is_unbounded, 1, np.maximum(high, shares)),
    }
    return pd.DataFrame(columns, pd.Index(names, name="term"))


def _checked_step(fit: FittedModel) -> RemlStep:
    if not fit.model.has_latent_response:
        raise OrdformulaError('icc() needs one latent response, which only model="cumulative" has. Fit that.')
    if fit.layout.scale_columns:
        raise OrdformulaError(
            "With scale=, the latent variance differs between rows. Leave it out for icc()."
        )
    if np.isnan(latent_variance(fit.point.distribution)):
        raise OrdformulaError(
            'This family has no finite variance, so icc() has no shares. Use one such as "logistic".'
        )
    if not isinstance(fit.reference, GroupsReference):
        raise OrdformulaError("This model does not hold what icc() needs. Fit it again, to one table.")
    return fit.reference.source.reml_step()


def _pivotal_draws(reml: RemlStep, estimates: Floats, errors: Floats, unit: float) -> Floats:
    """Generalised pivots (Weerahandi 1993): each variance is a mean square on its df, less a known part.

    The observed `errors`, where there are any, correct the size of the working model's.
    """
    from scipy.stats import qmc

    scales = np.where((errors > 0) & (reml.ml_errors > 0), errors / reml.ml_errors, 1 / unit)
    gradients, df = reml.gradients * scales[:, None], np.maximum(reml.df, FEWEST_DF)[:, None]
    sizes = np.linalg.norm(gradients, axis=1, keepdims=True)
    squares, steps = sizes * np.sqrt(df / 2), np.maximum(gradients @ reml.step, -estimates)[:, None]
    directions = np.nan_to_num(gradients / sizes)
    values, axes = np.linalg.eigh(directions @ directions.T)
    uniform = qmc.Sobol(len(df), scramble=False).random_base2(_LOG2_DRAWS).T + 0.5 ** (_LOG2_DRAWS + 1)
    normal = (axes * np.sqrt(np.maximum(values, 0))) @ axes.T @ special.ndtri(uniform)
    drawn = (squares + steps) * df / special.chdtri(df, special.ndtr(normal))
    return np.maximum(estimates[:, None] - squares + drawn, 0)
