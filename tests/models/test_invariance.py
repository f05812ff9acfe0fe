"""Changes to the data that must leave a fit as it was."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference.cases import assert_close, fit_case, frame

DATA = frame()
PREDICTORS = "x * a + z + m"
MODELS = [
    {"formula": f"y ~ {PREDICTORS}"},
    {"formula": f"event ~ {PREDICTORS}", "family": "binomial"},
    {
        "formula": f"cbind(hits, trials - hits) ~ {PREDICTORS}",
        "family": "binomial",
        "link": "probit",
    },
    {"formula": f"count ~ {PREDICTORS} + offset(log(w))", "family": "poisson"},
    {"formula": f"time ~ {PREDICTORS}", "family": "Gamma", "link": "log"},
]

pytestmark = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.get("family", "lm"))
few = settings(max_examples=8)
seeds = st.integers(0, 2**32)


def assert_same_fit(model, changed):
    before, after = (fit_case(model | {"weights": "k"}, data) for data in (DATA, changed))
    assert_close(after.fitted.sort_index(), before.fitted, 1e-7)
    assert_close(after.leverages.sort_index(), before.leverages, 1e-7)
    assert_close(
        [after.deviance, after.logLik, after.coef["m"], after.se["m"]],
        [before.deviance, before.logLik, before.coef["m"], before.se["m"]],
    )


@few
@given(seed=seeds)
def test_row_order(model, seed):
    assert_same_fit(model, DATA.iloc[np.random.default_rng(seed).permutation(len(DATA))])


@few
@given(power=st.integers(-100, 100), sign=st.sampled_from([-1, 1]))
def test_rescaling_a_predictor(model, power, sign):
    assert_same_fit(model, DATA.assign(x=DATA["x"] * sign * 10.0**power))


@few
@given(shift=st.floats(-1e4, 1e4))
def test_shifting_predictors(model, shift):
    assert_same_fit(model, DATA.assign(x=DATA["x"] + shift, z=DATA["z"] - shift))


@few
@given(levels=st.permutations(["mid", "low", "top"]), ordered=st.booleans())
def test_reference_level(model, levels, ordered):
    assert_same_fit(model, DATA.assign(a=DATA["a"].cat.reorder_categories(levels, ordered=ordered)))


@few
@given(seed=seeds)
def test_integer_weights_repeat_rows(model, seed):
    counts = np.random.default_rng(seed).integers(0, 5, len(DATA))
    weighted = fit_case(model | {"weights": counts}, DATA)
    repeated = fit_case(model, DATA.loc[DATA.index.repeat(counts)])
    assert_close(weighted.coef, repeated.coef)
    assert_close(weighted.deviance, repeated.deviance)
