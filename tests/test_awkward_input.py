"""Any input gives a right result or an LmselError: no other exception, and no RuntimeWarning."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmsel import Fit, LmselError, cv_glm, glm, lm, model_matrix, step, update
from tests import strategies
from tests.calls import FUNCTIONS, call, option_names

pytestmark = pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")

PLAIN = strategies.plain_frame()
FIT = lm("y ~ x + g", PLAIN)


def unless_refused(function, *arguments, **options):
    """Give the result, having checked that it prints, or None if lmsel refuses the call."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            result = function(*arguments, **options)
    except LmselError:
        return None
    assert repr(result.summary() if isinstance(result, Fit) else result)
    return result


def check_analysis(formula, data, family=None):
    fit = (
        unless_refused(glm, formula, data, family) if family else unless_refused(lm, formula, data)
    )
    if fit is None:
        return None
    matrix, fitted = model_matrix(fit), fit.fitted.to_numpy()
    assert list(matrix.columns) == list(fit.coef.index)
    assert np.isfinite(fitted).all()
    again = fit.predict(data.iloc[fit.design.local.positions], type="response")
    np.testing.assert_allclose(again, fitted, rtol=1e-6, atol=1e-6 * np.abs(fitted).max())
    if not family:
        y = fitted + fit.residuals.to_numpy()
        offset = fit.design.outcome.offset
        columns = matrix.to_numpy() / np.abs(matrix.to_numpy()).max(axis=0, initial=1e-300)
        left = y - offset - columns @ np.linalg.lstsq(columns, y - offset, rcond=1e-7)[0]
        assert fit.deviance <= left @ left * (1 + 1e-6) + 1e-12 * (y @ y + offset @ offset)
    unless_refused(update, fit, ". ~ . + x")
    unless_refused(step, fit)
    unless_refused(cv_glm, fit, K=3, seed=1)
    return fit


@settings(max_examples=60)
@given(strategies.formulas)
def test_any_formula_of_the_grammar(formula):
    check_analysis(formula, PLAIN)


@settings(max_examples=60)
@given(strategies.raw_texts)
def test_any_text_is_refused_or_prints_as_a_formula_with_the_same_terms(text):
    if fit := check_analysis(text, PLAIN):
        assert set(lm(fit.formula, PLAIN).design.formula.terms) == set(fit.design.formula.terms)


@settings(max_examples=50)
@given(
    strategies.sound_formulas,
    strategies.frames(),
    st.sampled_from([None, None, "binomial", "poisson", "Gamma"]),
    strategies.frames(),
)
def test_any_frame(formula, data, family, newdata):
    if fit := check_analysis(formula, data, family):
        predicted = unless_refused(fit.predict, newdata, new_levels="average")
        assert predicted is None or predicted.index.equals(newdata.index)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_value_of_any_argument(name):
    assert call(name, FIT, FIT.formula, PLAIN) is not None
    random = np.random.default_rng(list(name.encode()))
    for option in option_names(name):
        if option not in ("n_jobs", "seed"):  # valid values of these only repeat the work
            for pick in random.choice(len(strategies.ODD_VALUES), 4):
                change = {option: strategies.ODD_VALUES[pick]}
                unless_refused(call, name, FIT, FIT.formula, PLAIN, **change)


@pytest.mark.parametrize("method", ["model", "best"])
def test_any_argument_of_a_path(method):
    pick = getattr(step(FIT).path, method)
    assert any([unless_refused(pick, value) for value in strategies.ODD_VALUES])  # noqa: C419


DEGENERATE = {
    "one row": ("y ~ x", PLAIN.head(1)),
    "no coefficients": ("y ~ 0", PLAIN.head(6)),
    "constant response": ("y ~ x", PLAIN.head(6).assign(y=1.0)),
    "huge response": ("y ~ x", PLAIN.head(6).assign(y=PLAIN["y"] * 1e100)),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_every_function_of_a_degenerate_fit(case):
    formula, data = DEGENERATE[case]
    fit = lm(formula, data)
    results = [unless_refused(call, name, fit, formula, data) for name in FUNCTIONS]
    assert any(result is not None for result in results)


def test_glm_arguments_in_the_order_of_r_are_named():
    with pytest.raises(LmselError, match="data come before the family"):
        glm("y ~ x", "gaussian", PLAIN)
