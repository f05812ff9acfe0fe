"""Let several computations share their passes over the data.

Each runs unchanged on a thread of its own, and waits whenever it asks for a pass. Once all are
waiting, one pass answers them all.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.partitioned.table import Request, run_pass

MAX_ABREAST = 128

_local = threading.local()


def ask(request: Request) -> Any:
    """Give the sum of a request's statistic over the partitions."""
    [answer] = _pass([request])
    if isinstance(answer, LmselError):
        raise answer
    return answer


def _pass(requests: list[Request]) -> list[Any]:
    member: _Member | None = getattr(_local, "member", None)
    return run_pass(requests) if member is None else member.wait_for(requests)


def in_lockstep[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Map in order. The calls may themselves work in lockstep."""
    waiting, results = list(items), []
    for start in range(0, len(waiting), MAX_ABREAST):
        members = [_Member(function, item) for item in waiting[start : start + MAX_ABREAST]]
        try:
            _drive(members)
        finally:  # after an error or Ctrl-C, no thread is left waiting
            for member in members:
                member.answers.cancel()
        results += [member.result for member in members]
    return results


def _drive(members: list[_Member]) -> None:
    """Run the members one at a time, so that they need not be safe for threads."""
    asking = [member for member in members if member.start()]
    while asking:
        answers = iter(_pass([request for member in asking for request in member.requests]))
        asking = [m for m in asking if m.resume([next(answers) for _ in m.requests])]


class _Member:
    """A call that can be paused at a pass: a coroutine, for code that was not written as one."""

    def __init__(self, function: Callable[[Any], Any], item: Any) -> None:
        self.function, self.item, self.error_state = function, item, np.geterr()
        self.requests: list[Request] = []
        self.result: Any = None
        self.answers: Future[list[Any]] = Future()
        self._paused: Future[bool] = Future()

    def start(self) -> bool:
        """Run up to the first pass, and tell whether there is one."""
        threading.Thread(target=self._run, name="lmsel-lockstep", daemon=True).start()
        return self._paused.result()

    def resume(self, answers: list[Any]) -> bool:
        """Run up to the next pass, and tell whether there is one."""
        awaited, self.answers, self._paused = self.answers, Future(), Future()
        awaited.set_result(answers)
        return self._paused.result()

    def wait_for(self, requests: list[Request]) -> list[Any]:
        self.requests, answers = requests, self.answers
        self._paused.set_result(True)
        return answers.result()

    def _run(self) -> None:
        _local.member = self
        try:
            with np.errstate(**self.error_state):
                self.result = self.function(self.item)
        except BaseException as error:
            if not self._paused.done():
                self._paused.set_exception(error)
        else:
            self._paused.set_result(False)
