"""polars frames, Arrow tables and dicts give what the same pandas frame gives."""

import contextlib
import datetime
import decimal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_series_equal

import lmsel
from lmsel import LmselError, datasets, lm

PENGUINS = datasets.load("penguins")
FORMULA = "body_mass_g ~ species * sex + poly(year, 2) + bill_depth_mm"
FORMS = {
    "polars": pl.from_pandas,
    "arrow": lambda data: pa.Table.from_pandas(data, preserve_index=False),
    "dict": lambda data: {name: data[name].to_numpy() for name in data},
    "dict of polars": lambda data: pl.from_pandas(data).to_dict(),
    "dict of arrow": lambda data: {name: pa.chunked_array([pa.array(data[name])]) for name in data},
}
each_form = pytest.mark.parametrize("convert", FORMS.values(), ids=FORMS)


@each_form
def test_fits_and_predictions_match_pandas(convert):
    data = PENGUINS
    fit, expected = lm(FORMULA, convert(data)), lm(FORMULA, data)
    assert_series_equal(fit.coef, expected.coef)
    assert_series_equal(fit.residuals, expected.residuals)
    assert_series_equal(expected.predict(convert(data)), expected.predict(data))


@each_form
def test_every_call_that_takes_a_frame(convert):
    data = PENGUINS.dropna().reset_index(drop=True)
    train, test = lmsel.split(data, (0.6, 0.4), stratify="species", seed=1)
    parts = lmsel.split(convert(data), (0.6, 0.4), stratify="species", seed=1)
    assert parts[1].index.equals(test.index)

    def results(train, test):
        chosen = lmsel.step(lm(FORMULA, train))
        tuned = lmsel.cv_step(lm("body_mass_g ~ 1", train), "~ .", validation=test)
        return [
            *lmsel.confirm(chosen, test).coef,
            *lmsel.update(chosen, data=test).coef,
            *lmsel.best_subset(FORMULA, train).coef,
            *lmsel.model_matrix(chosen, test).sum(),
            *lmsel.compare(
                [chosen, tuned], criteria="OSR2", newdata=test, check_overlap=False
            ).table["OSR2"],
            float(lmsel.holdout_error(chosen, test)),
        ]

    np.testing.assert_allclose(results(convert(train), convert(test)), results(train, test))
    with pytest.raises(LmselError, match="trained on"):
        lmsel.confirm(lm(FORMULA, convert(train)), convert(train.iloc[::-2]))


@given(st.permutations(range(9)))
def test_row_order_never_chooses_the_reference_level(order):
    rows = np.array(order)
    text = np.array(["m", "z", "B", "m", "z", "B", None, "z", "m"])[rows].tolist()
    y = np.sin(rows)
    expected = lm("y ~ g", {"y": y, "g": text}).coef
    assert expected.index.tolist() == ["(Intercept)", "gm", "gz"]
    chunks = [pa.array(part, pa.string()).dictionary_encode() for part in (text[:4], text[4:])]
    for data in (
        pl.DataFrame({"y": y, "g": pl.Series(text, dtype=pl.Categorical)}),
        pa.table({"y": y, "g": pa.chunked_array(chunks)}),
        {"y": y, "g": pa.chunked_array(chunks)},
        {"y": y, "g": pa.array(text).dictionary_encode()},
    ):
        assert_series_equal(lm("y ~ g", data).coef, expected)


def test_a_declared_order_is_kept():
    levels, text = ["low", "mid", "high"], ["high", "low", "mid", None, "low", "high", "mid"]
    frame = pd.DataFrame({"y": np.arange(7.0), "g": pd.Categorical(text, levels, ordered=True)})
    expected = lm("y ~ g", frame).coef
    assert expected.index.tolist() == ["(Intercept)", "g.L", "g.Q"]
    assert_series_equal(lm("y ~ g", pa.Table.from_pandas(frame)).coef, expected)
    assert "g is an ordered factor" in str(lm("y ~ g", frame).summary())
    assert "ordered" not in str(lm("y ~ g", frame, contrasts="treatment").summary())
    enum = pl.DataFrame({"y": frame["y"], "g": pl.Series(text, dtype=pl.Enum(levels))})
    for data in (enum, enum.to_dict()):
        assert lm("y ~ g", data).coef.to_dict() == pytest.approx(
            {"(Intercept)": 2.5, "gmid": 1.5, "ghigh": 0}
        )


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
def test_bins_are_compared_with_the_first(convert):
    x = np.arange(1.0, 16)
    fit = lm("x ~ bin", convert(pd.DataFrame({"x": x, "bin": pd.cut(x, [0, 5, 10, 15])})))
    expected = {"(Intercept)": 3, "bin(5, 10]": 5, "bin(10, 15]": 10}
    assert fit.coef.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("index", [[], "year", ["year", "island"]], ids=str)
def test_an_index_that_arrow_stored_is_the_index(index):
    data = PENGUINS[["body_mass_g", "sex", "year", "island"]].dropna()
    data = data.set_index(index) if index else data
    fit, expected = (lm("body_mass_g ~ .", d) for d in (pa.Table.from_pandas(data), data))
    assert_series_equal(fit.coef, expected.coef)
    assert fit.residuals.index.tolist() == data.index.tolist()
    if not index:
        through_polars = pl.from_arrow(pa.Table.from_pandas(data))
        assert_series_equal(lm("body_mass_g ~ .", through_polars).coef, expected.coef)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_large_integers_with_a_null_stay_apart(make):
    ids = [2**60 + row % 3 for row in range(9)]
    y = [1.0, 2, 4] * 3
    data = make({"y": [*y, None], "id": [*ids, None]})
    assert lm("y ~ factor(id)", data).coef.tolist() == pytest.approx([1, 1, 3])
    for groups in ("id", data["id"]):
        error = lmsel.cv_glm(lm("y ~ 1", data), K=3, groups=groups, seed=1).estimate
        assert error == pytest.approx((2**2 + 0.5**2 + 2.5**2) / 3)


@pytest.mark.parametrize(
    ("make", "odd"),
    [
        (pl.DataFrame, pl.Series([1, None, 2**100], dtype=pl.Int128)),
        (pl.DataFrame, pl.Series([None] * 3, dtype=pl.Categorical)),
        (pl.DataFrame, pl.Series([object()] * 3, dtype=pl.Object)),
        (pl.DataFrame, pl.Series([{"a": 1}] * 3)),
        (pl.DataFrame, pl.Series([1, 2, 3], dtype=pl.Float16)),
        (pa.table, pa.nulls(3).dictionary_encode()),
        (pa.table, pa.array(["a", None, "b"]).dictionary_encode(null_encoding="encode")),
        (pa.table, pa.array([(1, 2, 3)] * 3, pa.month_day_nano_interval())),
        (pa.table, pa.array(["a", "b", None], pa.string_view())),
        (pa.table, pa.array([1, 2, 3], pa.float16())),
    ],
    ids=lambda value: str(getattr(value, "type", getattr(value, "dtype", "")))[:20],
)
def test_an_odd_column_matters_only_in_use(make, odd):
    data = make({"y": [1.0, 3, 5], "x": [0, 1, 2], "odd": odd})
    assert lm("y ~ x", data).coef.tolist() == pytest.approx([1, 2])
    with contextlib.suppress(LmselError):
        lm("y ~ odd", data)


def test_masked_values_are_missing():
    data, hidden = {"y": [1.0, 3, 100]}, [False, False, True]
    for option, values in [("weights", [1, 1, 1]), ("subset", [True] * 3)]:
        fit = lm("y ~ 1", data, **{option: np.ma.array(values, mask=hidden)})
        assert (fit.nobs, fit.coef.item()) == (2, pytest.approx(2))
    assert lm("y ~ 1", {"y": np.ma.array(data["y"], mask=hidden)}).nobs == 2


@pytest.mark.parametrize("seed", range(8))
def test_storage_changes_no_fit_or_prediction(seed):
    random, size = np.random.default_rng(seed), 90
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(4, size=size), unit="D")
    data = pd.DataFrame(
        {
            "y": random.normal(size=size),
            "x": random.normal(size=size),
            "k": pd.array(random.integers(-1, 2, size=size)),
            "g": random.choice(["b", "Z", "é"], size),
            "flag": pd.array(random.random(size) < 0.5),
            "day": day,
            "wait": pd.to_timedelta(random.integers(10**6, size=size), unit="s"),
            "at": pd.to_datetime(random.integers(86_400, size=size), unit="s").time,
        }
    )
    data = data.mask(random.random(data.shape) < 0.02)
    table = pa.Table.from_pandas(data).replace_schema_metadata()
    stores = [
        table.to_pandas(),
        data.astype(object),
        data.convert_dtypes(),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        data.astype({"g": "category"}).assign(day=data["day"].dt.date),
        table,
        pl.from_arrow(table),
        pl.from_arrow(table).cast({"g": pl.Categorical, "day": pl.Date, "k": pl.Int8}),
    ]
    formula = random.choice(
        ["y ~ .", "y ~ g * x + factor(k) + factor(day)", "y ~ flag:wait + I(day > '2021-01-02')"]
    )
    expected = lm(str(formula), data)
    for store in stores:
        fit, other = lm(str(formula), store), stores[random.integers(len(stores))]
        assert_series_equal(fit.coef, expected.coef, rtol=1e-9)
        assert_series_equal(fit.predict(other), expected.predict(data), rtol=1e-9)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "value",
    [
        int,
        lambda i: i % 2 == 0,
        lambda i: decimal.Decimal(i) / 4,
        lambda i: datetime.date(2020, 1, 1 + i),
        lambda i: datetime.datetime(2020, 1, 1 + i, 6),
        lambda i: datetime.datetime(2020, 1, 1 + i, 6, tzinfo=datetime.UTC),
        lambda i: datetime.timedelta(hours=i),
    ],
)
def test_column_types_with_a_missing_value(make, value):
    columns = {"y": [1.0, 4, 2, 8, 5, 7], "x": [*map(value, range(5)), None]}
    fit = lm("y ~ x", make(columns | {"lists": [[1, 2]] * 6, "nothing": [None] * 6}))
    assert fit.nobs == 5
    assert_series_equal(fit.coef, lm("y ~ x", columns).coef)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, dict])
def test_a_fit_does_not_share_the_arrays_behind_a_frame(make):
    x, y = np.arange(5.0), np.array([1.0, 3, 2, 5, 4])
    fit = lm("y ~ 1", make({"x": x, "y": y}))
    x[:], y[:] = 0, 0
    assert lmsel.update(fit, ". ~ x").coef["x"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.LazyFrame({"y": [1, 2]}), r"data\.collect\(\)"),
        (pa.table([[1, 2], [3, 4]], names=["y", "y"]), "repeats a column"),
        (pl.DataFrame({"y": []}), "no rows"),
        (np.ones((3, 2)), "not a ndarray"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "do not form a table"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(LmselError, match=message):
        lm("y ~ 1", data)


def test_polars_needs_no_pyarrow(tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ModuleNotFoundError('no pyarrow', name='pyarrow')")
    script = """
import sys; sys.path.insert(0, sys.argv[1])
import lmsel, polars as pl
g = pl.Series(["b", "a", "b", "a"])
data = pl.DataFrame({"y": [3, 1, 3, 1], "g": g, "c": g.cast(pl.Categorical)})
print(*(round(lmsel.lm(f"y ~ {x}", data).coef[f"{x}b"]) for x in "gc"))
"""
    command = [sys.executable, "-c", script, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.split() == ["2", "2"], result.stderr
