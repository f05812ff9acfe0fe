"""How kernels are compiled and cached, and two inner loops that they share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.extending import register_jitable

from lmsel.numerics.arrays import Floats

# Sums may be reordered, so that they vectorise; infinities must be respected.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Let the kernels of the same folder call a function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk if that is possible.

    It should return numbers or nothing: Numba turns Ctrl-C into a SystemError as it builds arrays.
    """
    with suppress(RuntimeError):  # No folder can be written.
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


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
