import joblib
import numpy as np
import pandas as pd
import pytest

from lmsel import LmselError, LmselWarning, datasets, glm, lm, nested_cv, step
from lmsel.design.folds import DealtFolds
from lmsel.numerics.seeds import draw_seeds

DATA = datasets.load("diabetes")[:61]


def by_definition(fitter, K, repeats, seed):
    """Follow the paper's algorithm, with a new fit for every training set."""

    def losses(labels, test, also):
        fit = fitter(DATA[(labels != test) & (labels != also)])
        return (DATA["y"][labels == test] - fit.predict(DATA[labels == test])) ** 2

    design, rows = fitter(DATA).design, []
    for each in draw_seeds(seed, repeats):
        labels = DealtFolds(K, each).assign(design)[0]
        outer = [losses(labels, k, k) for k in range(K)]
        for k in range(K):
            inner = pd.concat(losses(labels, j, k) for j in range(K) if j != k)
            squared = (inner.mean() - outer[k].mean()) ** 2 - outer[k].sem() ** 2
            plain = pd.concat(outer)
            rows.append((inner.mean(), inner.sem() ** 2, squared, plain.mean(), plain.sem()))
    inner, _, squared, plain, plain_se = np.mean(rows, axis=0)
    variance = np.sqrt(np.reshape(rows, (repeats, K, -1))[..., 1].mean(axis=1)).mean() ** 2
    se = np.sqrt(np.clip(squared, variance, K * variance) * (K - 1) / K)
    return inner - (1 + (K - 2) / K) * (inner - plain), se, plain, plain_se


@pytest.mark.parametrize(
    "fitter", [lambda d: lm("y ~ .", d), lambda d: step(lm("y ~ ns(bmi, 2) + age + ltg", d))]
)
def test_equals_plain_refitting(fitter):
    result = nested_cv(fitter(DATA), K=4, repeats=2, level=0.95, seed=1)
    found = result.estimate, result.se, result.naive_estimate, result.naive_se
    np.testing.assert_allclose(found, by_definition(fitter, 4, 2, 1), rtol=1e-9)
    assert np.ptp(result.interval) == pytest.approx(2 * 1.959964 * result.se)
    assert np.mean(result.naive_interval) == pytest.approx(result.naive_estimate)
    assert "95% intervals" in repr(result)


def test_copies_within_groups_and_the_scale_of_weights_add_no_information():
    options = {"K": 5, "repeats": 3, "seed": 1}
    expected = nested_cv(lm("y ~ bmi", DATA, weights="age"), **options).to_frame()
    copies = DATA.loc[DATA.index.repeat(3)].reset_index(names="person")
    found = nested_cv(lm("y ~ bmi", copies, weights="age / 7"), groups="person", **options)
    pd.testing.assert_frame_equal(found.to_frame(), expected, rtol=1e-9)


def test_workers_change_nothing():
    fit = lm("y ~ bmi", DATA)
    with joblib.parallel_config("threading"):
        assert nested_cv(fit, repeats=4, seed=1, n_jobs=2) == nested_cv(fit, repeats=4, seed=1)


def test_an_error_rate_stays_within_its_range():
    fit = glm("I(age > 66) ~ 1", DATA, "binomial")
    with pytest.warns(LmselWarning, match="one class|separated"):
        result = nested_cv(fit, K=3, repeats=5, level=0.9999, loss="misclassification", seed=1)
    assert result.interval[0] == 0 < result.estimate < result.interval[1] < 1


def test_a_rare_level_gives_one_warning():
    fit = lm("y ~ g", DATA.assign(g=["rare"] + ["a", "b"] * 30))
    with pytest.warns(LmselWarning, match="'rare'") as caught:
        assert np.isfinite(nested_cv(fit, K=3, repeats=2, seed=1).interval).all()
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"K": 2}, "at least 3"),
        ({"K": 31}, "two rows in each fold"),
        ({"K": 1000}, "past the limit"),
        ({"level": 90}, "level"),
        ({"repeats": 0}, "repeats"),
        ({"loss": lambda y, mu: y * np.inf, "repeats": 1}, "no finite"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(LmselError, match=message):
        nested_cv(lm("y ~ bmi", DATA), **options)
