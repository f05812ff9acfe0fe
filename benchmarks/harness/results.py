"""Results, kept one file to a job so that a run can be made in pieces."""

import json
from dataclasses import KW_ONLY, asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Result:
    """Seconds with a `target` ratio, a multiple with a `limit`, or the `problem` that left none."""

    job: str
    value: float | None = None
    _: KW_ONLY
    target: float | None = None
    limit: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    machine: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the fastest peer lmsel is."""
        return min(self.peers.values()) / self.value if self.peers else None

    @property
    def verdict(self) -> str:
        if self.problem:
            return self.problem
        if self.limit:
            return "met" if self.value <= self.limit else "missed"
        if self.ratio is None:
            return "unchecked"
        return "met" if self.ratio >= self.target else "missed"


def save(result: Result, folder: Path) -> None:
    file = _file(result.job, folder)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(asdict(result), indent=1))


def load(job: str, folder: Path) -> Result | None:
    file = _file(job, folder)
    return Result(**json.loads(file.read_text())) if file.exists() else None


def forget(job: str, folder: Path) -> None:
    _file(job, folder).unlink(missing_ok=True)


def _file(job: str, folder: Path) -> Path:
    return folder / job / "result.json"
