"""Names for the fits in a table."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from lmsel.errors import LmselError
from lmsel.models.fit import Fit, check_fit

type Fits = Iterable[Fit] | Mapping[Hashable, Fit]


def labelled(fits: Fits) -> dict[Hashable, Fit]:
    """Give the fits by their keys, or else by their labels, numbering any that repeat."""
    if not np.iterable(fits) or isinstance(fits, str):
        raise LmselError(f"A list or dict of fits is needed, not a {type(fits).__name__}.")
    named: dict[Hashable, Fit] = {}
    if isinstance(fits, Mapping):
        named = {label: check_fit(fit) for label, fit in fits.items()}
    else:
        seen: Counter[str] = Counter()
        for fit in map(check_fit, fits):
            seen[fit.label] += 1
            number = seen[fit.label]
            named[fit.label if number == 1 else f"{fit.label} ({number})"] = fit
    if not named:
        raise LmselError("At least one fit is needed.")
    return named
