"""What is asked of a fit. Each time includes the fit, since both sides defer some of its work."""

import io
from functools import partial

import numpy as np

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close, yardstick
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Python, R


def on_each_shape(name, ours, code, package=None, *, family="gaussian", shapes=None, **options):
    """Give a job for each shape of input, in which both sides see `fit` (of ``y ~ .``) and `d`."""
    if family == "gaussian":
        fit, r_fit = (lambda d: lmsel.lm("y ~ .", d)), "lm(y ~ ., d)"
    else:
        fit, r_fit = (lambda d: lmsel.glm("y ~ .", d, family)), f"glm(y ~ ., {family}, d)"
        options = {"check": close(1e-4)} | options
    return [
        Speed(
            f"{name}/{shape}",
            data,
            lambda d, **given: ours(fit(d), d, **given),
            [R(f"fit <- {r_fit}; {code}", package)],
            **options,
        )
        for shape, data in inputs.shapes(family).items()
        if shapes is None or shape in shapes
    ]


def call_each(names):
    """Give both sides of a job that calls these functions on the fit."""
    return (
        lambda fit, _: tuple(getattr(lmsel, name)(fit) for name in names.split()),
        f"list({', '.join(name.replace('_', '.') + '(fit)' for name in names.split())})",
    )


def printed_summary(fit, _):
    summary = lmsel.summary(fit)
    str(summary)
    return summary.coefficients


def drawn_diagnostics(fit, _):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    fit.plot()
    plt.savefig(io.BytesIO(), format="png")
    plt.close()


def predict_job(name, data, rows, formula="y ~ ."):
    """Time prediction alone, for the first `rows` rows, from a fit to the first 2,000."""
    return Speed(
        f"predict/{name}",
        data,
        Python(
            "lmsel",
            lambda made: lmsel.predict(*made),
            setup=lambda d: (lmsel.lm(formula, d.head(2000)), d.head(rows)),
        ),
        [
            R(
                "predict(fit, new)",
                setup=f"fit <- lm({formula}, head(d, 2000)); new <- d[1:{rows}, ]",
            )
        ],
    )


SUMMARY = (printed_summary, "s <- summary(fit); capture.output(print(s)); coef(s)")
DROP1 = (lambda fit, _: lmsel.drop1(fit)["AIC"], "drop1(fit)$AIC")
CONFINT = call_each("confint")
INFLUENCE = call_each("hatvalues rstandard rstudent cooks_distance dffits")
logistic = partial(on_each_shape, family="binomial")

JOBS = [
    *on_each_shape("accessors", *call_each("coef fitted residuals vcov logLik deviance nobs")),
    *on_each_shape("summary", *SUMMARY),
    *on_each_shape("confint", *CONFINT),
    *on_each_shape("anova", lambda fit, _: lmsel.anova(fit)["Sum Sq"], "anova(fit)$`Sum Sq`"),
    *on_each_shape("drop1", *DROP1),
    *on_each_shape(
        "add1",
        lambda fit, _: lmsel.add1(fit, "~ . + x1:.")["AIC"],
        "add1(fit, ~ . + x1:.)$AIC",
    ),
    *on_each_shape(
        "update",
        lambda fit, _: lmsel.update(fit, ". ~ . - x1").coef,
        "coef(update(fit, . ~ . - x1))",
    ),
    *on_each_shape("influence", *INFLUENCE),
    *on_each_shape("dfbetas", *call_each("dfbetas")),
    *on_each_shape(
        "vif",
        lambda fit, _: np.column_stack([lmsel.vif(fit)])[:, 0],
        "as.matrix(vif(fit))[, 1]",
        "car",
    ),
    *on_each_shape(
        "robust-vcov",
        lambda fit, _: lmsel.vcov(fit, type="HC3"),
        "vcovHC(fit, 'HC3')",
        "sandwich",
    ),
    *on_each_shape(
        "simulate",
        lambda fit, _: lmsel.simulate(fit, nsim=20, seed=1).to_numpy().std(),
        "sd(as.matrix(simulate(fit, 20, seed = 1)))",
        check=close(0.05),  # The draws differ, so only their spread can agree.
    ),
    *on_each_shape(
        "hat_matrix",
        lambda fit, _: fit.hat_matrix(),
        "tcrossprod(qr.Q(fit$qr))",
        shapes=["small", "wide"],
    ),
    *on_each_shape(
        "plot",
        drawn_diagnostics,
        "png(tempfile(), 900, 700); par(mfrow = c(2, 2)); plot(fit); dev.off()",
        shapes=["small", "tall"],
        check=yardstick,
    ),
    Speed(
        "alias/factors",
        inputs.shapes()["factors"],
        lambda d: lmsel.alias(lmsel.lm("y ~ . + I(x1 + 2 * x2)", d)),
        [R("unclass(alias(lm(y ~ . + I(x1 + 2 * x2), d))$Complete)")],
    ),
    *on_each_shape(
        "predict-interval",
        lambda fit, d: fit.predict(d, interval="prediction"),
        "predict(fit, d, interval = 'prediction')",
    ),
    predict_job("one-row", inputs.shapes()["small"], 1),
    predict_job("one-row-wide", inputs.shapes()["wide"], 1),
    predict_job("one-row-factors", inputs.shapes()["factors"], 1),
    predict_job("one-row-smooth", inputs.shapes()["small"], 1, "y ~ poly(x1, 4) + ns(x2, df = 4)"),
    predict_job("million-rows", partial(inputs.numeric, 10**6, 10), 10**6),
    predict_job("million-rows-text", partial(inputs.factors, 10**6, 3, 5, dtype="str"), 10**6),
    *logistic("glm-summary", *SUMMARY, shapes=["small", "factors"]),
    *logistic("glm-confint", *CONFINT, shapes=["small"], check=close(1e-3)),
    *logistic("glm-drop1", *DROP1, shapes=["small", "factors"]),
    *logistic("glm-influence", *INFLUENCE, shapes=["small", "tall"]),
    *logistic(
        "glm-anova",
        lambda fit, _: lmsel.anova(fit)["Resid. Dev"],
        "anova(fit)$`Resid. Dev`",
        shapes=["small", "factors"],
    ),
    *logistic(
        "glm-predict",
        lambda fit, d: fit.predict(d, type="response", se_fit=True),
        "with(predict(fit, d, type = 'response', se.fit = TRUE), cbind(fit, se.fit))",
        shapes=["small", "tall"],
    ),
]
