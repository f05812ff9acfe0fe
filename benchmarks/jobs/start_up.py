"""A new process that imports, fits a small model and prints it. Each script ends with its R²."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness.checks import close
from benchmarks.harness.job import Speed
from benchmarks.harness.sides import Python, rscript

ROOT = Path(__file__).parents[2]
# Installers differ on whether they compile bytecode. With a cache of its own the warm-up does it.
BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(ROOT / "benchmarks" / "results" / "bytecode"),
}

LMSEL_SCRIPT = """
import lmsel, pandas
fit = lmsel.lm("y ~ bmi + map + age", pandas.read_csv("datasets/diabetes.csv"))
print(fit.summary(), lmsel.step(fit).formula, fit.r_squared)
"""
STATSMODELS_SCRIPT = """
import pandas, statsmodels.formula.api as smf
fit = smf.ols("y ~ bmi + map + age", pandas.read_csv("datasets/diabetes.csv")).fit()
print(fit.summary(), fit.rsquared)
"""
R_SCRIPT = """
fit <- lm(y ~ bmi + map + age, read.csv("datasets/diabetes.csv"))
print(summary(fit)); print(formula(step(fit, trace = 0))); cat(summary(fit)$r.squared)
"""


def last_number(*command):
    return float(subprocess.check_output(command, cwd=ROOT, env=os.environ | BYTECODE).split()[-1])


def in_python(script):
    return lambda _: last_number(sys.executable, "-c", script)


PEERS = [
    Python("statsmodels", in_python(STATSMODELS_SCRIPT)),
    Python("R", lambda _: last_number(rscript(), "-e", R_SCRIPT), needs="subprocess"),
]
JOBS = [
    Speed(
        f"start-up/{peer.name}", inputs.diabetes, in_python(LMSEL_SCRIPT), [peer], check=close(1e-6)
    )
    for peer in PEERS
]
