"""Dates, durations and times of day in formulas, and the kinds of column that a fit accepts."""

import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from lmsel import LmselError, cv_glm, lm, model_matrix

DAYS = pd.Series(pd.date_range("2021-01-02", periods=3).repeat(2))
Y = [1.0, 1, 2, 2, 4, 4]
STORES = {
    "nanoseconds": DAYS.astype("datetime64[ns]"),
    "seconds": DAYS.astype("datetime64[s]"),
    "objects": DAYS.dt.date,
    "arrow": DAYS.dt.date.astype("date32[pyarrow]"),
    "periods": DAYS.dt.to_period("D"),
    "UTC": DAYS.dt.tz_localize("UTC"),
    "polars": pl.Series(DAYS).cast(pl.Date),
}
ZONED = STORES | {"Berlin": DAYS.dt.tz_localize("Europe/Berlin")}
ENV = {
    "start": datetime.date(2021, 1, 2),
    "stamp": np.datetime64("2021-01-03", "ns"),
    "holidays": DAYS[2:].to_numpy("datetime64[ns]"),
    "week": np.timedelta64(7, "D"),
}


def column(expression, **data):
    return model_matrix(f"~ I({expression})", data, env=ENV).iloc[:, -1].tolist()


@pytest.mark.parametrize("day", ZONED.values(), ids=ZONED)
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("day == '2021-01-03'", [0, 1, 0]),
        ("'2021/01/03' <= day", [0, 1, 1]),
        ("day > as.Date('2021-01-03')", [0, 0, 1]),
        ("day == stamp", [0, 1, 0]),
        ("day - start", [0, 1, 2]),
        ("day - min(day)", [0, 1, 2]),
        ("day + 1 == '2021-01-03'", [1, 0, 0]),
        ("day + week == as.Date('2021-01-09') + 1", [0, 1, 0]),
        ("day %in% c('2021-01-02', '2021-01-04')", [1, 0, 1]),
        ("day %in% holidays", [0, 1, 1]),
        ("as.Date(day + 0.5) == as.Date(text)", [0, 1, 0]),
        ("day == text", [0, 1, 0]),
    ],
)
def test_dates_are_compared_as_dates(day, expression, expected):
    assert column(expression, day=day, text=["2021-01-03"] * 6)[::2] == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("day == '01/03/2021'", "cannot be read as one of the dates"),
        ("pmin(day, day) == '2021-01-03'", "never equal the text"),
        ("day + at", "mixes dates and times of day"),
        ("day == zoned", "mixes dates and dates with a time zone"),
    ],
)
def test_what_cannot_be_compared_is_refused(expression, message):
    with pytest.raises(LmselError, match=message):
        column(expression, day=DAYS, at=DAYS.dt.time, zoned=ZONED["Berlin"])


@pytest.mark.parametrize("day", ZONED.values(), ids=ZONED)
def test_levels_are_named_by_the_date(day):
    fit = lm("y ~ factor(day)", {"y": Y, "day": day})
    assert list(fit.coef.index[1:]) == ["factor(day)2021-01-03", "factor(day)2021-01-04"]
    assert cv_glm(fit).estimate == pytest.approx(0)


@pytest.mark.parametrize("trained", [DAYS, DAYS.astype("category")], ids=["dates", "categories"])
@pytest.mark.parametrize("day", STORES.values(), ids=STORES)
def test_a_date_matches_however_it_is_stored(trained, day):
    fit = lm("y ~ factor(day)", {"y": Y, "day": trained})
    assert fit.predict({"day": day}).tolist() == pytest.approx(Y)


def test_times_of_day_count_hours():
    at = [datetime.time(0, 30), datetime.time(13, 15, 36)]
    assert column("at", at=at) == pytest.approx([0.5, 13.26])
    assert column("at > '09:30'", at=at) == [0, 1]
    assert model_matrix("~ factor(at)", {"at": at}).columns[1] == "factor(at)13:15:36"


KINDS = {
    "numbers": [2021, 2022] * 3,
    "True and False": [True, False] * 3,
    "text": ["a", "b"] * 3,
    "dates": DAYS,
    "dates with a time zone": ZONED["Berlin"],
    "durations": DAYS - DAYS[0],
    "times of day": [datetime.time(1), datetime.time(2)] * 3,
}


@pytest.mark.parametrize("term", ["v", "factor(v)"])
@pytest.mark.parametrize(("was", "now"), list(itertools.permutations(KINDS, 2)))
def test_a_column_of_another_kind_is_refused(term, was, now):
    fit = lm(f"y ~ {term}", {"y": Y, "v": KINDS[was]})
    with pytest.raises(LmselError, match=rf"'v' held {was} when fitted, but now holds {now}\."):
        fit.predict({"v": KINDS[now]})
    assert fit.predict({"v": [None]}).isna().all()


@pytest.mark.parametrize("day", [DAYS, ZONED["Berlin"], DAYS - DAYS[0], KINDS["times of day"]])
def test_a_curve_is_drawn_along_times_and_at_them(day):
    fit = lm("y ~ day + x", {"y": Y, "day": day, "x": [0, 1, 1, 3, 2, 0]})
    for across in ("day", "x"):
        ax = fit.plot(x=across, ax=Figure().subplots())
        assert np.isfinite(ax.lines[-1].get_ydata()).all()


def test_a_dask_frame_agrees():
    dd = pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"y": Y, "day": DAYS})
    for formula in ("y ~ factor(day)", "y ~ I(day > '2021-01-03') + I(day - min(day))"):
        fit = lm(formula, dd.from_pandas(data, 3))
        pd.testing.assert_series_equal(fit.coef, lm(formula, data).coef)
