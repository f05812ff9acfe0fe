"""A glm search skips candidates by bounds, which must never exceed the deviance of a refit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsel import glm
from lmsel.selection.stepwise.search import prepare


@pytest.mark.filterwarnings("ignore:.*separation")
@given(st.integers(0, 10**6), st.sampled_from(["binomial", "poisson"]), st.sampled_from([40, 400]))
def test_bounds_lie_below_refitted_deviances(seed, family, rows):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.standard_t(3, (rows, 4)), columns=list("abcd"))
    data["g"], data["h"] = rng.choice(list("uvw"), (2, rows))
    eta = np.clip(data.a + 0.3 * data.c + (data.g == "u"), -3, 3)
    data["y"] = rng.poisson(np.exp(eta)) if family == "poisson" else rng.logistic(size=rows) < eta
    weights = rng.integers(1, 4, rows)
    fit = glm("y ~ a + b + g", data, family, weights=weights)
    search, design = prepare(fit, "~ . + c + d + h", "both")
    position = search.start(design, fit)
    for adding, places in ((False, position.droppable()), (True, position.addable())):
        trials = position.neighbours(places, adding=adding).trials
        bounds = trials.loss.copy()
        trials.settle_all()
        labels = [position.scope.upper.labels[place] for place in places]
        formulas = [f"{fit.formula} {'+' if adding else '-'} {label}" for label in labels]
        refitted = [glm(formula, data, family, weights=weights).deviance for formula in formulas]
        assert trials.loss == pytest.approx(refitted, rel=1e-9)
        assert (bounds <= np.array(refitted) + 1e-9).all()


def test_single_precision_steps_and_a_thinned_start_reach_the_score_equations():
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(50, 5, (170_000, 4)), columns=list("abcd"))
    data["y"] = rng.logistic(size=len(data)) < (data.a - data.b) / 5
    fit = glm("y ~ .", data, "binomial")
    score = (data.y - fit.fitted) @ data[list("abcd")].assign(one=1)[["one", *"abcd"]]
    assert np.abs(fit.vcov.to_numpy() @ score / fit.se.to_numpy()).max() < 1e-7
