"""Formulas, lm and glm."""

from functools import partial

import numpy as np

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Isolated, Python, R

SMOOTH = "y ~ poly(x1, 5) + bs(x2, df = 6) + ns(x3, df = 4) + cut(x4, 5) + I(x5^2) * log(abs(x6))"
FAMILIES = {
    "poisson": ("poisson", "log"),
    "quasipoisson": ("poisson", "log"),
    "Gamma": ("Gamma", "log"),
    "inverse_gaussian": ("Gamma", "log"),
    "binomial": ("binomial", "probit"),
    "quasibinomial": ("binomial", "logit"),
}
# R stops iterating early, and takes its standard errors from the iteration before the last.
ITERATED = close(1e-4)


def estimates(fit):
    return fit.coef, fit.se


def r_estimates(fit):
    return R(f"fit <- {fit}; list(coef(fit), sqrt(diag(vcov(fit))))")


def lm_job(name, data, formula="y ~ .", others=()):
    peers = [r_estimates(f"lm({formula}, d)"), *others]
    return Speed(f"lm/{name}", data, lambda d: estimates(lmsel.lm(formula, d)), peers)


def glm_job(name, data, family="binomial", link="logit", others=()):
    return Speed(
        f"glm/{name}",
        data,
        lambda d: estimates(lmsel.glm("y ~ .", d, getattr(lmsel, family)(link=link))),
        [r_estimates(f"glm(y ~ ., {family.replace('_', '.')}('{link}'), d)"), *others],
        check=ITERATED,
    )


def coefficients(estimator, d):
    estimator.fit(d.drop(columns="y"), d["y"])
    return np.append(estimator.intercept_, estimator.coef_)


def glum(family):
    check = close(1e-2 if family == "binomial" else 1e-6)
    return Isolated("glum", "3.14", {"family": family}, check=check)


def sklearn_ols(d):
    from sklearn.linear_model import LinearRegression

    return coefficients(LinearRegression(), d)


def sklearn_logistic(d):
    from sklearn.linear_model import LogisticRegression

    return coefficients(LogisticRegression(alpha=0), d)


def statsmodels_ols(d):
    from statsmodels.formula.api import ols

    fit = ols("y ~ bmi + map", d).fit()
    return fit.params, fit.bse


JOBS = [
    lm_job("442x3", inputs.diabetes, "y ~ bmi + map", [Python("statsmodels", statsmodels_ols)]),
    Speed(
        "lm/442x3-unseen-formula",
        inputs.diabetes,
        lambda d: estimates(lmsel.lm(inputs.unseen("y ~ bmi + map"), d)),
        [r_estimates("lm(y ~ bmi + map, d)")],
    ),
    lm_job(
        "1000000x50",
        partial(inputs.numeric, 1_000_000, 50),
        others=[glum("normal"), Python("sklearn", sklearn_ols)],
    ),
    glm_job(
        "1000000x50",
        partial(inputs.numeric, 1_000_000, 50, family="binomial"),
        others=[glum("binomial"), Python("sklearn", sklearn_logistic, check=close(1e-2))],
    ),
    *(lm_job(shape, data) for shape, data in inputs.shapes().items()),
    lm_job("2500x1000", partial(inputs.numeric, 2_500, 1_000)),
    lm_job("text", partial(inputs.factors, 100_000, 4, 5, dtype="str")),
    lm_job("missing", inputs.with_gaps),
    lm_job("penguins", inputs.penguins, "body_mass_g ~ species * sex + bill_length_mm"),
    lm_job("many-levels", partial(inputs.factors, 10_000, 1, 300)),
    lm_job("interactions", inputs.shapes()["factors"], "y ~ g1 * g2 + g3 * x1 + g4 / x2"),
    lm_job("smooth-small", inputs.shapes()["small"], SMOOTH),
    lm_job("smooth-tall", inputs.shapes()["tall"], SMOOTH),
    Speed(
        "lm/weights-offset",
        inputs.shapes()["tall"],
        lambda d: estimates(lmsel.lm("y ~ . + offset(x2)", d, weights=np.exp(d["x1"]))),
        [r_estimates("lm(y ~ . + offset(x2), d, weights = exp(x1))")],
    ),
    *(glm_job(shape, data) for shape, data in inputs.shapes("binomial").items()),
    glm_job("missing", partial(inputs.with_gaps, "binomial")),
    *(
        glm_job(f"{family}-{link}", inputs.shapes(response)["factors"], family, link)
        for family, (response, link) in FAMILIES.items()
    ),
    *(
        Speed(
            f"model_matrix/{shape}",
            data,
            lambda d: lmsel.model_matrix("y ~ .", d),
            [R("model.matrix(y ~ ., d)")],
        )
        for shape, data in inputs.shapes().items()
    ),
    *(
        Speed(
            f"poly/{shape}",
            inputs.shapes()[shape],
            lambda d: lmsel.poly(d["x1"], 10),
            [R("poly(d$x1, 10)")],
        )
        for shape in ("small", "tall")
    ),
    Speed(
        "lagrange/12-points",
        lambda: inputs.yesterday().head(12),
        lambda d: lmsel.lagrange(d["x"], d["y.yesterday"])(np.linspace(0.5, 1.4, 1000)),
        [R("predict(lm(y.yesterday ~ poly(x, 11), d), list(x = seq(0.5, 1.4, length = 1000)))")],
    ),
]
