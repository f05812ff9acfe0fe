"""A standard error that the data cannot give is NaN with its reason, and the others are R's."""

import math
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmsel
from lmsel import LmselWarning, confint, glm, lm, vcov
from tests.reference import load_reference

R = load_reference("robust")
DATA = pd.DataFrame(R["data"])
LONE = DATA.head(25)  # level "none" keeps one row
TYPES = ["HC0", "HC1", "HC2", "HC3"]
RTOL = 1e-5  # a separated fit stops once its deviance is settled to 1e-10
STORES = [pd.DataFrame, lambda data: dd.from_pandas(data, npartitions=3)]


def separated(*arguments):
    with pytest.warns(LmselWarning, match="separation"):
        return glm(*arguments)


def assert_only_the_last_is_withheld(fit, type, expected, reason):
    """R fitted 4 coefficients to 24 rows, which matters only to the factor of HC1."""
    scale = math.sqrt(fit.nobs / fit.df_residual * 20 / 24) if type == "HC1" else 1
    expected = np.append(expected[type or "model"], np.nan) * scale
    message = f"for gnone, because .*{reason}"
    summary = fit.summary(vcov=type)
    assert_allclose(summary.coefficients["Std. Error"], expected, rtol=RTOL)
    assert summary.coefficients.iloc[-1].isna().tolist() == [False, True, True, True]
    assert any("for gnone, because" in note and reason in note for note in summary.notes)
    with pytest.warns(LmselWarning, match=message):
        limits = confint(fit, method="wald", vcov=type)
    widths = np.diff(limits)[:, 0] / expected
    assert np.isnan(limits.iloc[-1]).all()
    assert_allclose(widths[:-1], 2 * (1.959964 if fit.is_glm else 2.085963), rtol=1e-5)
    assert confint(fit, "x", method="wald", vcov=type).equals(limits.loc[["x"]])  # no warning
    if type:
        with pytest.warns(LmselWarning, match=message):
            assert_allclose(np.sqrt(np.diag(vcov(fit, type=type))), expected, rtol=RTOL)


@pytest.mark.parametrize("store", STORES, ids=["pandas", "dask"])
@pytest.mark.parametrize("type", TYPES)
def test_a_level_of_one_row(type, store):
    fit = lm("y ~ x + g", store(LONE))
    assert_only_the_last_is_withheld(fit, type, R["gaussian"], "1 row of leverage 1")


@pytest.mark.parametrize("type", TYPES)
def test_a_level_of_one_count(type):
    fit = glm("count ~ x + g", LONE.assign(count=[*LONE["count"][:-1], 7]), "poisson")
    assert_only_the_last_is_withheld(fit, type, R["poisson"], "1 row of leverage 1")


@pytest.mark.parametrize("data", [DATA, LONE, STORES[1](DATA)], ids=["many", "one", "dask"])
@pytest.mark.parametrize("type", [None, "HC1", "HC3"])
@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("sick", "binomial")])
def test_a_level_without_events(response, family, type, data):
    fit = separated(f"{response} ~ x + g", data, family)
    assert_only_the_last_is_withheld(fit, type, R[family], "separation")


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_every_contrast_rests_on_the_reference_level(unit):
    terms = f'I({unit} * x) + I({unit} * 2 * x) + relevel(g, "none")'
    for fit, expected in [
        (lm(f"y ~ {terms}", LONE), R["gaussian"]),
        (separated(f"count ~ {terms}", DATA, "poisson"), R["poisson"]),
    ]:
        errors = fit.summary(vcov="HC3").coefficients["Std. Error"]
        assert_allclose(errors * unit, [np.nan, expected["HC3"][1], *[np.nan] * 3], rtol=RTOL)


@pytest.mark.parametrize("seed", range(4))
def test_rounding_does_not_hide_a_lone_row_among_many(seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(20_000, 2)), columns=["x", "y"])
    fit = lm("y ~ x + g", data.assign(g=["a", *random.choice(list("bcdefg"), len(data) - 1)]))
    assert fit.leverages[0] == 1
    assert fit.summary(vcov="HC0").coefficients.dropna().index.tolist() == ["x"]


def test_a_far_outlier_is_not_taken_for_a_lone_row():
    fit = lm("y ~ x", DATA.assign(x=[999_999, *DATA.x[1:]]))
    assert 1 - 1e-10 < fit.leverages[0] < 1 and lmsel.cooks_distance(fit).idxmax() == 0


def test_ridge_has_leverages_near_one():
    assert 1 - 1e-8 < lmsel.ridge("y ~ x + g", LONE, lam=1e-10).leverages.max() < 1


def test_a_matrix_with_gaps_can_be_handed_on():
    fit = lm("y ~ x + g", LONE)
    with pytest.warns(LmselWarning, match="leverage 1"):
        summary = fit.summary(vcov=vcov(fit, type="HC3"))
    assert summary.coefficients.equals(fit.summary(vcov="HC3").coefficients)
    assert summary.fstatistic is None and "for gnone, because the given" in summary.notes[-1]


@pytest.mark.parametrize("coding", ["g", 'relevel(g, "none")', 'relevel(g, "c")', "C(g, Sum)"])
def test_the_robust_f_is_the_same_for_any_coding_or_absent(coding):
    fit = lm(f"count ~ {coding}", DATA)
    assert_allclose(fit.summary(vcov="HC3").fstatistic, [R["F"], 3, 28])
    with warnings.catch_warnings(action="ignore", category=LmselWarning):
        assert_allclose(fit.summary(vcov=vcov(fit, type="HC3")).fstatistic, [R["F"], 3, 28])
    two_constant_levels = DATA.assign(count=DATA["count"].mask(DATA.g == "b", 2))
    for data in (LONE, two_constant_levels):
        summary = lm(f"count ~ {coding}", data).summary(vcov="HC0")
        assert summary.fstatistic is None
        assert "R-squared" in str(summary) and "F-statistic: none, because" in str(summary)


def test_the_robust_f_of_nearly_collinear_columns():
    data = DATA.assign(year=2000 + 5 * DATA.x)
    raw, orthogonal = (lm(f"y ~ poly(year, 4, raw={raw})", data) for raw in ("TRUE", "FALSE"))
    assert_allclose(
        raw.summary(vcov="HC3").fstatistic, orthogonal.summary(vcov="HC3").fstatistic, rtol=1e-3
    )


def test_a_level_with_a_constant_response_has_no_robust_error():
    summary = lm("count ~ 0 + g", DATA).summary(vcov="HC3")
    assert summary.coefficients["Pr(>|t|)"].isna().tolist() == [False, False, False, True]
    assert "only on residuals of zero" in summary.notes[-1]


def test_an_exact_fit_says_so():
    fit = lm("I(x / 3) ~ x + g", DATA)
    assert "exact but for rounding" in fit.summary().notes[0]
    with pytest.warns(LmselWarning) as caught:
        lmsel.rstudent(fit)
    assert "exact but for rounding" in str(caught[0].message)


def test_influence_measures_of_a_dask_frame_warn_too():
    with pytest.warns(LmselWarning, match="leverage 1"):
        distances = lmsel.cooks_distance(lm("y ~ x + g", STORES[1](LONE))).compute()
    assert distances.isna().tolist() == [False] * 24 + [True]
