"""The one timing rule. It needs only the standard library, so any environment can import it."""

import statistics
import time
from collections.abc import Callable

# A call is repeated at least RUNS times and for at least BUDGET seconds; a SLOW one, just once.
RUNS, BUDGET, SLOW = 3, 0.25, 3.0
# No import or compilation takes this long, so such a first call is kept and not repeated.
VERY_SLOW = 20.0


def median_time(call: Callable[[], object]) -> tuple[float, object]:
    """Give the median seconds of a call after a warm-up, and its answer."""

    def seconds() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    start = time.perf_counter()
    answer = call()
    if (first := time.perf_counter() - start) > VERY_SLOW:
        return first, answer
    times = [seconds()]
    while times[0] < SLOW and (len(times) < RUNS or sum(times) < BUDGET):
        times.append(seconds())
    return statistics.median(times), answer
