"""polars frames, Arrow tables and dicts give what the same pandas frame gives."""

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
            *lmsel.compare([chosen, tuned], criteria="OSR2", newdata=test).table["OSR2"],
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
    enum = pl.DataFrame({"y": frame["y"], "g": pl.Series(text, dtype=pl.Enum(levels))})
    for data in (enum, enum.to_dict(), pa.Table.from_pandas(frame)):
        assert_series_equal(lm("y ~ g", data).coef, expected)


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
