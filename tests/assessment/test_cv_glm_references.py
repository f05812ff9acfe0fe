"""cv_glm against boot::cv.glm and against plain refitting."""

import numpy as np
import pytest

from lmsel import GCV, LOOCV, LmselError, LmselWarning, cv_glm, glm, lm, step
from tests.reference import load_reference
from tests.reference.cases import assert_close, case_id, fit_case, frame

DATA = frame()
FOLDS = np.arange(len(DATA)) % 7


@pytest.mark.parametrize(
    "expected",
    load_reference("cv_glm"),
    ids=lambda entry: f"{case_id(entry)} {entry['loss']} {'K-fold' if entry['folds'] else 'LOO'}",
)
def test_delta_equals_that_of_boot(expected):
    case = expected["case"]
    data = frame(case["data"])
    fit = fit_case(case, data.dropna() if case["data"] == "penguins" else data)
    result = cv_glm(fit, folds=expected["folds"], loss=expected["loss"])
    assert_close(result.delta, expected["delta"], 1e-7)
    assert_close(result.estimate, expected["delta"][0], 1e-7)


def refitted_predictions(fitter, data, folds):
    predictions = np.empty(len(data))
    for fold in np.unique(folds):
        held = folds == fold
        fit = fitter(data[~held])
        predictions[held] = fit.predict(data[held], type="response", new_levels="average")
    return predictions


RECIPES = {
    "weights": ("y", lambda data: lm("y ~ x * a + offset(z)", data, weights="wt")),
    "aliased": ("y", lambda data: lm("y ~ x + z + I(x + z)", data, weights="wt")),
    "spline": ("y", lambda data: lm("y ~ ns(x, 3) + b", data, weights="wt")),
    "poisson": ("count", lambda data: glm("count ~ x + g", data, "poisson", weights="wt")),
    "backward": ("y", lambda data: step(lm("y ~ x * b + a + p + k + l", data, weights="wt"))),
    "both ways": ("y", lambda data: step(lm("y ~ 1", data, weights="wt"), "~ (x + z + w + b)^2")),
    "spline search": (
        "y",
        lambda data: step(lm("y ~ p", data, weights="wt"), "~ p + ns(x, 2) + z"),
    ),
    "glm search": (
        "count",
        lambda data: step(glm("count ~ x + z + l + p", data, "poisson", weights="wt")),
    ),
}


@pytest.mark.parametrize("rows", [120, 40], ids=["K-fold", "LOO"])
@pytest.mark.parametrize(("response", "fitter"), RECIPES.values(), ids=RECIPES)
def test_equals_plain_refitting_with_a_weighted_loss(response, fitter, rows):
    data, folds = DATA[:rows], FOLDS if rows == 120 else np.arange(rows)
    expected = refitted_predictions(fitter, data, folds)
    result = cv_glm(fitter(data), folds=folds)
    losses = (data[response] - expected) ** 2
    assert_close(result.predictions, expected, 1e-7)
    assert_close(result.losses, losses, 1e-6)
    assert_close(result.estimate, np.average(losses, weights=data["wt"]))


def test_without_reselection_the_final_formula_is_scored():
    chosen = step(lm("y ~ x * b + a + p + k + l", DATA))
    fixed = cv_glm(lm(chosen.formula, DATA), folds=FOLDS)
    assert_close(cv_glm(chosen, folds=FOLDS, reselect=False).delta, fixed.delta)


def test_users_own_loss():
    fit = lm("y ~ x + a", DATA)
    own = cv_glm(fit, folds=FOLDS, loss=lambda y, prediction: abs(y - prediction))
    assert_close(own.delta, cv_glm(fit, folds=FOLDS, loss="absolute").delta)


def test_closed_forms():
    fit = lm("y ~ x * a", DATA)
    assert_close(LOOCV(fit), cv_glm(fit).estimate)
    assert_close(GCV(fit), np.mean(fit.residuals**2) / (1 - 6 / 120) ** 2)


@pytest.mark.parametrize("folds", [FOLDS, np.arange(len(DATA))], ids=["K-fold", "LOO"])
@pytest.mark.parametrize("level", ["0 first", "z last"])
@pytest.mark.parametrize("weights", [None, "wt"])
def test_level_with_one_row_takes_the_training_average(folds, level, weights):
    data = DATA.assign(g=DATA["g"].mask(DATA.index == 3, level))
    fit = lm("y ~ x + g", data, weights=weights)
    expected = refitted_predictions(
        lambda rows: lm("y ~ x + g", rows, weights=weights), data, folds
    )
    with pytest.warns(LmselWarning, match=level) as caught:
        result = cv_glm(fit, folds=folds)
    assert len(caught) == 1
    assert_close(result.predictions, expected)


def test_level_with_one_row_gives_the_same_loocv():
    fit = lm("y ~ x + g", DATA.assign(g=DATA["g"].mask(DATA.index == 3, "rare")))
    with pytest.warns(LmselWarning, match="rare"):
        assert_close(LOOCV(fit), cv_glm(fit).estimate)


@pytest.mark.parametrize(
    "options", [{"K": 1}, {"K": 121}, {"K": 2.5}, {"folds": FOLDS[1:]}, {"folds": 0 * FOLDS}]
)
def test_impossible_folds_are_refused(options):
    with pytest.raises(LmselError, match=r"K|fold"):
        cv_glm(lm("y ~ x", DATA), **options)


def test_training_fold_with_one_class_is_reported():
    fit = glm("event ~ x", DATA, "binomial")
    with pytest.raises((LmselError, LmselWarning), match=r"fold"):
        cv_glm(fit, folds=DATA["event"].to_numpy())
