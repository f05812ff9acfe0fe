"""Families with a parameter of their own."""

from functools import partial

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import R
from benchmarks.jobs.fitting import ITERATED
from benchmarks.jobs.stepwise import moves

counts = partial(inputs.numeric, true=10, family="negative_binomial")


def estimates(fit):
    return fit.coef, fit.se, [fit.theta, fit.theta_se]


JOBS = [
    Speed(
        "glm_nb/200000x30",
        partial(counts, 200_000, 30),
        lambda d: estimates(lmsel.glm_nb("y ~ .", d)),
        [
            R(
                """fit <- glm.nb(y ~ ., d)
                list(coef(fit), sqrt(diag(vcov(fit))), c(fit$theta, fit$SE.theta))""",
                "MASS",
            )
        ],
        check=ITERATED,
        target=10,
    ),
    Speed(
        "step/negative-binomial",
        partial(counts, 3_000, 25),
        lambda d: moves(lmsel.step(lmsel.glm_nb("y ~ .", d))),
        [
            R(
                """chosen <- stepAIC(glm.nb(y ~ ., d), trace = 0)
                list(chosen$anova$AIC, coef(chosen))""",
                "MASS",
            )
        ],
        check=close(1e-5),
        target=100,
    ),
]
