"""Groups and time are declared once, and every level of resampling follows them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from lmsel import (
    LOOCV,
    LmselError,
    best_subset,
    compare,
    cv_glm,
    cv_step,
    glm,
    lasso,
    lm,
    nested_cv,
    regsubsets,
    ridge,
    stability,
    step,
    update,
)
from lmsel.design import splits as splitting


def panel(groups=12, times=6, seed=0):
    random = np.random.default_rng(seed)
    g, t = np.divmod(random.permutation(groups * times), times)
    data = pd.DataFrame(random.normal(size=(len(g), 3)), columns=[*"abc"])
    noise = random.normal(size=groups)[g] + random.normal(size=len(g))
    return data.assign(y=data.a + noise, g=[f"g{k}" for k in g], t=2000 + t)


DATA, FORMULA, LAMS = panel(), "y ~ a + b + c", [0.5, 0.1, 0.01, 0.0]
MAKERS = {
    "lm": lambda **study: lm(FORMULA, DATA, **study),
    "glm": lambda **study: glm("I(y > 0) ~ a", DATA, "binomial", **study),
    "update": lambda **study: update(lm(FORMULA, DATA), **study),
    "updated": lambda **study: update(lm(FORMULA, DATA, **study), ". ~ . - c"),
    "step": lambda **study: step(lm(FORMULA, DATA), **study),
    "stepped": lambda **study: step(lm(FORMULA, DATA, **study)),
    "cv_step": lambda **study: cv_step(lm("y ~ 1", DATA), FORMULA, K=2, k=[2, 4], **study),
    "best_subset": lambda **study: best_subset(FORMULA, DATA, **study),
    "regsubsets": lambda **study: regsubsets(FORMULA, DATA, **study).best("BIC"),
    "lasso": lambda **study: lasso(FORMULA, DATA, K=2, lam=LAMS, **study),
    "fixed ridge": lambda **study: ridge(FORMULA, DATA, lam=1, **study),
    "compare": lambda **study: compare(
        [lm("y ~ a", DATA), lm("y ~ b", DATA, **study)], criteria="CV", K=2
    ).best(),
}


@pytest.fixture
def splits(monkeypatch):
    """Record the training and test rows of every split that is made, at any level."""
    made, make = [], splitting.LocalSplit.__init__

    def record(self, rows, test, train=None):
        make(self, rows, test, train)
        made.append([DATA.iloc[rows.positions[part]] for part in (self.trained, test)])

    monkeypatch.setattr(splitting.LocalSplit, "__init__", record)
    return made


def are_apart(splits, column="g"):
    return bool(splits) and all({*old[column]}.isdisjoint(new[column]) for old, new in splits)


def are_forward(splits):
    return bool(splits) and all(old.t.max() < new.t.min() for old, new in splits)


@pytest.mark.parametrize("name", MAKERS)
def test_every_fit_keeps_its_groups(name, splits):
    cv_glm(MAKERS[name](groups="g"), K=2, seed=1)
    assert are_apart(splits)


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "glm"])
def test_every_fit_keeps_its_time(name, splits):
    cv_glm(MAKERS[name](time="t"), K=2, seed=1)
    assert are_forward(splits)


@pytest.mark.parametrize("name", ["lasso", "cv_step", "compare"])
@pytest.mark.parametrize("option", ["groups", "folds"])
def test_the_outer_level_reaches_the_inner(name, option, splits):
    fit = MAKERS[name]()
    splits.clear()
    cv_glm(fit, **{option: DATA.g.str[1:].astype(int) % 3})
    assert len(splits) > 3
    assert are_apart(splits)


def test_a_tuners_folds_reach_the_outer_level(splits):
    fit = lasso(FORMULA, DATA, lam=LAMS, folds=DATA.t)
    assert cv_glm(fit).estimate == cv_glm(fit, folds="t").estimate
    compare([fit, lm("y ~ a", DATA)], criteria="CV")
    assert are_apart(splits, "t")


def test_a_splitter_in_time_reaches_both_levels(splits):
    splitter = TimeSeriesSplit(3, gap=1)
    fit = lasso(FORMULA, DATA, lam=LAMS, folds=splitter)
    assert cv_glm(fit).estimate == cv_glm(fit, folds=splitter).estimate
    cv_glm(fit, K=2)
    assert all(old.index.max() < new.index.min() for old, new in splits)
    plain = MAKERS["lasso"]()
    splits.clear()
    cv_glm(plain, folds=splitter)
    assert all(old.index.max() < new.index.min() for old, new in splits)


def test_time_folds_have_the_value_of_a_loop():
    errors = pd.concat(
        DATA.y[DATA.t == t] - lm(FORMULA, DATA[DATA.t < t]).predict(DATA[DATA.t == t])
        for t in range(2001, 2006)
    )
    days = pd.to_datetime(DATA.t.astype(str))
    for time in ("t", days, pd.Categorical(-DATA.t, range(-2000, -2006, -1), ordered=True)):
        fit = lm(FORMULA, DATA, time=time)
        assert cv_glm(fit).estimate == pytest.approx((errors**2).mean())
        assert LOOCV(fit) == pytest.approx((errors**2).mean())


def test_groups_and_time_together(splits):
    cv_glm(lm(FORMULA, DATA, groups="g", time="t"), K=3, repeats=2, seed=1)
    assert are_apart(splits)
    assert are_forward(splits)


def test_leave_one_out_leaves_out_groups():
    data = DATA.assign(a=DATA.a.mask(DATA.index < 5))
    rows = data.dropna()
    errors = pd.concat(
        new.y - lm(FORMULA, rows[rows.g != g]).predict(new) for g, new in rows.groupby("g")
    )
    assert LOOCV(lm(FORMULA, data, groups="g")) == pytest.approx((errors**2).mean())
    tuned = ridge(FORMULA, data, groups="g", criterion="LOOCV", lam=LAMS)
    assert tuned.tuning.table["error"].iloc[-1] == pytest.approx((errors**2).mean())


def test_nesting_and_stability_follow_the_fit(splits):
    fit = step(lm(FORMULA, DATA, groups="g"))
    nested_cv(fit, K=3, repeats=1, seed=1)
    assert are_apart(splits)
    timed = step(lm(FORMULA, DATA, time="t"))
    for column, each in [("g", fit), ("t", timed)]:
        splits.clear()
        stability(each, B=3, seed=1)
        whole = len(DATA) // DATA[column].nunique()
        assert {*pd.concat(old[column].value_counts() for old, _ in splits)} == {whole}
    with pytest.raises(LmselError, match="folds in time"):
        nested_cv(timed)


def test_the_dot_leaves_out_columns_with_a_role():
    data = DATA.assign(w=1 + DATA.index % 2, fold=DATA.index % 3)
    roles = {"weights": "w", "groups": "g", "time": "t"}
    assert lm("y ~ . - fold", data, **roles).terms == [*"abc"]
    assert lm("y ~ . + t - fold", data, **roles).terms == [*"abct"]
    assert "w" in lm("y ~ .", data, weights="1 / w").terms
    assert [*lasso("y ~ .", data, folds="fold", lam=LAMS, **roles).coef.index[1:]] == [*"abc"]
    chosen = cv_step(lm("y ~ 1", data, weights="w"), "~ .", k=0, groups="g", time="t", folds="fold")
    assert sorted(chosen.terms) == [*"abc"]


@pytest.mark.parametrize(
    ("study", "asked", "message"),
    [
        ({"groups": DATA.g.mask(DATA.index == 3)}, {}, "groups is missing in row 3"),
        ({"time": DATA.t.mask(DATA.index == 3)}, {}, "time is missing in row 3"),
        ({"time": "g"}, {}, "time holds text"),
        ({"groups": "gg"}, {}, "no column 'gg'"),
        ({"time": np.ones(len(DATA))}, {}, "from earlier rows"),
        ({"time": "t"}, {"repeats": 2}, "time fixes the splits"),
    ],
)
def test_bad_designs_are_refused(study, asked, message):
    with pytest.raises(LmselError, match=message):
        cv_glm(lm(FORMULA, DATA, **study), **asked)


def test_fits_with_different_groups_are_not_compared():
    with pytest.raises(LmselError, match="differ in their groups"):
        compare([lm("y ~ a", DATA, groups="g"), lm("y ~ b", DATA, groups="t")])


def test_groups_of_a_dask_frame_stay_together():
    fit = lm(FORMULA, dd.from_pandas(DATA, 3), groups="g")
    result = cv_glm(fit, K=3, seed=1)
    folds = result.folds.compute()
    assert folds.nunique() == 3
    assert (folds.groupby(DATA.g).nunique() == 1).all()
    assert result.estimate == pytest.approx(cv_glm(lm(FORMULA, DATA), folds=folds).estimate)
