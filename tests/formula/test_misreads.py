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
    lasso,
    lm,
    model_matrix,
    step,
    summary,
)
from lmsel.design.building import build_design

Y = np.sin(np.arange(60.0))
DAYS = pd.date_range("2024-01-05", periods=60, freq="3D")


@pytest.mark.parametrize(
    "style", ["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%m/%d/%y %H:%M"]
)
@pytest.mark.parametrize("rows", [12, 60])
def test_dates_read_as_text_are_refused(style, rows):
    with pytest.raises(LmselError, match="'day' looks like dates"):
        lm("y ~ .", {"y": Y[:rows], "day": DAYS[:rows].strftime(style)})


STORES = {"text": lambda cells: cells, "categorical": pd.Categorical}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize(
    ("spell", "kind"),
    [
        (lambda i: f"₹{500 + i}.6", "numbers"),
        (lambda i: f"₹{500 + i}", "numbers"),
        (lambda i: f"USD {500 + i}.6", "numbers"),
        (lambda i: f"{500 + i}.6 sq ft", "numbers"),
        (lambda i: f"{i} m²", "numbers"),
        (lambda i: f"{i} {'kg' if i % 2 else 'Kg'}", "numbers"),
        (lambda i: str(i) if i % 9 else "#DIV/0!", "numbers"),
        (lambda i: f"{500 + i},6", "numbers"),
        (lambda i: f"{i - 30}.5e-3", "numbers"),
        (lambda i: DAYS[i].strftime("%d%b%Y"), "dates"),
        (lambda i: f"{i % 28 + 1} février {2000 + i}", "dates"),
    ],
)
def test_values_held_as_text_are_refused_however_they_are_spelt(spell, kind, repeats, store):
    data = {"y": np.tile(Y, repeats), "v": store([spell(i) for i in range(60)] * repeats)}
    with pytest.raises(LmselError, match=f"'v' looks like {kind}"):
        lm("y ~ .", data)
    assert lm("y ~ factor(v)", data).rank == len(set(data["v"]))


def test_a_stray_cell_among_few_numbers_is_named():
    with pytest.raises(LmselError, match="row 3 holds '#DIV/0!'"):
        lm("y ~ v", {"y": Y, "v": ["1", "2", "3", "#DIV/0!"] * 15})


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
@pytest.mark.parametrize("rows", [12, 120, 5000, 30_000])
def test_an_identifier_gets_one_error_at_any_size(rows, store):
    data = {"y": np.resize(Y, rows), "id": store([f"P{row:05}" for row in range(rows)])}
    for fit in (lm, lasso):
        with pytest.raises(LmselError, match="'id' looks like an identifier"):
            fit("y ~ .", data)


@pytest.mark.parametrize(
    "spell",
    [
        lambda i: f"{7 * i:05}",
        lambda i: f"{7 * i:05}" if i else "unknown",
        lambda i: str(i),
        lambda i: f"firm {i}",
        lambda i: f"SW{i // 100} {i % 10}A{'ABCDEFGHJK'[i // 10 % 10]}",
        lambda i: f"{i // 10 + 100}-{i % 10:04}",
        lambda i: f"{i // 10 + 100} {i % 10:02}",
        lambda i: f"{'ABCDEFGHJK'[i % 10]}{i // 100:02}.{i // 10 % 10}",
    ],
)
def test_a_factor_with_thousands_of_levels_passes(spell):
    codes = [spell(i) for i in np.random.default_rng(0).integers(2000, size=5000)]
    assert build_design("y ~ .", {"y": np.resize(Y, 5000), "g": codes}).width == len(set(codes))


def test_a_dask_frames_factor_is_not_taken_for_an_identifier():
    dd = pytest.importorskip("dask.dataframe")
    data = pd.DataFrame({"y": np.resize(Y, 2000), "g": [f"g{row // 5}" for row in range(2000)]})
    assert lm("y ~ g", dd.from_pandas(data, 3)).rank == 400


def test_numbers_with_a_unit_are_refused():
    with pytest.raises(LmselError, match=r"'mass' looks like numbers.*kg"):
        lm("y ~ .", {"y": Y, "mass": [f"{row % 30 / 2} kg" for row in range(60)]})


@pytest.mark.parametrize(
    "levels",
    [
        ["2024-01-01", "2024-07-01"],
        ["0", "1", "2", "3+", "<0", "4", "Other"],
        ["5 mg", "10 mg", "20 mg"],
        [f"{number}{letter}" for number in range(10) for letter in "ABC"],
        ["1" + " " * 50_000 + "x y", " " * 50_000 + "x", "b"],
    ],
    ids=["waves", "classes", "doses", "seats", "long runs of spaces"],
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
