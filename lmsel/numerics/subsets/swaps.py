"""Good subsets to start an exact search from: forward selection, then swaps."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import dger

from lmsel.numerics.arrays import Floats
from lmsel.numerics.subsets.space import Leaderboard, Space, TermSet

# Keeps dependent columns sweepable. These are only guesses, and are scored exactly afterwards.
RIDGE = 1e-9
# Under a criterion, the search goes this many terms past the best model so far.
PATIENCE = 10


class _Swept:
    """The cross-product of [X y], swept on the columns of the current terms."""

    def __init__(self, R: Floats, space: Space) -> None:
        self.space = space
        self.terms: TermSet = frozenset()
        base = np.linalg.qr(R[:, space.base])[0]
        R = R - base @ (base.T @ R)
        # With orthonormal columns, a term's effect is near the sum of its columns' effects.
        blocks = [
            np.linalg.qr(R[:, columns])[0] if columns else 0 * R[:, :1] for columns in space.columns
        ]
        self.widths = np.array([block.shape[1] for block in blocks])
        self.starts = np.cumsum(self.widths) - self.widths
        scaled = np.column_stack([*blocks, R[:, -1] / (np.linalg.norm(R[:, -1]) or 1.0)])
        self.matrix = np.asfortranarray(scaled.T @ scaled + RIDGE * np.eye(scaled.shape[1]))
        self.with_margins = [t for t, margins in enumerate(space.margins) if margins]

    def move_to(self, terms: TermSet) -> None:
        for term in sorted(self.terms ^ terms):
            for j in range(self.starts[term], self.starts[term] + self.widths[term]):
                column = self.matrix[:, j].copy()
                dger(-1 / column[j], column, column, a=self.matrix, overwrite_a=True)
                self.matrix[:, j] = self.matrix[j, :] = column / abs(column[j])
                self.matrix[j, j] = -1 / column[j]
        self.terms = terms

    def _barred(self) -> list[int]:
        margins = self.space.margins
        return [*self.terms, *(t for t in self.with_margins if not margins[t] <= self.terms)]

    def best_addition(self, per_column: bool) -> int:
        gains = self.matrix[:-1, -1] ** 2 / np.diag(self.matrix)[:-1]
        gains = np.add.reduceat(gains, self.starts) / (self.widths if per_column else 1)
        gains[self._barred()] = -np.inf
        return int(np.argmax(gains))

    def best_deletion(self) -> int:
        costs = self.matrix[:-1, -1] ** 2 / np.abs(np.diag(self.matrix)[:-1])
        return min(self.space.droppable(self.terms), key=np.add.reduceat(costs, self.starts).item)

    def best_swap(self) -> TermSet:
        leaving = self.space.droppable(self.terms)
        if not leaving:
            return self.terms
        widths = self.widths[leaving]
        firsts = np.cumsum(widths) - widths
        inside = np.repeat(self.starts[leaving] - firsts, widths) + np.arange(widths.sum())
        diagonal, border = np.diag(self.matrix)[:-1], self.matrix[:-1, -1]
        slopes = self.matrix[inside, :-1]
        ratio = border[inside] / -diagonal[inside]
        products = border + np.add.reduceat(slopes * ratio[:, None], firsts)
        norms = diagonal + np.add.reduceat(slopes**2 / -diagonal[inside, None], firsts)
        gains = np.add.reduceat(products**2 / np.maximum(norms, RIDGE), self.starts, axis=1)
        gains -= np.add.reduceat(border[inside] * ratio, firsts)[:, None]
        gains[:, self._barred()] = -np.inf
        for row, term in enumerate(leaving):
            gains[row, list(self.space.dependants[term])] = -np.inf
        row, entering = divmod(int(np.argmax(gains)), gains.shape[1])
        return self.terms - {leaving[row]} | {entering} if gains[row, entering] > 0 else self.terms

    def swap_while_it_helps(self) -> TermSet:
        while True:
            terms, rss = self.terms, self.matrix[-1, -1]
            self.move_to(self.best_swap())
            if not self.matrix[-1, -1] < rss * (1 - 1e-7):
                return terms


def _walk(R: Floats, board: Leaderboard) -> Iterator[TermSet]:
    space = board.space

    def may_grow(terms: TermSet) -> bool:
        patient = not board.by_rank or len(terms) < len(board.models[0].terms) + PATIENCE
        return patient and len(terms) < space.max_terms

    for swapping in (False, True):
        swept = _Swept(R, space)
        swept.move_to(space.forced)
        while may_grow(swept.terms):
            swept.move_to(swept.terms | {swept.best_addition(per_column=board.by_rank)})
            if swapping:
                swept.move_to(swept.swap_while_it_helps())
            yield swept.terms
    # Terms that help only together are found on the way back.
    while swept.terms != space.forced:
        swept.move_to(swept.terms - {swept.best_deletion()})
        swept.move_to(swept.swap_while_it_helps())
        yield swept.terms
    if board.by_rank:
        yield from _single_moves(board)


def _single_moves(board: Leaderboard) -> Iterator[TermSet]:
    """Try the best model's neighbours: a wide term can pay its way, yet not column by column."""
    space, best = board.space, None
    while best != (best := board.models[0].terms):
        for term in range(len(space.columns)):
            terms = board.models[0].terms
            if term in terms:
                if term in space.droppable(terms):
                    yield terms - {term}
            elif space.margins[term] <= terms and len(terms) < space.max_terms:
                yield terms | {term}


def good_subsets(R: Floats, board: Leaderboard) -> Iterator[TermSet]:
    """Give the forward path for the factor `R` of [X y], then go up and down it with swaps."""
    seen: set[TermSet] = set()
    if board.space.max_terms > len(board.space.forced):
        for terms in _walk(R, board):
            if terms not in seen:
                seen.add(terms)
                yield terms
