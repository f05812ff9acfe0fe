from functools import partial

import numpy as np
import pytest

from lmsel import OSR2, LmselError, LmselWarning, datasets, glm, holdout_error, lm, ridge, split

TRAIN, TEST = split(datasets.load("diabetes"), (0.7, 0.3), seed=1)


@pytest.mark.parametrize(
    "fitter",
    [
        lambda: lm("y ~ poly(bmi, 2) + offset(map)", TRAIN),
        lambda: glm("y ~ bmi", TRAIN, "poisson"),
        lambda: ridge("y ~ .", TRAIN, lam=5),
    ],
)
def test_scores_follow_from_the_predictions(fitter):
    fit = fitter()
    errors = TEST["y"] - fit.predict(TEST, type="response")
    assert holdout_error(fit, TEST) == pytest.approx((errors**2).mean())
    assert holdout_error(fit, TEST, loss="absolute") == pytest.approx(errors.abs().mean())
    baseline = ((TEST["y"] - TRAIN["y"].mean()) ** 2).sum()
    assert OSR2(fit, TEST) == pytest.approx(1 - (errors**2).sum() / baseline)


def test_weights_and_a_transformed_response():
    fit = lm("log(y) ~ bmi", TRAIN, weights="age")
    errors = np.log(TEST["y"]) - fit.predict(TEST)
    assert holdout_error(fit, TEST) == pytest.approx(np.average(errors**2, weights=TEST["age"]))
    assert OSR2(fit, TRAIN, check_overlap=False) == pytest.approx(fit.r_squared)
    assert OSR2(lm("y ~ 1", TRAIN, weights="age"), TEST) == pytest.approx(0, abs=1e-12)


def test_classes_are_read_as_in_the_training_data():
    data = datasets.load("penguins").dropna()
    fit, males = glm("sex ~ body_mass_g", data, "binomial"), data[data["sex"] == "male"]
    chances = fit.predict(males, type="response")
    error = partial(holdout_error, fit, males, check_overlap=False)
    assert error(loss="misclassification") == (chances <= 0.5).mean()
    assert error(loss="deviance") == pytest.approx(-2 * np.log(chances).mean())


def test_incomplete_rows_are_counted():
    holes = TEST.astype(float)
    holes.loc[holes.index[0], "y"] = holes.loc[holes.index[1], "bmi"] = np.nan
    fit = lm("y ~ bmi", TRAIN)
    with pytest.warns(LmselWarning, match="Only 131 of the 133"):
        assert holdout_error(fit, holes) == pytest.approx(holdout_error(fit, TEST[2:]))
    with pytest.raises(LmselError, match="No row"):
        holdout_error(fit, holes[:2])


def test_a_missing_response_or_an_unseen_level_is_refused():
    fit, strangers = lm("y ~ factor(sex)", TRAIN), TEST.assign(sex=3)
    with pytest.raises(LmselError, match="no column 'y'"):
        OSR2(fit, TEST.drop(columns="y"))
    with pytest.raises(LmselError, match="never saw"):
        OSR2(fit, strangers)
    assert OSR2(fit, strangers, new_levels="average") == pytest.approx(0, abs=1e-12)
