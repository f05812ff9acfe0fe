"""The tuning of a stepwise search, against a loop of step calls."""

import numpy as np
import pandas as pd
import pytest

from lmsel import cv_glm, cv_step, glm, holdout_error, lm, step

SCOPE = "~ (x + g + h)^2 + poly(z, 2) + u"
GRID = [30, 8, 4, 2, 1, 0.3]


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(1), 150
    frame = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "u"]).assign(
        g=random.choice(list("abcd"), n), h=random.choice(list("pq"), n), fold=np.arange(n) % 4
    )
    signal = (
        0.5 * frame["x"] * (frame["h"] == "p") + 0.5 * (frame["g"] == "b") + frame["z"] ** 2 / 6
    )
    return frame.assign(y=signal + random.normal(size=n), count=random.poisson(np.exp(signal)))


@pytest.mark.parametrize(
    ("start", "direction", "loss"),
    [
        (lambda d: lm("y ~ 1", d), "forward", "squared"),
        (lambda d: lm("y ~ u", d), "both", "absolute"),
        (lambda d: lm(f"y {SCOPE}", d), "backward", "squared"),
        (lambda d: glm("count ~ 1", d, "poisson"), "forward", "deviance"),
    ],
)
def test_curve_and_choice_equal_a_loop_of_searches(data, start, direction, loss):
    def search(rows, k):
        return step(start(rows), SCOPE, direction=direction, k=k)

    errors = [
        sum(
            len(test) * holdout_error(search(data.drop(test.index), k), test, loss=loss)
            for _, test in data.groupby("fold")
        )
        / len(data)
        for k in GRID
    ]
    tuned = cv_step(start(data), SCOPE, direction=direction, k=GRID, folds="fold", loss=loss)
    np.testing.assert_allclose(tuned.tuning.table["error"], errors, rtol=1e-9)
    assert len(set(errors)) > 3
    assert tuned.k == GRID[np.argmin(errors)]
    pd.testing.assert_series_equal(tuned.coef, search(data, tuned.k).coef, rtol=1e-9)


def test_a_validation_frame(data):
    start, valid = lm("y ~ 1", data[:100]), data[100:]
    errors = [holdout_error(step(start, SCOPE, direction="forward", k=k), valid) for k in GRID]
    tuned = cv_step(start, SCOPE, k=GRID, validation=valid)
    np.testing.assert_allclose(tuned.tuning.table["error"], errors, rtol=1e-9)
    assert tuned.nobs == 100


def test_cross_validation_repeats_the_tuning(data):
    def tune(rows):
        return cv_step(lm("y ~ 1", rows), SCOPE, folds="fold")

    result = cv_glm(tune(data), K=3, seed=1)
    for _, test in data.groupby(result.folds):
        expected = tune(data.drop(test.index)).predict(test)
        np.testing.assert_allclose(result.predictions[test.index], expected, rtol=1e-9)


def test_the_grid_is_extended_when_its_edge_wins():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2060, 16))).add_prefix("x")
    data = X.assign(y=0.2 * X.sum(axis=1) + random.normal(size=len(X)))
    tuned = cv_step(lm("y ~ 1", data[:60]), "~ .", validation=data[60:])
    assert tuned.tuning.table["k"].min() < tuned.k < 1
