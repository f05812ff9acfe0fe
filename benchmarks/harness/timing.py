"""The one timing rule. It needs only the standard library, so any environment can import it."""

import statistics
import time
from collections.abc import Callable

# A call is repeated at least RUNS times and for at least BUDGET seconds; a SLOW one, just once.
RUNS, BUDGET, SLOW = 3, 0.25, 3.0


def median_time(call: Callable[[], object]) -> tuple[float, object]:
    """Give the median seconds of a call after a warm-up, and its answer."""
    answer = call()
    times: list[float] = []
    while not times or (times[0] < SLOW and (len(times) < RUNS or sum(times) < BUDGET)):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer
