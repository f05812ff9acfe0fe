"""What the kernels of the penalised solver share: how they are compiled, and two inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from lmsel.numerics.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function, letting sums be reordered so that they vectorise."""
    compiler = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
    )
    return cast(Function, compiler(function))


@kernel
def dot(left: Floats, right: Floats) -> float:
    """Give the inner product, without the cost of a call to BLAS."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    """Add a multiple of `source` to `target`, in place."""
    for i in range(len(target)):
        target[i] += multiple * source[i]
