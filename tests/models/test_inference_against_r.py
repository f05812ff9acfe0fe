"""Tests, intervals and diagnostics agree with R for every family and link."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import lmsel
from tests.reference import load_reference
from tests.reference.cases import assert_close, assert_digest, case_id, fit_case


@pytest.fixture(scope="module", params=load_reference("inference"), ids=case_id)
def r(request):
    return SimpleNamespace(**request.param, fit=fit_case(request.param["case"]))


def assert_table(table, expected, tolerance=1e-6):
    assert [str(row) for row in table.index] == expected["rows"]
    assert list(table.columns) == expected["columns"]
    for column, values in zip(table, np.array(expected["values"], dtype=float).T, strict=True):
        assert_close(table[column], values, tolerance)


def test_anova(r):
    assert_table(lmsel.anova(r.fit), r.anova)
    smaller = lmsel.update(r.fit, r.case["smaller"])
    if r.nested is None:
        with pytest.raises(lmsel.LmselError, match="different rows"):
            lmsel.anova(smaller, r.fit)
    else:
        assert_table(lmsel.anova(smaller, r.fit), r.nested)
        assert_table(lmsel.anova(r.fit, smaller, test="Chisq"), r.reversed)


def test_single_terms(r):
    assert_table(lmsel.drop1(r.fit, test="Chisq"), r.drop1)
    assert_table(lmsel.add1(r.fit, r.case["scope"], test="Chisq", k=3), r.add1)
    assert_table(lmsel.drop1(r.fit, test="F", k=3), r.drop1_F)
    assert_table(lmsel.add1(r.fit, r.case["scope"], test="F"), r.add1_F)


def test_confint(r):
    limits = lmsel.confint(r.fit)
    assert_table(lmsel.confint(r.fit, 1, level=0.999, method="wald"), r.wald)
    if r.exact is None:
        assert_table(limits, r.confint, 1e-9)
        return
    widths = np.diff(limits)
    assert list(limits.index) == r.confint["rows"]
    np.testing.assert_allclose(limits / widths, r.confint["values"] / widths, atol=2e-3, rtol=0)
    np.testing.assert_allclose(limits / widths, r.exact / widths, atol=1e-7, rtol=0)


def test_influence(r):
    for name, expected in r.influence.items():
        assert_digest(getattr(lmsel, name)(r.fit), expected, 1e-6)
    other = "pearson" if r.fit.is_glm else "predictive"
    assert_digest(lmsel.rstandard(r.fit, type=other), r.other_rstandard, 1e-6)


def test_variances(r):
    for type, expected in r.sandwich.items():
        matrix = lmsel.vcov(r.fit, type=type).to_numpy()[np.ix_(r.fit.kept, r.fit.kept)]
        se = np.sqrt(matrix.diagonal())
        assert_close(se, expected["se"], 1e-7)
        assert_digest(matrix / np.outer(se, se), expected["correlations"], 1e-6)
    if r.vif:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The model has no intercept")
            assert_table(pd.DataFrame(lmsel.vif(r.fit)), r.vif, 1e-7)
    if r.shape:
        dispersion = r.fit.family.simulation_dispersion(r.fit.design, r.fit.deviance, np.nan)
        assert dispersion == pytest.approx(1 / r.shape)
