"""Set up a private environment in .venv and run one of the project's tasks in it.

Usage: python3 run.py {demo,test,lint,docs,bench} [arguments for the task]
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

# Each task names the dependency groups that it needs, and its commands.
TASKS = {
    "demo": ([], ["python vignettes/tour.py"]),
    "test": (["test"], ["pytest -q -n 2 --dist loadfile"]),
    "lint": (
        ["test", "lint"],
        ["ruff check", "ruff format --check", "mypy", "lint-imports"],
    ),
    "docs": (["test", "docs"], ["mkdocs build --strict"]),
    "bench": (["test", "bench"], ["python -m benchmarks"]),
}


def call(program, *arguments):
    """Run one of the environment's programs, and stop if it fails."""
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def make_environment():
    """Create the environment, unless this version of Python has made it already."""
    needed = (ROOT / ".python-version").read_text().strip()
    version = "{}.{}".format(*sys.version_info)
    if sys.version_info < tuple(map(int, needed.split("."))):
        sys.exit(
            f"lmsel needs Python {needed} or later, but {sys.executable} is Python {version}. "
            f"Run this script with a newer one, as in: python{needed} run.py"
        )
    settings = VENV / "pyvenv.cfg"
    made_by = rf"^version(_info)? = {re.escape(version)}\b"
    if not (settings.exists() and re.search(made_by, settings.read_text(), re.MULTILINE)):
        venv.create(VENV, with_pip=True, clear=True)


def main(task=None, *extra):
    """Install what the task needs, then run it."""
    if task not in TASKS:
        sys.exit(__doc__)
    groups, commands = TASKS[task]
    make_environment()
    call("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    options = ["--quiet", "--compile-bytecode", "--python", VENV, "--editable", "."]
    call("uv", "pip", "install", *options, *(f"--group={group}" for group in groups))
    for command in commands:
        call(*command.split(), *extra)


if __name__ == "__main__":
    main(*sys.argv[1:])
