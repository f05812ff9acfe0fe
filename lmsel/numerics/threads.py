"""Parallel work inside one process.

NumPy and SciPy each bring a BLAS with its own pool of spinning threads. On the small and narrow
matrices of regression the two pools slow each other down, so the package runs BLAS on one thread
and shares whole blocks of work among its own. That also makes results independent of the number
of threads.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator
from typing import Any

from threadpoolctl import ThreadpoolController


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas(ContextDecorator):
    """Hold BLAS to one thread; the last thread to leave restores the caller's setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._saved: list[tuple[Any, int]] = []
        self._allowed = 1

    def __enter__(self) -> int:
        """Give the number of threads that the caller allows."""
        with self._lock:
            if not self._depth:
                self._saved = [(library, library.get_num_threads()) for library in _libraries()]
                self._allowed = min((n for _, n in self._saved), default=0) or os.cpu_count() or 1
                for library, _ in self._saved:
                    library.set_num_threads(1)
            self._depth += 1
            return self._allowed

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                for library, threads in self._saved:
                    library.set_num_threads(threads)


serial_blas = _SerialBlas()
_worker = threading.local()


def threaded_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map in order, on as many threads as the caller allows BLAS; nested maps run serially."""
    with serial_blas as threads:
        is_single = isinstance(items, Sized) and len(items) < 2
        if threads == 1 or is_single or hasattr(_worker, "busy"):
            yield from map(function, items)
            return
        with ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(_worker, "busy", 1)
        ) as pool:
            # A short queue bounds the results held in memory and the wait after Ctrl-C.
            queue: deque[Future[Result]] = deque()
            for item in items:
                queue.append(pool.submit(function, item))
                if len(queue) > 2 * threads:
                    yield queue.popleft().result()
            while queue:
                yield queue.popleft().result()
