"""What it means for two answers to agree."""

from collections.abc import Callable

import numpy as np

Answer = list[np.ndarray]
# Called as check(ours, theirs, d, **given); raises Disagreement.
Check = Callable[..., None]


class Disagreement(Exception):
    """lmsel's answer is not the peer's."""


def close(tolerance: float = 1e-7) -> Check:
    """Each part must match, relative to its largest value. A peer may give fewer parts."""

    def check(ours: Answer, theirs: Answer, *_: object, **__: object) -> None:
        if not 0 < len(theirs) <= len(ours):
            raise Disagreement(f"{len(ours)} parts against {len(theirs)}")
        for part, (a, b) in enumerate(zip(ours, theirs, strict=False), start=1):
            if a.shape != b.shape or not b.size:
                raise Disagreement(f"part {part} has {a.size} values against {b.size}")
            finite = np.isfinite(b)
            if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
                raise Disagreement(f"part {part} is missing in other places")
            gap, size = np.abs(a[finite] - b[finite]).max(), np.abs(b[finite]).max()
            if not gap <= tolerance * size:
                raise Disagreement(f"part {part} differs by {gap:.2g} in {size:.2g}")

    return check


def yardstick(*_: object, **__: object) -> None:
    """The peer does another job, and only its time is used. The table says so."""
