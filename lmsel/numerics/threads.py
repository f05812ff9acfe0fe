"""Parallel work inside one process.

NumPy and SciPy each bring a BLAS with its own pool of spinning threads. On the small and narrow
matrices of regression the two pools slow each other down, so the package runs BLAS on one thread
and shares whole blocks of work among its own. That also makes results independent of the number
of threads.
"""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController


@functools.cache
def _libraries(per_thread: bool) -> list[Any]:
    """Give the BLAS libraries whose limit is each thread's own, or else the whole process's."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if _is_per_thread(library) == per_thread]


def _is_per_thread(library: Any) -> bool:
    """Follow threadpoolctl's manual, as its own test of this resizes the pools."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp" and os.name != "nt"
    return bool(library.internal_api == "mkl")


def _set_threads(counts: dict[Any, int]) -> None:
    # threadpoolctl gives OpenBLAS to the first thread that sets it, and ignores the others.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in counts.items():
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread(force=True)


class _Limit:
    """Holds the process's pools to one thread; the last call to leave restores their sizes."""

    per_thread = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self.saved: dict[Any, int] = {}

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self.saved = {each: each.get_num_threads() for each in _libraries(self.per_thread)}
                _set_threads(dict.fromkeys(self.saved, 1))
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                _set_threads(self.saved)


class _ThreadLimit(_Limit, threading.local):
    """Does the same for the current thread's own pools."""

    per_thread = True


_process_limit, _thread_limit = _Limit(), _ThreadLimit()


class _SerialBlas(ContextDecorator):
    """Hold BLAS to one thread."""

    def __enter__(self) -> None:
        _process_limit.__enter__()
        if _libraries(True):
            _thread_limit.__enter__()

    def __exit__(self, *_: object) -> None:
        if _libraries(True):
            _thread_limit.__exit__()
        _process_limit.__exit__()


serial_blas = _SerialBlas()
_worker = threading.local()


def current_call() -> object:
    """Give a token for the user's call into the package, the same on all of that call's threads."""
    if hasattr(_worker, "call"):
        return _worker.call
    frame = outermost = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_globals.get("__name__", "").startswith("lmsel."):
            outermost = frame
    return outermost.f_locals.setdefault("lmsel call", object())  # it ends with that frame


def threaded_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map in order, on as many threads as the caller allows BLAS; nested maps run serially."""

    def call(item: Item) -> Result:
        with serial_blas:
            return function(item)

    with _process_limit:  # not the thread's too, as another thread may close a generator
        with serial_blas:
            allowed = _process_limit.saved | _thread_limit.saved
        threads = min(allowed.values(), default=0) or os.process_cpu_count() or 1
        is_single = isinstance(items, Sized) and len(items) < 2
        if threads == 1 or is_single or hasattr(_worker, "call"):
            yield from map(call, items)
            return
        with ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(_worker, "call", current_call())
        ) as pool:
            # A short queue bounds the results held in memory and the wait after Ctrl-C.
            queue: deque[Future[Result]] = deque()
            for item in items:
                queue.append(pool.submit(call, item))
                if len(queue) > 2 * threads:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()
