"""The defaults by which fits are scored and chosen."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from lmsel import Cp, RCp, best_subset, compare, cv_glm, cv_step, datasets, glm, lm


def two_slopes(n, small, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    return data.assign(y=data.a + small * data.b + rng.normal(size=n), g=np.arange(n) % 40)


def test_choices_go_by_deviance_and_cv_glm_by_squared_error():
    data = datasets.load("nodal")
    fits = [glm(formula, data, "binomial") for formula in ("r ~ acid", "r ~ acid + xray")]
    folds = {"K": 3, "seed": 1}
    result = compare(fits, criteria="CV", **folds)
    assert result.table["CV"].iloc[1] == approx(cv_glm(fits[1], loss="deviance", **folds).estimate)
    assert "The loss of CV is 'deviance'." in result.notes
    assert cv_glm(fits[1], **folds).loss.name == "squared"
    assert cv_step(fits[0], "~ . + xray", k=[1, 9], **folds).tuning.loss == "deviance"
    tuned = best_subset("r ~ acid", data, family="binomial", criterion="cv", **folds)
    assert tuned.tuning.loss == "deviance"
    mixed = compare([fits[0], lm("r ~ acid", data)], criteria="CV", **folds)
    assert mixed.table["CV"].iloc[0] == approx(cv_glm(fits[0], **folds).estimate)
    assert "The loss of CV is 'squared'." in mixed.notes


@pytest.mark.parametrize("groups", [None, "g"])
@pytest.mark.parametrize("criterion", ["CV", "holdout"])
def test_one_standard_error_is_that_of_the_paired_difference(criterion, groups):
    data, new = two_slopes(4000, 0.1), two_slopes(4000, 0.1, seed=1).eval("g = g + 40")
    fits = [lm(formula, data, groups=groups) for formula in ("y ~ a", "y ~ a + b")]
    if criterion == "CV":
        result = compare(fits, criteria="CV", rule="1se", seed=1)
        small, large = (cv_glm(fit, K=10, seed=1).losses for fit in fits)
    else:
        result = compare(fits, criteria="holdout", newdata=new, rule="1se")
        small, large = ((new.y - fit.predict(new)) ** 2 for fit in fits)
    differences = (small - large).groupby(data.g).mean() if groups else small - large
    assert result.table[f"{criterion}_paired_se"].tolist() == approx([differences.sem(), 0])
    assert differences.mean() < large.sem()  # the best fit's own standard error would hide b
    assert result.best().terms == ["a", "b"]


def test_a_gain_within_its_paired_standard_error_goes_to_the_smaller_fit():
    fits = [lm(formula, two_slopes(4000, 0.025)) for formula in ("y ~ a", "y ~ a + b")]
    picks = [compare(fits, criteria="CV", rule=rule, seed=1).chosen for rule in ("min", "1se")]
    assert picks == [1, 0]


@pytest.mark.parametrize(("degrees", "is_steady"), [(9, True), (10, False), (28, False)])
def test_the_variance_of_cp_needs_twenty_degrees_of_freedom(degrees, is_steady):
    data = datasets.load("yesterday")
    fits = [lm(f"y.yesterday ~ poly(x, {d})", data) for d in range(1, degrees + 1)]
    result = compare(fits, criteria=["Cp", "RCp", "AICc"])
    source = fits[-1] if is_steady else result.best("AICc")
    assert (fits[-1].df_residual >= 20) == is_steady and result.best("AICc").rank < degrees
    for score in (Cp, RCp):
        assert result.table[score.__name__].iloc[2] == approx(score(fits[2], source.dispersion))


def test_the_error_of_choosing_is_printed_beside_the_winners():
    data = pd.DataFrame(np.random.default_rng(2).normal(size=(40, 13))).add_prefix("x")
    result = compare([lm(f"x0 ~ x{j}", data) for j in range(1, 13)], criteria="CV", K=4, seed=1)
    assert "error_of_choosing" not in vars(result)
    winner, honest = result.table["CV"].min(), cv_glm(result.best(), K=4, seed=1).estimate
    assert result.error_of_choosing == approx(honest) and winner < honest
    assert f"{winner:.6g}; that of choosing and then fitting is {honest:.6g}" in str(result)


def test_a_comparison_that_cannot_be_repeated_still_prints():
    data = two_slopes(20, 0)
    result = compare([lm("y ~ a", data), lm("y ~ b", data)], criteria="CV", folds=data.g % 2)
    assert "could not be repeated" in str(result)


def test_the_default_number_of_folds():
    data = two_slopes(2001, 0)
    closed, spline = cv_glm(lm("y ~ a", data)), cv_glm(fit := lm("y ~ ns(a, 3)", data))
    assert (len(closed.fold_errors), len(spline.fold_errors)) == (2001, 10)
    assert "K is 10 by default" in str(spline) and "default" not in str(closed)
    assert cv_glm(fit).estimate == spline.estimate
    assert "default" not in str(cv_glm(fit, K=10))
    counts = [
        len(cv_glm(lm("y ~ a", rows), groups=rows.g % size).fold_errors)
        for rows, size in ((data, 40), (data, 4), (data[:2000], 40))
    ]
    assert counts == [10, 4, 40]
