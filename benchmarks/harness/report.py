"""The tables of a run, and the description of the machine that made them."""

import os
import platform
import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks.harness.results import Result
from benchmarks.harness.sides import Absent, Isolated, Side, rscript

PYTHON_PACKAGES = "lmsel numpy scipy pandas numba polars statsmodels scikit-learn skglm"
R_VERSIONS = """
cat("R", format(getRversion()))
for (p in c("boot", "car", "glmnet", "leaps")) try(cat(",", p, format(packageVersion(p))))
"""


def machine(peers: Sequence[Side] = ()) -> str:
    """Describe the hardware, the threads and the versions."""
    processor = platform.processor()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    threads = max((pool["num_threads"] for pool in threadpool_info()), default=os.cpu_count())
    versions = [f"Python {platform.python_version()}"]
    for package in PYTHON_PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    for peer in {peer.name: peer for peer in peers if isinstance(peer, Isolated)}.values():
        with suppress(Absent):
            versions.append(peer.version())
    with suppress(Absent):
        versions.append(_output(rscript(), "-e", R_VERSIONS))
    hardware = f"{processor}, {os.cpu_count()} cores, {threads} threads, {platform.system()}"
    return f"{hardware}. {', '.join(versions)}."


def progress(result: Result) -> str:
    """Give one line on a job that has just ended."""
    cells = _speed(result) if result.target else _limit(result) if result.limit else _other(result)
    return "  ".join(cells)


def report(results: Sequence[Result], *, markdown: bool) -> str:
    """Give the tables, each with its worst row first."""
    speeds = sorted((r for r in results if r.target), key=lambda r: r.ratio or 0)
    limits = sorted((r for r in results if r.limit), key=lambda r: r.limit / r.value)
    tables = {
        ("Job", "lmsel", "Fastest peer", "Ratio", "Target", "Result", "Notes"): map(_speed, speeds),
        ("Job", "Multiple", "Limit", "Result", "Notes"): map(_limit, limits),
        ("Job", "Result", "Notes"): (_other(r) for r in results if r.problem),
    }
    counts = Counter(result.verdict for result in results)
    paragraphs = [
        *(_table(header, list(rows), markdown) for header, rows in tables.items()),
        ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()),
        *sorted({result.machine for result in results}),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _speed(result: Result) -> list[str]:
    peers = sorted(result.peers, key=result.peers.get)
    fastest, *others = [f"{peer} {_seconds(result.peers[peer])}" for peer in peers] or [""]
    ratio = f"{_figure(result.ratio)}×" if peers else ""
    target, notes = f"{result.target:,g}×", "; ".join(others + result.notes)
    return [result.job, _seconds(result.value), fastest, ratio, target, result.verdict, notes]


def _limit(result: Result) -> list[str]:
    multiple, limit = f"{_figure(result.value)}×", f"{result.limit:g}×"
    return [result.job, multiple, limit, result.verdict, "; ".join(result.notes)]


def _other(result: Result) -> list[str]:
    return [result.job, result.verdict, " ".join("; ".join(result.notes).split())]


def _table(header: Sequence[str], rows: list[list[str]], markdown: bool) -> str:
    if not rows:
        return ""
    if markdown:
        lines = [header, ["---"] * len(header), *rows]
        return "\n".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |" for line in lines)
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in [header, *rows]
    )


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _seconds(seconds: float) -> str:
    return f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(1000 * seconds)} ms"


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
