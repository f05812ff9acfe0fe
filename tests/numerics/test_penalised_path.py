import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from lmsel.numerics.penalised import updated_cholesky
from lmsel.numerics.penalised.coordinate_descent import shrink
from lmsel.numerics.penalised.losses import SquaredError
from lmsel.numerics.penalised.path import PathSolver
from lmsel.numerics.penalised.penalty import Penalty
from lmsel.numerics.penalised.proximal_newton import GlmLoss
from lmsel.numerics.penalised.ridge import Spectrum


class Logistic:
    has_parameters = False

    def __init__(self, y):
        self.y = y

    def loss(self, eta):
        return np.mean(np.logaddexp(0, eta) - self.y * eta, axis=-1)

    def derivatives(self, eta):
        mu = special.expit(eta)
        return (self.y - mu) / len(self.y), mu * special.expit(-eta) / len(self.y)


class ScaledPseudoHuber:
    """A likelihood that the package lacks, whose scale is the mean absolute residual."""

    has_parameters, scale = True, 1.0

    def __init__(self, y):
        self.y = y

    def loss(self, eta):
        return np.hypot(self.scale, self.y - eta).mean(axis=-1)

    def derivatives(self, eta):
        root = np.hypot(self.scale, self.y - eta)
        return (self.y - eta) / root / len(self.y), self.scale**2 / root**3 / len(self.y)

    def retune(self, eta):
        before, self.scale = self.scale, np.abs(self.y - eta).mean()
        return abs(self.scale - before) > 1e-9


def unit_columns(rng, count, rows, correlation=0.5):
    columns = rng.normal(size=(count, rows)) * (1 - correlation) ** 0.5
    columns += rng.normal(size=rows) * correlation**0.5
    return columns / np.linalg.norm(columns, axis=1, keepdims=True)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([6, 30, 200]),
    groups=st.sampled_from([2, 12, 130]),
    largest=st.sampled_from([1, 3]),
    correlation=st.sampled_from([0, 0.5, 0.9999]),
    alpha=st.sampled_from([1.0, 0.5, 0.01]),
    logistic=st.booleans(),
    duplicate=st.booleans(),
)
def test_kkt_conditions_hold_along_the_path(
    seed, rows, groups, largest, correlation, alpha, logistic, duplicate
):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, largest + 1, groups)
    columns = unit_columns(rng, sizes.sum(), rows, correlation)
    if duplicate:
        columns[-1] = columns[0]
    y = 3 * columns[0] + rng.normal(size=rows) / rows**0.5
    weights = rng.choice([0.2, 1.0, 4.0], groups)
    if logistic:
        columns *= rows**0.5
        loss = GlmLoss(Logistic(y > 0), 0 * y)
    else:
        loss, weights[0] = SquaredError(y), 0
    penalty = Penalty(np.cumsum([0, *sizes]), alpha * weights, (1 - alpha) * weights, 1.0)
    lams = np.geomspace(3, 3e-4, 20)

    path, converged = PathSolver(columns, loss, penalty, np.zeros(len(columns))).solve(lams)

    assert converged.all()
    for lam, coef in zip(lams, path, strict=True):
        pull = columns @ loss.residuals(coef @ columns)
        pieces = (np.split(vector, penalty.starts[1:-1]) for vector in (coef, pull))
        for weight, beta, force in zip(lam * weights, *pieces, strict=True):
            if beta.any():
                slope = alpha * beta / np.linalg.norm(beta) + (1 - alpha) * beta
                assert np.abs(force - weight * slope).max() < 1e-7
            else:
                assert np.linalg.norm(force) < weight * alpha + 1e-7


@pytest.mark.parametrize("count", [5, 130])
def test_a_likelihoods_own_parameter_is_fitted_at_each_lambda(count):
    rng = np.random.default_rng(2)
    columns = unit_columns(rng, count, 80) * 80**0.5
    datafit = ScaledPseudoHuber(5 * columns[0] + rng.standard_t(2, 80))
    penalty = Penalty(np.arange(count + 1), np.ones(count), np.zeros(count), 1.0)
    lams = np.geomspace(0.5, 0.05, 10)

    solver = PathSolver(columns, GlmLoss(datafit, np.zeros(80)), penalty, np.zeros(count))
    path, converged = solver.solve(lams)

    assert converged.all()
    for lam, coef in zip(lams, path, strict=True):
        datafit.retune(coef @ columns)
        pull = columns @ datafit.derivatives(coef @ columns)[0]
        assert np.abs(pull).max() < lam + 1e-7
        assert pull[coef != 0] == pytest.approx(lam * np.sign(coef[coef != 0]), abs=1e-7)


@given(st.floats(0.01, 10), st.floats(0.01, 10), st.sampled_from([0.1, 0.5, 0.99, 1.0, 1.01, 2.5]))
def test_shrink_finds_the_global_minimum(target, weight, q):
    def objective(r):
        return (r - target) ** 2 / 2 + weight * r**q / q

    grid = np.linspace(0, target, 20_001)
    assert objective(shrink(target, weight, q)) <= objective(grid).min() + 1e-12


def test_updated_factor_is_that_of_the_remaining_columns():
    columns = unit_columns(np.random.default_rng(0), 6, 20)
    gram, R = columns @ columns.T, np.zeros((6, 6))
    for size in range(6):
        assert updated_cholesky.append(R, size, gram[size].copy(), 1e-12)
    updated_cholesky.remove(R, 6, 2)
    rest = np.delete(np.delete(gram, 2, 0), 2, 1)
    vector = np.ones(5)
    updated_cholesky.solve(R, 5, vector)
    assert rest @ vector == pytest.approx(np.ones(5))


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
@pytest.mark.parametrize("spread", [0, 3, 6.9])
@pytest.mark.parametrize("duplicate", [False, True])
def test_spectrum_solves_the_ridge_equations(shape, spread, duplicate):
    rng = np.random.default_rng(1)
    columns, y = unit_columns(rng, *shape), rng.normal(size=shape[1])
    weights = np.ones(shape[0])
    weights[:4] = 0, 0, 10.0**spread, 10.0**-spread
    if duplicate:
        columns[-1] = columns[-2]
    spectrum = Spectrum.of(columns, weights)
    (shrinkage,) = spectrum.shrinkage(np.array([0.3]))
    coef = (shrinkage * (spectrum.directions @ columns @ y)) @ spectrum.directions

    system = columns @ columns.T + np.diag(0.3 * weights)
    scale = np.diag(system) ** -0.5
    inverse = np.outer(scale, scale) * np.linalg.inv(np.outer(scale, scale) * system)
    assert coef == pytest.approx(inverse @ columns @ y, abs=1e-9)
    assert shrinkage.sum() == pytest.approx(np.trace(columns.T @ inverse @ columns))
