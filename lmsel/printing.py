"""Numbers as text, spelt the way R prints them."""

import math
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from lmsel.numerics.arrays import Floats

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
STAR_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"


def aligned_numbers(values: Iterable[float], digits: int) -> list[str]:
    """Spell numbers in one notation, the narrowest that gives each its significant digits."""
    numbers = [float(value) + 0.0 for value in values]  # adding zero unsigns a negative zero
    after_point = decimals = 0
    for number in filter(math.isfinite, numbers):
        mantissa, exponent = f"{number:.{digits - 1}e}".split("e")
        needed = len(mantissa.partition(".")[2].rstrip("0"))
        after_point, decimals = max(after_point, needed), max(decimals, needed - int(exponent))
    spellings = (
        [f"{number:{style}}".replace("nan", "NA").replace("inf", "Inf") for number in numbers]
        for style in (f".{decimals}f", f".{after_point}e")
    )
    return min(spellings, key=lambda cells: max(map(len, cells), default=0))


def significant(value: float, digits: int) -> str:
    """Spell one number, without trailing zeros."""
    return aligned_numbers([value], digits)[0]


def estimate_cells(values: Floats) -> list[str]:
    """Spell estimates and standard errors with the decimals that give the smallest four digits."""
    smallest = np.abs(values[np.isfinite(values) & (values != 0)]).min(initial=1e3)
    decimals = max(1, 3 - math.floor(math.log10(smallest)))
    return one_width(aligned_numbers((round(value, decimals) for value in values.tolist()), 4))


def p_value_cells(p: Floats, digits: int = 3) -> list[str]:
    """Spell p-values: the large in fixed notation, the small apart, and the tiny as a bound."""
    cells = np.full(len(p), "NA", dtype=object)
    tiny = p < sys.float_info.epsilon
    for group in (p >= 1e-4, (p < 1e-4) & ~tiny):
        cells[group] = aligned_numbers(p[group], digits)
    roomy = digits > 3 or max(map(len, cells), default=0) > len("<2e-16")
    cells[tiny] = f"<{' ' * roomy}{significant(sys.float_info.epsilon, max(1, digits - 2))}"
    return list(cells)


def stars(p: float) -> str:
    """Give the mark of the `STAR_LEGEND` for a p-value."""
    return next((mark for level, mark in _STARS if p <= level), "")


def one_width(cells: Sequence[str]) -> list[str]:
    """Pad cells on the left to the width of the longest."""
    width = max(map(len, cells), default=0)
    return [cell.rjust(width) for cell in cells]


def labelled_numbers(labels: Iterable[object], values: Iterable[float]) -> list[list[str]]:
    """Give a row of labels and a row of numbers, in cells of one width."""
    numbers = aligned_numbers(values, 4)
    cells = one_width([*map(str, labels), *numbers])
    return [cells[: len(numbers)], cells[len(numbers) :]]
