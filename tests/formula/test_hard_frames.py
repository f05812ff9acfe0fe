"""Formulas and frames that modelling tools commonly get wrong."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler

from lmsel import LmselError, LmselWarning, cv_glm, lm, model_matrix, step, update
from lmsel.sklearn import Regressor
from tests.reference.cases import assert_close, frame


@pytest.fixture
def data():
    return frame()[["y", "x", "z", "w", "k", "a", "g", "l"]]


def names(fit):
    return list(fit.coef.index)


def test_powers_and_products_of_large_integers_use_floats():
    x = np.array([3_000_000_000, 5_000_000_000, 7_000_000_001])
    matrix = model_matrix("~ 0 + I(x^2) + I(x^4) + I(x * z) + x:z", {"x": x, "z": x})
    assert_close(matrix, x.astype(float)[:, None] ** [2, 4, 2, 2], 1e-14)


@pytest.mark.parametrize(
    ("column", "spelling"),
    [
        *[(name, name) for name in ("Lot.Area", "class", "lambda", "C", "I", "log", "Intercept")],
        *[(name, name) for name in ("größe", "T", "pi", "np.x")],
        *[(name, f"`{name}`") for name in ("a b", "x:z", "3d", "if", "TRUE", 7)],
    ],
)
def test_awkward_column_names(data, column, spelling):
    renamed = data[["y", "w"]].rename(columns={"w": column})
    fit = lm(f"y ~ {spelling} + log({spelling}) + I({spelling}^2)", renamed)
    assert names(fit)[1:] == [spelling, f"log({spelling})", f"I({spelling}^2)"]
    assert_close(fit.coef, lm("y ~ w + log(w) + I(w^2)", data).coef)
    dotted = lm("y ~ .", renamed)
    assert names(lm(dotted.formula, renamed)) == names(dotted) == ["(Intercept)", spelling]


def test_column_named_like_an_interaction_is_not_that_interaction(data):
    fit = lm("y ~ x:z + `x:z`", data.rename(columns={"w": "x:z"}))
    assert_close(fit.coef, lm("y ~ x:z + w", data).coef)


def test_dot_leaves_out_a_transformed_response(data):
    assert list(lm("log(w) ~ .", data[["x", "w", "z"]]).terms) == ["x", "z"]


def test_removed_column_is_not_needed_to_predict(data):
    fit = lm("y ~ . - id", data.assign(id=[f"r{row}" for row in data.index]))
    assert_close(fit.predict(data), fit.fitted)
    assert_close(fit.predict(data.assign(id="new")), fit.fitted)


def test_subtracted_variable_drops_no_rows_and_leaves_no_offset(data):
    fit = lm("y ~ x + z - z - offset(w)", data.assign(z=np.nan))
    assert_close(fit.coef, lm("y ~ x", data).coef)


def test_misspelt_column_gets_the_nearest_name(data):
    with pytest.raises(LmselError, match=r"wieght.*weight"):
        lm("y ~ log(wieght)", data.rename(columns={"w": "weight"}))


@pytest.mark.parametrize(
    ("formula", "place"), [("y ~ (x + z", (4, 10)), ("y ~ x + z)", (9,)), ("y ~ x + * z", (8,))]
)
def test_syntax_error_has_a_caret_under_the_place(data, formula, place):
    with pytest.raises(LmselError) as raised:
        lm(formula, data)
    lines = str(raised.value).splitlines()
    shown = next(number for number, line in enumerate(lines) if formula in line)
    assert lines[shown + 1].index("^") - lines[shown].index(formula) in place


@pytest.mark.parametrize(
    "formula",
    ["", "y", "y ~", "~ x", "y ~ x ~ z", "y ~ x z", "y ~ `x", "y ~ I(a == 'low)", "y ~ x + 2",
     "y ~ (x + z)^w", "y ~ (x + z)^0", "y ~ log()", "y ~ log(x, z, w)", "y ~ poly(x, dgree=2)",
     "y ~ log(g)", "y ~ I(g + 1)", "y ~ I(c(1, 2))", "y ~ I(1)", "y ~ 'x'", "y ~ x[1]", "y ~ d$x",
     "y ~ log(.)", "y ~ relevel(a, 'none')", "y ~ cut(x, 1)", "y ~ cut(x, c(0, 0))",
     "y ~ offset(a)", "y ~ x:offset(w)",
     "y ~ bs(x, degree=0)", "y ~ ns(x, df=-1)", "y ~ poly(a, 2)", "g ~ x",
     "y ~ factor(k, labels=c('a', 'b'))", "y ~ x + (1 | g)", "y ~ I(x + c(1, 2, 3, 4, 5, 6, 7))"],
)  # fmt: skip
def test_meaningless_formula_is_refused(data, formula):
    with pytest.raises(LmselError):
        lm(formula, data)


def test_code_in_a_formula_is_an_unknown_function(data):
    with pytest.raises(LmselError, match=r"function.*__import__|__import__.*function"):
        lm('y ~ __import__("os")', data)


def test_code_in_a_column_name_is_plain_text(data, capsys):
    fit = step(lm("y ~ .", data[["y", "x"]].rename(columns={"x": "print('ran')"})))
    assert names(fit) == ["(Intercept)", "`print('ran')`"]
    assert capsys.readouterr().out == ""


def test_callers_variables_are_not_read(data):
    degree = 2  # noqa: F841
    with pytest.raises(LmselError, match="degree"):
        lm("y ~ poly(x, degree)", data)


def test_a_pickle_holds_only_what_the_formula_uses_of_env(data):
    env = {"root": np.cbrt, "power": 2, "twice": lambda x: 2 * x, "large": np.zeros(10**6)}
    fit = lm("y ~ root(x) + I(z^power)", data, env=env)
    pickled = pickle.dumps(fit)
    assert len(pickled) < 10**6
    restored = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert_close(restored.predict(data), fit.fitted)
    assert_close(update(restored, data=data).coef, fit.coef)
    assert names(update(fit, ". ~ . + twice(w)"))[-1] == "twice(w)"
    assert pickle.dumps(fit)
    assert "twice(w)" in step(fit, "~ . + twice(w)", k=0).terms


def test_ordered_boolean_and_unused_levels(data):
    data["o"] = data["a"].cat.as_ordered().cat.add_categories("unused")
    data["a"] = data["a"].cat.set_categories(["unused", "top", "low", "mid"])
    assert names(lm("y ~ o + l", data)) == ["(Intercept)", "o.L", "o.Q", "lTRUE"]
    assert names(lm("y ~ a", data)) == ["(Intercept)", "alow", "amid"]


def test_level_seen_only_in_incomplete_rows_is_dropped(data):
    data.loc[data["a"] == "mid", "x"] = np.nan
    assert names(lm("y ~ x + a", data)) == ["(Intercept)", "x", "atop"]


def test_one_level_factor_is_named(data):
    with pytest.raises(LmselError, match="site"):
        lm("y ~ x + site", data.assign(site="Oslo"))


@pytest.mark.parametrize(
    "dtype",
    [object, "Int64", "Float64", "float32", "uint8", "int64[pyarrow]", "double[pyarrow]", Decimal],
    ids=str,
)
def test_every_numeric_dtype_gives_the_same_fit(data, dtype):
    column = data["k"].map(Decimal) if dtype is Decimal else data["k"].astype(dtype)
    formula = "y ~ k + I(-k^4)"
    assert_close(lm(formula, data.assign(k=column)).coef, lm(formula, data).coef, 1e-12)


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *[("g", dtype) for dtype in (object, "string", "category", pd.ArrowDtype(pa.string()))],
        *[("l", dtype) for dtype in (object, "boolean", "bool[pyarrow]")],
        *[("k", dtype) for dtype in (object, "Int64", "double[pyarrow]")],
    ],
    ids=str,
)
def test_every_dtype_with_a_missing_value_gives_the_same_fit(data, column, dtype):
    holed = data.assign(**{column: data[column].astype(dtype).mask(data.index == 3)})
    fit, expected = lm(f"y ~ {column}", holed), lm(f"y ~ {column}", data.drop(index=3))
    pd.testing.assert_series_equal(fit.coef, expected.coef)


@pytest.mark.parametrize(
    "convert",
    [
        lambda day: day,
        lambda day: day.astype("datetime64[s]"),
        lambda day: day.dt.date,
        lambda day: day.dt.tz_localize("UTC"),
        lambda day: day.dt.date.astype("date32[pyarrow]"),
        lambda day: day - pd.Timestamp("1970-01-01"),
    ],
)
def test_dates_count_days(data, convert):
    days = data["k"] + 19_000
    fit = lm("y ~ day", data.assign(day=convert(pd.to_datetime(days, unit="D"))))
    assert_close(fit.coef, lm("y ~ day", data.assign(day=days)).coef)


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        ([f"{row},5" for row in range(120)], r"\d,5"),
        ([f"{row + 1} 200" for row in range(120)], r"\d 200"),
        ([*map(str, range(119)), "n/a"], "n/a"),
        ([*range(119), "n/a"], "n/a"),
    ],
)
def test_numbers_read_as_text_are_refused_unless_factor_insists(data, cells, shown):
    data["price"] = cells
    with pytest.raises(LmselError, match=rf"(?s)price.*{shown}"):
        lm("y ~ price", data)
    assert model_matrix("~ factor(price)", data).shape == (120, 120)


def test_levels_that_differ_by_case_or_spaces_are_named(data):
    with pytest.warns(LmselWarning) as caught:
        lm("y ~ sex", data.assign(sex=["Male", "male", "Male ", "Female"] * 30))
    assert all(repr(level) in str(caught[0].message) for level in ("Male", "male", "Male "))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([0, 1] * 60),
        pd.Index(np.random.default_rng(0).permutation(120)),
        pd.MultiIndex.from_product([list("abc"), range(40)]),
    ],
    ids=["duplicate", "shuffled", "multi-level"],
)
def test_index_and_empty_rows_do_not_change_the_fit(data, index):
    kept = ~data.index.isin([4, 9, 50])
    expected = lm("y ~ x + g", data[kept], weights="w")
    data.loc[[4, 9], "x"] = np.nan
    messy = data.drop(index=50).reindex(data.index).set_axis(index)
    fit = lm("y ~ x + g", messy, weights=messy["w"])
    assert_close(fit.coef, expected.coef)
    assert fit.residuals.index.equals(index[kept])
    assert fit.predict(messy).index.equals(index)
    assert "3 observations deleted" in str(fit.summary())


def test_duplicate_column_names_matter_only_in_use(data):
    doubled = pd.concat([data, data[["z"]]], axis=1)
    assert lm("y ~ x", doubled).rank == 2
    for formula in ("y ~ z", "y ~ ."):
        with pytest.raises(LmselError, match="'z'"):
            lm(formula, doubled)


def test_no_complete_row_lists_the_emptiest_columns(reference_data):
    ames = pd.read_csv(reference_data / "ames_raw.csv")
    with pytest.raises(LmselError, match=ames.isna().sum().idxmax()):
        lm("SalePrice ~ .", ames)


def test_addna_makes_missing_a_level(data):
    data.loc[:9, "a"] = np.nan
    fit = lm("y ~ addNA(a)", data)
    assert (fit.nobs, names(fit)[-1]) == (120, "addNA(a)NA")
    assert_close(fit.predict(data[:1]), [data["y"][:10].mean()])


@pytest.mark.parametrize(
    ("formula", "value"),
    [("y ~ dose", np.inf), ("dose ~ x", -np.inf), ("y ~ log(dose)", 0), ("y ~ I(1/dose)", 0),
     ("y ~ poly(dose, 2)", np.inf), ("y ~ scale(dose)", np.inf), ("y ~ ns(dose, 2)", np.inf),
     ("y ~ offset(log(dose))", 0)],
)  # fmt: skip
def test_infinity_is_refused_with_its_column_and_row(data, formula, value):
    data = data.assign(dose=data["w"].mask(data.index == 7, value)).rename(index="r{}".format)
    with pytest.raises(LmselError, match=r"dose.*r7|r7.*dose"):
        lm(formula, data)


def test_nan_from_a_function_drops_the_row_with_a_warning(data):
    data.loc[7, "w"] = -1
    with pytest.warns(LmselWarning, match=r"log\(w\)"):
        fit = lm("y ~ log(w)", data)
    assert_close(fit.coef, lm("y ~ log(w)", data.drop(index=7)).coef)


@pytest.mark.parametrize("container", [pd.DataFrame, dict])
def test_changing_the_data_after_fitting_changes_nothing(data, container):
    def results(fit):
        refits = [update(fit, ". ~ . + z"), step(fit, "~ x + z + k")]
        return np.hstack([fit.residuals, cv_glm(fit).estimate, *(each.coef for each in refits)])

    expected = results(lm("y ~ x", data, weights="w"))
    own = container({name: data[name].to_numpy(copy=True) for name in "yxzk"})
    weights = data["w"].to_numpy(copy=True)
    fit = lm("y ~ x", own, weights=weights)
    weights[:] = 1
    if container is dict:
        for column in own.values():
            column[:50] = 0
    else:
        own.loc[:50, :] = 0
    assert_close(results(fit), expected)


LATER_USES = {
    "residuals": lambda fit: fit.residuals,
    "predict": lambda fit: fit.predict(shared_frame(50)[1]),
    "cv": lambda fit: cv_glm(fit, K=3, seed=1).estimate,
    "update": lambda fit: update(fit, ". ~ . + z").coef,
    "step": lambda fit: step(fit, "~ . + z").coef,
    "pickle": lambda fit: update(pickle.loads(pickle.dumps(fit)), ". ~ . + z").coef,
}
CHANGES = {
    "one cell": lambda a, frame: a.__setitem__(7, 0.5),
    "order": lambda a, frame: a.__setitem__([1, 2], a[[2, 1]]),
    "sign": lambda a, frame: np.negative(a, out=a),
    "scaler": lambda a, frame: StandardScaler(copy=False).fit_transform(a),
    "array": lambda a, frame: frame["x"].array.__setitem__(3, 0),
}


@pytest.fixture
def long_frames_are_shared(monkeypatch):
    monkeypatch.setattr("lmsel.formula.table._FEW_CELLS", 0)


def shared_frame(rows, order="F"):
    a = np.asarray(np.random.default_rng(0).normal(3, size=(rows, 3)), order=order)
    a[:, 0] += a[:, 2]
    return a, pd.DataFrame(a, columns=["y", "x", "z"], copy=False)


@pytest.mark.usefixtures("long_frames_are_shared")
@pytest.mark.parametrize("use", LATER_USES.values(), ids=LATER_USES)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("rows", "order"), [(50, "F"), (50, "C"), (12_000, "C"), (12_000, "F")])
def test_writing_behind_a_frame_never_changes_a_fit(rows, order, change, use):
    a, own = shared_frame(rows, order)
    fit, before = lm("y ~ poly(x, 2)", own), own.copy()
    change(a, own)
    assert not own.equals(before)
    try:
        found = use(fit)
    except LmselError as error:
        assert (rows, order) == (12_000, "F") and "changed in place after the fit" in str(error)
    else:
        assert_close(found, use(lm("y ~ poly(x, 2)", before)))


def test_a_pass_over_changed_rows_is_refused_each_time():
    a, own = shared_frame(400_000)
    fit = lm("y ~ x", own)
    expected = fit.fitted
    a[-1, 1] += 1e-6
    for _ in range(2):
        with pytest.raises(LmselError, match="'x' was changed"):
            fit.predict(interval="confidence")
    assert_close(fit.predict(shared_frame(400_000)[1]), expected)


@pytest.mark.usefixtures("long_frames_are_shared")
def test_a_long_frames_column_is_checked_when_it_comes_into_use():
    a, own = shared_frame(12_000)
    fit, expected = lm("y ~ x", own), lm("y ~ x", own.copy())
    a[5, 2] = 0
    own.loc[:50, "x"] = 0  # copy-on-write keeps this from the fit
    assert_close(fit.residuals, expected.residuals)
    with pytest.raises(LmselError, match="'z' was changed"):
        update(fit, ". ~ . + z")


@pytest.mark.usefixtures("long_frames_are_shared")
@pytest.mark.parametrize("rows", [60, 12_000])
def test_columns_of_any_type_are_safe_from_later_writes(rows):
    k, gappy = np.arange(rows) % 7, np.sqrt(np.arange(rows, dtype=float))
    gappy[3] = np.nan
    columns = {"y": np.sin(gappy), "k": k, "gappy": gappy, "b": k > 3, "g": pd.Categorical(k % 3)}
    wave = np.cos(np.arange(rows))
    own = pd.DataFrame(columns | {"a": pd.arrays.ArrowExtensionArray(pa.array(wave))}, copy=False)
    fit, expected = lm("y ~ 1", own), lm("y ~ .", own).coef
    wave[:20] = 0
    for name in ("k", "gappy", "b", "g"):
        columns[name][:20] = columns[name][0]
    assert_close(update(fit, "~ k + gappy + b + g + a").coef, expected)


def test_an_estimators_fit_is_safe_from_a_later_scaler():
    a, own = shared_frame(50)
    X = pd.DataFrame(a[:, 1:], columns=["x", "z"], copy=False)
    fitted, expected = Regressor().fit(X, own["y"]), cv_glm(lm("y ~ .", own)).estimate
    StandardScaler(copy=False).fit_transform(a)
    assert cv_glm(fitted.fit_).estimate == pytest.approx(expected)


class TestPredict:
    @pytest.fixture
    def fit(self, data):
        return lm("y ~ poly(x, 2) + g + l", data)

    @pytest.mark.parametrize("column", ["x", "g", "l"])
    def test_missing_value_gives_nan_in_place(self, fit, data, column):
        data[column] = data[column].mask(data.index == 1)
        assert_close(fit.predict(data), fit.fitted.mask(data.index == 1))
        assert fit.predict(data[1:2]).isna().all()

    def test_reordered_columns(self, fit, data):
        assert_close(fit.predict(data[data.columns[::-1]]), fit.fitted)

    def test_reordered_categories(self, fit, data):
        data["g"] = pd.Categorical(data["g"], ["east", "other", "S W", "10", "North"])
        assert_close(fit.predict(data), fit.fitted)

    @pytest.mark.parametrize("rows", [0, 1])
    def test_one_row_or_none(self, fit, data, rows):
        assert_close(fit.predict(data[:rows]), fit.fitted[:rows])

    def test_unseen_level_lists_the_known_ones(self, fit, data):
        with pytest.raises(LmselError, match=r"(?s)West.*North"):
            fit.predict(data.assign(g="West"))

    def test_unseen_level_as_nan(self, fit, data):
        data.loc[1, "g"] = "West"
        assert_close(fit.predict(data, new_levels="nan"), fit.fitted.mask(data.index == 1))

    def test_unseen_level_as_the_training_average(self, fit, data):
        shares = data["g"].value_counts(normalize=True)
        average = sum(share * fit.predict(data.assign(g=level)) for level, share in shares.items())
        assert_close(fit.predict(data.assign(g="West"), new_levels="average"), average)

    @pytest.mark.parametrize("change", [{"g": 10}, {"x": "high"}, {"l": 0.5}], ids=str)
    def test_column_of_another_kind_is_refused(self, fit, data, change):
        with pytest.raises(LmselError, match=rf"\b{next(iter(change))}\b"):
            fit.predict(data.assign(**change))


WIDE = {f"x{column}": np.arange(5.0) for column in range(61)}


@pytest.mark.parametrize(
    "right",
    [
        f"({' + '.join(list(WIDE)[1:])})^10",
        " * ".join(list(WIDE)[1:]),
        "(" * 10_000 + "x1" + ")" * 10_000,
        "I(" + "-" * 10_000 + "x1)",
        "I(x1 %in% 1:1e12)",
        "poly(x1, 1e9, raw=TRUE)",
        "bs(x1, df=1e9)",
        "cut(x1, 1e9)",
    ],
    ids=lambda right: right[:20],
)
def test_enormous_formula_is_refused_with_the_limit(right):
    with pytest.raises(LmselError, match=r"limit|at most"):
        lm(f"x0 ~ {right}", WIDE)


def test_long_formula_is_not_mistaken_for_a_deep_one():
    wide = pd.DataFrame(np.eye(3, 3000)).add_prefix("x")
    assert model_matrix("~ " + " + ".join(wide.columns), wide).shape == (3, 3001)


def test_factor_past_the_limit_is_refused():
    with pytest.raises(LmselError, match=r"id.*0,000 levels.*limit"):
        lm("y ~ factor(id)", pd.DataFrame({"y": 1.0, "id": np.arange(10**6)}))


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]"])
def test_text_levels_are_sorted_by_code_point(dtype):
    levels = ["B", "Zed", "a", "é", "～", "😀"]
    matrix = model_matrix("~ 0 + g", {"g": pd.Series(levels[::-1], dtype=dtype)})
    assert list(matrix.columns) == [f"g{level}" for level in levels]
