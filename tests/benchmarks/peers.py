"""Times the peers. Each gives (seconds, log-likelihood), or None where it is not installed."""

import importlib.util
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

R_LINKS = {
    "logistic": "logit",
    "normal": "probit",
    "cauchit": "cauchit",
    "rev_genlogistic": "Aranda-Ordaz",
    "loggamma": "log-gamma",
}


def best_time(function, seconds=2.0):
    """The best of as many runs as fit in the time, and the last result."""
    times = []
    while sum(times) < seconds and len(times) < 200:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_peer(peer, workload, data):
    in_python = {
        "edi-kernels": _edi,
        "firthmodels": _firthmodels,
        "sklearn": _sklearn,
        "statsmodels": _statsmodels,
    }
    if peer not in in_python:
        return _r(peer, workload, data) if shutil.which("Rscript") else None
    if importlib.util.find_spec(peer.replace("-", "_")) is None:
        return None
    with warnings.catch_warnings(action="ignore"):
        return in_python[peer](workload, data)


def _r(peer, workload, data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(table := Path(folder) / "data.csv", index=False)
        link, scale = R_LINKS[workload.options.get("family", "logistic")], workload.options.get("scale", "")
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, peer, table, workload.formula, link, scale, str(workload.profile)]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return tuple(map(float, printed.split()[-2:]))


def _edi(workload, data):
    """It takes a matrix, which is built off the clock."""
    import edi_kernels

    if workload.group_size:
        data = data.sort_values("g")
    x = np.asfortranarray(pd.get_dummies(data[workload.predictors], drop_first=True), dtype=float)
    if workload.group_size:
        y, groups = data["y"].to_numpy(np.int32), pd.factorize(data["g"])[0].astype(np.int32) + 1
        seconds, result = best_time(lambda: edi_kernels.fast_ordinal_glmm(x, y, groups, 5, 0))
    else:
        probit = workload.options.get("family") == "normal"
        fit = edi_kernels.fast_ordinal_probit_regression if probit else edi_kernels.fast_ordinal_regression
        y = data["y"].to_numpy(float)
        seconds, result = best_time(lambda: fit(x, y))
    return seconds, -result.get("neg_loglik", np.nan)


def _firthmodels(workload, data):
    """It takes a matrix, which is built off the clock, and uses numba if that is installed."""
    from firthmodels import FirthLogisticRegression

    x, y = data[workload.predictors].to_numpy(), data["y"].to_numpy()
    FirthLogisticRegression().fit(x, y)  # compiles
    seconds, result = best_time(lambda: FirthLogisticRegression().fit(x, y))
    return seconds, np.log(result.predict_proba(x)[np.arange(len(y)), y]).sum()


def _sklearn(workload, data):
    """Without a penalty, at its default tolerance. It gives no standard errors."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss

    x, y = data[workload.predictors], data["y"]
    seconds, result = best_time(lambda: LogisticRegression(C=np.inf).fit(x, y))
    return seconds, -log_loss(y, result.predict_proba(x), normalize=False)


def _statsmodels(workload, data):
    from statsmodels.discrete.discrete_model import MNLogit
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    def fit():
        if workload.options.get("model") == "multinomial":
            result = MNLogit(data["y"], data[workload.predictors].assign(constant=1.0)).fit(disp=False)
        else:
            result = OrderedModel(data["y"], data[workload.predictors], distr="logit").fit(
                method="bfgs", disp=False
            )
        return result, result.bse

    seconds, (result, _) = best_time(fit)
    return seconds, result.llf
