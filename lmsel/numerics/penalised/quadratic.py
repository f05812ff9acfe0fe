"""The quadratic that the penalised solver minimises, and the two ways to hold its Hessian.

The loss of a move δ is δ'Hδ/2 − slope·δ. The solver keeps the `image` of its move, the sum of
δⱼ·vectors[j]. With `gram`, the vectors are the rows of H and a derivative is one look-up, which
suits tall data. Otherwise they are the data's columns, the image is the change in the fitted
values, and H is never formed, which suits wide data.
"""

from typing import NamedTuple

from lmsel.numerics.arrays import Floats
from lmsel.numerics.compiled import dot, inner


class Quadratic(NamedTuple):
    """A least-squares loss, or the local model of a deviance."""

    vectors: Floats
    gram: bool
    diagonal: Floats  # Of H.
    slope: Floats


@inner
def product(vectors: Floats, gram: bool, j: int, image: Floats) -> float:
    """Give element j of Hδ, from the image of δ."""
    return float(image[j]) if gram else dot(vectors[j], image)
