"""The operators, functions and constants that a formula may use. Nothing else can be called."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from lmsel.errors import LmselError, check_count, listing
from lmsel.formula import polynomials, splines, transforms
from lmsel.formula.contrasts import SCHEMES, Treatment
from lmsel.formula.table import read_column
from lmsel.formula.times import DATES, DURATIONS, TIMES_OF_DAY, Clock, Times, clock_of
from lmsel.formula.transforms import Transform, as_factor, statistic, vector
from lmsel.formula.values import (
    PER_ROW,
    Factor,
    Matrix,
    check_cells,
    is_missing,
    level_text,
    numeric,
    numeric_column,
)
from lmsel.numerics.arrays import Floats

type Function = Callable[..., Any]
MAX_SEQUENCE = 100_000


def _elementwise(compute: Function, *, logical: bool = False) -> Function:
    """Lift a function of arrays to columns and constants, without R's silent recycling."""

    def apply(*arguments: Any) -> Any:
        arrays = [numeric(argument) for argument in arguments]
        if not any(isinstance(argument, PER_ROW) for argument in arguments):
            constant = np.asarray(compute(*arrays), dtype=bool if logical else float).tolist()
            return tuple(constant) if isinstance(constant, list) else constant
        if any(isinstance(argument, tuple) for argument in arguments):
            raise LmselError(
                "A column cannot be combined with a vector. To test for several values use "
                "%in%; values that vary by row belong in the data."
            )
        result = np.asarray(compute(*(array.T for array in arrays)), dtype=float).T
        if result.ndim == 2:
            wide = next(a for a, array in zip(arguments, arrays, strict=True) if array.ndim == 2)
            return Matrix(result, wide.names)
        return Factor.logical(result == 1, np.isnan(result)) if logical else result

    return apply


def _is_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Factor) and value.kind != "logical")


def _comparison(compare: Function) -> Function:
    on_numbers = _elementwise(
        lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b)), logical=True
    )

    def apply(left: Any, right: Any) -> Any:
        if clock := _shared_clock(left, right):
            left, right = _on_clock(left, clock), _on_clock(right, clock)
        if not (_is_text(left) or _is_text(right)):
            return on_numbers(left, right)
        return on_numbers(*_ranks(left, right, by_order=compare not in (operator.eq, operator.ne)))

    return apply


def _shared_clock(*sides: Any) -> Clock | None:
    """Give the clock of the values that hold times, a column's before a constant's."""
    columns = [side.clock for side in sides if isinstance(side, Times)]
    clocks = columns + [clock for side in sides if (clock := clock_of(side))]
    if len({clock.kind for clock in clocks}) > 1 or len(set(map(str, columns))) > 1:
        raise LmselError(f"This mixes {' and '.join(dict.fromkeys(map(str, clocks)))}.")
    return clocks[0] if clocks else None


def _on_clock(value: Any, clock: Clock) -> Any:
    """Count text and constant times as a column of times is counted. Numbers stay as they are."""
    if isinstance(value, Factor):
        return value.per_row(clock.read(value.levels)) if _is_text(value) else value
    if isinstance(value, tuple):
        return tuple(_on_clock(item, clock) for item in value)
    is_time = isinstance(value, str) or (not isinstance(value, PER_ROW) and clock_of(value))
    return float(clock.read((value,))[0]) if is_time else value


def _shift(compute: Function) -> Function:
    """Make ``+`` or ``-``. A date moved by days is a date, and two dates are days apart."""
    on_numbers = _elementwise(compute)

    def apply(*sides: Any) -> Any:
        moments = [side for side in sides if clock_of(side) not in (None, DURATIONS)]
        if not (clock := _shared_clock(*moments)):
            return on_numbers(*sides)
        if clock == TIMES_OF_DAY:
            _shared_clock(*sides)  # hours cannot be added to a duration's days
        if len(moments) > 1:
            return on_numbers(*(_on_clock(side, clock) for side in sides))
        moved = on_numbers(*sides)
        if isinstance(moved, np.ndarray):
            return clock.mark(moved)
        return moved if isinstance(moved, Matrix) else _combine(*clock.values(np.ravel(moved)))

    return apply


def _as_date(x: Any) -> Any:
    """R's ``as.Date``: the day that text spells, or on which a moment falls in its own zone."""
    clock = clock_of(x) or DATES
    if clock.kind != DATES.kind:
        raise LmselError(f"Text or dates are needed, not {clock}.")
    days = clock.values(np.atleast_1d(numeric(_on_clock(x, clock)))).tz_localize(None).normalize()
    return read_column(days.array, "as.Date") if isinstance(x, PER_ROW) else _combine(*days)


def _ranks(left: Any, right: Any, *, by_order: bool) -> list[Any]:
    """Put the labels of two values on one numeric scale, so that they can be compared."""
    for side, other in ((left, right), (right, left)):
        is_number = isinstance(side, np.ndarray) and isinstance(other, str)
        if is_number and np.isnan(pd.to_numeric(other, errors="coerce")):
            raise LmselError(f"Numbers never equal the text {other!r}. For a date, use as.Date().")
    sides = [as_factor(side) if isinstance(side, PER_ROW) else side for side in (left, right)]
    factors = [side for side in sides if isinstance(side, Factor)]
    labels = {level for factor in factors for level in factor.levels}
    labels.update(level_text(side) for side in sides if not isinstance(side, Factor | tuple))
    order = next((factor.levels for factor in factors if factor.ordered), ())
    if by_order and not labels.issubset(order):
        raise LmselError("Text can be ranked only among the levels of an ordered factor.")
    rank = {level: float(place) for place, level in enumerate(order if by_order else labels)}

    def ranked(side: Any) -> Any:
        if isinstance(side, Factor):
            return side.per_row(rank[level] for level in side.levels)
        return (0.0,) * len(side) if isinstance(side, tuple) else rank[level_text(side)]

    return [ranked(side) for side in sides]


def _connective(decisive: bool) -> Function:
    """Make ``|`` or ``&``: one decisive side settles the result even if the other is missing."""

    def compute(a: Floats, b: Floats) -> Floats:
        settled = (np.abs(a) > 0) | (np.abs(b) > 0) if decisive else (a == 0) | (b == 0)
        return np.where(settled, decisive, np.where(np.isnan(a + b), np.nan, not decisive))

    return _elementwise(compute, logical=True)


def _is_in(x: Any, values: Any) -> Factor:
    if isinstance(x, Factor):
        wanted = set(map(level_text, vector(values)))
        return Factor.logical(x.per_row((level in wanted for level in x.levels), missing=False))
    if clock := _shared_clock(x, values):
        values = _on_clock(values, clock)
    return Factor.logical(np.isin(numeric_column(x), numeric(vector(values))))


def _combine(*values: Any) -> Any:
    if sum(len(vector(value)) for value in values) > MAX_SEQUENCE:
        raise LmselError(f"A vector has more values than the limit of {MAX_SEQUENCE:,}.")
    flat = tuple(item for value in values for item in vector(value))
    return flat[0] if len(flat) == 1 else flat


def _number(value: Any) -> float:
    if (number := numeric(value)).ndim or not np.isfinite(number):
        raise LmselError("One finite number is needed here.")
    return float(number)


def _seq(start: Any, to: Any, by: Any = None, length_out: Any = None) -> Any:
    start, to = _number(start), _number(to)
    if length_out is not None:
        count = check_count("length.out", length_out, least=2)
        by = (to - start) / (count - 1)
    else:
        by = math.copysign(1, to - start) if by is None else _number(by)
        count = math.floor((to - start) / by + 1e-10) + 1
    if not 0 < count <= MAX_SEQUENCE:
        raise LmselError(f"A sequence must have at least 1 and at most {MAX_SEQUENCE:,} values.")
    return _combine(*(start + by * step for step in range(count)))


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    def choose(test: Floats, yes: Floats, no: Floats) -> Floats:
        return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))

    if not (_is_text(yes) or _is_text(no)):
        logical = all(
            isinstance(side, bool | Factor) or (isinstance(side, float) and math.isnan(side))
            for side in (yes, no)
        )
        return _elementwise(choose, logical=logical)(test, yes, no)

    truth = numeric_column(test)
    chosen = pd.Series(np.where(truth != 0, row_labels(yes), row_labels(no)), dtype="string")
    return read_column(chosen.mask(np.isnan(truth)).array, "ifelse")


def row_labels(value: Any) -> Any:
    """Give each row's label, or a constant's; None where it is missing."""
    if not isinstance(value, PER_ROW):
        return None if value != value else level_text(value)
    factor = as_factor(value)
    return factor.per_row(factor.levels, missing=None)


def _as_numeric(x: Any) -> Any:
    """Give a factor's codes, as R does, but the numbers that text spells."""
    if not (isinstance(x, Factor) and _is_text(x)):
        return _elementwise(np.positive)(x)
    if x.kind == "declared":
        return x.per_row(range(1, len(x.levels) + 1))
    parsed = pd.to_numeric(pd.Series(x.levels), errors="coerce")
    if parsed.isna().all():
        raise LmselError(f"None of {listing(map(repr, x.levels), 4)} is a number.")
    return x.per_row(parsed)


def _add_missing_level(x: Any) -> Factor:
    factor = as_factor(x)
    codes = np.where(factor.codes < 0, len(factor.levels), factor.codes)
    return replace(factor, codes=codes, kind="declared").relabelled([*factor.levels, "NA"])


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return _elementwise(np.log)(x)
    return _elementwise(lambda x, base: np.log(x) / np.log(base))(x, base)


def _round(x: Any, digits: Any = 0) -> Any:
    places = int(np.clip(_number(digits), -300, 300))

    def nearest(values: Floats) -> Floats:
        # NumPy takes 0.15 for a tie, since ten times it rounds to 1.5. R sees that it is below.
        unit = 10.0**places
        down, up = np.floor(values * unit) / unit, np.ceil(values * unit) / unit
        nearer = [values - down < up - values, values - down > up - values]
        rounded = np.select(nearer, [down, up], np.round(values, places))
        return np.where(np.abs(values * unit) < 2**53, rounded, values)

    return _elementwise(nearest)(x)


def _folded(combine: Function) -> Function:
    return _elementwise(lambda *arrays: functools.reduce(combine, arrays))


def _unary(compute: Function) -> Function:
    # A ufunc would take a second argument as the place for its output.
    return _elementwise(lambda x: compute(x))


def cbind(names: list[str], columns: list[Any]) -> Matrix:
    """Bind columns side by side."""
    parts: list[Floats] = []
    labels: list[str] = []
    for name, column in zip(names, columns, strict=True):
        parts.append(column.values if isinstance(column, Matrix) else numeric_column(column))
        labels.extend(column.names if isinstance(column, Matrix) else [name])
    check_cells(len(parts[0]) if parts else 0, len(labels))
    bound = np.column_stack(parts)
    return Matrix(bound, tuple(labels)) if any(labels) else Matrix.numbered(bound)


OPERATORS: dict[str, Function] = {
    "+": _shift(np.add),
    "-": _shift(np.subtract),
    "*": _elementwise(np.multiply),
    "/": _elementwise(np.divide),
    "^": _elementwise(operator.pow),
    "%%": _elementwise(np.mod),
    "%/%": _elementwise(np.floor_divide),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "&": _connective(False),
    "|": _connective(True),
    "%in%": _is_in,
    ":": _seq,
}

PREFIX_OPERATORS: dict[str, Function] = {
    "+": _elementwise(np.positive),
    "-": _elementwise(np.negative),
    "!": _elementwise(lambda x: np.where(np.isnan(x), np.nan, x == 0), logical=True),
}

_MATHS = (
    *("abs", "sign", "sqrt", "square", "exp", "expm1", "log1p", "log2", "log10"),
    *("floor", "ceil", "trunc", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)
_SPECIAL = {
    "gamma": "gamma",
    "lgamma": "gammaln",
    "plogis": "expit",
    "qlogis": "logit",
    "pnorm": "ndtr",
    "qnorm": "ndtri",
}

FUNCTIONS: dict[str, Function] = {
    **{name: _unary(getattr(np, name)) for name in _MATHS},
    **{name: _unary(getattr(special, scipy_name)) for name, scipy_name in _SPECIAL.items()},
    "log": _log,
    "ceiling": _unary(np.ceil),
    "round": _round,
    "power": _elementwise(operator.pow),
    "pmin": _folded(np.minimum),
    "pmax": _folded(np.maximum),
    "minimum": _folded(np.minimum),
    "maximum": _folded(np.maximum),
    "I": lambda x: x,
    "offset": numeric_column,
    "c": _combine,
    "seq": _seq,
    "ifelse": _ifelse,
    "where": _ifelse,
    "is.na": lambda x: Factor.logical(is_missing(x)),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: _unary(np.trunc)(_as_numeric(x)),
    "as.Date": _as_date,
    "addNA": _add_missing_level,
    "Treatment": Treatment,
    **{scheme.title(): (lambda *, name=scheme: name) for scheme in SCHEMES[1:]},
}

FACTOR_MAKERS: dict[str, Callable[..., Transform]] = {
    "factor": transforms.learn_factor,
    "as.factor": transforms.learn_factor,
    "ordered": functools.partial(transforms.learn_factor, ordered=True),
    "as.ordered": functools.partial(transforms.learn_factor, ordered=True),
    "relevel": transforms.learn_relevel,
    "C": transforms.learn_contrast,
}

LEARNERS: dict[str, Callable[..., Transform]] = {
    "poly": polynomials.learn_poly,
    "bs": splines.learn_bs,
    "ns": splines.learn_ns,
    "cut": transforms.learn_cut,
    "scale": transforms.learn_scale,
    "center": lambda x: transforms.learn_scale(x, scale=False),
    **FACTOR_MAKERS,
    "quantile": transforms.learn_quantile,
    "mean": statistic(np.mean),
    "median": statistic(np.median),
    "min": statistic(np.min),
    "max": statistic(np.max),
    "sum": statistic(np.sum),
    "sd": statistic(functools.partial(np.std, ddof=1), fewest=2),
    "var": statistic(functools.partial(np.var, ddof=1), fewest=2),
    "np.std": statistic(np.std),
    "np.var": statistic(np.var),
}

CONSTANTS: dict[str, Any] = {
    "pi": math.pi,
    "np.pi": math.pi,
    "np.inf": math.inf,
    "np.nan": math.nan,
    "T": True,
    "F": False,
    **{spelling: s for s in SCHEMES for spelling in (s.title(), f"contr.{s}")},
}
