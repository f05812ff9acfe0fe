"""Fits that modelling tools commonly get wrong."""

import numpy as np
import pandas as pd
import pytest

import lmsel
from lmsel import AIC, BIC, LOOCV, AICc, LmselError, LmselWarning, glm, lagrange, lm
from tests.reference.cases import assert_close, frame

both_fitters = pytest.mark.parametrize(
    "fitter",
    [
        lambda right, data, **options: lm(f"y ~ {right}", data, **options),
        lambda right, data, **options: glm(f"count ~ {right}", data, "poisson", **options),
    ],
    ids=["lm", "glm"],
)


@pytest.fixture
def data():
    return frame()


@both_fitters
def test_predictor_far_from_zero(data, fitter):
    far = data.assign(x=data["x"] + 1e9)
    fit, expected = fitter("x + z", far), fitter("I(x - 1e9) + z", far)
    assert_close(fit.coef[1:], expected.coef[1:])
    assert_close(fit.se[1:], expected.se[1:])
    assert_close(fit.leverages, expected.leverages, 1e-6)
    assert_close(
        fit.predict(far, se_fit=True)["se_fit"], expected.predict(se_fit=True)["se_fit"], 1e-6
    )


@both_fitters
@pytest.mark.parametrize("scale", [1e150, 1e-150])
def test_columns_of_extreme_scale(data, fitter, scale):
    fit = fitter("x + z", data.assign(x=data["x"] * scale, z=data["z"] / scale))
    expected = fitter("x + z", data)
    assert_close(fit.coef * [1, scale, 1 / scale], expected.coef)
    assert_close(fit.se * [1, scale, 1 / scale], expected.se)


@both_fitters
def test_exact_dependency_is_nan_for_the_later_column_and_is_printed(data, fitter):
    fit = fitter("x + z + total + w", data.assign(total=data["x"] + 2 * data["z"]))
    assert np.isnan(fit.coef["total"])
    assert_close(fit.coef.drop("total"), fitter("x + z + w", data).coef)
    assert "total = x + 2" in str(fit.summary())


def test_near_dependency_is_kept(data):
    fit = lm("y ~ x + near", data.assign(near=data["x"] + 1e-9 * data["z"]))
    assert_close(fit.deviance, lm("y ~ x + z", data).deviance, 1e-6)


def test_row_outside_the_estimable_space_is_nan(data):
    data["total"] = data["x"] + data["z"]
    fit = lm("y ~ x + z + total", data)
    data.loc[1, "total"] += 1
    with pytest.warns(LmselWarning):
        assert_close(fit.predict(data), fit.fitted.mask(data.index == 1))


class TestAsManyCoefficientsAsRows:
    DATA = frame("yesterday").rename(columns={"y.yesterday": "y"})

    @pytest.fixture
    def fit(self):
        return lm("y ~ poly(x, 29)", self.DATA)

    def test_interpolates(self, fit):
        assert (fit.rank, fit.df_residual) == (30, 0)
        assert_close(fit.fitted, self.DATA["y"], 1e-12)

    def test_agrees_with_lagrange(self, fit):
        at = np.linspace(0.51, 2.99, 57)
        assert_close(fit.predict({"x": at}), lagrange(self.DATA["x"], self.DATA["y"])(at), 1e-7)

    @pytest.mark.parametrize("criterion", [AIC, BIC, AICc, lmsel.extractAIC])
    def test_criteria_are_refused_with_the_reason(self, fit, criterion):
        with pytest.raises(LmselError, match=r"degrees of freedom|saturated|interpolates"):
            criterion(fit)

    def test_summary_gives_no_tests_and_says_why(self, fit):
        assert fit.summary().coefficients.iloc[:, 1:].isna().all(axis=None)
        assert "no residual degrees of freedom" in str(fit.summary())


def test_more_columns_than_rows():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 20))).add_prefix("x")
    with pytest.warns(LmselWarning):
        fit = lm("x0 ~ .", wide)
    assert fit.coef.notna().tolist() == [True] * 8 + [False] * 12
    assert_close(fit.fitted, wide["x0"])


@pytest.mark.parametrize("constant", [0, 0.1, 1e9 / 3])
def test_constant_response(data, constant):
    with pytest.warns(LmselWarning, match="constant"):
        fit = lm("y ~ x", data.assign(y=constant), weights="wt")
    assert fit.coef.tolist() == [pytest.approx(constant), 0]
    assert np.isnan(fit.r_squared)
    assert "Coefficients" in str(fit.summary())


@both_fitters
@pytest.mark.parametrize("weight", [0, np.nan])
def test_zero_or_missing_weight_drops_the_row(data, fitter, weight):
    kept = data["a"] != "low"
    fit = fitter("x + a", data, weights=data["k"].where(kept, weight))
    expected = fitter("x + a", data[kept], weights="k")
    pd.testing.assert_frame_equal(fit.summary().coefficients, expected.summary().coefficients)
    assert_close([fit.nobs, BIC(fit)], [expected.nobs, BIC(expected)])
    assert_close(fit.leverages, expected.leverages)


def test_zero_weight_rows_do_not_place_knots(data):
    kept = data["x"] < 1
    fit = lm("y ~ ns(x, 3)", data, weights=kept.astype(float))
    assert_close(LOOCV(fit), LOOCV(lm("y ~ ns(x, 3)", data[kept])))


@pytest.mark.parametrize(
    "weights", ["x", [1, 2], "g", [np.inf] * 120, [0] * 120], ids=lambda w: str(w)[:9]
)
def test_impossible_weights_are_refused(data, weights):
    with pytest.raises(LmselError, match="eight"):
        lm("y ~ z", data, weights=weights)


@pytest.mark.parametrize(("response", "success"), [("l", "TRUE"), ("b", "v")])
def test_two_level_response_models_the_second_level_and_says_so(data, response, success):
    fit = glm(f"{response} ~ x", data, "binomial")
    coded = data.assign(y=data[response].isin([True, "v"]).astype(float))
    assert_close(fit.coef, glm("y ~ x", coded, "binomial").coef)
    assert f"probability that {response} is {success}" in str(fit.summary()).replace("'", "")


@pytest.mark.parametrize(
    ("response", "family"),
    [("k", "binomial"), ("g", "binomial"), ("cbind(hits, -k)", "binomial"), ("x", "poisson"),
     ("count", "Gamma"), ("x", "inverse_gaussian"), ("cbind(hits, k)", "poisson")],
)  # fmt: skip
def test_response_outside_the_family_is_refused(data, response, family):
    with pytest.raises(LmselError):
        glm(f"{response} ~ z", data, family)


class TestSeparation:
    @pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
    def test_complete(self, data, link):
        data["dose"] = data["x"]
        with pytest.warns(LmselWarning, match=r"(?si)separat.*dose|dose.*separat"):
            glm("I(x > 0.105) ~ dose + z", data, lmsel.binomial(link=link))

    def test_quasi_complete(self):
        data = {"dose": [1, 2, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1]}
        with pytest.warns(LmselWarning, match=r"(?si)separat.*dose|dose.*separat"):
            glm("y ~ dose", data, "binomial")

    @pytest.mark.parametrize("level", ["mid", "top"])
    def test_through_a_dummy_names_only_that_term(self, data, level):
        data = data.rename(columns={"a": "group", "x": "dose"})
        data.loc[data["group"] == level, "event"] = 1
        with pytest.warns(LmselWarning, match="group") as caught:
            glm("event ~ dose + group", data, "binomial")
        assert "dose" not in str(caught[0].message)

    def test_extreme_fitted_values_alone_raise_no_alarm(self, data):
        data.loc[0, ["x", "event"]] = 500, 1
        fit = glm("event ~ x", data, "binomial")
        assert fit.fitted[0] > 1 - 1e-12
        assert_close(fit.coef, glm("event ~ x", data[1:], "binomial").coef)

    def test_one_overlapping_pair_raises_no_alarm(self):
        x = np.r_[-50:0, 1e-3, -1e-3, 1:51]
        fit = glm("y ~ x", {"x": x, "y": np.repeat([0, 1], 51)}, "binomial")
        assert abs(fit.residuals.abs().max()) > 0.4
        assert abs(x @ (np.repeat([0, 1], 51) - fit.fitted)) < 1e-9


def test_hat_matrix_projects_the_response(data):
    fit = lm("y ~ x * a", data)
    assert_close(np.asarray(fit.hat_matrix()) @ data["y"].to_numpy(), fit.fitted)
    assert_close(np.diag(fit.hat_matrix()), fit.leverages)


def test_hat_matrix_of_a_million_rows_points_to_leverages():
    x = np.arange(1e6)
    with pytest.raises(LmselError, match="leverages"):
        lm("y ~ x", {"x": x, "y": x % 7}).hat_matrix()


@pytest.mark.parametrize("scale", [1e155, 1e-155])
def test_columns_whose_squares_leave_the_range_of_floats(scale):
    x = np.arange(1.0, 41)
    data = {"x": x, "y": x + np.sin(x)}
    plain, scaled = lm("y ~ x", data), lm("y ~ x", data | {"x": x * scale})
    assert scaled.coef["x"] * scale == pytest.approx(plain.coef["x"], rel=1e-12)
    assert scaled.se["x"] * scale == pytest.approx(plain.se["x"], rel=1e-12)
