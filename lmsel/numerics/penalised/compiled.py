"""What the kernels share: how they are compiled, and two inner loops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numba
from numba.extending import register_jitable

from lmsel.numerics.arrays import Floats

# Sums may be reordered, so that they vectorise.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}


def cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function on first use, and keep the result on disk if any folder is writable."""
    dispatcher = numba.njit(nogil=True, **options)(function)
    with suppress(RuntimeError):  # a read-only install and home: each process compiles afresh
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    return cached(function, **_OPTIONS)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function. It compiles faster than a kernel, having no Python entry."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C through: Numba buries it in SystemErrors when a kernel returns several arrays."""
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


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
