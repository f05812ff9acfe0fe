"""The harness must never report a time for a wrong answer."""

import os
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks import inputs
from benchmarks.__main__ import measure
from benchmarks.harness import results, sides
from benchmarks.harness.checks import Disagreement
from benchmarks.harness.job import Memory, Peers, Speed
from benchmarks.harness.report import report
from benchmarks.harness.results import Result
from benchmarks.harness.sides import Isolated, Python
from benchmarks.jobs import JOBS, penalties


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("benchmarks.harness.timing.BUDGET", 0)


def against(ours, theirs, peer="numpy"):
    return Speed("job", inputs.nodal, lambda _: ours, [Python(peer, lambda _: theirs)])


def test_job_names_are_distinct():
    assert len({job.name for job in JOBS}) == len(JOBS)


@pytest.mark.parametrize("ours", [[1, 2.001], [1, np.nan], [1], ([1, 3], [1, 2])])
def test_a_wrong_answer_gets_no_time(ours, tmp_path):
    result = measure(against(ours, [1, 2]), Peers(tmp_path))
    assert (result.verdict, result.value) == ("disagrees", None)


def test_an_absent_peer_skips_the_job(tmp_path):
    assert measure(against(1, 1, "no_such_peer"), Peers(tmp_path)).verdict == "skipped"


def test_a_peer_whose_environment_cannot_be_made_is_absent(tmp_path):
    peers = [Python("numpy", lambda _: 1), Isolated("glum", str(tmp_path / "no-python"))]
    result = measure(Speed("job", inputs.nodal, lambda _: 1, peers), Peers(tmp_path))
    assert list(result.peers) == ["numpy"]
    assert result.notes == [f"without glum on Python {tmp_path / 'no-python'}"]


def test_the_driver_of_an_isolated_peer_gets_the_frame_and_returns_the_answer(
    monkeypatch, tmp_path
):
    (tmp_path / "glum.py").write_text("""
class GeneralizedLinearRegressor:
    def __init__(self, family, alpha):
        self.intercept_ = len(family)

    def fit(self, X, y):
        self.coef_ = [y.sum(), X["x"].sum(), (X["g"] == "b").sum(), X["g"].isna().sum()]
        return self
""")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.setattr(sides, "_python_with", lambda *_: [sys.executable])
    monkeypatch.setattr(sides, "_installed_version", lambda *_: "1")
    d = pd.DataFrame({"y": [1, 2, 4], "x": [0.5, 1, 1], "g": ["b", None, "b"]})
    timed = Isolated("glum", "3.14", {"family": "normal"}).time(d, {})
    assert timed.answer[0].tolist() == [6, 7, 2.5, 2, 1]


def test_saved_answers_are_checked_when_reused(tmp_path):
    first = measure(against(1, 1), Peers(tmp_path))
    assert measure(against(1, 2), Peers(tmp_path, "reuse")).peers == first.peers
    assert measure(against(2, 2), Peers(tmp_path, "reuse")).verdict == "disagrees"
    results.save(first, tmp_path)
    assert results.load("job", tmp_path) == first


def test_memory_counts_copies_of_the_design(tmp_path):
    job = Memory("job", lambda: inputs.numeric(10_000, 9), lambda d: np.ones((2, *d.shape)))
    result = measure(job, Peers(tmp_path))
    assert (result.value, result.verdict) == (pytest.approx(2, rel=0.05), "missed")


def test_a_penalised_path_must_be_no_worse_at_each_penalty():
    d, lam = inputs.numeric(50, 3), np.array([100.0, 50.0])
    best = np.tile([d["y"].mean(), 0, 0, 0], 2)
    worse = best + 1e-4 * (np.arange(8) == 7)
    check = penalties.no_worse("gaussian", alpha=1)
    check([best], [worse], d, lam)
    with pytest.raises(Disagreement, match="objective is worse"):
        check([worse], [best], d, lam)


def test_report_puts_the_worst_ratio_to_the_fastest_peer_first():
    rows = [
        Result("quick", 0.001, target=2, peers={"R": 0.01}),
        Result("slow", 2.0, target=2, peers={"R": 9.0, "glum": 3.0}),
    ]
    assert report(rows, markdown=True).splitlines()[2:4] == [
        "| slow | 2 s | glum 3 s | 1.5× | 2× | missed | R 9 s |",
        "| quick | 1 ms | R 10 ms | 10× | 2× | met |  |",
    ]
