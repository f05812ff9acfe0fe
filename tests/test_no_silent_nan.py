"""No public result holds a NaN without a reason: a warning, a printed note or an error."""

import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lmsel
from lmsel import LmselError, LmselWarning

FORMULAS = ["y ~ 0", "y ~ 1", "y ~ x", "y ~ g", "y ~ 0 + g", "y ~ x + g", "y ~ x * g"]
ALIASED = ["y ~ x + I(2 * x) + g", "y ~ x + I(0 * x)"]
FAMILIES = [None, "gaussian", "poisson", "quasipoisson", "binomial"]
RESPONSES = {
    "noisy": lambda d, random: random.poisson(4, len(d)),
    "constant": lambda d, random: 3,
    "zero": lambda d, random: 0,
    "exact": lambda d, random: 2 * d.x + 1,
    "exact but for a row": lambda d, random: 2 * d.x + 5 * (d.index == 0),
    "constant in each level": lambda d, random: 5 * (d.g == "a") + 1,
    "zero in a level": lambda d, random: random.poisson(4, len(d)) * (d.g != "a"),
}


@st.composite
def awkward_fits(draw):
    """Give a fit to a few rows, which may be saturated, aliased, separated or exact."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    levels = np.repeat(["a", "b", "c"], [draw(st.sampled_from([4, 1, 2])) for _ in range(3)])
    data = pd.DataFrame({"g": levels, "x": random.permutation(len(levels))})
    data["y"] = RESPONSES[draw(st.sampled_from(list(RESPONSES)))](data, random)
    data["w"] = draw(st.sampled_from([1, np.resize([2, 1, 5, 0], len(data))]))
    formula, family = draw(st.sampled_from(FORMULAS + ALIASED)), draw(st.sampled_from(FAMILIES))
    if family == "binomial":
        data["y"] = 1 * (data.y > 3)
    fitter = partial(lmsel.glm, family=family) if family else lmsel.lm
    return partial(fitter, formula, data, weights="w")


def estimable(table, fit):
    """Leave out the aliased columns, which the summary explains."""
    return table[fit.coef.notna()]


def p_values(table):
    """Give the test columns of the rows that R's table does not leave blank."""
    rows = table["Df"].fillna(0).ne(0) & (table.index != "Residuals")
    return table.loc[rows].iloc[:, -2:]


CALLS = {
    "confint": lambda fit: estimable(lmsel.confint(fit), fit),
    "wald": lambda fit: estimable(lmsel.confint(fit, method="wald"), fit),
    "robust confint": lambda fit: estimable(lmsel.confint(fit, vcov="HC1"), fit),
    "HC0": lambda fit: estimable(estimable(lmsel.vcov(fit, type="HC0"), fit).T, fit),
    "HC3": lambda fit: estimable(estimable(lmsel.vcov(fit, type="HC3"), fit).T, fit),
    "anova": lambda fit: p_values(lmsel.anova(fit)),
    "drop1": lambda fit: p_values(lmsel.drop1(fit, test="Chisq")),
    "add1": lambda fit: p_values(lmsel.add1(fit, "~ . + I(x^2)", test="Chisq")),
    "band": lambda fit: fit.predict(interval="confidence", se_fit=True),
    "partial": partial(lmsel.residuals, type="partial"),
    "pearson": partial(lmsel.residuals, type="pearson"),
    "working": partial(lmsel.residuals, type="working"),
    "simulate": partial(lmsel.simulate, seed=1),
    "cv_glm": lambda fit: lmsel.cv_glm(fit, K=3, seed=1).delta,
    **{
        name: getattr(lmsel, name)
        for names in (
            "fitted residuals hatvalues deviance logLik vif",
            "rstandard rstudent cooks_distance dffits dfbetas",
            "AIC AICc BIC extractAIC Cp RCp GCV LOOCV optimism",
        )
        for name in names.split()
    },
}


def attempt(function, *arguments, **options):
    """Give the result, or None if it was refused, and whether it came with a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LmselWarning)
        try:
            return function(*arguments, **options), bool(caught)
        except LmselError:
            return None, True


def has_nan(values):
    return np.isnan(np.asarray(values, dtype=float)).any()


@settings(max_examples=100)
@given(awkward_fits())
def test_a_call_that_gives_nan_warns(make):
    if (fit := attempt(make)[0]) is None:
        return
    for name, call in CALLS.items():
        result, explained = attempt(call, fit)
        assert explained or not has_nan(result), name


@pytest.mark.parametrize("vcov", [None, "HC0", "HC3"])
@settings(max_examples=100)
@given(awkward_fits())
def test_a_summary_explains_its_nan_and_those_of_the_fit(vcov, make):
    if (fit := attempt(make)[0]) is None or (summary := attempt(fit.summary, vcov=vcov)[0]) is None:
        return
    notes = " ".join(summary.notes)
    for name, row in summary.coefficients.iterrows():
        if row.isna().any():
            assert re.search(f"interpolates|is exact|for .*{re.escape(name)}.*, because", notes)
    numbers = [
        fit.sigma,
        fit.dispersion,
        fit.r_squared,
        fit.adj_r_squared,
        *(summary.fstatistic or ()),
    ]
    reasons = "is exact|is constant| on 0 +degrees of freedom"
    if has_nan(numbers):
        assert re.search(reasons, str(summary))
    if has_nan(estimable(fit.se, fit)):
        assert re.search(f"{reasons}|no standard errors", " ".join(str(summary).split()))
