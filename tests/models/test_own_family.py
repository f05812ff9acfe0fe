"""A user's family or link gets its own answer, in every tool."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import lmsel
from lmsel import Family, Link, LmselError, binomial, glm

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["a", "b", "c"])
DATA["y"] = RNG.geometric(1 / (1 + np.exp(1 + 0.6 * DATA.a - 0.4 * DATA.b))) - 1
X = np.column_stack([np.ones(300), DATA[["a", "b", "c"]]])


class Geometric(Family):
    discrete = True

    def variance(self, mu):
        return mu + mu**2

    def unit_deviance(self, y, mu):
        return 2 * (special.xlogy(y, y / mu) - (y + 1) * np.log((1 + y) / (1 + mu)))

    def log_density(self, y, mu, dispersion):
        return y * np.log(mu) - (y + 1) * np.log1p(mu)


class Logit(Link):
    """The log-log link, under a name that must not mislead."""

    def apply(self, mu):
        return -np.log(-np.log(mu))

    def inverse(self, eta):
        return np.exp(-np.exp(-eta))

    def slope(self, eta, mu):
        return -mu * np.log(mu)


def minus_log_likelihood(beta):
    return -Geometric("log").log_density(DATA.y, np.exp(X @ beta), 1).sum()


def test_a_family_with_a_log_link_is_not_taken_for_poisson():
    fit = glm("y ~ .", DATA, Geometric("log"))
    direct = optimize.minimize(minus_log_likelihood, np.zeros(4), tol=1e-10)
    np.testing.assert_allclose(fit.coef, direct.x, atol=1e-6)
    assert lmsel.AIC(fit) == pytest.approx(2 * direct.fun + 8)
    assert np.abs(fit.coef - glm("y ~ .", DATA, "poisson").coef).max() > 0.01


def test_it_works_with_the_searches():
    family = Geometric("log")
    formulas = ["y ~ 1", *(f"y ~ {'+'.join(t)}" for t in ["a", "b", "c", "ab", "ac", "bc", "abc"])]
    best = min((glm(formula, DATA, family) for formula in formulas), key=lmsel.BIC)
    assert lmsel.step(glm("y ~ .", DATA, family), criterion="BIC").terms == best.terms
    assert lmsel.best_subset("y ~ .", DATA, family=family).terms == best.terms == ["a", "b"]
    fit = lmsel.lasso("y ~ .", DATA, family=family, lam=0.05, standardize=False)
    slope = optimize.approx_fprime(fit.coef.to_numpy(), minus_log_likelihood, 1e-7) / 300
    np.testing.assert_allclose(slope[:3], [0, -0.05, 0.05], atol=1e-5)
    assert lmsel.cv_glm(fit, K=3, loss="deviance", seed=1).estimate > fit.deviance / 300 * 0.9


def test_a_link_is_known_by_its_functions_and_not_its_name():
    data = DATA.assign(y=DATA.y > 2)
    ours = glm("y ~ .", data, binomial(Logit()))
    mirrored = glm("I(!y) ~ .", data, binomial("cloglog"))
    np.testing.assert_allclose([-ours.coef, ours.se], [mirrored.coef, mirrored.se], rtol=1e-7)


def test_separation_is_found_for_it():
    data = DATA.assign(g=np.where((DATA.y == 0) & (DATA.c > 0), "none", "some"))
    with pytest.warns(lmsel.LmselWarning, match="separation by g"):
        glm("y ~ a + g", data, Geometric("log"))


def test_functions_that_disagree_are_refused():
    class Careless(Geometric):
        def variance(self, mu):
            return mu

    with pytest.raises(LmselError, match="derivative of unit_deviance"):
        glm("y ~ a", DATA, Careless("log"))
