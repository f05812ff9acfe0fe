"""Frames and formulas that could be read silently as something else."""

import io

import numpy as np
import pandas as pd
import pytest

from lmsel import (
    LmselError,
    LmselWarning,
    binomial,
    gaussian,
    glm,
    lm,
    model_matrix,
    step,
    summary,
)

Y = np.sin(np.arange(60.0))
DAYS = pd.date_range("2024-01-05", periods=60, freq="3D")


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%m/%d/%y %H:%M"]
)
@pytest.mark.parametrize("rows", [12, 60])
def test_dates_read_as_text_are_refused(style, rows):
    with pytest.raises(LmselError, match="'day' looks like dates"):
        lm("y ~ .", {"y": Y[:rows], "day": DAYS[:rows].strftime(style)})


def test_numbers_with_a_unit_are_refused():
    with pytest.raises(LmselError, match=r"'mass' looks like numbers.*kg"):
        lm("y ~ .", {"y": Y, "mass": [f"{row % 30 / 2} kg" for row in range(60)]})


@pytest.mark.parametrize(
    "levels",
    [
        ["2024-01-01", "2024-07-01"],
        ["5 mg", "10 mg", "20 mg"],
        [f"{number}{letter}" for number in range(10) for letter in "ABC"],
        ["1" + " " * 50_000 + "x y", " " * 50_000 + "x", "b"],
    ],
    ids=["waves", "doses", "seats", "long runs of spaces"],
)
def test_real_factors_that_resemble_numbers_are_fitted(levels):
    assert lm("y ~ g", {"y": Y, "g": np.resize(levels, 60)}).rank == len(levels)


@pytest.mark.parametrize("twin", ["su\u0308d", "süd\u200b", "ｓüｄ", "süd\u00a0"], ids=ascii)
def test_levels_that_look_alike_get_a_warning(twin):
    with pytest.warns(LmselWarning, match="differ only"):
        lm("y ~ g", {"y": Y, "g": np.resize(["süd", twin, "nord"], 60)})


def test_a_file_read_with_the_wrong_separator_shows_its_header():
    with pytest.raises(LmselError, match="It has 'y;price;count'"):
        lm("y ~ .", pd.read_csv(io.StringIO("y;price;count\n1;2;3\n")))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
@pytest.mark.parametrize("term", ["factor(id)", "C(id)", "id"])
def test_integers_that_floats_would_merge_stay_apart(dtype, term):
    ids = pd.Series([2**60 + row % 3 for row in range(6)], dtype=dtype)
    data = pd.DataFrame({"y": [1, 2, 4] * 2, "id": ids})
    fit = lm(f"y ~ {term}", data.astype({"id": "category"}) if term == "id" else data)
    assert list(fit.coef.index[1:]) == [f"{term}{2**60 + 1}", f"{term}{2**60 + 2}"]
    np.testing.assert_allclose(fit.predict(data[::-1]), [4, 2, 1] * 2)


def test_levels_of_an_arrow_dictionary_do_not_depend_on_the_order_of_rows():
    pa = pytest.importorskip("pyarrow")
    column = pd.arrays.ArrowExtensionArray(pa.array(["b", "a"]).dictionary_encode())
    assert list(model_matrix("~ g", {"g": column}).columns) == ["(Intercept)", "gb"]


def test_numpys_variance_divides_by_n_and_rs_by_one_less():
    terms = ["np.var(x)", "numpy.std(x)", "var(x)", "sd(x)"]
    matrix = model_matrix("~ 0 + " + " + ".join(f"I(x * {t})" for t in terms), {"x": [1, 5]})
    np.testing.assert_allclose(matrix.iloc[0], [4, 2, 8, 8**0.5])


def test_a_dask_frame_agrees_on_numpys_variance_and_on_large_integers():
    dd = pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"y": Y, "x": Y[::-1], "id": 2**60 + np.arange(60) % 3})
    formula = "y ~ I(x / np.std(x)) + I(x^2 / np.var(x)) + factor(id)"
    pd.testing.assert_series_equal(
        lm(formula, dd.from_pandas(data, 3)).coef, lm(formula, data).coef
    )


def test_the_response_comes_first_in_the_name_of_an_interaction():
    assert lm("y ~ x + y:x", {"y": Y, "x": Y[::-1]}).terms == ["x", "y:x"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("sqrt(x, 2)", r"In sqrt\(x, 2\): The function takes 1"),
        ("poly(x, 2, raw = 'no')", "raw must be True or False"),
        ("I(x / sd(1))", "At least 2 values"),
        ("huge", "'huge' must hold real numbers"),
    ],
)
def test_errors_speak_of_the_formula(term, message):
    with pytest.raises(LmselError, match=message):
        lm(f"y ~ {term}", {"y": Y, "x": Y, "huge": pd.Series([10**400] * 60, dtype=object)})


def test_a_path_in_place_of_a_fit_and_a_misspelt_choice_get_hints():
    data = {"y": Y, "x": Y[::-1]}
    with pytest.raises(LmselError, match=r"take a fit with \.best"):
        summary(step(lm("y ~ x", data)).path)
    with pytest.raises(LmselError, match="Did you mean 'BIC'"):
        step(lm("y ~ x", data), criterion="bic")


def test_a_log_link_on_zeros_has_finite_coefficients_and_a_warning():
    with pytest.warns(LmselWarning):
        assert np.isfinite(glm("y ~ 1", {"y": [0, 0]}, gaussian(link="log")).coef).all()


@pytest.mark.parametrize("family", ["Gamma", binomial(link="log")])
def test_an_empty_model_with_impossible_means_is_refused(family):
    with pytest.raises(LmselError, match="no coefficients"):
        glm("y ~ 0", {"y": [1, 0.5]}, family)
