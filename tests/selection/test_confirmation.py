import numpy as np
import pandas as pd
import pytest

import lmsel
from lmsel import LmselError, compare, confirm, cv_step, datasets, glm, lasso, lm, split, step

TRAIN, VALID, TEST = split(datasets.load("diabetes"), seed=1)


@pytest.mark.parametrize(
    "search",
    [
        lambda: step(lm("y ~ poly(bmi, 2) + age + factor(sex) * ltg", TRAIN)),
        lambda: cv_step(lm("y ~ 1", TRAIN), "~ .", validation=VALID),
        lambda: lmsel.best_subset("y ~ .", TRAIN),
        lambda: lasso("y ~ .", TRAIN, lam=8),
        lambda: lasso("y ~ .", TRAIN, rule="1se", seed=1),
    ],
)
def test_gives_an_ordinary_fit_of_the_chosen_terms(search):
    chosen = search()
    confirmed = confirm(chosen, TEST)
    assert 0 < len(confirmed.terms) < 10
    expected = lm("y ~ " + " + ".join(chosen.terms), TEST)
    pd.testing.assert_frame_equal(confirmed.summary().coefficients, expected.summary().coefficients)
    with pytest.raises(LmselError, match="265 rows that the fit was trained on"):
        confirm(chosen, TRAIN)


def test_only_the_confirmation_has_real_p_values():
    chosen = step(lm("y ~ .", TRAIN))
    assert "naive p" in repr(chosen.summary())
    assert "naive" not in repr(confirm(chosen, TEST).summary())


def test_family_offset_and_weights_carry_over():
    formula = "y ~ bmi + offset(log(map))"
    confirmed = confirm(step(glm(formula, TRAIN, "poisson", weights="sex")), TEST)
    expected = glm(formula, TEST, "poisson", weights="sex")
    pd.testing.assert_series_equal(confirmed.se, expected.se)


def test_weights_that_were_an_array_must_be_given_again():
    fit = lm("y ~ bmi", TRAIN, weights=TRAIN["age"])
    with pytest.raises(LmselError, match="Pass weights"):
        confirm(fit, TEST)
    assert confirm(fit, TEST, weights="age").coef.equals(lm("y ~ bmi", TEST, weights="age").coef)


def test_rows_outside_the_subset_were_not_seen():
    data = pd.concat([TRAIN.assign(part="train"), TEST.assign(part="test")])
    chosen = step(lm("y ~ bmi + age", data, subset="part == 'train'"))
    assert confirm(chosen, data[data["part"] == "test"]).nobs == len(TEST)


def test_classes_in_another_order_are_refused():
    def coded(data, order):
        return data.assign(sex=pd.Categorical(data["sex"], order))

    with pytest.raises(LmselError, match="Code them alike"):
        confirm(glm("sex ~ hdl", coded(TRAIN, [1, 2]), "binomial"), coded(TEST, [2, 1]))


def tuned():
    return cv_step(lm("y ~ 1", TRAIN), "~ .", validation=VALID)


@pytest.mark.parametrize(
    "search",
    [
        tuned,
        lambda: tuned().tuning.model(10),
        lambda: step(tuned()),
        lambda: lasso("y ~ .", TRAIN, validation=VALID),
        lambda: compare([lm("y ~ bmi", TRAIN), lm("y ~ ltg", TRAIN)], newdata=VALID).best("OSR2"),
        lambda: compare([lm("y ~ .", TRAIN), tuned()], criteria="AIC").best(),
    ],
)
def test_validation_rows_count_as_seen(search):
    chosen = search()
    with pytest.raises(LmselError, match="tuned or chosen on"):
        confirm(chosen, VALID.reset_index(drop=True))
    assert confirm(chosen, TEST).nobs == len(TEST)


def test_the_check_can_be_turned_off():
    fit = lm("y ~ bmi", TRAIN)
    np.testing.assert_allclose(confirm(fit, TRAIN, check_overlap=False).coef, fit.coef)


def test_new_rows_are_held_to_the_population_of_the_search():
    chosen = step(lm("y ~ bmi + ltg", TRAIN, subset="sex == 2 & age > floor", env={"floor": 30}))
    within = TEST.query("sex == 2 and age > 30")
    expected = lm(chosen.formula, within).coef
    pd.testing.assert_series_equal(confirm(chosen, TEST).coef, expected)
    pd.testing.assert_series_equal(confirm(chosen, within.drop(columns="sex")).coef, expected)
