"""Partial residuals against R, and the options of update."""

import numpy as np
import pytest

from lmsel import LmselError, datasets, glm, lm, residuals, update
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
