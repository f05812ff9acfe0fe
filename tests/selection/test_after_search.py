"""Inference that accounts for a search: its parts against plain reruns, and its refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import lmsel
from lmsel import LmselError, anova, confint, drop1, glm, lm, step
from lmsel.models.selective.adjustment import adjustment
from lmsel.models.selective.truncation import Truncated, selection_set


def frame(seed, rows=80, slope=0.35):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(rows, 5)), columns=list("abcde"))
    data = data.assign(b=data.a + data.b, g=random.permutation(np.resize(list("pqr"), rows)))
    return data.assign(y=slope * (data.a + 2 * (data.g == "q")) + random.normal(size=rows))


DATA = frame(1, slope=0.45)
COUNTS = DATA.assign(y=np.random.default_rng(2).poisson(np.exp(DATA.a / 2)))
SEARCHES = {
    "backward": lambda d, **o: step(glm("y ~ .", d, **o)),
    "forward": lambda d, **o: step(glm("y ~ 1", d, **o), "~ ."),
    "cv_step": lambda d, **o: lmsel.cv_step(glm("y ~ 1", d, **o), "~ a + c + g", K=2, seed=1),
    "best_subset": lambda d, **o: lmsel.best_subset("y ~ .", d, **o),
    "lasso": lambda d, **o: lmsel.lasso("y ~ .", d, lam=0.1, **o),
    "compare": lambda d, **o: lmsel.compare(
        [glm(f"y ~ {terms}", d, **o) for terms in ("1", "a", "a + g")], criteria="AIC"
    ).best(),
}


# The truncated distribution


@given(st.tuples(st.integers(1, 6), st.integers(9, 20)), st.floats(-9, 9))
def test_the_selection_set_is_found_from_its_indicator(halves, observed):
    near, far = np.array(halves) / 2
    found = selection_set(lambda t: (t > -near) & ((t < near) | (t > far)), observed)
    np.testing.assert_allclose(found - observed, [[-near, near], [far, np.inf]], 0.05, 0.01)


def test_a_truncated_p_value_is_that_of_scipy():
    statistic = Truncated(2.5, np.array([[1.4, np.inf]]), np.inf, 10)
    assert statistic.p_value() == pytest.approx(2 * stats.truncnorm.sf(2.5, 1.4, np.inf) / 0.9)


def test_limits_are_finite_at_the_very_edge_of_selection():
    lower, upper = Truncated(2.0, np.array([[2.0 - 1e-9, np.inf]]), 30, 10).limits(0.95)
    assert -5 < lower < upper < 2


# Shortcuts against plain reruns


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([2, 4]), st.booleans())
def test_a_backward_search_keeps_its_choice_where_its_shortcut_says(seed, k, is_aliased):
    data, random = frame(seed, 40, 0.6).assign(w=np.arange(40) % 3 + 1), np.random.default_rng(seed)
    if is_aliased:  # one level of h is a level of g, and f is a sum of two columns
        h = np.where(data.g == "q", "q", np.where(data.e > 0, "s", "t"))
        data = data.assign(h=h, f=data.a + data.c)
    fit = step(lm("y ~ .", data, weights="w"), k=k)
    shift, multiples = -fit.beta * random.random(len(fit.beta)), np.linspace(-0.5, 2.5, 12)
    move = lmsel.model_matrix(fit.formula, data).to_numpy() @ shift
    reruns = (
        step(lm("y ~ .", data.assign(y=data.y + t * move), weights="w"), k=k) for t in multiples
    )
    kept = [rerun.terms == fit.terms for rerun in reruns]
    intervals = adjustment(fit).shortcut(shift)
    assert (np.searchsorted(intervals.ravel(), multiples) % 2).tolist() == kept


@pytest.mark.parametrize("name", SEARCHES)
def test_a_moved_triangle_gives_the_search_of_the_moved_response(name):
    fit = SEARCHES[name](DATA, family="gaussian")
    plain, search = fit.unpenalised, adjustment(fit)
    moved = search.rerun(search.along(plain.beta)(-0.4))
    expected = SEARCHES[name](DATA.assign(y=DATA.y - 0.4 * plain.fitted), family="gaussian")
    pd.testing.assert_series_equal(moved.coef, expected.coef, rtol=1e-6)


def test_one_term_at_a_threshold_has_the_textbook_test():
    fit = step(lm("y ~ a", DATA))
    t, df = fit.coef["a"] / fit.se["a"], 78
    threshold = np.sqrt(df * np.expm1(2 / 80))
    conditional = 2 * stats.t.sf(t, df) / (2 * stats.t.sf(threshold, df))
    assert fit.summary().coefficients["adjusted p"]["a"] == pytest.approx(conditional / 0.9, 1e-5)


# The public calls


@pytest.mark.parametrize(("data", "family"), [(DATA, "gaussian"), (COUNTS, "poisson")])
@pytest.mark.parametrize("name", SEARCHES)
def test_every_search_has_every_result(name, data, family):
    fit, test = SEARCHES[name](data, family=family), "F" if family == "gaussian" else "Chisq"
    limits, p = confint(fit, "a").loc["a"], drop1(fit, ["a"], test=test)["adjusted p"]["a"]
    assert np.isfinite(limits).all()
    assert (p < 0.05) == (limits.prod() > 0)
    assert p > drop1(fit.unpenalised, ["a"], test=test, method="naive").iloc[1, -1] / 10
    band = fit.predict(data.head(), interval="confidence")
    assert ((band.lwr < band.fit) & (band.fit < band.upr)).all()
    assert lmsel.optimism(fit, 1) > 0.8 * lmsel.optimism(fit, 1, reselect=False)


def test_naive_results_are_those_of_the_same_formula_fixed_beforehand():
    fit = step(lm("y ~ .", DATA))
    plain, same = lm(fit.formula, DATA), np.testing.assert_allclose
    same(confint(fit, method="naive"), confint(plain))
    same(anova(fit, method="naive"), anova(plain))
    same(drop1(fit, test="F", method="naive"), drop1(plain, test="F"))
    for interval in ("confidence", "prediction"):
        same(fit.predict(interval=interval, method="naive"), plain.predict(interval=interval))
    for criterion in (lmsel.LOOCV, lmsel.GCV, lmsel.Cp, lmsel.RCp, lmsel.optimism):
        assert criterion(fit, reselect=False) == pytest.approx(criterion(plain))
        assert criterion(fit) > criterion(plain)


def test_loocv_repeats_the_search_without_each_row():
    data = DATA.head(25)
    errors = [data.y[i] - step(lm("y ~ .", data.drop(i))).predict(data)[i] for i in data.index]
    assert lmsel.LOOCV(step(lm("y ~ .", data))) == pytest.approx(np.mean(np.square(errors)))


def test_compare_charges_for_the_search():
    fits, names = [step(lm("y ~ .", DATA)), lm("y ~ .", DATA)], ["LOOCV", "GCV", "Cp", "RCp"]
    honest, naive = (lmsel.compare(fits, criteria=names, reselect=r).table for r in (True, False))
    assert (honest[names].iloc[0] > naive[names].iloc[0]).all()
    pd.testing.assert_series_equal(honest.iloc[1], naive.iloc[1])


def test_a_search_that_cannot_move_costs_its_rank():
    fit = step(lm("y ~ .", DATA), steps=0)
    assert lmsel.optimism(fit, 1) == pytest.approx(lmsel.optimism(fit, 1, reselect=False), 0.02)


def test_an_overwhelming_effect_keeps_nearly_its_ordinary_interval():
    fits = [step(lm("y ~ .", frame(seed).eval("y = y + 3 * c"))) for seed in range(15)]
    widths = [[np.diff(confint(f, "c", method=m)) for m in ("selective", "naive")] for f in fits]
    assert 0.98 < np.median([selective / naive for selective, naive in widths]) < 1.05


def test_results_repeat_and_follow_the_units():
    fit, rescaled = (step(lm("y ~ 1", d), "~ .") for d in (DATA, DATA.assign(y=DATA.y * 1e6)))
    np.testing.assert_allclose(confint(rescaled), confint(fit) * 1e6, rtol=1e-5)
    bands = fit.predict(interval="confidence")
    np.testing.assert_allclose(rescaled.predict(interval="confidence"), bands * 1e6, rtol=1e-6)
    pd.testing.assert_frame_equal(confint(pickle.loads(pickle.dumps(fit))), confint(fit))


def test_the_chosen_model_is_tested_against_a_smaller_and_a_larger_one():
    full = lm("y ~ .", DATA)
    fit = step(full)
    smaller = anova(lmsel.update(fit, ". ~ . - g"), fit)["adjusted p"][2]
    assert smaller == pytest.approx(drop1(fit, test="F")["adjusted p"]["g"])
    # The terms that went were weak, or they would have stayed, which the naive test forgets.
    assert anova(fit, full)["adjusted p"][2] < anova(fit, full, method="naive")["naive p"][2] / 0.9


def test_a_summary_adjusts_only_what_is_quick():
    tuned = lmsel.lasso("y ~ a + c", DATA, K=2, seed=1)
    assert "adjust=True" in str(tuned.summary())
    assert "adjusted p" not in step(lm("y ~ .", DATA)).summary(adjust=False).coefficients
    assert tuned.summary(adjust=True).coefficients["adjusted p"]["a"] < 0.2


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda: confint(step(glm("I(a > 0) ~ a + c", DATA, "binomial"))), "no finite estimates"),
        (lambda: confint(step(lm("I(2 * a) ~ a + c", DATA))), "fit exactly"),
        (lambda: drop1(step(glm("y ~ a", COUNTS, "poisson")), test="F"), "dispersion"),
        (lambda: confint(step(lm("y ~ a", DATA)), vcov=lm("y ~ a", DATA).vcov), "given covariance"),
        (
            lambda: anova(step(lm("y ~ a", DATA)), step(lm("y ~ a + g", DATA))),
            "different searches",
        ),
        (
            lambda: step(lm("y ~ 1", DATA.head(9)), "~ .").predict(interval="confidence"),
            "rows to spare",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")
def test_what_no_method_covers_is_refused(ask, reason):
    with pytest.raises(LmselError, match=f"{reason}.*confirm.*method='naive'"):
        ask()


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
@pytest.mark.parametrize("criterion", ["QAIC", "QAICc"])
def test_a_search_by_qaic_is_adjusted_much_as_one_by_cp(family, criterion):
    ours, by_cp = (step(glm("y ~ a + c", COUNTS, family), criterion=c) for c in (criterion, "Cp"))
    np.testing.assert_allclose(confint(ours, "a"), confint(by_cp, "a"), rtol=0.05)
    subset = lmsel.best_subset("y ~ a + c", COUNTS, family=family, criterion=criterion)
    np.testing.assert_allclose(confint(subset, "a"), confint(ours, "a"), rtol=0.05)


@pytest.mark.parametrize("change", [". ~ . + offset(e)", "I(2 * .) ~ ."])
def test_another_response_or_offset_does_not_forget_the_search(change):
    fit = lmsel.update(step(lm("y ~ a + c + g", DATA)), change)
    assert "naive p" in fit.summary().coefficients
    with pytest.raises(LmselError, match="another response or offset"):
        confint(fit)
