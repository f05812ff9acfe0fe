"""A Cholesky factor that follows a changing set of columns, at O(k²) for each change.

The factor is the upper triangle of ``R[:size, :size]``. Its rows are contiguous, so every inner
loop runs along one.
"""

import math

from lmsel.numerics.arrays import Floats
from lmsel.numerics.compiled import add_multiple, dot, inner


@inner
def _forward(R: Floats, size: int, vector: Floats) -> None:
    for i in range(size):
        vector[i] /= R[i, i]
        add_multiple(vector[i + 1 : size], -vector[i], R[i, i + 1 : size])


@inner
def solve(R: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` with the solution of R'R x = vector."""
    _forward(R, size, vector)
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot(R[i, i + 1 : size], vector[i + 1 : size])) / R[i, i]


@inner
def append(R: Floats, size: int, column: Floats, floor: float) -> bool:
    """Add the matrix's next `column`, which is overwritten; say if its pivot reached `floor`."""
    _forward(R, size, column)
    pivot = column[size]
    for i in range(size):
        R[i, size] = column[i]
        pivot -= column[i] * column[i]
    R[size, size] = math.sqrt(pivot if pivot > floor else floor)
    return bool(pivot > floor)


@inner
def remove(R: Floats, size: int, position: int) -> None:
    """Take out one column, and restore the triangle by Givens rotations."""
    for i in range(size):
        row = R[i, position if i <= position else i - 1 : size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(position, size - 1):
        upper, lower = R[i, i : size - 1], R[i + 1, i : size - 1]
        length = math.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]
