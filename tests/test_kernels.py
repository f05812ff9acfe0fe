"""Compiled kernels survive upgrades, damaged caches and Ctrl-C."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lmsel
from lmsel.numerics.compiled import kernel

HELPER = """
from lmsel.numerics.compiled import inner

@inner
def scaled(x):
    return {} * x
"""
TINY = """
from helper import scaled
from lmsel.numerics.compiled import kernel

@kernel
def apply(x):
    return scaled(x) + 1
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.format(2))
    (tmp_path / "tiny.py").write_text(TINY)
    return tmp_path


def run(folder, script="import tiny; print(tiny.apply(10))", **variables):
    """Give what a new process prints, with Numba's account of its cache."""
    variables |= {
        "PYTHONPATH": str(Path(lmsel.__file__).parents[1]),
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "NUMBA_DEBUG_CACHE": "1",
    }
    # -B, since Python would trust bytecode whose source kept its size within the second.
    command = [sys.executable, "-B", "-c", script]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_changed_helper_is_compiled_again(folder):
    assert run(folder).endswith("\n21\n")
    (folder / "helper.py").write_text(HELPER.format(3))
    assert run(folder).endswith("\n31\n")


def test_a_damaged_cache_is_replaced(folder):
    run(folder)
    for pattern, kept in [("*.nbi", 0), ("*.nbc", 100)]:
        (file,) = (folder / "cache").rglob(pattern)
        file.write_bytes(file.read_bytes()[:kept])
        assert run(folder).endswith("\n21\n")
    assert "data loaded" in run(folder)


def test_kernels_run_where_no_cache_can_be_written():
    scope = {}
    exec("def twice(x): return 2 * x", scope)  # with no file, Numba finds no folder for it either
    twice = kernel(scope["twice"])
    assert (twice(2), twice(0.25)) == (4, 0.5)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_the_call_after_an_interrupted_import_works(folder):
    script = """
import signal, sys, threading, tiny

class CtrlC:
    def find_spec(self, name, path, target=None):
        if name == "numba.core.dispatcher" and not vars(self):
            self.pressed = True
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, CtrlC())
try:
    tiny.apply(10)
except KeyboardInterrupt:
    print("interrupted, then", tiny.apply(20), file=open("result", "w"), flush=True)
"""
    run(folder, script)
    assert (folder / "result").read_text() == "interrupted, then 41\n"


def test_searches_give_the_same_answers_without_compiling(folder):
    script = """
from lmsel import best_subset, datasets, lasso

data = datasets.load("nodal").drop(columns="m", errors="ignore")
fits = best_subset("r ~ .", data), lasso("r ~ .", data, family="binomial", lam=0.02)
beta = [float(value) for fit in fits for value in fit.beta]
"""
    compiled = {}
    exec(script, compiled)
    plain = run(folder, script + "print(*beta)", NUMBA_DISABLE_JIT="1", PYTHONWARNINGS="error")
    assert np.array(plain.split(), float) == pytest.approx(compiled["beta"], abs=1e-7)
