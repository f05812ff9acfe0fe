"""How kernels are compiled and cached, and two inner loops that they share."""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
lazy import numba

from lmsel.numerics.arrays import Floats

# Sums may be reordered, so that they vectorise; infinities must be respected.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_unregistered: list[Callable[..., Any]] = []
_loading = threading.Lock()


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Let the kernels of the same folder call a function."""
    _unregistered.append(function)
    return function


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk if that is possible.

    It should return numbers or nothing: Numba turns Ctrl-C into a SystemError as it builds arrays.
    """
    compiled: Callable[..., Any] | None = None

    def load(*arguments: Any) -> Any:
        nonlocal compiled
        with _loading:
            if compiled is None:
                compiled, result = _first_call(function, arguments)
                return result
        return compiled(*arguments)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if compiled:
            return compiled(*arguments)
        # Numba never recovers from an interrupted import, and Ctrl-C stops only the main thread.
        pool = ThreadPoolExecutor(1)
        result = pool.submit(load, *arguments)
        pool.shutdown(wait=False)
        return result.result()

    return cast(Function, call)


def _first_call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    """Give the compiled function, and its result."""

    def tried(compiled: Any) -> tuple[Any, Any]:
        return compiled, compiled(*arguments)

    if numba.config.DISABLE_JIT:
        return tried(np.errstate(all="ignore")(function))
    while _unregistered:  # Inlining saves the counting of references to their arguments.
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_unregistered.pop())
    # Numba watches only the kernel's own file, so its name in the cache vouches for the others.
    sources = [Path(__file__), *sorted(Path(inspect.getfile(function)).parent.glob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.is_file()))
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    jit = functools.partial(numba.njit, nogil=True, **_OPTIONS)
    with suppress(Exception):  # Unpickling a damaged file can raise anything.
        return tried(jit(cache=True)(function))
    with suppress(RuntimeError, OSError):  # No folder can be written.
        jit(cache=True)(function).recompile()  # Empties the cache.
        return tried(jit(cache=True)(function))
    return tried(jit(function))


@inner
def dot(left: Floats, right: Floats) -> float:
    """Give the inner product, without the cost of a call to BLAS."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inner
def add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    """Add a multiple of `source` to `target`, in place."""
    for i in range(len(target)):
        target[i] += multiple * source[i]
