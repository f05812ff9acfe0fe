"""The progress bar and Ctrl-C, as a user meets them in a terminal."""

import contextlib
import io
import os
import select
import signal
import subprocess
import sys

import pytest

from lmsel import datasets, lm, nested_cv, progress

# The work would take hours, so only Ctrl-C ends it.
SCRIPT = """
from lmsel import datasets, lm, nested_cv, progress, step
progress.DELAY = 0.05
fit = step(lm("y ~ .", datasets.load("diabetes")))
try:
    nested_cv(fit, repeats=20_000)
except KeyboardInterrupt:
    print("stopped", len(nested_cv(fit, K=3, repeats=1).interval))
"""


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown_on(stream):
    with contextlib.redirect_stderr(stream):
        nested_cv(lm("y ~ bmi", datasets.load("diabetes")), K=3, repeats=2)
    return stream.getvalue()


def test_only_slow_work_on_a_terminal_or_in_a_notebook_shows_a_bar(monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "DELAY", float("inf"))
    assert not shown_on(Terminal())
    monkeypatch.setattr(progress, "DELAY", 0)
    assert not shown_on(io.StringIO())
    shown = shown_on(Terminal())
    assert "Nested CV" in shown
    assert "Refits" not in shown
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert "Nested CV" in shown_on(io.StringIO())


def test_tqdm_disable_hides_the_bar():
    script = """
import sys
from lmsel import datasets, lm, nested_cv, progress
progress.DELAY, sys.modules["ipykernel"] = 0, sys
nested_cv(lm("y ~ bmi", datasets.load("diabetes")), K=3, repeats=2)
"""
    env = os.environ | {"TQDM_DISABLE": "1"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_ctrl_c_clears_the_bar_and_leaves_the_fit_usable():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT],
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            while shown.count(b"Nested CV") < 2 and select.select([screen], [], [], 60)[0]:
                shown += os.read(screen, 4096)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == b"stopped 2\n"
        finally:
            child.kill()
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"0%|" in shown
    assert not shown.rstrip(b"\r").rsplit(b"\r", 1)[-1].strip()
