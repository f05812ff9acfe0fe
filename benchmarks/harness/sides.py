"""The sides of a comparison: code in this Python, another or R, each timed on the same frame.

A side's answer is an array or a tuple of them (a list in R). Arrays are compared flat, in R's
column order.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import timing
from benchmarks.harness.checks import Answer, Check

HERE = Path(__file__).parent
ABSENT_STATUS = 77


class Absent(Exception):
    """A peer or a data file is not on this machine."""


class Timed(NamedTuple):
    seconds: float
    answer: Answer


@dataclass(frozen=True)
class Python:
    """``run(d, **given)``, where an untimed ``setup(d)`` may replace the frame ``d``."""

    name: str
    run: Callable[..., Any]
    _: KW_ONLY
    setup: Callable[[pd.DataFrame], Any] = lambda d: d
    needs: str | None = None
    check: Check | None = None

    def bind(self, d: pd.DataFrame, given: Mapping[str, Any]) -> Callable[[], Any]:
        if not find_spec(module := self.needs or self.name):
            raise Absent(module)
        return partial(self.run, self.setup(d), **given)

    def time(self, d: pd.DataFrame, given: Mapping[str, Any]) -> Timed:
        seconds, answer = timing.median_time(self.bind(d, given))
        parts = answer if isinstance(answer, tuple) else (answer,)
        return Timed(seconds, [np.asarray(part, float).ravel(order="F") for part in parts])


@dataclass(frozen=True)
class R:
    """R code that sees the frame as ``d``, the given values, and what an untimed setup made."""

    code: str
    package: str | None = None
    _: KW_ONLY
    setup: str = ""
    check: Check | None = None

    @property
    def name(self) -> str:
        return self.package or "R"

    def time(self, d: pd.DataFrame, given: Mapping[str, Any]) -> Timed:
        request = {
            "code": self.code,
            "setup": self.setup,
            "packages": ["splines", self.package or "stats"],
            "absent": ABSENT_STATUS,
            "runs": timing.RUNS,
            "budget": timing.BUDGET,
            "slow": timing.SLOW,
        }
        return _time_elsewhere(self.name, [rscript(), HERE / "driver.R"], request, d, given)


@dataclass(frozen=True)
class Isolated:
    """The function `name` of isolated.py, with the package of that name in an older `python`.

    uv makes the environment when it is first needed, and keeps it in its cache.
    """

    name: str
    python: str
    options: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    check: Check | None = None

    def version(self) -> str:
        if not (found := _installed_version(self.name, self.python)):
            raise Absent(f"{self.name} on Python {self.python}")
        return f"{self.name} {found} (Python {self.python})"

    def time(self, d: pd.DataFrame, given: Mapping[str, Any]) -> Timed:
        self.version()
        command = [*_python_with(self.name, self.python), "-m", "benchmarks.isolated"]
        request = {"peer": self.name, "options": self.options}
        return _time_elsewhere(self.name, command, request, d, given)


Side = Python | R | Isolated


def _python_with(package: str, python: str) -> list[str | Path]:
    run = [sys.executable, "-m", "uv", "run", "--directory", HERE.parents[1], "--python", python]
    packages = f"--with={package},pandas,threadpoolctl"
    return [*run, "--no-project", "--isolated", "--no-build", packages, "python", "-E"]


@cache
def _installed_version(package: str, python: str) -> str:
    code = f"from importlib.metadata import version; print(version({package!r}))"
    command = [*_python_with(package, python), "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(f"No environment for {package}: {done.stderr.strip()}", file=sys.stderr)
    return done.stdout.strip()


def rscript() -> str:
    if not (program := shutil.which("Rscript")):
        raise Absent("Rscript")
    return program


def _time_elsewhere(
    name: str,
    command: list[str | Path],
    request: dict[str, Any],
    d: pd.DataFrame,
    given: Mapping[str, Any],
) -> Timed:
    """Run a driver on a folder.

    It reads ``request.json`` and ``frame`` (column after column of doubles), and writes its seconds
    to ``out01`` and the parts of its answer to the files that follow, also as doubles.
    """
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        request = request | {
            "rows": len(d),
            "columns": _write_frame(d, folder / "frame"),
            "given": {key: np.asarray(value).tolist() for key, value in given.items()},
        }
        (folder / "request.json").write_text(json.dumps(request))
        done = subprocess.run([*command, folder], capture_output=True, text=True, check=False)
        if done.returncode == ABSENT_STATUS:
            raise Absent(name)
        if done.returncode:
            raise RuntimeError(f"{name}: {done.stderr.strip()}")
        seconds, *answer = map(np.fromfile, sorted(folder.glob("out*")))
    return Timed(seconds.item(), answer)


def _write_frame(d: pd.DataFrame, path: Path) -> dict[str, dict[str, Any]]:
    """Write numbers as they are and labels as codes from 1; give each column's description."""
    columns: dict[str, dict[str, Any]] = {}
    with path.open("wb") as file:
        for name, column in d.items():
            if pd.api.types.is_numeric_dtype(column):
                columns[name] = {"kind": "number"}
                column.to_numpy(float).tofile(file)
            else:
                labels = pd.Categorical(column)
                kind = "factor" if column.dtype == "category" else "text"
                columns[name] = {"kind": kind, "levels": list(labels.categories)}
                np.where(labels.codes < 0, np.nan, labels.codes + 1.0).tofile(file)
    return columns
