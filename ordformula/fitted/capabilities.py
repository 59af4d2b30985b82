"""What a fit may or may not be able to do. Code asks for these, not for the kind of fit."""

from enum import StrEnum


class Capability(StrEnum):
    """A fit lists those that it lacks. Each comes with a reason that ends the sentence "<Feature> ..."."""

    LIKELIHOOD = "likelihood"  # its objective is a log-likelihood, so it has loglik, AIC and BIC
    LIKELIHOOD_RATIO = "likelihood ratio"  # twice a difference in that follows the chi-square distribution
    OTHER_MODELS = "other models"  # its objective can be compared with that of a model with other columns
    WALD_BY_DEFAULT = "Wald by default"  # its table of parameters needs no refits, but for a shape or power
    TESTS = "tests"  # its estimates are not shrunk towards 0, so they can be tested
    ERRORS = "errors"  # it has a covariance, and so intervals
    INDEPENDENT_ROWS = "independent rows"  # the objective is a sum over rows, each with a score and a weight
    SINGLE_LEVELS = "single levels"  # each row has one level of the response, not a range
    RESAMPLING = "resampling"  # its observations, clusters or groups are one sample, drawn with replacement
    ONE_TABLE = "one table"  # it is not pooled over imputations
    ROWS = "rows"  # all the fitted rows are in memory
    DATA = "data"  # it has the table that it was fitted to, if only as a Dask frame
    GROUPS = "groups"  # it has the effects of the groups of any random terms
