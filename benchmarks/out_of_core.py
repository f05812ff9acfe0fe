"""Time a search on Parquet files that are several times the size of the workers' memory.

    python -m benchmarks.out_of_core

The yardstick is Dask reading the same files as many times and doing nothing with them.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import lmsel

WORKERS, WORKER_MEMORY = 2, 500e6
ROWS_PER_FILE, NUMBERS, LEVELS = 80_000, 24, ["north", "east", "south", "west", "centre"]
TRUE_TERMS = {"x0", "x1", "x2", "x3", "x4", "region"}
PASSES = {"lm": 2, "step": 0, "cv_glm": 1}


def write(folder, files):
    """Write the files that are not there yet."""
    for number in range(files):
        if not (path := folder / f"part.{number}.parquet").exists():
            random = np.random.default_rng(number)
            X = random.normal(size=(NUMBERS, ROWS_PER_FILE)) + random.normal(size=ROWS_PER_FILE)
            region = random.integers(len(LEVELS), size=ROWS_PER_FILE)
            y = X[:5].sum(axis=0) + 0.3 * region + 3 * random.normal(size=ROWS_PER_FILE)
            X[0, random.random(ROWS_PER_FILE) < 0.001] = np.nan
            frame = pd.DataFrame(X.T).add_prefix("x").assign(region=np.take(LEVELS, region), y=y)
            frame.to_parquet(path, use_dictionary=["region"])


def peak_memory():
    """Give this process's greatest resident size so far, in MB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def measure(frame):
    """Give the seconds of each call, and of one bare read."""
    seconds, read = {}, frame.map_partitions(len).sum().compute
    rows, seconds["read"] = timed(read)
    fit, seconds["lm"] = timed(lambda: lmsel.lm("y ~ .", frame))
    chosen, seconds["step"] = timed(lambda: lmsel.step(fit, criterion="BIC"))
    error, seconds["cv_glm"] = timed(lambda: lmsel.cv_glm(chosen, K=10, seed=1).estimate)
    seconds["read"] = min(seconds["read"], timed(read)[1])  # the first may have found a cold cache
    assert 0.998 * rows < fit.nobs < rows and set(chosen.terms) == TRUE_TERMS
    assert abs(error / 9 - 1) < 5 * (2 / rows) ** 0.5
    return seconds


def run(paths, rounds):
    """Measure on a fresh cluster, so that its peak memory is this size's own."""
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=WORKER_MEMORY,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        measure(dd.read_parquet(paths[: 2 * WORKERS]))  # imports, on the workers too
        times = [measure(dd.read_parquet(paths)) for _ in range(rounds)]
        worker = max(client.run(peak_memory).values())
    seconds = {name: statistics.median(each[name] for each in times) for name in times[0]}
    size = sum(Path(path).stat().st_size for path in paths)
    return {
        "rows": len(paths) * ROWS_PER_FILE,
        "GB": size / 1e9,
        "GB / limit": size / (WORKERS * WORKER_MEMORY),
        **{f"{name} s": value for name, value in seconds.items()},
        "time / reads": sum(map(seconds.get, PASSES)) / (sum(PASSES.values()) * seconds["read"]),
        "worker MB": worker,
        "client MB": peak_memory(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[26, 260], help="16 MB each")
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the files")
    parser.add_argument("--keep", type=Path, help="a folder to keep the files in, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        write(folder, max(options.files))
        paths = [str(folder / f"part.{number}.parquet") for number in range(max(options.files))]
        if options.rounds:
            results = [run(paths[:count], options.rounds) for count in options.files]
            print(pd.DataFrame(results).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
