"""Hypothesis strategies for formulas, frames and option values, most of them awkward."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from lmsel.formula.functions import CONSTANTS, FUNCTIONS, LEARNERS, OPERATORS

one_of = st.sampled_from


def plain_frame(n=24):
    """A column of each kind, with nothing wrong in any."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "y": np.exp(x / 2 + rng.normal(size=n) / 4),
            "x": x,
            "z": rng.uniform(1, 9, n),
            "k": rng.poisson(3, n),
            "b": np.arange(n) % 2 == 0,
            "g": np.resize(["a", "b", "c"], n),
            "o": pd.Categorical(rng.permutation(np.resize(["lo", "mid", "hi"], n)), ordered=True),
            "m": np.where(np.arange(n) % 7 == 3, np.nan, rng.normal(size=n)),
            "a b": rng.normal(size=n),
        }
    )


# Formulas

_COLUMNS = one_of(["x", "z", "k", "b", "g", "o", "m", "y", "`a b`"])
_CONSTANTS = one_of(
    [
        *["0", "1", "2", "3", "0.5", "-1", "40", "1e6", "1e308", "1e-320", "1e999", "2L", "1:3"],
        *['"a"', '"lo"', '""', "TRUE", "FALSE", "NA", "NULL", "Inf", "c()", 'c("a", "b")'],
        *["c(2, 5)", "c(0, NA)", "c(-Inf, 0, Inf)", "nothing", ".", *CONSTANTS],
    ]
)
_KEYWORDS = one_of(
    [
        *["degree", "raw", "df", "knots", "Boundary.knots", "intercept", "levels", "labels"],
        *["breaks", "right", "center", "scale", "ref", "by", "length.out", "digits", "base", "x"],
    ]
)
_CALLABLE = one_of(sorted([*FUNCTIONS, *LEARNERS])) | one_of([*LEARNERS, "cbind", "ifelse", "I"])


def _longer_expressions(parts):
    argument = parts | _CONSTANTS | st.builds("{} = {}".format, _KEYWORDS, _CONSTANTS)
    others = st.lists(argument.map(", {}".format), max_size=2).map("".join)
    return st.one_of(
        st.builds("{}({}{})".format, _CALLABLE, parts, others),
        st.builds("I({} {} {})".format, parts, one_of(list(OPERATORS)), parts | _CONSTANTS),
        st.builds("I({}{})".format, one_of("-+!"), parts),
    )


def _longer_terms(parts):
    return st.one_of(
        st.builds("{} {} {}".format, parts, one_of([*"+++-:*/", "%in%"]), parts | one_of("01.")),
        st.builds("({})^{}".format, parts, one_of("123")),
        parts.map("({})".format),
    )


expressions = st.recursive(_COLUMNS | _COLUMNS | _CONSTANTS, _longer_expressions, max_leaves=3)
sound_variables = _COLUMNS | one_of(
    [
        *["poly(x, 2)", "poly(x, z, degree = 2)", "poly(z, 2, raw = TRUE)", "ns(z, 2)", "bs(x)"],
        *["log(z)", "scale(x)", "cut(z, 3)", "factor(k)", "addNA(g)", "I(x > 0)", "offset(z)"],
        *["C(g, Sum)", "I(x - mean(x))", "as.numeric(g)", "I(x^2)"],
    ]
)
sound_sides = st.recursive(sound_variables, _longer_terms, max_leaves=4)
sides = st.recursive(sound_variables | expressions, _longer_terms, max_leaves=3)
responses = one_of(["y", "y", "y", "k", "b", "g", "log(y)", "cbind(k, z)"])
sound_formulas = st.builds("{} ~ {}".format, responses, sound_sides)
formulas = st.builds("{} ~ {}".format, responses | responses | expressions, sides)

_PIECES = one_of([*"~+-*/:^()[]{}.,=`'\"\\|&!<>%#$; \n\x00xyzg019eL", "%in%", "I(", "poly(", "Q("])
_NOISE = st.lists(_PIECES | st.characters(), max_size=4).map("".join)


@st.composite
def damaged_formulas(draw):
    text = draw(sound_formulas)
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(_NOISE) + text[start + draw(st.integers(0, 3)) :]


raw_texts = st.one_of(
    damaged_formulas(), st.text(), st.lists(_PIECES).map("".join).map("y ~ {}".format)
)

# Frames

_DAY = datetime.date(2020, 1, 1)
_CELLS = [
    *[None, np.nan, pd.NA, pd.NaT, np.inf, 0, -1, 1e150, 1e-150, 1e308, 5e-324, 2**63, 10**400],
    *["", " ", "n/a", "1,5", "a", "\ud800", b"\xff", True, 1j, Decimal("NaN"), _DAY, [1], {}],
]
_DTYPES = [
    *["object", "str", "string", "category", "bool", "boolean", "int8", "uint64", "Int64"],
    *["float16", "float32", "longdouble", ">f8", "Float64", "complex", "Sparse[float]", "S3"],
    *["datetime64[s]", "datetime64[ns, UTC]", "timedelta64[ms]", "double[pyarrow]"],
    *["int64[pyarrow]", "bool[pyarrow]", "large_string[pyarrow]", "binary[pyarrow]"],
]
_REWRITES = [
    lambda column: column.iloc[0],
    lambda column: None,
    lambda column: np.nan,
    lambda column: 0,
    lambda column: np.arange(len(column)) == 0,
    lambda column: np.arange(len(column)),
    lambda column: column.where(np.arange(len(column)) < 2),
    lambda column: column * 1e150,
    lambda column: column * 1e-150,
    lambda column: column * 1e200,
    lambda column: column + 1e9,
    lambda column: pd.cut(column, 3),
    lambda column: pd.period_range("2020", periods=len(column), freq="M"),
    lambda column: pd.interval_range(0, len(column)),
    lambda column: [datetime.time(row % 3) for row in range(len(column))],
    lambda column: [datetime.date(1 + 300 * row, 1, 1) for row in range(len(column))],
    lambda column: pd.Categorical.from_codes(np.arange(len(column)) % 3, [1, "1", 2.5]),
]
_INDEXES = [
    lambda n: np.arange(n),
    lambda n: np.zeros(n),
    lambda n: np.full(n, np.nan),
    lambda n: [f"<{row}>" for row in range(n)][::-1],
    lambda n: pd.MultiIndex.from_arrays([np.arange(n) % 2, np.arange(n) % 3]),
    lambda n: pd.date_range("2020", periods=n),
]


def _with_cell(column, row, cell):
    cells = column.to_numpy(dtype=object, copy=True)
    cells[row % len(cells)] = cell
    return pd.Series(cells, dtype=object).infer_objects()


_changes = st.one_of(
    one_of(_REWRITES),
    one_of(_DTYPES).map(lambda dtype: lambda column: column.astype(dtype)),
    st.builds(lambda *a: lambda column: _with_cell(column, *a), st.integers(0, 5), one_of(_CELLS)),
)


@st.composite
def frames(draw):
    """The plain frame, cut short and with some columns spoilt."""
    frame = plain_frame().head(draw(one_of([24, 24, 24, 12, 6, 4, 3, 2, 1, 0]))).copy()
    for name in draw(st.lists(one_of([*"yyxxzkbgom"]), max_size=3)):
        change = draw(_changes)
        try:
            with np.errstate(all="raise"):
                frame[name] = change(frame[name])
        except Exception:  # pandas cannot hold that, so no user has it
            continue
    return frame.set_axis(draw(one_of(_INDEXES))(len(frame)))


# Options

ODD_VALUES = [
    *[None, True, False, 0, 1, 2, -1, 0.5, 2.5, 1e-300, 10**12, 10**400, 1e308, np.nan, np.inf, 1j],
    *["", "x", "g", "nothing", "~ .", "y ~", b"x", (), [], {}, {"x"}, [None], ["x"], [0.5, 0.5]],
    *[[-1, 2], [np.nan], [[1], [1, 2]], {"x": 1}, {1: []}, range(3), object(), len, pd.NA],
    *[np.array(3), np.zeros(24), np.arange(24), np.full(24, np.nan), np.ones((24, 2))],
    *[["a"] * 24, [[1]] * 24, [{}] * 24, pd.Series([1.0, 2.0]), pd.DataFrame(), plain_frame(3)],
    *[lambda *arguments: None, lambda *arguments: np.full(24, np.nan)],
]
