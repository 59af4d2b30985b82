"""Threads over chunks, where they pay."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# A quicker chunk is made of NumPy calls so short that threads would only queue for the interpreter lock.
WORTHWHILE_SECONDS = 1e-3


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def each(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """Map in order, on as many threads as BLAS may use, with BLAS on one meanwhile.

    So the usual settings (OMP_NUM_THREADS, threadpoolctl) limit both, and no result depends on them. Off the
    main thread, the caller is already working in parallel.
    """
    if len(items) < 2 or threading.current_thread() is not threading.main_thread():
        yield from map(function, items)
        return
    workers = min((library.num_threads for library in _blas().lib_controllers), default=1)
    with _blas().limit(limits=1):
        start = time.perf_counter()
        first = function(items[0])
        slow = time.perf_counter() - start > WORTHWHILE_SECONDS
        yield first
        if not slow or workers < 2 or len(items) < 3:
            yield from map(function, items[1:])
            return
        from concurrent.futures import ThreadPoolExecutor

        context = copy_context()  # carries np.errstate
        with ThreadPoolExecutor(workers) as pool:
            yield from pool.map(lambda item: context.copy().run(function, item), items[1:])
