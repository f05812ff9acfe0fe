"""Peak memory, and growth of the time, at the usual size and at ten times that."""

from functools import partial

import lmsel
from benchmarks import inputs
from benchmarks.harness.job import Growth, Memory


def logistic(d):
    return lmsel.glm("y ~ .", d, "binomial")


WORK = {
    "lm": ("gaussian", lambda d: lmsel.lm("y ~ .", d).se),
    "step": ("gaussian", lambda d: lmsel.step(lmsel.lm("y ~ .", d)).se),
    "cv_glm": ("gaussian", lambda d: lmsel.cv_glm(lmsel.lm("y ~ .", d), K=10, seed=1).delta),
    "leave-one-out": ("gaussian", lambda d: lmsel.cv_glm(lmsel.lm("y ~ .", d)).delta),
    "glm": ("binomial", lambda d: logistic(d).se),
    "logistic-step": ("binomial", lambda d: lmsel.step(logistic(d), steps=2).se),
    "logistic-cv_glm": ("binomial", lambda d: lmsel.cv_glm(logistic(d), K=10, seed=1).delta),
}
HUGE = ("lm", "step", "cv_glm", "glm")  # At 10,000,000 rows these need 10 GB of memory.


def by_rows(family):
    return partial(inputs.numeric, columns=50, family=family)


def written_out(d):
    return lmsel.model_matrix(inputs.unseen("y ~ " + " + ".join(d.columns[1:])), d)


def crossed(d):
    return lmsel.model_matrix(inputs.unseen("y ~ x1 * ."), d)


JOBS = [
    *(
        job
        for name, (family, run) in WORK.items()
        for rows in ([100_000, 1_000_000] if name in HUGE else [100_000])
        for job in (
            Memory(f"memory/{name}-{10 * rows}x50", partial(by_rows(family), 10 * rows), run),
            Growth(f"growth/{name}-{10 * rows}x50", by_rows(family), rows, run),
        )
    ),
    Growth("growth/10000-terms-written-out", partial(inputs.numeric, 20), 1_000, written_out),
    Growth("growth/100000-terms-written-out", partial(inputs.numeric, 20), 10_000, written_out),
    Growth("growth/20000-terms-crossed", partial(inputs.numeric, 20), 1_000, crossed),
]
