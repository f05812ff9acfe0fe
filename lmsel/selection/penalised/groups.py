"""Which columns a penalty treats as one, so that no reference level matters."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsel.design.design import Design
from lmsel.formula.values import Matrix
from lmsel.numerics.arrays import Floats, Ints
from lmsel.numerics.penalised.standardise import ColumnGroup


def term_groups(design: Design) -> list[ColumnGroup]:
    """Give each term that has several columns or has margins to project out."""
    edges, margins = np.array(design.layout.edges), _coding_margins(design)

    def columns(terms: Sequence[int]) -> Ints:
        return np.array([j for t in terms for j in range(edges[t], edges[t + 1])], dtype=np.intp)

    groups = []
    for t in sorted({*np.flatnonzero(np.diff(edges) > 1).tolist(), *margins}):
        others = sorted(margins.get(t, ()))
        has_factor = not design.coded[t].term.isdisjoint(design.factors)
        everywhere = functools.partial(_on_every_cell, design, [*others, t]) if has_factor else None
        if edges[t + 1] > edges[t]:
            groups.append(ColumnGroup(columns([t]), columns(others), everywhere))
    return groups


def _coding_margins(design: Design) -> dict[int, set[int]]:
    """Give, for each term, the earlier terms that another reference level would mix into it.

    A factor is coded by contrasts only because an earlier term holds the rest of its term, and a
    change of contrasts adds columns of that rest.
    """
    factors, terms = design.factors.keys(), design.formula.terms
    if not factors:
        return {}
    position = {term: t for t, term in enumerate(terms)}
    constant = next(t for t, term in enumerate(terms) if term & factors)
    found: dict[int, set[int]] = {}
    for t, (term, dummies) in enumerate(design.coded):
        for factor in (term & factors) - dummies:
            if rest := term - {factor}:
                holder = position.get(rest)
                if holder is None:
                    holder = next(k for k, other in enumerate(terms) if rest <= other)
            elif design.intercept:
                continue
            else:
                holder = constant
            found.setdefault(t, set()).update({holder}, found.get(holder, ()))
    return found


def _on_every_cell(design: Design, terms: Sequence[int]) -> Floats:
    """Give a constant and the terms' columns on a full grid of their variables.

    A factor takes each of its levels. Numbers take zero, and then one in each of their columns.
    """
    coded, encoding = [design.coded[t] for t in terms], design.rows.encoding
    blocks: list[Any] = [np.ones((1, 1))] * (len(coded) + 1)
    for text in design.formula.ordered(frozenset().union(*(term for term, _ in coded))):
        node = design.formula.variables[text]
        if text in design.factors:
            codings = [encoding.coding(node).columns(text in c.dummies).values.T for c in coded]
        else:
            values = encoding.variable(node).values
            width = len(values.names) if isinstance(values, Matrix) else 1
            codings = [np.eye(width + 1)[1:]] * len(coded)
        absent = np.ones((1, codings[0].shape[1]))
        parts = [own if text in c.term else absent for c, own in zip(coded, codings, strict=True)]
        blocks = [
            np.kron(part, block) for part, block in zip([absent, *parts], blocks, strict=True)
        ]
    return np.vstack(blocks)
