"""lmsel as a guest in a process: threads, the caller's settings, imports and the disk."""

import inspect
import os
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
from lmsel.numerics import threads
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


@pytest.mark.parametrize("limit", [1, 3])
def test_the_callers_settings_are_left_alone(limit):
    def refused():
        with pytest.raises(LmselError):
            lm("y ~ log(0 * z)", TALL)

    tasks = [*ON_DATA, refused, lambda: lmsel.cv_glm(lm("y ~ x", DATA), K=3)]
    for task in tasks:  # first uses import libraries, which add filters and thread pools
        task()
    with threadpool_limits(limit), np.errstate(divide="raise", over="raise", invalid="raise"):
        before = process_state()
        for task in tasks:
            task()
        at_once(tasks)
        assert process_state() == before


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def overlap(observe):
    """Let one thread's call end during another's. Give what each saw, during and after its own."""
    fit, first_in, second_in = lm("y ~ x", DATA), threading.Event(), threading.Event()

    def call(entered, wait):
        seen = []

        def loss(y, mu):
            entered.set()
            wait()
            seen.append(observe())
            return (y - mu) ** 2

        lmsel.cv_glm(fit, K=2, seed=1, loss=loss)
        return seen[0]

    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first = one.submit(call, first_in, lambda: second_in.wait(60))
        assert first_in.wait(60)
        second = other.submit(call, second_in, first.result)
        during = [first.result(), second.result()]
        return during, [pool.submit(observe).result() for pool in (one, other)]


def test_blas_is_restored_by_whichever_thread_ends_last():
    with threadpool_limits(3):
        assert overlap(blas_threads) == ([{1}, {1}], [{3}, {3}])


def test_other_threads_can_still_limit_blas():
    def limited():
        with threadpool_limits(3):
            return blas_threads()

    lm("y ~ x", DATA)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {3}


def test_a_blas_with_a_limit_for_each_thread(monkeypatch):
    class Mkl(threading.local):
        count = 4

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    mkl = Mkl()
    monkeypatch.setattr(threads, "_libraries", lambda per_thread: [mkl] * per_thread)
    monkeypatch.setattr(threads, "_thread_limit", threads._ThreadLimit())
    assert overlap(mkl.get_num_threads) == ([1, 1], [4, 4])
    seen = list(threads.threaded_map(lambda _: (mkl.count, threading.get_ident()), range(9)))
    assert {count for count, _ in seen} == {1}
    assert threading.get_ident() not in {thread for _, thread in seen}
    assert mkl.count == 4


def test_n_jobs_in_a_script_with_no_main_guard(tmp_path):
    script = """
import os
import numpy as np
from lmsel import cv_glm, datasets, lm, nested_cv, step
lazy import statistics
lazy from math import sqrt

def loss(y: np.ndarray, mu: np.ndarray) -> np.ndarray:
    return np.abs(y - mu) * statistics.fmean([1, 1])

def root(x):
    return x ** sqrt(0.25)

print("started")
data = datasets.load("diabetes")
fit = step(lm("y ~ root(bmi) + poly(age, 2) + ltg", data, env={"root": root}))
for run in (
    lambda **jobs: cv_glm(fit, K=3, seed=1, loss=loss, **jobs).estimate,
    lambda **jobs: nested_cv(fit, K=3, repeats=2, seed=1, **jobs).estimate,
):
    print(run(n_jobs=2) == run())  # in this order, so that statistics is not yet imported
where = cv_glm(fit, K=3, n_jobs=2, loss=lambda y, mu: 0 * y + os.getpid())
print(os.getpid() not in np.round(where._losses_on_all_rows() / fit.nobs))
"""
    (tmp_path / "script.py").write_text(script)
    env = os.environ | {"PYTHONPATH": str(Path(lmsel.__file__).parents[1])}
    command = [sys.executable, "-W", "error::DeprecationWarning", tmp_path / "script.py"]
    run = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (run.stdout.split(), run.stderr) == (["started", "True", "True", "True"], "")


def test_everyday_calls_import_nothing_heavy():
    script = """
import sys
from lmsel import cv_glm, datasets, glm, lm, step

for fit in (
    lm("y ~ poly(bmi, 2) + factor(sex) + age", datasets.load("diabetes")),
    glm("r ~ .", datasets.load("nodal").drop(columns="m", errors="ignore"), "binomial"),
):
    print(fit.summary(), step(fit).summary(), cv_glm(fit), cv_glm(step(fit), K=3), file=sys.stderr)
heavy = {"numba", "matplotlib", "scipy.stats", "sklearn", "dask", "joblib", "formulaic"}
print(*heavy & set(sys.modules))
"""
    root = Path(lmsel.__file__).parents[1]
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert (run.returncode, run.stdout.strip()) == (0, ""), run.stderr


@pytest.mark.parametrize("name", [n for n in lmsel.__all__ if inspect.isfunction(vars(lmsel)[n])])
def test_help_can_evaluate_the_annotations(name):
    assert inspect.signature(getattr(lmsel, name)).parameters
