"""Each random term's share of the latent variance."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordformula.design.point import Point
from ordformula.errors import OrdformulaError
from ordformula.fitted.model import FittedModel
from ordformula.fitted.pooled.reference import between_root
from ordformula.fitted.random.reference import FEWEST_DF, GroupsReference, RemlStep
from ordformula.fitted.random.structure import loading_at, structure_of
from ordformula.fitted.reference import critical_value
from ordformula.inference.checks.measures import latent_variance
from ordformula.numerics.arrays import Bools, Floats

_LOG2_DRAWS = 13


class _Shares(NamedTuple):
    """The intervals are quantiles of each share's row of `draws`."""

    names: list[str]
    estimates: Floats
    errors: Floats
    draws: Floats
    is_unbounded: Bools


@np.errstate(all="ignore")
def intraclass_correlations(fit: FittedModel, level: float) -> pd.DataFrame:
    """A row for each term, and with several terms one for their total."""
    critical_value(level)
    found = _pooled(list(map(_shares, fit.imputations))) if fit.imputations else _shares(fit)
    low, high = np.quantile(found.draws, [(1 - level) / 2, (1 + level) / 2], axis=1)
    columns = {
        "estimate": found.estimates,
        "std_error": found.errors,
        "conf_low": np.where(found.is_unbounded, 0, np.minimum(low, found.estimates)),
        "conf_high": np.where(found.is_unbounded, 1, np.maximum(high, found.estimates)),
    }
    return pd.DataFrame(columns, pd.Index(found.names, name="term"))


def _pooled(each: list[_Shares]) -> _Shares:
    """Rubin's rules. The tables' draws are mixed, and moved apart to have his variance between them."""
    estimates = np.array([one.estimates for one in each])
    mean, between = estimates.mean(axis=0), between_root(estimates)
    errors = np.sqrt(np.mean([one.errors**2 for one in each], axis=0) + np.square(between).sum(axis=1))
    moves = mean + between.T * np.sqrt(len(each)) - estimates
    draws = np.hstack([one.draws + move[:, None] for one, move in zip(each, moves, strict=True)])
    is_unbounded = np.any([one.is_unbounded for one in each], axis=0)
    return _Shares(each[0].names, mean, errors, draws.clip(0, 1), is_unbounded)


def _shares(fit: FittedModel) -> _Shares:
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
    return _Shares(
        names,
        shares,
        np.where((sums @ is_interior > 0) & (share_errors != 0), share_errors, np.nan),
        sums @ draws / (1 + draws.sum(axis=0)),
        sums @ (reml.df < FEWEST_DF) > 0,
    )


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
        raise OrdformulaError("This model does not hold what icc() needs. Fit it again.")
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
