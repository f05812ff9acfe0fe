"""Criteria and resampling. Where R has no function, its side is what an R user would write."""

import subprocess

import numpy as np

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close, yardstick
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import R, rscript
from benchmarks.jobs.generics import call_each, on_each_shape

SIZES = "n <- nobs(fit); p <- fit$rank; e <- resid(fit); rss <- sum(e^2)"
DEGREES = range(1, 15)


def boot_folds(d):
    """Give the ten folds that boot draws after ``set.seed(1)``, since it takes no others."""
    code = f"set.seed(1); cat(sample(rep(1:10, ceiling({len(d)} / 10)), {len(d)}))"
    return np.array(subprocess.check_output([rscript(), "-e", code]).split(), int)


def ten_fold_job(name, data, family, target=2):
    def ours(d, folds):
        fit = lmsel.lm("y ~ .", d) if family == "gaussian" else lmsel.glm("y ~ .", d, family)
        return np.array(lmsel.cv_glm(fit, folds=folds).delta)

    return Speed(
        f"cv_glm/10-fold-{name}",
        data,
        ours,
        [R(f"set.seed(1); cv.glm(d, glm(y ~ ., {family}, d), K = 10)$delta", "boot")],
        given={"folds": boot_folds},
        check=close(1e-7 if family == "gaussian" else 1e-5),
        target=target,
    )


def compare_degrees(d):
    fits = [lmsel.lm(f"cholesterol.decrease ~ poly(compliance, {k})", d) for k in DEGREES]
    return lmsel.compare(fits, criteria=["AIC", "BIC", "LOOCV"]).table[["AIC", "BIC", "LOOCV"]]


def decomposition(d):
    parts = lmsel.bias_variance(lmsel.lm("y.yesterday ~ poly(x, 5)", d), d["f"], sigma=0.01)
    return parts.bias2, parts.variance


JOBS = [
    Speed(
        "cv_glm/leave-one-out-diabetes64",
        inputs.diabetes64,
        lambda d: np.array(lmsel.cv_glm(lmsel.lm("y ~ .", d)).delta),
        [R("cv.glm(d, glm(y ~ ., data = d))$delta", "boot")],
        target=1000,
    ),
    Speed(
        "cv_glm/leave-one-out-nodal",
        inputs.nodal,
        lambda d: np.array(lmsel.cv_glm(lmsel.glm("r ~ .", d, "binomial")).delta),
        [R("cv.glm(d, glm(r ~ ., binomial, d))$delta", "boot")],
        check=close(1e-5),
    ),
    ten_fold_job("spam", inputs.spam, "binomial", target=15),
    *(ten_fold_job(shape, data, "gaussian") for shape, data in inputs.shapes().items()),
    *(
        ten_fold_job(f"logistic-{shape}", inputs.shapes("binomial")[shape], "binomial")
        for shape in ("small", "factors")
    ),
    Speed(
        "nested_cv/diabetes",
        inputs.diabetes,
        lambda d: lmsel.nested_cv(lmsel.lm("y ~ .", d), K=10, repeats=50, seed=1).interval,
        [R("cv.glm(d, glm(y ~ ., data = d))$delta", "boot")],
        check=yardstick,
        target=1,
    ),
    *on_each_shape("criteria", *call_each("AIC BIC extractAIC")),
    *on_each_shape(
        "closed-forms",
        call_each("LOOCV GCV AICc Cp optimism RCp")[0],
        f"""{SIZES}; optimism <- 2 * sigma(fit)^2 * p / n
        list(mean((e / (1 - hatvalues(fit)))^2), rss / n / (1 - p / n)^2,
             AIC(fit) + 2 * (p + 1) * (p + 2) / (n - p - 2), rss / n + optimism, optimism,
             rss * (n - 1) / (n - p) / (n - p - 1))""",
    ),
    *on_each_shape(
        "holdout",
        lambda fit, d: tuple(
            f(fit, d, check_overlap=False) for f in (lmsel.holdout_error, lmsel.OSR2)
        ),
        """error <- function() mean((d$y - predict(fit, d))^2)
        list(error(), 1 - error() / mean((d$y - mean(fit$model$y))^2))""",
    ),
    Speed(
        "compare/cholesterol",
        inputs.cholesterol,
        compare_degrees,
        [
            R(f"""t(sapply(1:{len(DEGREES)}, function(k) {{
              fit <- lm(cholesterol.decrease ~ poly(compliance, k), d)
              c(AIC(fit), BIC(fit), mean((resid(fit) / (1 - hatvalues(fit)))^2))
            }}))""")
        ],
    ),
    Speed(
        "bias_variance/yesterday",
        inputs.yesterday,
        decomposition,
        [
            R("""fit <- lm(y.yesterday ~ poly(x, 5), d)
            list(mean(qr.resid(fit$qr, d$f)^2), 0.01^2 * mean(hatvalues(fit)))""")
        ],
    ),
    Speed(
        "bayes_rate/tall",
        lambda: inputs.shapes()["tall"]().rank(pct=True),
        lambda d: lmsel.bayes_rate(d["x1"]),
        [R("mean(pmin(d$x1, 1 - d$x1))")],
    ),
    *(
        Speed(
            f"split/{shape}",
            data,
            lambda d: [len(part) for part in lmsel.split(d, seed=1)],
            [R("sapply(split(d, sample(rep(1:3, nrow(d) * c(3, 1, 1) / 5))), nrow)")],
        )
        for shape, data in inputs.shapes().items()
    ),
]
