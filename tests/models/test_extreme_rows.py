"""A converged fit is at the optimum, whatever the scale of one row."""

import mpmath
import numpy as np
import pandas as pd
import pytest

from lmsel import LmselWarning, binomial, glm

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=120), "z": RNG.normal(size=120), "w": 1.0, "o": 0.0})
DATA["y"] = (RNG.logistic(size=120) < 2.5 * DATA.x + DATA.z) * 1.0
DATA["count"] = RNG.poisson(np.exp(1 + 0.5 * DATA.x)) * 1.0


def first_row(**values):
    data = DATA.copy()
    data.loc[0, list(values)] = list(values.values())
    return data


def newton_step(fit, data, response, mean, variance):
    """Give what one exact Newton step would add to each coefficient, relative to its size."""
    with mpmath.workdps(120):
        X = mpmath.matrix(np.column_stack([np.ones(len(data)), data.x, data.z]).tolist())
        eta = X * mpmath.matrix(fit.coef.tolist()) + mpmath.matrix(data.o.tolist())
        score, hessian = mpmath.zeros(3, 1), mpmath.zeros(3)
        for i, (y, weight) in enumerate(zip(data[response], data.w, strict=True)):
            row, mu = X[i, :].T, mean(eta[i])
            score += weight * (y - mu) * row
            hessian += weight * variance(mu) * row * row.T
        return np.array([float(part) for part in hessian**-1 * score]) / fit.coef.to_numpy()


@pytest.mark.parametrize("size", [1e6, 1e11, 1e20, 1e40])
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_huge_x_that_agrees_with_the_rest_changes_nothing(link, size):
    fit, rest = (glm("y ~ x + z", d, binomial(link)) for d in (first_row(x=size, y=1), DATA[1:]))
    assert fit.converged
    np.testing.assert_allclose([fit.coef, fit.se], [rest.coef, rest.se], rtol=1e-8)


def test_so_does_a_count_of_zero():
    fit, rest = (
        glm("count ~ x + z", d, "poisson") for d in (first_row(x=-1e11, count=0), DATA[1:])
    )
    np.testing.assert_allclose(fit.coef, rest.coef, rtol=1e-8)


@pytest.mark.parametrize(
    "data",
    [
        first_row(x=1e11, y=0, count=0),
        first_row(w=1e14),
        first_row(w=1e20),
        first_row(w=1e20, count=0),
        DATA.assign(o=RNG.uniform(0, 1000, 120)),
        DATA.assign(o=RNG.uniform(-1000, 1000, 120)),
    ],
)
@pytest.mark.parametrize(
    ("family", "response", "mean", "variance"),
    [
        ("binomial", "y", lambda eta: 1 / (1 + mpmath.exp(-eta)), lambda mu: mu * (1 - mu)),
        ("poisson", "count", mpmath.exp, lambda mu: mu),
    ],
)
def test_the_score_equations_hold_in_exact_arithmetic(data, family, response, mean, variance):
    fit = glm(f"{response} ~ x + z + offset(o)", data, family, weights="w")
    assert fit.converged
    assert np.abs(newton_step(fit, data, response, mean, variance)).max() < 1e-7


def test_separation_among_many_well_fitted_rows_ends_promptly():
    random = np.random.default_rng(0)
    x, z = random.exponential(size=(2, 2000)) ** 2
    y = random.random(2000) < 1 / (1 + np.exp(2 - 2 * x + z))
    rare = np.where(~y & (np.arange(2000) % 20 == 0), np.exp(2 * random.normal(size=2000)), 0)
    with pytest.warns(LmselWarning, match="[Ss]eparat"):
        fit = glm("y ~ x + z + rare", {"y": y, "x": x, "z": z, "rare": rare}, "binomial")
    assert fit.converged
    assert fit.iterations < 40
