"""Model matrices against R's and patsy's."""

import numpy as np
import patsy
import pytest

from lmsel import lm, model_matrix
from tests.reference import load_reference
from tests.reference.cases import assert_close, case_id, fit_case, frame, projection

DATA = frame()
TRAINING, UNSEEN = DATA[:100], DATA[100:104]


@pytest.mark.filterwarnings("ignore::lmsel.LmselWarning")  # many random designs are aliased
@pytest.mark.parametrize("expected", load_reference("formulas"), ids=case_id)
def test_formula_gives_the_matrix_of_r(expected):
    fit = fit_case(expected["case"], TRAINING)
    matrix = model_matrix(fit)
    assert list(matrix.columns) == expected["names"]
    assert list(fit.terms) == expected["terms"]
    assert len(matrix) == expected["rows"]
    assert_close(projection(matrix), expected["columns"])
    assert fit.rank == expected["rank"]
    assert_close(fit.deviance, expected["deviance"])
    if expected["new_rows"] is not None:
        rows = model_matrix(fit, UNSEEN).to_numpy()
        assert_close(projection(rows.T), expected["new_rows"])


def span(matrix):
    matrix = np.asarray(matrix)
    return matrix @ np.linalg.pinv(matrix, rcond=1e-10)


@pytest.mark.parametrize(
    "formula",
    [
        "x + z",
        "a * b * x",
        "0 + a + g",
        "a:b",
        "a / x",
        "(x + a + l) ** 2 - a:l",
        "C(k) * z",
        "np.log(w) + np.sqrt(p) + np.exp(x):b",
        'Q("a b") + Q("Lot.Area"):g',
        "I(x ** 2) + I(x * z)",
        "bs(x, df=5) + b",
        "bs(p, df=4, degree=2):l + l",
        "I(l == True) + x",
    ],
)
def test_patsy_formula_spans_the_same_space(formula):
    ours, theirs = model_matrix(f"~ {formula}", DATA), patsy.dmatrix(formula, DATA)
    np.testing.assert_allclose(span(ours), span(theirs), atol=1e-9)


@pytest.mark.parametrize("kind", ["treatment", "sum", "helmert", "poly"])
def test_contrasts_equal_those_of_patsy(kind):
    ours = model_matrix(lm("y ~ g", DATA, contrasts={"g": kind}))
    np.testing.assert_allclose(ours, patsy.dmatrix(f"C(g, {kind.title()})", DATA), atol=1e-12)


def test_formulaic_formula_is_accepted():
    from formulaic import Formula

    fit = lm(Formula("y ~ np.log(w) + a * x + `a b` - 1"), DATA)
    assert_close(fit.fitted, lm("y ~ log(w) + a * x + `a b` - 1", DATA).fitted)


@pytest.mark.parametrize(
    "term",
    ["poly(x, 3)", "poly(x, z, degree=2)", "bs(x, 5)", "ns(x, 3)", "scale(x)", "cut(x, 3)",
     "factor(k)", "I(scale(x)^2)", "poly(scale(x), 2)", "as.numeric(factor(g))", "relevel(a, 2)"],
)  # fmt: skip
def test_new_rows_are_coded_as_the_training_rows_were(term):
    fit = lm(f"y ~ {term}", DATA)
    assert_close(model_matrix(fit, DATA.iloc[[7]]), model_matrix(fit).iloc[[7]], 1e-10)


def test_env_supplies_constants_and_functions():
    fit = lm("y ~ poly(x, d) + hinge(z, at)", DATA, env={"d": 2, "at": 0.5, "hinge": np.maximum})
    assert_close(fit.coef, lm("y ~ poly(x, 2) + pmax(z, 0.5)", DATA).coef)
