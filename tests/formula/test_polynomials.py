"""poly and lagrange against exact arithmetic, since R itself goes wrong at high degree."""

import pickle

import mpmath
import numpy as np
import pytest

from lmsel import LmselError, lagrange, lm, model_matrix, poly
from lmsel.formula.expressions import Env, evaluate
from lmsel.formula.syntax import parse_expression
from lmsel.formula.table import Table

GRIDS = {
    "even": np.linspace(0.5, 3, 30),
    "skewed": np.random.default_rng(0).lognormal(size=20),
    "far from zero": 1e6 + np.arange(15.0),
}


def exact_basis(x, degree, at):
    """The polynomials orthonormal on x, evaluated at other points, by Stieltjes's recurrence."""
    with mpmath.workdps(120):
        points = np.array([mpmath.mpf(value) for value in [*x, *at]])
        n = len(x)
        previous, current, columns = 0 * points, 0 * points + 1 / mpmath.sqrt(n), []
        for _ in range(degree):
            raised = points * current
            for earlier in (current, previous):
                raised = raised - earlier * (raised[:n] @ earlier[:n])
            previous, current = current, raised / mpmath.sqrt(raised[:n] @ raised[:n])
            columns.append(current[n:].astype(float))
    return np.column_stack(columns)


@pytest.mark.parametrize("x", GRIDS.values(), ids=GRIDS)
def test_poly_is_accurate_up_to_the_highest_degree(x):
    degree = len(x) - 1
    np.testing.assert_allclose(poly(x, degree), exact_basis(x, degree, x), rtol=0, atol=1e-13)


def test_poly_is_accurate_at_new_points():
    x, at = GRIDS["even"], np.linspace(0.4, 3.1, 12)
    fit = lm("y ~ poly(x, 23)", {"x": x, "y": np.sin(40 * x)})
    basis = model_matrix(fit, {"x": at}).to_numpy()[:, 1:]
    np.testing.assert_allclose(basis, exact_basis(x, 23, at), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("size", [5, 25, 60])
def test_polynomial_contrasts_are_accurate_for_many_levels(size):
    x = np.arange(float(size))
    matrix = model_matrix("~ ordered(x)", {"x": x}).to_numpy()[:, 1:]
    np.testing.assert_allclose(matrix, exact_basis(x, size - 1, x), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("text", "rows"),
    [("poly(x, 5)", 9000), ("poly(scale(x), x^3, degree=2)", 9000), ("ns(x, 4)", 9000),
     ("cut(x - mean(x), 3, labels=FALSE)", 9000), ("poly(x, 19)", 20)],
)  # fmt: skip
def test_what_was_learned_is_small_and_gives_the_same_values(text, rows):
    table, node = Table({"x": np.random.default_rng(0).normal(size=rows)}), parse_expression(text)
    variable = evaluate(node, table, Env())
    pickled = pickle.dumps(variable.learned)
    assert len(pickled) < 9000 and b"scipy" not in pickled
    again = evaluate(node, table, Env(), recall=pickle.loads(pickled)).values
    expected = getattr(variable.values, "values", variable.values)
    np.testing.assert_allclose(getattr(again, "values", again), expected, rtol=0, atol=1e-13)


def test_raw_poly_gives_the_powers():
    assert np.asarray(poly([1, 2, 3], 3, raw=True)).tolist() == [[1, 1, 1], [2, 4, 8], [3, 9, 27]]


@pytest.mark.parametrize("degree", [0, -1, 1.5, 3])
def test_poly_refuses_an_impossible_degree(degree):
    with pytest.raises(LmselError, match=r"[Dd]egree"):
        poly([1, 2, 2, 3], degree)


def test_lagrange_recovers_a_polynomial():
    cubic = np.polynomial.Polynomial([1, -2, 0, 0.5])
    x, at = np.array([3.0, -1, 0, 2]), np.linspace(-2, 4, 13)
    np.testing.assert_allclose(lagrange(x, cubic(x))(at), cubic(at), atol=1e-12)


@pytest.mark.parametrize(("x", "y"), [([1, 1, 2], [1, 2, 3]), ([1, 2], [1]), ([1, np.nan], [1, 2])])
def test_lagrange_refuses_points_that_define_no_polynomial(x, y):
    with pytest.raises(LmselError):
        lagrange(x, y)
