"""Input just inside a stated limit works, and input past it is refused before memory is taken."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lmsel
from lmsel import LmselError, lm, model_matrix
from tests.strategies import plain_frame

DATA = plain_frame()
FIT = lm("y ~ x", DATA)
WIDE = pd.DataFrame(np.ones((2, 101))).add_prefix("x")
ROWS = np.arange(10_000)
CROWDED = pd.DataFrame({"y": ROWS, **{name: pd.Categorical(ROWS % 5_000) for name in "abcde"}})
THREE = pd.DataFrame({"y": [1, 2, 4], "x": [0.9, 1, 1.1], "z": [1, 1.1, 0.9]})
TALL = pd.DataFrame({"x": np.arange(1_100_000.0)})


@functools.cache
def very_wide_fit():
    with pytest.warns(lmsel.LmselWarning):
        return lm("y ~ poly(x, 180, raw=TRUE):poly(z, 180, raw=TRUE)", THREE)


PAST = {
    "nesting on the left": lambda: model_matrix(
        "~ I(" + "(" * 50 + "x" + "^1 %% 2 * 1 + 1 < 2 & 1 | 1)" * 50 + ")", DATA
    ),
    "order of an interaction": lambda: model_matrix("~ " + ":".join(WIDE), WIDE),
    "dots": lambda: model_matrix("~ ." + " + ." * 1_000, pd.DataFrame(np.ones((1, 2_001)))),
    "vector": lambda: model_matrix("~ I(x %in% c(1:60000, 1:60000))", DATA),
    "columns": lambda: lm("y ~ a * b", CROWDED),
    "levels of all factors": lambda: lm("y ~ .", CROWDED),
    "polynomial basis": lambda: model_matrix("~ poly(x, 1000)", TALL),
    "spline basis": lambda: model_matrix("~ bs(x, knots = 1:990)", TALL),
    "large values": lambda: lm("I(y * 1e160) ~ x", DATA),
    "small values": lambda: lm("I(y * 1e-160) ~ x", DATA),
    "large option": lambda: lmsel.AIC(FIT, k=1e308),
    "covariance": lambda: very_wide_fit().vcov,
    "rows times repeats": lambda: lmsel.cv_glm(lm("x ~ 1", TALL), K=2, repeats=1_000),
    "points": lambda: lmsel.lagrange(np.arange(10_001), np.arange(10_001)),
    "nsim": lambda: lmsel.simulate(FIT, nsim=10**12),
    "repeats": lambda: lmsel.cv_glm(FIT, K=2, repeats=100_001),
    "draws": lambda: lmsel.bias_variance(FIT, "x", draws=100_001),
    "B": lambda: lmsel.stability(lmsel.step(FIT), B=100_001),
    "n_jobs": lambda: lmsel.cv_glm(lmsel.step(FIT), K=2, n_jobs=1_025),
}


@pytest.mark.parametrize("limit", PAST)
def test_past_a_limit(limit):
    tracemalloc.start()
    try:
        with pytest.raises(LmselError, match="limit of"):
            PAST[limit]()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_inside_the_limits_of_a_formula():
    deep = lm("y ~ " + "I(" * 59 + "x" + ")" * 59, DATA)
    np.testing.assert_allclose(deep.coef, FIT.coef)
    assert model_matrix("~ " + ":".join(WIDE.columns[1:]), WIDE).shape == (2, 2)


def test_aliased_columns_need_no_square_matrix():
    fit = very_wide_fit()
    assert lmsel.alias(fit).shape == (180 * 180 - 2, 3)
    np.testing.assert_allclose(fit.predict(THREE), THREE["y"], rtol=1e-6)


@pytest.fixture(scope="module")
def identified():
    rows = np.arange(200_000)
    return pd.DataFrame({"y": rows % 7, "id": "id" + pd.Series(rows).astype(str)})


@pytest.mark.parametrize(("term", "why"), [("id", "identifier"), ("factor(id)", "limit of 5,000")])
def test_identifier_is_refused(identified, term, why):
    with pytest.raises(LmselError, match=f"id.*{why}"):
        lm(f"y ~ {term}", identified)


def test_only_the_levels_in_use_count(identified):
    observed = identified.assign(y=identified["y"].where(identified.index < 3))
    fit = lm("y ~ id", observed)
    assert fit.coef.round(9).to_dict() == {"(Intercept)": 0, "idid1": 1, "idid2": 2}
    assert fit.design.layout._part("id", False).columns.shape == (2, 4)
