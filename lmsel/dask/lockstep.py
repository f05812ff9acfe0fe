"""Let several computations share their passes over the data.

Each runs unchanged on a thread of its own, and waits whenever it asks for a pass. Once all are
waiting, one pass answers them all.
"""

import contextvars
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from lmsel.dask.table import Request, run_pass
from lmsel.errors import LmselError

MAX_ABREAST = 128

_run_pass = contextvars.ContextVar("run_pass", default=run_pass)


def ask(request: Request) -> Any:
    """Give the sum of a request's statistic over the partitions."""
    [answer] = _run_pass.get()([request])
    if isinstance(answer, LmselError):
        raise answer
    return answer


def in_lockstep[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Map in order. The calls take turns, so need not be thread-safe, and may use lockstep too."""
    results = []
    for batch in itertools.batched(items, MAX_ABREAST, strict=False):
        calls = [_Coroutine(functools.partial(function, item)) for item in batch]
        try:
            asking = [call for call in calls if call.resume([])]
            while asking:
                answers = iter(_run_pass.get()([r for call in asking for r in call.requests]))
                asking = [c for c in asking if c.resume([next(answers) for _ in c.requests])]
        finally:  # after an error or Ctrl-C, no thread is left waiting
            for call in calls:
                call.answers.cancel()
        results += [call.result for call in calls]
    return results


class _Coroutine:
    """A call that pauses at each pass, though its code was not written to."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.answers: Future[list[Any]] = Future()
        context = contextvars.copy_context()  # which holds NumPy's error state
        threading.Thread(
            target=self._run, args=(function, self.answers), daemon=True, context=context
        ).start()

    def resume(self, answers: list[Any]) -> bool:
        """Run up to the next pass, and tell whether there is one."""
        self._paused: Future[bool] = Future()
        awaited, self.answers = self.answers, Future()
        awaited.set_result(answers)
        return self._paused.result()

    def _pause(self, requests: Sequence[Request]) -> list[Any]:
        self.requests, answers = requests, self.answers
        self._paused.set_result(True)
        return answers.result()

    def _run(self, function: Callable[[], Any], start: Future[list[Any]]) -> None:
        _run_pass.set(self._pause)
        try:
            start.result()
            self.result = function()
        except BaseException as error:
            if not self.answers.cancelled():
                self._paused.set_exception(error)
        else:
            self._paused.set_result(False)
