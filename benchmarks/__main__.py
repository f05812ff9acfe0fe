"""Time lmsel beside its peers, check that the answers agree, and print the ratios."""

import argparse
import cProfile
import math
import pstats
import re
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import report, results
from benchmarks.harness.checks import Disagreement
from benchmarks.harness.job import Job, Peers, Speed
from benchmarks.harness.results import Result
from benchmarks.harness.sides import Absent
from benchmarks.harness.timing import median_time
from benchmarks.jobs import JOBS


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    option = parser.add_argument
    option("--only", default="", metavar="PATTERN", help="a regular expression for job names")
    option("--markdown", action="store_true", help="print the tables as Markdown")
    option(
        "--peers",
        choices=["run", "reuse", "none"],
        default="run",
        help="run the peers (default), reuse their saved times and answers, or time lmsel alone",
    )
    option(
        "--results",
        type=Path,
        default=Path(__file__).with_name("results"),
        metavar="FOLDER",
        help="where results are saved, job by job",
    )
    option("--resume", action="store_true", help="leave out jobs that have a saved result")
    option(
        "--stop-after",
        type=float,
        default=math.inf,
        metavar="SECONDS",
        help="start no job after this long",
    )
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="name the jobs and run nothing")
    instead("--saved", action="store_true", help="print the saved results and run nothing")
    instead("--profile", action="store_true", help="profile lmsel's side of each job")
    return parser


def measure(job: Job, peers: Peers) -> Result:
    """Measure a job; whatever goes wrong with it must not cost the rest of a long run."""
    try:
        return job.measure(peers)
    except Absent as error:
        return Result(job.name, problem="skipped", notes=[f"needs {error}"])
    except Disagreement as error:
        return Result(job.name, problem="disagrees", notes=[str(error)])
    except Exception as error:
        return Result(job.name, problem="failed", notes=[f"{type(error).__name__}: {error}"])


def run(jobs: list[Job], peers: Peers, seconds: float) -> None:
    sides = [side for job in jobs if isinstance(job, Speed) for side in job.peers]
    machine = report.machine(sides if peers.mode != "none" else [])
    deadline = time.monotonic() + seconds
    if peers.mode == "reuse":
        machine += " Peers' times may be from an earlier run."
    # A run that stops early must not leave older results to pass for its own.
    for job in jobs:
        results.forget(job.name, peers.folder)
    for job in jobs:
        if time.monotonic() > deadline:
            return
        result = replace(measure(job, peers), machine=machine)
        results.save(result, peers.folder)
        print(report.progress(result), file=sys.stderr)


def profile(job: Job) -> None:
    call = job.call()
    call()
    # The profiler sees only its own thread.
    with threadpool_limits(1), cProfile.Profile() as profiler:
        median_time(call)
    print(job.name)
    for order in ("cumulative", "tottime"):
        pstats.Stats(profiler).strip_dirs().sort_stats(order).print_stats(25)


def main() -> int:
    options = parser().parse_args()
    jobs = [job for job in JOBS if re.search(options.only, job.name)]
    if not jobs:
        sys.exit(f"No job matches {options.only!r}. --list names them all.")
    warnings.simplefilter("ignore")
    if options.list:
        print("\n".join(job.name for job in jobs))
        return 0
    if options.profile:
        for job in jobs:
            profile(job)
        return 0
    if not options.saved:
        due = [j for j in jobs if not (options.resume and results.load(j.name, options.results))]
        run(due, Peers(options.results, options.peers), options.stop_after)
    saved = [
        results.load(j.name, options.results) or Result(j.name, problem="not run") for j in jobs
    ]
    print(report.report(saved, markdown=options.markdown))
    return any(result.problem in ("disagrees", "failed") for result in saved)


if __name__ == "__main__":
    sys.exit(main())
