"""A progress bar that appears only once work has proved slow."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

lazy from tqdm import tqdm

DELAY = 2.0


class Progress:
    """Count work towards a total, which may be unknown. Only the outermost count is shown.

    A count of one step is never shown, which leaves the bar to the work inside that step.
    """

    _outermost: Progress | None = None
    _lock = threading.Lock()

    def __init__(self, label: str, total: float | None = None) -> None:
        self.label, self.total, self.done = label, total, 0.0
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        with Progress._lock:
            if Progress._outermost is None and self.total != 1:
                Progress._outermost = self
        return self

    def __exit__(self, *_: object) -> None:
        with Progress._lock:
            if Progress._outermost is self:
                Progress._outermost = None
            if self._bar is not None:
                self._bar.close()

    def advance(self, amount: float = 1) -> None:
        """Count some work. Inner counts keep the outer bar's clock running."""
        self.done += amount
        self._refresh()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Keep the bar's clock running while this thread only waits for other processes."""
        finished = threading.Event()

        def tick() -> None:
            while not finished.wait(0.25):
                self._refresh()

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    @staticmethod
    def _refresh() -> None:
        shown = Progress._outermost
        if shown is not None and time.monotonic() - shown._started > DELAY:
            with Progress._lock:
                if shown is Progress._outermost:
                    shown._draw()

    def _draw(self) -> None:
        if self._bar is None:
            if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
                return
            layout = (
                "{l_bar}{bar}| {elapsed}<{remaining}" if self.total else "{desc}: {n:.0f} {elapsed}"
            )
            self._bar = tqdm(
                desc=self.label,
                total=self.total,
                leave=False,
                miniters=0,
                smoothing=0,
                bar_format=layout,
            )
            if not self._bar.disable:  # as by TQDM_DISABLE=1
                self._bar.start_t -= time.monotonic() - self._started
        done = min(self.done, self.total) if self.total else self.done
        self._bar.update(done - self._bar.n)


def tracked[T](items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate with a progress bar."""
    with Progress(label, total) as progress:
        for item in items:
            yield item
            progress.advance()
