"""The columns of a design matrix: their names, their terms, and how to fill them."""

import itertools
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmsel.errors import LmselError
from lmsel.formula.encoding import Encoding
from lmsel.formula.terms import CodedTerm, Formula
from lmsel.formula.values import Factor, Matrix
from lmsel.numerics.arrays import Floats, Ints

MAX_COLUMNS = 250_000
INTERCEPT = "(Intercept)"


class _Part(NamedTuple):
    """One variable's columns, transposed: by row of the table, or by level if it has codes."""

    columns: Floats
    suffixes: tuple[str, ...]
    codes: Ints | None = None

    def at(self, rows: Ints | slice) -> Floats:
        if self.codes is None:
            return self.columns[:, rows]
        return self.columns.take(self.codes[rows], axis=1)


class Layout:
    """The intercept, if any, and then a run of columns for each coded term."""

    def __init__(self, formula: Formula, coded: Sequence[CodedTerm], encoding: Encoding) -> None:
        self.formula, self.coded, self.encoding = formula, coded, encoding
        self._parts: dict[tuple[str, bool], _Part] = {}
        self._plain: list[tuple[int, Floats]] = []
        products: list[tuple[slice, list[tuple[str, bool]]]] = []
        self.powers: list[slice] = []
        self.edges = [int(formula.intercept)]
        learns = False
        for term, dummies in coded:
            start, texts = self.edges[-1], formula.ordered(term)
            variable = encoding.variable(formula.variables[texts[0]])
            values = variable.values
            learns = learns or bool(variable.memory)
            if len(texts) == 1 and isinstance(values, np.ndarray):
                self._plain.append((start, values))
                self.edges.append(start + 1)
                continue
            keys = [(text, text in dummies) for text in texts]
            span = slice(start, start + math.prod(itertools.starmap(self._width, keys)))
            products.append((span, keys))
            self.edges.append(span.stop)
            if len(texts) == 1 and isinstance(values, Matrix) and values.raw_powers:
                self.powers.append(span)
        self.width = self.edges[-1]
        self.is_fixed = not (learns or products)
        """Whether the columns are the same whichever rows the encoding learns from."""
        if self.width > MAX_COLUMNS:
            raise LmselError(
                f"The formula makes {self.width:,} columns, past the limit of {MAX_COLUMNS:,}."
            )
        self._products = [(span, [self._part(*key) for key in keys]) for span, keys in products]

    def _width(self, text: str, dummies: bool) -> int:
        node = self.formula.variables[text]
        values = self.encoding.variable(node).values
        if isinstance(values, Factor):
            return self.encoding.coding(node).width(dummies)
        return len(values.names) if isinstance(values, Matrix) else 1

    def _part(self, text: str, dummies: bool) -> _Part:
        if (text, dummies) not in self._parts:
            node = self.formula.variables[text]
            values = self.encoding.variable(node).values
            if isinstance(values, Factor):
                coding = self.encoding.coding(node)
                lookup, codes = coding.lookup(values, dummies)
                part = _Part(lookup, coding.columns(dummies).names, codes)
            elif isinstance(values, Matrix):
                part = _Part(values.values.T, values.names if len(values.names) > 1 else ("",))
            else:
                part = _Part(values[None], ("",))
            self._parts[text, dummies] = part
        return self._parts[text, dummies]

    def fill(self, rows: Ints | slice, count: int) -> Floats:
        """Give `count` rows of the matrix, in Fortran order."""
        columns = np.empty((self.width, count))
        columns[: self.formula.intercept] = 1
        if isinstance(rows, slice):
            for j, values in self._plain:
                columns[j] = values[rows]
        else:
            for j, values in self._plain:
                # `take` is faster than indexing, but would first copy a strided column whole.
                if values.flags.c_contiguous:
                    values.take(rows, out=columns[j], mode="clip")
                else:
                    columns[j] = values[rows]
        for span, parts in self._products:
            if len(parts) == 1 and (codes := parts[0].codes) is not None:
                parts[0].columns.take(codes[rows], axis=1, out=columns[span], mode="wrap")
                continue
            product = parts[0].at(rows)
            for part in parts[1:]:  # the first variable varies fastest
                pairs = part.at(rows)[:, None] * product
                product = pairs.reshape(pairs.shape[0] * pairs.shape[1], count)
            columns[span] = product
        return columns.T

    def _columns(self, coded: CodedTerm) -> list[list[tuple[str, str, int]]]:
        """Give, for each of a term's columns, the variable, suffix and position of each part."""
        choices = [
            [(text, s, i) for i, s in enumerate(self._part(text, text in coded.dummies).suffixes)]
            for text in reversed(self.formula.ordered(coded.term))
        ]
        return [list(reversed(choice)) for choice in itertools.product(*choices)]

    @cached_property
    def names(self) -> list[str]:
        """R's names for the columns."""
        names = [INTERCEPT] * self.formula.intercept
        plain = {start for start, _ in self._plain}
        for coded, (start, stop) in zip(self.coded, itertools.pairwise(self.edges), strict=True):
            if start in plain and stop > start:
                names.extend(coded.term)
            else:
                names.extend(":".join(t + s for t, s, _ in parts) for parts in self._columns(coded))
        return names

    @cached_property
    def identities(self) -> list[Hashable]:
        """What each column is, whatever the order of terms and of variables within them."""
        identities: list[Hashable] = [None] * self.formula.intercept
        for coded, (start, stop) in zip(self.coded, itertools.pairwise(self.edges), strict=True):
            if len(coded.term) == 1:
                identities.extend((coded, i) for i in range(stop - start))
            else:
                identities.extend((coded, frozenset(parts)) for parts in self._columns(coded))
        return identities

    def find(self, other: Layout) -> Ints | None:
        """Give the positions here of another layout's columns, or None if some are absent."""
        if other.width > self.width or not set(other.coded) <= set(self.coded):
            return None
        position = {identity: j for j, identity in enumerate(self.identities)}
        found = np.array([position.get(identity, -1) for identity in other.identities], dtype=int)
        return found if (found >= 0).all() else None
