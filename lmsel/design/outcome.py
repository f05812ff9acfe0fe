"""The response, weights and offset, as numbers for each row of a table."""

import itertools
from dataclasses import dataclass

import numpy as np

from lmsel.errors import LmselError, listing
from lmsel.formula.encoding import Encoding
from lmsel.formula.nodes import Name, quote
from lmsel.formula.terms import Formula
from lmsel.formula.text_checks import check_text
from lmsel.formula.values import Factor, Matrix, numeric, numeric_column
from lmsel.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a design holds beside its columns. None stands for ones or zeros.

    A two-class response is 1 for the second of its `classes`. Successes and failures become a
    proportion, with the number of `trials` multiplied into the weights.

    The study design is held as codes, which are -1 in rows that are not in use: `groups`, `time` in
    its order, and the `blocks` of folds that were given at one level, which others keep whole.
    """

    y: Floats | None
    weights: Floats | None = None
    offset: Floats | None = None
    trials: Floats | None = None
    classes: tuple[str, ...] = ()
    groups: Ints | None = None
    time: Ints | None = None
    blocks: Ints | None = None
    curvature: Floats | None = None
    """For a working response, the factor of the weights that comes from the likelihood."""

    @property
    def is_exchangeable(self) -> bool:
        """Whether resampling may take any row apart from any other."""
        return self.groups is None and self.time is None and self.blocks is None


def read_outcome(
    formula: Formula,
    encoding: Encoding,
    rows: Ints | None,
    weights: Floats | None,
    classes: tuple[str, ...] = (),
) -> Outcome:
    """Read the outcome. New data is read with the `classes` of the training data."""
    offsets = [numeric(encoding.variable(formula.variables[o]).values) for o in formula.offsets]
    offset = np.sum(offsets, axis=0) if offsets else None
    if formula.response is None:
        return Outcome(None, weights, offset)
    text, values = formula.response.text, encoding.variable(formula.response).values
    used = slice(None) if rows is None else rows

    if isinstance(values, Factor):
        if values.kind == "text" and not classes:
            name = formula.response.name if isinstance(formula.response, Name) else text
            check_text(values, name, encoding.table)
        present = tuple(itertools.compress(values.levels, values.counts(used)))
        classes = classes or (values.levels if len(values.levels) == 2 else present)
        if len(classes) != 2 or not set(present) <= set(classes):
            example = quote(values.levels[-1], '"')
            raise LmselError(
                f"The response {text} must be numbers or two classes, but it holds "
                f"{listing(map(repr, dict.fromkeys(classes + present)))}. To model one class "
                f"against the rest, write I({text} == {example})."
            )
        y = values.per_row(float(level == classes[1]) for level in values.levels)
        return Outcome(y, weights, offset, classes=classes)

    if isinstance(values, Matrix) and len(values.names) > 1:
        if len(values.names) > 2:
            raise LmselError(f"The response {text} has several columns. Fit one model for each.")
        if (negative := (values.values[used] < 0).any(axis=1)).any():
            row = encoding.table.row_name(np.arange(encoding.table.size)[used][negative.argmax()])
            raise LmselError(f"{text} holds successes and failures, but {row} is negative.")
        with np.errstate(all="ignore"):
            trials = values.values.sum(axis=1)
            y = values.values[:, 0] / trials
            return Outcome(y, trials if weights is None else weights * trials, offset, trials)

    # A copy, since blocks keep views of it and the caller may share the column's memory.
    return Outcome(numeric_column(values).copy(), weights, offset)
