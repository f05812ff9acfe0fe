"""Random generators from the seeds that users give."""

import numpy as np

from lmsel.errors import LmselError

type Seed = int | np.random.Generator | None


def draw_seeds(seed: Seed, count: int) -> list[int]:
    """Give a seed for each task, so that results do not depend on where the tasks run."""
    return list(generator(seed).integers(2**63, size=count).tolist())


def generator(seed: Seed) -> np.random.Generator:
    """Give the random generator for a seed. None gives a fresh one."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise LmselError(f"seed must be a whole number of at least 0, not {seed!r}.") from error
