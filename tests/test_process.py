"""lmsel as a guest in a process: threads, the caller's settings, imports and the disk."""

import inspect
import pickle
import random
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import lmsel
from lmsel import LmselError, glm, lm
from tests.strategies import plain_frame

DATA = plain_frame(120)
TALL = plain_frame(40_000)  # more than one block, so that lmsel starts threads of its own

ON_A_FIT = [
    lambda fit: fit.summary().coefficients,
    lambda fit: fit.predict(DATA, interval="confidence"),
    lambda fit: lmsel.cv_glm(fit, K=4, seed=1).predictions,
    lambda fit: lmsel.step(fit).coef,
    lambda fit: lmsel.step(fit, "~ . + `a b` + o").coef,
    lambda fit: lmsel.update(fit, ". ~ . - x").coef,
    lambda fit: lmsel.drop1(fit),
    lambda fit: lmsel.cooks_distance(fit),
    lambda fit: lmsel.simulate(fit, seed=1),
]
ON_DATA = [
    lambda: lm("y ~ poly(x, 3) * g", TALL).coef,
    lambda: glm("k ~ x + g", TALL, "poisson").coef,
    lambda: lmsel.lasso("y ~ x + z + g", DATA, K=3, seed=1).coef,
    lambda: lmsel.best_subset("y ~ x + z + g + k", DATA).coef,
    lambda: lmsel.split(DATA[["x"]], seed=1)[0],
]


def at_once(tasks):
    """Start all tasks together, and switch between them as often as Python can."""
    barrier, interval = threading.Barrier(len(tasks)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(tasks)) as pool:
            return list(pool.map(lambda task: (barrier.wait(), task())[1], tasks))
    finally:
        sys.setswitchinterval(interval)


def assert_same(results, expected):
    for result, alone in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, alone, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_threads_share_one_fit(family):
    def fresh():
        return glm("k ~ x + poly(z, 2) + g", DATA, family)

    shared = fresh()
    results = at_once([lambda use=use: use(shared) for use in ON_A_FIT * 2])
    assert_same(results, [use(fresh()) for use in ON_A_FIT] * 2)


def test_threads_share_one_frame():
    assert_same(at_once(ON_DATA * 2), [task() for task in ON_DATA] * 2)


def process_state():
    return (
        [(pool["filepath"], pool["num_threads"]) for pool in threadpool_info()],
        np.geterr(),
        np.get_printoptions(),
        pickle.dumps((np.random.get_state(), random.getstate())),  # noqa: NPY002
        list(warnings.filters),
        threading.active_count(),
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_the_callers_settings_are_left_alone(threads):
    def refused():
        with pytest.raises(LmselError):
            lm("y ~ log(0 * z)", TALL)

    tasks = [*ON_DATA, refused, lambda: lmsel.cv_glm(lm("y ~ x", DATA), K=3)]
    for task in tasks:  # first uses import libraries, which add filters and thread pools
        task()
    with threadpool_limits(threads), np.errstate(divide="raise", over="raise", invalid="raise"):
        before = process_state()
        for task in tasks:
            task()
        at_once(tasks)
        assert process_state() == before


def test_kernels_run_where_no_cache_can_be_written():
    from lmsel.numerics.penalised.compiled import kernel

    scope = {}
    exec("def twice(x): return 2 * x", scope)  # with no file, Numba finds no folder for it either
    assert kernel(scope["twice"])(2) == 4


def test_everyday_calls_import_nothing_heavy():
    script = """
import sys
from lmsel import cv_glm, datasets, glm, lm, step

for fit in (
    lm("y ~ poly(bmi, 2) + factor(sex) + age", datasets.load("diabetes")),
    glm("r ~ .", datasets.load("nodal").drop(columns="m", errors="ignore"), "binomial"),
):
    print(fit.summary(), step(fit).summary(), cv_glm(fit), cv_glm(step(fit), K=3), file=sys.stderr)
print(*{"numba", "matplotlib", "scipy.stats", "sklearn", "dask", "joblib"} & set(sys.modules))
"""
    root = Path(lmsel.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert (run.returncode, run.stdout.strip()) == (0, ""), run.stderr


@pytest.mark.parametrize("name", [n for n in lmsel.__all__ if inspect.isfunction(vars(lmsel)[n])])
def test_help_can_evaluate_the_annotations(name):
    assert inspect.signature(getattr(lmsel, name)).parameters
