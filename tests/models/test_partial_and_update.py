"""Partial residuals against R, and the options of update."""

import numpy as np
import pytest

from lmsel import LmselError, cv_glm, datasets, glm, lasso, lm, residuals, step, update
from tests.reference import load_reference

PENGUINS = datasets.load("penguins")


@pytest.mark.parametrize("case", load_reference("partial"), ids=lambda case: case["family"])
def test_partial_residuals_are_those_of_r(case):
    fit = glm(case["formula"], PENGUINS, case["family"], weights="year - 2006")
    partial = residuals(fit, type="partial")
    assert list(partial) == case["terms"]
    np.testing.assert_allclose(partial.head(6), case["rows"], rtol=1e-8)


def test_update_changes_only_the_options_that_it_is_given():
    formula = "body_mass_g ~ species + sex"
    fit = lm(formula, PENGUINS, weights="year - 2006", subset="island != 'Dream'")
    expected = lm(formula, PENGUINS, weights="year - 2006", contrasts="sum")
    assert update(fit, subset=None, contrasts="sum").coef.equals(expected.coef)
    with pytest.raises(LmselError, match="Did you mean 'weights'"):
        update(fit, weight=None)


@pytest.mark.parametrize(
    "select",
    [
        lambda data: step(lm("y ~ . - glu", data), criterion="BIC"),
        lambda data: lasso("y ~ . - glu", data, criterion="BIC"),
    ],
    ids=["step", "lasso"],
)
def test_an_updated_search_is_still_validated_as_a_search(select):
    data, change = datasets.load("diabetes"), ". ~ . - sex + glu"
    folds = np.arange(len(data)) % 4
    fit = update(select(data), change)
    assert fit.selected
    result = cv_glm(fit, folds=folds)
    for fold in range(4):
        plain = update(select(data[folds != fold]), change).predict(data[folds == fold])
        np.testing.assert_allclose(result.predictions[folds == fold], plain, rtol=1e-9)
    assert update(fit, data=data).selected
    assert not update(fit, "y ~ bmi").selected
