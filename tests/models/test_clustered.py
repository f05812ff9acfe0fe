"""A fit with groups has clubSandwich's CR2 errors and tests, wherever they are asked for."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmsel import LmselError, LmselWarning, add1, anova, confint, drop1, glm, lm, step, update, vcov
from lmsel.models.sandwich import Covariance
from tests.reference import load_reference

R = load_reference("clustered")
R = R | {"aliased": R["plain"]}
DATA, NAMES = pd.DataFrame(R["data"]), ["(Intercept)", "x", "fb", "fc"]
FITS = {
    "plain": lambda: lm("y ~ x + f", DATA, groups="g"),
    "weighted": lambda: lm("y ~ x + f", DATA, groups="g", weights="w"),
    "aliased": lambda: lm("y ~ x + I(2 * x) + f", DATA, groups="g"),
    "poisson": lambda: glm("count ~ x + f", DATA, "poisson", groups="g"),
}


@pytest.mark.parametrize("name", FITS)
def test_errors_and_intervals(name):
    fit, expected = FITS[name](), R[name]
    assert_allclose(vcov(fit).loc[NAMES, NAMES], expected["vcov"], rtol=1e-6)
    assert_allclose(fit.se[NAMES] ** 2, np.diag(expected["vcov"]), rtol=1e-6)
    assert_allclose(Covariance(fit, None).df(np.eye(4)), expected["df"], rtol=1e-6)
    assert_allclose(fit.summary().coefficients["Pr(>|t|)"], expected["p"], rtol=1e-6)
    assert_allclose(confint(fit, NAMES), expected["confint"], rtol=1e-6)
    band = fit.predict({"x": [2], "f": ["b"]}, interval="confidence")
    assert_allclose(band.iloc[0, 1:], expected["mean"], rtol=1e-6)
    assert "14 groups" in str(fit.summary())
    if not fit.is_glm:
        assert fit.summary().fstatistic[0] == pytest.approx(expected["overall"])


@pytest.mark.parametrize("name", FITS)
def test_tests_of_terms(name):
    fit = FITS[name]()
    smaller = update(fit, ". ~ . - f")
    rows = [
        drop1(fit, test="F").loc["f"],
        add1(smaller, "~ . + f", test="Chisq").loc["f"],
        anova(fit).loc["f"],
        anova(smaller, fit).loc[2],
        anova(fit, update(smaller, groups=None)).loc[2],
    ]
    for row in rows:
        assert_allclose(row.iloc[-3:], R[name]["f"], rtol=1e-6)


def test_a_coefficient_is_tested_against_an_offset():
    fit = FITS["plain"]()
    table = anova(lm("y ~ offset(x) + f", DATA, groups="g"), fit)
    assert table["F"][2] == pytest.approx(((fit.coef["x"] - 1) / fit.se["x"]) ** 2)


def test_a_search_by_p_values_uses_the_groups():
    p = R["plain"]["f"][2]
    for factor, terms in [(0.99, ["x"]), (1.01, ["x", "f"])]:
        found = step(FITS["plain"](), {"lower": "~ x"}, criterion="pvalue", remove=factor * p)
        assert found.terms == terms


@pytest.mark.parametrize(("name", "weights"), [("within", None), ("weighted_within", "w")])
def test_what_rests_on_one_group_has_no_error(name, weights):
    fit = lm("y ~ x + f + factor(g)", DATA, groups="g", weights=weights)
    summary = fit.summary()
    assert_allclose(fit.se[NAMES[1:]] ** 2, np.diag(R[name]["vcov"])[1:], rtol=1e-6)
    assert_allclose(summary.coefficients["Pr(>|t|)"][NAMES[1:]], R[name]["p"][1:], rtol=1e-6)
    assert fit.se.drop(NAMES[1:]).isna().all()
    assert "rests on a single group" in str(summary)
    with pytest.warns(LmselWarning, match="no test"):
        table = drop1(fit, test="F")
    assert_allclose(table.loc["f"].iloc[-3:], R[name]["f"], rtol=1e-6)
    with pytest.warns(LmselWarning, match="single group"):
        assert fit.predict(interval="confidence")["lwr"].isna().all()


def test_groups_of_one_row_give_hc2():
    fit = lm("y ~ x + f", DATA)
    assert_allclose(update(fit, groups=DATA.index).vcov, vcov(fit, type="HC2"))


def test_the_meat_gives_the_covariance():
    for fit in (lm("y ~ x", DATA, time="g"), FITS["weighted"]()):
        root = fit.covariance_root
        assert_allclose(root @ Covariance(fit, None).meat @ root.T, fit.vcov)


def test_what_cannot_be_clustered_is_refused():
    with pytest.raises(LmselError, match="two groups"):
        lm("y ~ x", DATA, groups=np.ones(len(DATA))).summary()
    with pytest.raises(LmselError, match="ignores the groups"):
        confint(FITS["poisson"](), method="profile")
    with pytest.raises(LmselError, match="Clustered standard errors need the rows in memory"):
        lm("y ~ x", dd.from_pandas(DATA, 2), groups="g").summary()
