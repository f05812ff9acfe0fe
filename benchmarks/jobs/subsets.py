"""Exact best subsets, beside leaps."""

from functools import partial

import numpy as np

import lmsel
from benchmarks import inputs
from benchmarks.harness.checks import Disagreement
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import R

LEAPS = "regsubsets(y ~ ., {}, nvmax = 99, really.big = TRUE)$ress"


def rss_by_size(d):
    table = lmsel.regsubsets("y ~ .", d, time_limit=np.inf).table
    return table["rss"][table["size"] > 0]


def all_sizes_job(name, data, target=2):
    return Speed(
        f"regsubsets/{name}",
        data,
        rss_by_size,
        [R(LEAPS.format("d") + "[-1]", "leaps")],
        target=target,
    )


def whole_terms(d):
    path = lmsel.regsubsets("y ~ .", d, time_limit=np.inf)
    fits = [path.model(row) for row in path.table.index]
    return [fit.rank for fit in fits], [fit.deviance for fit in fits]


def within_leaps_bound(ours, theirs, _):
    """leaps splits factors, so its RSS is a lower bound at each size, and met by the full model."""
    (ranks, rss), (bound,) = ours, theirs
    if (rss < bound[ranks.astype(int) - 1] * (1 - 1e-9)).any():
        raise Disagreement("an RSS is below the least that leaps finds")
    if not np.isclose(rss.min(), bound[-1], rtol=1e-9):
        raise Disagreement("the full models differ")


def proved_bic(d):
    fit = lmsel.best_subset("y ~ .", d, criterion="BIC", time_limit=np.inf)
    return fit.optimal, fit.rank, fit.deviance


def no_worse_bic(ours, theirs, d):
    """The optimum must be proved, and at least as good as any model that leaps found."""
    (optimal, rank, rss), (by_size,), n = ours, theirs, len(d)
    best = (n * np.log(by_size) + np.log(n) * np.arange(1, len(by_size) + 1)).min()
    if not (optimal and n * np.log(rss) + np.log(n) * rank <= best + 1e-6):
        raise Disagreement("the optimum is unproved, or leaps found a better model")


JOBS = [
    all_sizes_job("diabetes40", inputs.diabetes40, target=250),
    Speed(
        "best_subset/diabetes64-against-40-columns",
        inputs.diabetes64,
        proved_bic,
        [R(LEAPS.format("d[1:41]"), "leaps")],
        check=no_worse_bic,
    ),
    all_sizes_job("small", inputs.diabetes),
    all_sizes_job("tall", inputs.shapes()["tall"]),
    all_sizes_job("weak-signal", partial(inputs.numeric, 500, 37, effect=0.15)),
    all_sizes_job("no-signal", partial(inputs.numeric, 500, 37, true=0)),
    all_sizes_job("strong-correlation", partial(inputs.numeric, 500, 37, correlation=0.99)),
    all_sizes_job("two-level-factors", partial(inputs.factors, 500, 42, 2)),
    Speed(
        "regsubsets/whole-factors",
        partial(inputs.factors, 500, 14, 4),
        whole_terms,
        [R(LEAPS.format("d"), "leaps")],
        check=within_leaps_bound,
    ),
    Speed(
        "best_subset/small",
        inputs.diabetes,
        proved_bic,
        [R(LEAPS.format("d"), "leaps")],
        check=no_worse_bic,
    ),
    Speed(
        "best_subset/logistic",
        partial(inputs.numeric, 300, 8, true=4, family="binomial"),
        lambda d: lmsel.BIC(lmsel.best_subset("y ~ .", d, family="binomial")),
        [
            R("""X <- model.matrix(y ~ ., d)
            min(apply(expand.grid(c(TRUE, rep(list(c(FALSE, TRUE)), 8))), 1, function(keep) {
              fit <- glm.fit(X[, keep, drop = FALSE], d$y, family = binomial())
              fit$deviance + log(nrow(d)) * sum(keep)
            }))""")
        ],
    ),
]
