"""Whether the numbers of several fits can be set side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmsel.design.design import Design
from lmsel.errors import LmselError, NotInMemory
from lmsel.models.fit import Fit


def on_shared_rows(fits: Sequence[Fit]) -> Sequence[Fit]:
    """Give the fits; or, if searches left them with different rows, the fits as searched."""
    searched = [fit.as_searched for fit in fits]
    return fits if searched == list(fits) or share_rows(fits) else searched


def share_rows(fits: Sequence[Fit]) -> bool:
    """Tell whether all the fits have the same rows."""
    first, *others = (fit.design for fit in fits)
    return all(first.nobs == other.nobs and _agreement(first, other).rows for other in others)


def check_comparable(fits: Sequence[Fit], *, by_likelihood: bool = False) -> None:
    """Refuse fits that differ in their rows, response or weights."""
    first = fits[0]
    for fit in fits[1:]:
        pair = f"{first.formula!r} and {fit.formula!r}"
        if fit.nobs != first.nobs:
            raise LmselError(
                f"{pair} use different rows ({first.nobs:,} and {fit.nobs:,}), so they cannot be "
                "compared. Missing values are the usual cause: fit all on the same complete rows."
            )
        same = _agreement(first.design, fit.design)
        if not same.response:
            raise LmselError(
                f"{pair} differ in their response, or in their rows or the order of them, so they "
                "cannot be compared."
            )
        if not same.rows:
            raise LmselError(f"{pair} use different rows, so they cannot be compared.")
        if by_likelihood and not _share_masses(first, fit):
            raise LmselError(
                f"{pair} give a probability and a density for the response, so their likelihoods "
                "cannot be compared. Use cv_glm with one loss."
            )
        # Gaussian weights are part of the model for the variance, so likelihoods do compare them.
        is_modelled = (
            by_likelihood and first.family.precision_weights and fit.family.precision_weights
        )
        if not is_modelled and not same.weights:
            raise LmselError(f"{pair} have different weights, so they cannot be compared.")


def _share_masses(first: Fit, second: Fit) -> bool:
    """Tell whether two families give a probability, and not a density, to the same rows."""
    one, other = first.family, second.family
    if one.discrete or other.discrete or one.closed == other.closed:
        return one.discrete == other.discrete
    is_inside = (one if one.closed else other).is_valid
    return not first.design.with_terms(()).total(lambda block: int((~is_inside(block.y)).sum()))


class _Agreement(NamedTuple):
    response: bool = True
    rows: bool = True
    weights: bool = True


def _agreement(first: Design, second: Design) -> _Agreement:
    try:
        return _by_row(first, second)
    except NotInMemory:
        return _by_checksum(first, second)


def _by_row(first: Design, second: Design) -> _Agreement:
    ours, theirs = first.local, second.local
    return _Agreement(
        np.allclose(first.outcome.y, second.outcome.y, rtol=1e-12, atol=0),
        ours.encoding.table.size != theirs.encoding.table.size
        or ours.index.equals(theirs.index)
        or np.array_equal(ours.positions, theirs.positions),
        np.allclose(first.outcome.weights, second.outcome.weights, rtol=1e-12, atol=0),
    )


def _by_checksum(first: Design, second: Design) -> _Agreement:
    """Compare sums of hashes, which do not depend on how the rows are partitioned."""
    if first.rows is second.rows:
        return _Agreement()
    driver = max(first.rows, second.rows, key=lambda rows: rows.abreast)
    ours, theirs = driver.together(lambda d: d.summed(_checksums), [first, second])
    same = _Agreement(*((a - b) % 2**64 == 0 for a, b in zip(ours, theirs, strict=True)))
    # Parquet files number their rows afresh, so labels say nothing against a frame in memory.
    return same if type(first.rows) is type(second.rows) else same._replace(rows=True)


def _checksums(design: Design) -> tuple[int, ...]:
    _, y, weights, _, _ = design.outcome
    columns = (pd.Index(y + 0.0), design.local.index, pd.Index(weights))
    return tuple(int(pd.util.hash_pandas_object(c).to_numpy().sum()) for c in columns)
