"""A search that leaves out a variable with gaps gives back the rows that it cost."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import lmsel
from lmsel import LmselError, LmselWarning, lm, step


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "gappy"])
    data["y"] = 2 * data.a + data.b + rng.normal(size=120)
    data.loc[::3, "gappy"] = np.nan
    return data


SEARCHES = {
    "step": lambda data: step(lm("y ~ .", data), criterion="BIC"),
    "cv_step": lambda data: lmsel.cv_step(
        lm("y ~ .", data), direction="backward", k=[8, 9], seed=1
    ),
    "best_subset": lambda data: lmsel.best_subset("y ~ .", data),
    "by cv": lambda data: lmsel.best_subset("y ~ .", data, criterion="cv", rule="1se", seed=1),
    "best": lambda data: lmsel.regsubsets("y ~ .", data).best("BIC"),
    "model": lambda data: lmsel.regsubsets("y ~ .", data).model(2),
    "twice": lambda data: step(step(lm("y ~ .", data), criterion="BIC")),
    "update": lambda data: lmsel.update(step(lm("y ~ .", data), k=0), ". ~ . - gappy"),
    "compare": lambda data: lmsel.compare(
        [full := lm("y ~ .", data), step(full, criterion="BIC")], criteria="BIC"
    ).best(),
}


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_the_fit_has_all_rows_and_reruns_keep_to_the_complete_ones(search, data):
    fit, complete = search(data), search(data.dropna())
    assert (fit.nobs, fit.as_searched.nobs, fit.selected) == (120, 80, True)
    assert_series_equal(fit.coef, lm("y ~ a + b", data).coef)
    assert_series_equal(fit.as_searched.coef, complete.coef)
    assert complete.as_searched is complete
    assert "on 80 complete rows. This fit uses all 120" in " ".join(fit.summary().notes)
    if fit.path is not None:
        assert_frame_equal(fit.path.table, complete.path.table)
    ours, theirs = (lmsel.cv_glm(each, K=2, seed=1).estimate for each in (fit, complete))
    assert ours == pytest.approx(theirs)


def test_a_tuned_lasso_keeps_its_penalty_and_a_given_one_its_rows(data):
    fit = lmsel.lasso("y ~ .", data, lam=[0.3, 0.29, 0.28], rule="1se", seed=1)
    assert (fit.nobs, fit.as_searched.nobs, fit.coef["gappy"]) == (120, 80, 0)
    assert_series_equal(fit.coef.drop("gappy"), lmsel.lasso("y ~ a + b", data, lam=fit.lam).coef)
    assert "uses all 120" in str(fit.summary()) and "2 of 3" in str(fit.summary())
    assert len(lmsel.cv_glm(fit, K=2, seed=1).losses) == 80
    assert lmsel.lasso("y ~ .", data, lam=0.6).nobs == 80


def test_tools_that_rerun_the_search(data):
    fit, complete = SEARCHES["step"](data), SEARCHES["step"](data.dropna())
    for tool in (
        lambda fit: lmsel.stability(fit, B=3, seed=1),
        lambda fit: lmsel.nested_cv(fit, K=3, repeats=2, seed=1),
        lambda fit: lmsel.bias_variance(fit, "a", sigma=1, draws=4, seed=1),
    ):
        assert_frame_equal(tool(fit).to_frame(), tool(complete).to_frame())
    assert len(lmsel.cv_glm(fit, reselect=False).losses) == 120
    with pytest.raises(LmselError, match="trained on"):
        lmsel.confirm(fit, data)


def test_fits_are_compared_on_the_rows_that_they_share(data):
    full, fit, small = lm("y ~ .", data), SEARCHES["step"](data), lm("y ~ a", data)
    assert_frame_equal(lmsel.AIC(full, fit), lmsel.AIC(full, fit.as_searched))
    assert lmsel.AIC(small, fit)["AIC"].iloc[1] == lmsel.AIC(fit)
    assert lmsel.anova(fit, full)["Res.Df"].tolist() == [77, 76]
    assert lmsel.anova(small, fit)["Res.Df"].tolist() == [118, 117]
    assert lmsel.compare([full, fit], K=2, seed=1).table["AIC"].iloc[0] == lmsel.AIC(full)
    assert lmsel.compare([small, fit], criteria="AIC").best().nobs == 120
    with pytest.raises(LmselError, match="only 80 of the 120"):
        lmsel.compare([small, fit])


def test_rows_come_back_within_the_subset_and_with_their_weights(data):
    options = {"subset": "b > -1", "weights": np.arange(120) % 4}
    with pytest.warns(LmselWarning, match="complete for the whole scope"):
        fit = step(lm("y ~ 1", data, **options), "~ a + b + gappy", k=10)
    assert_series_equal(fit.coef, lm("y ~ a + b", data, **options).coef)


def test_rows_that_the_family_refuses_stay_out(data):
    counts = data.assign(y=np.where(data.gappy.isna(), -1, np.round(np.exp(data.a))))
    with pytest.warns(LmselWarning, match="keeps to the rows of its search.*-1"):
        assert step(lmsel.glm("y ~ .", counts, "poisson"), k=10).nobs == 80
