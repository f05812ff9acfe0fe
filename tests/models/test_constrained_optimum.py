"""Links that allow only some linear predictors, against a direct constrained optimiser."""

import warnings

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.special import xlogy

from lmsel import Gamma, binomial, gaussian, glm, inverse_gaussian, poisson

MARGIN = 1e-9


def log_binomial(rng):
    X = np.column_stack([np.ones(60), rng.uniform(size=(60, 2))])
    y = rng.binomial(1, np.exp(X @ [-1.6, 1.0, 0.55]))

    def deviance(eta):
        value = -2 * np.where(y, eta, np.log(-np.expm1(eta)))
        return value, -2 * np.where(y, 1, np.exp(eta) / np.expm1(eta))

    return binomial(link="log"), X, y, deviance, -1


def gamma_inverse(rng):
    X = np.column_stack([np.ones(40), rng.uniform(size=(40, 2))])
    y = rng.gamma(0.5, 2 / (X @ [0.05, 1, 1]))

    def deviance(eta):
        return 2 * (y * eta - 1 - np.log(y * eta)), 2 * (y - 1 / eta)

    return Gamma(link="inverse"), X, y, deviance, 1


def gamma_identity(rng):
    X = np.column_stack([np.ones(40), rng.uniform(size=(40, 2))])
    y = rng.gamma(0.5, 2 * (X @ [0.05, 1, 1]))

    def deviance(eta):
        return 2 * (y / eta - 1 - np.log(y / eta)), 2 * (eta - y) / eta**2

    return Gamma(link="identity"), X, y, deviance, 1


def poisson_identity(rng):
    X = np.column_stack([np.ones(40), rng.uniform(size=(40, 2))])
    y = rng.poisson(X @ [0.01, 2, 1])

    def deviance(eta):
        return 2 * (xlogy(y, y / eta) - y + eta), 2 * (1 - y / eta)

    return poisson(link="identity"), X, y, deviance, 1


def inverse_gaussian_inverse(rng):
    X = np.column_stack([np.ones(40), rng.uniform(size=(40, 2))])
    y = rng.wald(np.exp(X @ [-1, 2, 1]), 1)

    def deviance(eta):
        return (y * eta - 1) ** 2 / y, 2 * (y * eta - 1)

    return inverse_gaussian(link="inverse"), X, y, deviance, 1


def least_deviance(X, deviance, sign):
    """Minimise over the coefficients that give every linear predictor this sign."""

    def objective(coef):
        values, slopes = deviance(sign * np.maximum(sign * X @ coef, MARGIN))
        return values.mean(), slopes @ X / len(X)

    feasible = LinearConstraint(sign * X, lb=MARGIN)
    best = minimize(objective, [sign, 0, 0], jac=True, constraints=feasible, tol=1e-13)
    return best.fun * len(X)


@pytest.mark.parametrize("seed", range(50))
@pytest.mark.parametrize(
    "problem",
    [log_binomial, gamma_inverse, gamma_identity, poisson_identity, inverse_gaussian_inverse],
)
def test_fit_reaches_the_optimum_and_says_when_it_is_on_the_boundary(problem, seed):
    family, X, y, deviance, sign = problem(np.random.default_rng(seed))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = glm("y ~ u + v", {"y": y, "u": X[:, 1], "v": X[:, 2]}, family)

    slack = sign * X @ fit.coef.to_numpy()
    assert slack.min() > -1e-12
    assert fit.deviance == pytest.approx(deviance(sign * np.maximum(slack, 1e-300))[0].sum())
    assert fit.deviance <= least_deviance(X, deviance, sign) + 1e-6
    # A Gamma deviance is infinite on the boundary, so its optimum cannot lie there.
    assert fit.boundary == (family.name != "Gamma" and slack.min() < 1e-6)
    assert ["boundary" in str(warning.message) for warning in caught] == [True] * fit.boundary


@pytest.mark.parametrize("seed", range(20))
def test_gaussian_inverse_fit_is_not_trapped_behind_a_pole(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(40), rng.uniform(size=(40, 2))])
    y = rng.lognormal(X @ [-1, 2, -1])
    fit = glm("y ~ u + v", {"y": y, "u": X[:, 1], "v": X[:, 2]}, gaussian(link="inverse"))
    best = least_deviance(X, lambda eta: ((y - 1 / eta) ** 2, 2 * (y - 1 / eta) / eta**2), 1)
    assert fit.deviance <= best + 1e-6
