"""Stepwise search. Two searches agree when the criterion is the same after every move."""

from functools import partial

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import close, yardstick
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Python, R

FORWARD = "step(lm(y ~ 1, d), reformulate(names(d)[-1]), direction = 'forward', trace = 0{})"


def moves(chosen):
    return chosen.path.table["AIC"], chosen.as_searched.coef


def r_moves(search):
    return R(f"chosen <- {search}; list(chosen$anova$AIC, coef(chosen))")


def forward(d, **options):
    return lmsel.step(lmsel.lm("y ~ 1", d), "~ .", direction="forward", **options)


def backward_job(name, data, formula="y ~ .", target=2):
    return Speed(
        f"step/backward-{name}",
        data,
        lambda d: moves(lmsel.step(lmsel.lm(formula, d))),
        [r_moves(f"step(lm({formula}, d), trace = 0)")],
        target=target,
    )


def logistic_job(name, data, target=2):
    return Speed(
        f"step/logistic-{name}",
        data,
        lambda d: moves(lmsel.step(lmsel.glm("y ~ .", d, "binomial"))),
        [r_moves("step(glm(y ~ ., binomial, d), trace = 0)")],
        check=close(1e-5),
        target=target,
    )


def selective_job(name, data, formula="y ~ ."):
    """Time a search and all its intervals against a hundred searches."""

    def start(d):
        return lmsel.lm(formula, d)

    def searches(fit):
        return [lmsel.step(fit).deviance for _ in range(100)]

    ours = Python("lmsel", lambda fit: lmsel.confint(lmsel.step(fit)), setup=start)
    peer = Python("100 searches", searches, setup=start, needs="lmsel")
    return Speed(f"confint/selective-{name}", data, ours, [peer], check=yardstick, target=1)


def confirmed(d):
    return lmsel.confirm(forward(d.iloc[::2]), d.iloc[1::2]).summary().coefficients


JOBS = [
    backward_job("diabetes64", inputs.diabetes64, target=100),
    backward_job("ames", inputs.ames, "log(SalePrice) ~ .", target=100),
    logistic_job("spam", inputs.spam, target=100),
    Speed(
        "step/forward-path-10000x500",
        partial(inputs.numeric, 10_000, 500),
        lambda d: forward(d, k=0).path.table["Resid. Dev"],
        [
            R(
                "regsubsets(as.matrix(d[-1]), d$y, nvmax = 500, method = 'forward')$ress",
                "leaps",
            )
        ],
        target=3,
    ),
    *(backward_job(shape, inputs.shapes()[shape]) for shape in ("small", "tall", "factors")),
    *(logistic_job(shape, inputs.shapes("binomial")[shape]) for shape in ("small", "factors")),
    Speed(
        "step/forward-wide",
        inputs.shapes()["wide"],
        lambda d: moves(forward(d)),
        [r_moves(FORWARD.format(""))],
    ),
    Speed(
        "step/2000-candidates",
        partial(inputs.numeric, 400, 2_000, true=5),
        lambda d: moves(forward(d, steps=5)),
        [r_moves(FORWARD.format(", steps = 5"))],
    ),
    Speed(
        "step/both-ways-interactions",
        inputs.diabetes,
        lambda d: moves(lmsel.step(lmsel.lm("y ~ .", d), "~ .^2", criterion="BIC")),
        [r_moves("step(lm(y ~ ., d), ~ .^2, k = log(nrow(d)), trace = 0)")],
    ),
    Speed(
        "step/factor-interactions",
        partial(inputs.factors, 2_000, 6, 4),
        lambda d: moves(lmsel.step(lmsel.lm("y ~ .", d), "~ .^2")),
        [r_moves("step(lm(y ~ ., d), ~ .^2, trace = 0)")],
    ),
    Speed(
        "step/missing",
        inputs.with_gaps,
        lambda d: moves(lmsel.step(lmsel.lm("y ~ .", d))),
        [r_moves("step(lm(y ~ ., na.omit(d)), trace = 0)")],
    ),
    Speed(
        "cv_step/diabetes64",
        inputs.diabetes64,
        lambda d: lmsel.cv_step(lmsel.lm("y ~ 1", d), "~ .", K=10, seed=1).coef,
        [r_moves(FORWARD.format(""))],
        check=yardstick,
    ),
    Speed(
        "cv_glm/of-a-search",
        inputs.diabetes,
        lambda d, folds: lmsel.cv_glm(forward(d), folds=folds).estimate,
        [
            R(f"""all <- d
            sum(sapply(1:10, function(fold) {{
              d <- all[folds != fold, ]; test <- all[folds == fold, ]
              sum((test$y - predict({FORWARD.format("")}, test))^2)
            }})) / nrow(all)""")
        ],
        given={"folds": inputs.ten_folds},
    ),
    selective_job("diabetes64", inputs.diabetes64),
    selective_job("ames", inputs.ames, "log(SalePrice) ~ ."),
    Speed(
        "confirm/diabetes",
        inputs.diabetes,
        confirmed,
        [
            R(f"""other <- d[c(FALSE, TRUE), ]; d <- d[c(TRUE, FALSE), ]
            coef(summary(lm(formula({FORWARD.format("")}), other)))""")
        ],
    ),
    Speed(
        "stability/small",
        inputs.shapes()["small"],
        lambda d: lmsel.stability(forward(d), B=100, seed=1).inclusion[d.columns[1:]],
        [
            R(f"""all <- d; set.seed(1)
            rowMeans(replicate(100, {{
              d <- all[sample(nrow(all), replace = TRUE), ]
              names(d)[-1] %in% labels(terms({FORWARD.format("")}))
            }}))""")
        ],
        check=close(0.25),  # The resamples differ: this is 3.5 standard errors of the difference.
    ),
]
