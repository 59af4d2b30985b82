"""The families that come with ordformula, offered through the same hook as a plugin's."""

from ordformula.families.base import LatentFamily
from ordformula.families.classical import Cauchy, ComplementaryLogLog, Logistic, Normal
from ordformula.families.generalised_logistic import (
    ArandaOrdaz,
    ReversedGeneralisedLogistic,
    SymmetricArandaOrdaz,
)
from ordformula.families.hooks import hookimpl
from ordformula.families.loggamma import LogGamma
from ordformula.families.transforms import Reversed


@hookimpl
def ordformula_families() -> list[LatentFamily]:
    cloglog, rev_genlogistic, loggamma = ComplementaryLogLog(), ReversedGeneralisedLogistic(), LogGamma()
    return [
        Normal(),
        Logistic(),
        Reversed(cloglog, "loglog", "exp(-exp(-z))", aliases=("double_exp1",)),
        cloglog,
        Cauchy(),
        Reversed(rev_genlogistic, "genlogistic", "(1 + exp(-z))^-nu"),
        rev_genlogistic,
        loggamma,
        Reversed(loggamma, formula="1 - P(nu, exp(-z)), P the regularised lower incomplete gamma function"),
        ArandaOrdaz(),
        SymmetricArandaOrdaz(),
    ]
