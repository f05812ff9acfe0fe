"""What the package raises and warns, and the wording that its messages share."""

import difflib
import math
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from types import FrameType

import numpy as np

MAX_MAGNITUDE = 1e150
"""The largest size of a number that can be squared and summed without overflow."""
MAX_REPEATS = 100_000

_PACKAGE = os.path.dirname(__file__) + os.sep

SILENCED = ContextVar("silenced", default=False)
"""Set while work is repeated whose warnings the user has already had."""


class LmselError(ValueError):
    """The root of every error that lmsel raises.

    Examples
    --------
    >>> from lmsel import LmselError, lm
    >>> try:
    ...     lm("y ~ wieght", {"y": [1, 2, 4], "weight": [1, 2, 3]})
    ... except LmselError as error:
    ...     print(error)
    The data has no column 'wieght'. Did you mean 'weight'?
    """


class NotInMemory(LmselError):
    """Something needs rows that this process does not hold."""


class LmselWarning(UserWarning):
    """The root of every warning that lmsel gives.

    Examples
    --------
    >>> import warnings
    >>> from lmsel import LmselWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", LmselWarning)
    """


def warn(message: str) -> None:
    """Give an `LmselWarning` that points at the caller's line, however deep it arises."""
    if SILENCED.get():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and (
        frame.f_code.co_filename.startswith(_PACKAGE)
        or frame.f_globals.get("__name__") == "functools"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LmselWarning, stacklevel=level)


def listing(items: Iterable[object], limit: int = 10) -> str:
    """Join items with commas, cutting a long list short."""
    words = [str(item) for item in items]
    more = f" and {len(words) - limit:,} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + more


def counted(count: int, noun: str) -> str:
    """Give ``"1 row"`` or ``"2 rows"``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Give a sentence that offers the nearest known name, or nothing if none is near."""
    by_folded = {option.casefold(): option for option in known}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(value, choices) if isinstance(value, str) else ""
        known = listing(map(repr, choices), 20)
        raise LmselError(f"{option} must be one of {known}, not {value!r}.{hint}")


def check_optional(option: str, value: object, choices: Collection[str]) -> str | None:
    """Give one of an option's choices, or None for None and for R's ``"none"``."""
    if value is None or (isinstance(value, str) and value == "none"):
        return None
    check_choice(option, value, choices)
    return str(value)


def check_count(option: str, value: object, least: int = 1) -> int:
    """Give the value as an int, refusing anything but a whole number of at least `least`."""
    if (number := _finite(value)) is not None and number.is_integer() and number >= least:
        return int(number)
    raise LmselError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_repeats(option: str, value: object, least: int = 1) -> int:
    """Give a number of repeats, resamples or draws, refusing one that would never finish."""
    count = check_count(option, value, least)
    if count > MAX_REPEATS:
        raise LmselError(f"{option} is past the limit of {MAX_REPEATS:,}.")
    return count


def check_number(
    option: str, value: object, low: float = 0.0, high: float = float("inf"), *, ends: bool = True
) -> float:
    """Give the value as a finite float in a range, whose `ends` may or may not be allowed."""
    number = _finite(value)
    if number is not None and (low < number < high or (ends and number in (low, high))):
        if abs(number) > MAX_MAGNITUDE:
            raise LmselError(f"{option} is past the limit of {MAX_MAGNITUDE:g}.")
        return number
    if high == float("inf"):
        span = f"of at least {low:g}" if ends else f"above {low:g}"
    else:
        span = f"{'' if ends else 'strictly '}between {low:g} and {high:g}"
    raise LmselError(f"{option} must be a finite number {span}, not {value!r}.")


def check_flag(option: str, value: object) -> bool:
    """Refuse anything but True and False, since Python would take ``"no"`` for true."""
    if not isinstance(value, numbers.Real | np.bool_) or value not in (0, 1):
        raise LmselError(f"{option} must be True or False, not {value!r}.")
    return bool(value)


def _finite(value: object) -> float | None:
    try:
        return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None
    except OverflowError:  # an integer that no float holds
        return None
