"""What is given for each row follows that row, and no held-out row is NaN without a reason."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, PredefinedSplit

import lmsel
from lmsel import LmselError, LmselWarning, compare, cv_glm, cv_step, glm, lasso, lm, stability
from tests.strategies import plain_frame

DATA = plain_frame(90)
LABELS = np.arange(90) % 3
GAPPY = DATA.assign(x=DATA.x.mask(np.arange(90) % 7 == 0))


class Listed:
    """A splitter of one's own, with fixed row numbers."""

    def split(self, X, y=None, groups=None):
        return [(np.flatnonzero(k != LABELS), np.flatnonzero(k == LABELS)) for k in range(3)]


@pytest.mark.parametrize("splitter", [PredefinedSplit(LABELS), Listed()])
@pytest.mark.parametrize("options", [{"data": GAPPY}, {"data": DATA, "subset": "z > -1"}])
def test_positional_folds_follow_their_rows(splitter, options):
    fit = lm("y ~ x + z", **options)
    by_position, by_label = cv_glm(fit, folds=splitter), cv_glm(fit, folds=LABELS)
    pd.testing.assert_series_equal(by_position.predictions, by_label.predictions)


def test_they_may_count_the_rows_in_use():
    fit = lm("y ~ x + z", GAPPY)
    labels = LABELS[GAPPY.x.notna()]
    assert cv_glm(fit, folds=PredefinedSplit(labels)).estimate == cv_glm(fit, folds=labels).estimate


@pytest.mark.parametrize(
    "tuned",
    [
        lambda folds: lasso("y ~ x + z + k", GAPPY, folds=folds),
        lambda folds: cv_step(lm("y ~ 1", DATA), "~ x + z + k", folds=folds),
    ],
)
def test_and_follow_them_into_resamples(tuned):
    fits = tuned(PredefinedSplit(LABELS)), tuned(LABELS)
    for outer in ({"K": 4, "seed": 1}, {"folds": PredefinedSplit(LABELS)}):
        first, second = (cv_glm(fit, **outer).estimate for fit in fits)
        assert first == pytest.approx(second, rel=1e-9)
    first, second = (stability(fit, B=4, method="bootstrap", seed=1).inclusion for fit in fits)
    pd.testing.assert_series_equal(first, second)


def test_a_splitter_that_counts_the_rows_deals_those_in_use():
    sizes = cv_glm(lm("y ~ x", GAPPY), folds=KFold(7)).folds.value_counts()
    assert sizes.tolist() == [11] * 7


SHIFTED = "y ~ log(x - min(x) + 0.01)"


@pytest.mark.parametrize(
    "call",
    [
        lambda: cv_glm(lm(SHIFTED, DATA), K=5, seed=1),
        lambda: cv_glm(lm(SHIFTED, DATA)),
        lambda: compare([lm(SHIFTED, DATA), lm("y ~ 1", DATA)], seed=1),
        lambda: lmsel.nested_cv(lm(SHIFTED, DATA), repeats=1, seed=1),
        lambda: lasso(f"{SHIFTED} + z", DATA, seed=1),
        lambda: cv_step(lm("y ~ 1", DATA), SHIFTED, seed=1),
    ],
)
def test_an_undefined_held_out_row_is_named(call):
    with pytest.raises(LmselError, match=rf"log\(x - min.* undefined in row {DATA.x.idxmin()}\b"):
        call()


def test_and_so_is_a_new_one():
    with pytest.warns(LmselWarning, match=r"log\(x - min.* undefined in row 1"):
        assert lm(SHIFTED, DATA).predict({"x": [0, -99]}).isna().tolist() == [False, True]


def test_a_predictor_that_the_link_cannot_invert_is_named():
    data = {"x": [-9, 1, 2, 3, 4, 5, 6, 7], "y": [1, 1, 4, 9, 16, 25, 36, 49]}
    fit = glm("y ~ x", data, lmsel.poisson("sqrt"))
    with pytest.raises(LmselError, match="row 0 gets a linear predictor that stands for no mean"):
        cv_glm(fit)
    with pytest.warns(LmselWarning, match="starting at row 0: the link gives no mean"):
        fit.predict({"x": [-1000]}, type="response")


def test_a_loss_function_may_not_give_nan():
    with pytest.raises(LmselError, match="gives NaN for y = "):
        cv_glm(lm("y ~ x", DATA), K=3, loss=lambda y, mu: np.log(y - mu))


def test_a_small_training_set_advises_more_folds():
    with pytest.raises(LmselError, match="more folds would make it larger"):
        cv_glm(lmsel.step(lm("y ~ x + z + k", DATA[:8])), K=2, seed=1)


def test_a_lasso_predicts_without_the_columns_that_it_dropped():
    data = lmsel.datasets.load("penguins").dropna()
    fit = lasso("body_mass_g ~ flipper_length_mm * sex + island + year", data, lam=150)
    assert fit.terms == ["flipper_length_mm", "sex"]
    np.testing.assert_allclose(fit.predict(data[fit.terms]), fit.fitted, rtol=1e-12)


def test_a_weighted_fit_needs_the_weights_of_new_responses():
    data = DATA.assign(w=np.arange(1.0, 91))
    by_array, by_name = lm("y ~ x", data, weights=data.w), lm("y ~ x", data, weights="2 * w / 2")
    with pytest.raises(LmselError, match="Pass weights="):
        by_array.predict(data, interval="prediction")
    expected = by_array.predict(data, interval="prediction", weights="w")
    pd.testing.assert_frame_equal(by_name.predict(data, interval="prediction"), expected)
