import threading

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ordformula import ordfit
from ordformula.design import source
from ordformula.numerics import threads


def test_results_do_not_depend_on_the_number_of_threads(ratings, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 50)
    monkeypatch.setattr(threads, "WORTHWHILE_SECONDS", 0)
    fits = []
    for count in (1, 3):
        with threadpool_limits(count):
            fits.append(ordfit("y ~ x + g", ratings, "loggamma", scale="~ w", shape=2))
    pd.testing.assert_frame_equal(fits[0].vcov, fits[1].vcov, check_exact=True)
    pd.testing.assert_series_equal(fits[0].params, fits[1].params, check_exact=True)


def test_threads_keep_the_order_and_the_error_state(monkeypatch):
    monkeypatch.setattr(threads, "WORTHWHILE_SECONDS", 0)
    with threadpool_limits(1), np.errstate(all="ignore"):
        alone = list(threads.each(lambda item: threading.get_ident(), range(9)))
    with threadpool_limits(3), np.errstate(all="ignore"):
        logs = list(threads.each(np.log, [1.0, 0.0, np.e, 0.0]))
    assert set(alone) == {threading.get_ident()}
    assert logs == [0, -np.inf, 1, -np.inf]
