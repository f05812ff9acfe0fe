"""The kinds of job, and how each is measured."""

import functools
import pickle
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness.checks import Check, Disagreement, close, yardstick
from benchmarks.harness.results import Result
from benchmarks.harness.sides import Absent, Python, Side, Timed
from benchmarks.harness.timing import median_time

Input = Callable[[], pd.DataFrame]


@functools.lru_cache(maxsize=1)
def _frame(data: Input) -> pd.DataFrame:
    """Neighbouring jobs often share an input, and the large ones are slow to make."""
    return data()


@dataclass(frozen=True)
class Peers:
    """Where peers' times are kept, and whether they are run, reused or left out."""

    folder: Path
    mode: str = "run"

    def time(self, job: Speed, peer: Side, d: pd.DataFrame, given: Mapping[str, Any]) -> Timed:
        file = self.folder / job.name / f"{peer.name}.pickle"
        if self.mode == "reuse" and file.exists():
            return pickle.loads(file.read_bytes())
        timed = peer.time(d, given)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(timed))
        return timed


@dataclass(frozen=True)
class Speed:
    """lmsel must be `target` times as fast as the fastest peer, with the same answer.

    `given` names values, such as folds, that are computed from the frame before any timing and
    handed to every side.
    """

    name: str
    data: Input
    ours: Callable[..., Any] | Python
    peers: Sequence[Side]
    _: KW_ONLY
    target: float = 2
    check: Check = field(default_factory=close)
    given: Mapping[str, Callable[[pd.DataFrame], Any]] = field(default_factory=dict)

    def call(self) -> Callable[[], Any]:
        return self._side().bind(*self._arguments())

    def measure(self, peers: Peers) -> Result:
        d, given = self._arguments()
        theirs: list[tuple[Side, Timed]] = []
        absent: list[str] = []
        for peer in () if peers.mode == "none" else self.peers:
            try:
                theirs.append((peer, peers.time(self, peer, d, given)))
            except Absent as error:
                absent.append(str(error))
        if absent and not theirs:
            raise Absent(", ".join(absent))

        ours = self._side().time(d, given)
        notes = [f"without {name}" for name in absent]
        for peer, timed in theirs:
            check = peer.check or self.check
            try:
                check(ours.answer, timed.answer, d, **given)
            except Disagreement as error:
                raise Disagreement(f"{peer.name}: {error}") from None
            if check is yardstick:
                notes.append(f"{peer.name} is a yardstick: answers not compared")
        seconds = {peer.name: timed.seconds for peer, timed in theirs}
        return Result(self.name, ours.seconds, target=self.target, peers=seconds, notes=notes)

    def _side(self) -> Python:
        return self.ours if isinstance(self.ours, Python) else Python("lmsel", self.ours)

    def _arguments(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        d = _frame(self.data)
        return d, {key: compute(d) for key, compute in self.given.items()}


@dataclass(frozen=True)
class Memory:
    """The peak allocated beyond the caller's frame, over the size of the design of ``y ~ .``."""

    name: str
    data: Input
    ours: Callable[[pd.DataFrame], Any]
    limit: float = 1.3

    def call(self) -> Callable[[], Any]:
        return functools.partial(self.ours, _frame(self.data))

    def measure(self, _: Peers) -> Result:
        d = _frame(self.data)
        self.ours(d.head(len(d) // 20))  # Imports and compilation are not the job's memory.
        tracemalloc.start()
        try:
            self.ours(d)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        # The frame is all numbers, and its response stands in for the intercept column.
        return Result(self.name, peak / (8 * d.size), limit=self.limit)


@dataclass(frozen=True)
class Growth:
    """The time on an input ten times as large, over the time on the usual one.

    Linear growth gives 10. The limit leaves room for the larger input's falling out of the cache.
    """

    name: str
    data: Callable[[int], pd.DataFrame]
    size: int
    ours: Callable[[pd.DataFrame], Any]
    limit: float = 15

    def call(self, times: int = 10) -> Callable[[], Any]:
        return functools.partial(self.ours, self.data(times * self.size))

    def measure(self, _: Peers) -> Result:
        usual, large = (median_time(self.call(times))[0] for times in (1, 10))
        note = f"{usual:.3g} s, then {large:.3g} s"
        return Result(self.name, large / usual, limit=self.limit, notes=[note])


Job = Speed | Memory | Growth
