"""The options of cv_glm, each against a plain loop over the public functions."""

import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

from lmsel import LOOCV, LmselError, LmselWarning, cv_glm, glm, lm, step


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 72
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "u"])
    return frame.assign(
        y=frame["x"] + random.normal(size=n),
        event=np.arange(n) % 6 == 0,
        g=random.choice(list("abc"), n),
        site=np.arange(n) // 6,
        w=random.uniform(0.5, 2, n),
    ).set_axis(random.permutation(n) + 100)


def by_loop(fitter, data, labels):
    predictions = pd.Series(np.nan, data.index)
    for fold in np.unique(labels):
        test = np.asarray(labels == fold)
        predictions[test] = fitter(data[~test]).predict(data[test], type="response")
    return predictions


@pytest.mark.parametrize(
    "fitter",
    [
        lambda d: lm("y ~ poly(x, 2) + g + offset(z)", d, weights="w"),
        lambda d: lm("y ~ ns(x, 3)", d),
        lambda d: glm("w ~ x + g", d, "Gamma"),
        lambda d: step(lm("y ~ x + z + u + g", d, weights="w")),
    ],
)
def test_repeats_equal_plain_refitting(data, fitter):
    fit = fitter(data)
    result = cv_glm(fit, K=4, repeats=2, seed=1)
    assert not result.folds[0].equals(result.folds[1])
    for repeat in (0, 1):
        expected = by_loop(fitter, data, result.folds[repeat])
        np.testing.assert_allclose(result.predictions[repeat], expected, rtol=1e-9)
    weights = fit.design.outcome.weights
    assert result.estimate == pytest.approx(np.average(result.losses.mean(axis=1), weights=weights))
    assert result.fold_errors.index.names == ["repeat", "fold"]


def test_standard_error_is_that_of_a_mean_and_repeats_do_not_shrink_it(data):
    fit = lm("y ~ x", data)
    once = cv_glm(fit, K=6, seed=1)
    assert once.se == pytest.approx(once.losses.sem())
    assert cv_glm(fit, K=6, repeats=10, seed=1).se == pytest.approx(once.se, rel=0.05)


@given(K=st.integers(2, 12), seed=st.integers(0, 1000))
def test_strata_and_sizes_are_balanced(data, K, seed):
    folds = cv_glm(lm("y ~ x", data), K=K, stratify="g", seed=seed).folds
    counts = pd.crosstab(folds, data["g"])
    assert len(counts) == K
    assert (counts.max() - counts.min()).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_stratifying_by_the_response(data):
    folds = cv_glm(glm("event ~ x", data, "binomial"), K=6, stratify=True, seed=1).folds
    assert set(data["event"].groupby(folds).sum()) == {2}
    folds = cv_glm(lm("y ~ x", data), K=3, stratify=True, seed=1).folds
    assert np.ptp(data["y"].groupby(folds).mean()) < 0.15 * data["y"].std()


@pytest.mark.parametrize(("K", "count"), [(4, 4), (None, 12)])
def test_groups_stay_together(data, K, count):
    folds = cv_glm(lm("y ~ x", data), K=K, groups="site", seed=1).folds
    assert (folds.groupby(data["site"]).nunique() == 1).all()
    assert folds.nunique() == count


def test_folds_by_name_array_or_series_with_rows_missing(data):
    holes = data.assign(x=data["x"].mask(np.arange(len(data)) % 7 == 0))
    fit, complete = lm("y ~ x", holes), holes.dropna()
    expected = by_loop(lambda d: lm("y ~ x", d), complete, complete["g"])
    for folds in ("g", holes["g"].tolist(), complete["g"].to_numpy(), holes["g"].sort_index()):
        np.testing.assert_allclose(cv_glm(fit, folds=folds).predictions, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "splitter",
    [
        TimeSeriesSplit(4),
        TimeSeriesSplit(3, gap=2, max_train_size=20),
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(3, test_size=10, train_size=40, random_state=0),
        GroupKFold(3),
    ],
)
def test_scikit_learn_splitters(data, splitter):
    groups = data["site"] if isinstance(splitter, GroupKFold) else None
    errors = [
        data["y"].iloc[test] - lm("y ~ x + z", data.iloc[train]).predict(data.iloc[test])
        for train, test in splitter.split(data, groups=groups)
    ]
    result = cv_glm(lm("y ~ x + z", data), folds=splitter, groups=groups)
    assert result.estimate == pytest.approx((pd.concat(errors) ** 2).mean(), rel=1e-9)
    np.testing.assert_allclose(result.fold_errors, [(e**2).mean() for e in errors], rtol=1e-9)


def test_the_start_of_a_time_series_is_never_tested(data):
    result = cv_glm(lm("y ~ x", data), folds=TimeSeriesSplit(5))
    assert result.losses.isna().tolist() == [True] * 12 + [False] * 60
    assert result.se == pytest.approx(result.losses.sem())


def test_workers_and_pickling_change_nothing(data):
    chosen = step(lm("y ~ x + z + u + g", data))
    options = {"K": 4, "repeats": 2, "seed": 1, "loss": lambda y, mu: np.abs(y - mu)}
    here = cv_glm(chosen, **options)
    there = cv_glm(pickle.loads(pickle.dumps(chosen)), **options, n_jobs=2)
    with joblib.parallel_config("threading"):
        threaded = cv_glm(chosen, **options, n_jobs=3)
    for result in (there, threaded):
        assert result.predictions.equals(here.predictions)
        assert result.delta == here.delta


@pytest.mark.parametrize("K", [None, 5])
def test_a_level_with_one_row_takes_the_training_average(data, K):
    rare = data.assign(g=["only", *data["g"][1:]])
    with pytest.warns(LmselWarning, match="g = 'only'") as caught:
        result = cv_glm(lm("y ~ x + g", rare), K=K, seed=1)
    assert len(caught) == 1
    train = rare[result.folds != result.folds.iloc[0]]
    at_each_level = lm("y ~ x + g", train).predict(train.assign(x=rare["x"].iloc[0]))
    assert result.predictions.iloc[0] == pytest.approx(at_each_level.mean(), rel=1e-9)
    if K is None:
        with pytest.warns(LmselWarning, match="g = 'only'"):
            assert LOOCV(lm("y ~ x + g", rare)) == pytest.approx(result.estimate, rel=1e-12)


def test_a_training_set_with_one_class_is_reported(data):
    fit = glm("event ~ x", data, "binomial")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = cv_glm(fit, folds=np.where(data["event"], 0, np.arange(len(data)) % 3))
    assert any("only one class" in str(warning.message) for warning in caught)
    assert np.isfinite(result.estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K": 1}, "at least 2"),
        ({"K": 2.5}, "whole number"),
        ({"K": 73}, "more than the 72 rows"),
        ({"K": 13, "groups": "site"}, "more than the 12 groups"),
        ({"folds": [0, 1, 2]}, "3 values, but the data has 72"),
        ({"folds": [0] * 72}, "at least two folds"),
        ({"folds": [None, *range(71)]}, "folds is missing in row"),
        ({"folds": 5}, "one value for each row"),
        ({"folds": "g", "K": 3}, "not both"),
        ({"folds": "g", "repeats": 2}, "cannot apply"),
        ({"folds": TimeSeriesSplit(100)}, "splitter in folds failed"),
        ({"K": 3, "groups": "sight"}, "Did you mean 'site'"),
        ({"K": 3, "repeats": 10**9}, "past the limit"),
        ({"K": 3, "n_jobs": 0}, "n_jobs"),
        ({"K": 3, "seed": -1}, "seed"),
        ({"loss": "mse"}, "loss must be one of"),
        ({"loss": "misclassification"}, "two classes"),
        ({"K": 3, "loss": lambda y, mu: np.mean(y - mu)}, "one value for each row"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(LmselError, match=message):
        cv_glm(lm("y ~ x", data), **options)
