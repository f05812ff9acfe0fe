"""The compiled inner loop of the least-squares subset search.

A node has terms that are fixed in, terms that are dropped and terms that are still free. It
branches on the free term that is costliest to drop. Two Cholesky factors grow and shrink with the
path from the root, one row at a time, so that a node costs a matrix-vector product and no more:

- that of the inverse cross-product, over the dropped columns, bounds the RSS of the node's models;
- that of the cross-product, over the fixed columns, scores the fixed terms plus any one other.

The loop only filters. Each RSS that it computes is a lower bound (`lmsel.numerics.subsets.dive`
builds the allowance for rounding into the matrices), and the models that might beat the limit for
their size are handed back to be scored exactly.
"""

from typing import NamedTuple

import numpy as np

from lmsel.numerics.arrays import Bools, Floats, Ints
from lmsel.numerics.compiled import inner, kernel

FREE, FIXED, DROPPED = 0, 1, 2
# Why `explore` returned.
FINISHED, PAUSED, SINGULAR = 0, 1, 2
# The fields of a row of `Walk.pending`. SPARE counts the terms that may still be fixed; sizes
# outside LEAST to MOST are settled.
TERM, DECIDED, N_DROPPED, N_FIXED, SIZE, SPARE, LEAST, MOST = range(8)
# The fields of `Walk.cursor`.
BOTTOM, TOP, TRAIL, FACTORED, FOUND = range(5)
INDEX_MASK = 0xFFFF
# The search pauses when it has this many models to hand back.
FOUND_ROOM = 512


class Cholesky(NamedTuple):
    """A partial Cholesky factor of a matrix bordered by a vector, with the state after each row."""

    matrix: Floats
    rows: Floats
    diagonal: Floats
    border: Floats
    total: Floats  # of the squared border entries eliminated so far


class Tree(NamedTuple):
    """The free terms of a subproblem. Those of one column come first, so term t has column t."""

    start: Ints  # term t has the columns start[t]:start[t + 1]
    weight: Ints  # what each term adds to a model's size
    heaviest: int
    n_single: int
    links: Ints  # for each term in turn: itself with its margins, then itself with its dependants
    link_start: Ints
    curvature: Floats  # dropping columns costs at least the sum of curvature * coefficient**2
    floor: float  # the RSS with every free term
    ceiling: float  # the RSS with none
    slack: float  # how far a forward score may lie below the truth
    bounded: bool  # whether the inverse exists; without it the search enumerates


class Walk(NamedTuple):
    """Where a depth-first search stands, so that it can pause and go on."""

    cursor: Ints
    pending: Ints  # nodes that wait for their TERM to be dropped
    trail: Ints  # the terms decided on the way to the current node
    status: Ints
    free_weight: Floats
    fixed_columns: Ints
    cost: Floats  # of dropping each term, by number of dropped columns
    share: Floats  # likewise, the part of that cost which adds up over terms
    block: Floats
    record: Floats  # upper bounds on the best RSS values that this walk has seen, by size
    found: Bools
    found_size: Ints
    found_rss: Floats


@inner
def _eliminate(factor: Cholesky, level: int, column: int) -> None:
    """Add the row for `column` to a factor that has `level` rows."""
    # A view of a row would cost a count of references, which is slow beside these short loops.
    matrix, rows, diagonal, border, total = factor
    width = matrix.shape[1]
    scale = 1.0 / np.sqrt(diagonal[level, column])
    step = border[level, column] * scale
    total[level + 1] = total[level] + step * step
    for i in range(width):
        rows[level, i] = matrix[column, i]
    # Four rows at a time, since the loop is bound by its stores.
    for k in range(0, level - 3, 4):
        a, b, c, d = rows[k, column], rows[k + 1, column], rows[k + 2, column], rows[k + 3, column]
        for i in range(width):
            rows[level, i] -= (
                a * rows[k, i] + b * rows[k + 1, i] + c * rows[k + 2, i] + d * rows[k + 3, i]
            )
    for k in range(level - level % 4, level):
        a = rows[k, column]
        for i in range(width):
            rows[level, i] -= a * rows[k, i]
    for i in range(width):
        rows[level, i] *= scale
    for i in range(width):
        diagonal[level + 1, i] = diagonal[level, i] - rows[level, i] ** 2
    for i in range(width):
        border[level + 1, i] = border[level, i] - rows[level, i] * step


@inner
def _price_terms(tree: Tree, inverse: Cholesky, walk: Walk, level: int) -> int:
    """Work out what dropping each free term would add to the RSS. Give the work that it took."""
    work = 0
    start, curvature = tree.start, tree.curvature
    matrix, rows, variance, coef, _ = inverse
    cost, share, block = walk.cost, walk.share, walk.block
    for t in range(tree.n_single):
        square = coef[level, t] ** 2
        cost[level, t] = square / max(variance[level, t], 1e-300)
        share[level, t] = square * curvature[t]
    for t in range(tree.n_single, len(start) - 1):
        if walk.status[t] != FREE:
            continue
        first, width = start[t], start[t + 1] - start[t]
        cost[level, t] = share[level, t] = 0.0
        work += 4 * width * width * (level + width)
        # Cholesky of the term's block of the inverse, bordered by its coefficients.
        for j in range(width):
            for i in range(j, width):
                entry = matrix[first + i, first + j]
                for k in range(level):
                    entry -= rows[k, first + i] * rows[k, first + j]
                block[i, j] = entry
            block[width, j] = coef[level, first + j]
            for i in range(j, width + 1):
                for k in range(j):
                    block[i, j] -= block[i, k] * block[j, k]
                block[i, j] = np.sqrt(block[j, j]) if i == j else block[i, j] / block[j, j]
            cost[level, t] += block[width, j] ** 2
            share[level, t] += coef[level, first + j] ** 2 * curvature[first + j]
    return work


@inner
def _decide(tree: Tree, walk: Walk, term: int, status: int, decided: int) -> int:
    """Fix a term with its margins, or drop it with its dependants. Give the trail's new length."""
    side = 2 * term + (status == DROPPED)
    for link in range(tree.link_start[side], tree.link_start[side + 1]):
        t = tree.links[link]
        if walk.status[t] == FREE:
            walk.status[t], walk.free_weight[t], walk.trail[decided] = status, 0.0, t
            decided += 1
    return decided


@inner
def _report(tree: Tree, walk: Walk, limit: Floats, extra: int, size: int, rss: float) -> None:
    """Hand back the fixed terms, plus `extra` unless it is -1, and tighten the size's limit."""
    if extra >= 0:
        for link in range(tree.link_start[2 * extra], tree.link_start[2 * extra + 1]):
            if tree.links[link] != extra and walk.status[tree.links[link]] != FIXED:
                return
    n = walk.cursor[FOUND]
    for t in range(len(walk.status)):
        walk.found[n, t] = walk.status[t] == FIXED or t == extra
    walk.found_size[n], walk.found_rss[n] = size, rss
    walk.cursor[FOUND] = n + 1
    upper = rss + tree.slack
    for place in range(walk.record.shape[1]):
        if upper < walk.record[size, place]:
            upper, walk.record[size, place] = walk.record[size, place], upper
    limit[size] = min(limit[size], walk.record[size, -1])


@inner
def _any_gain(gram: Cholesky, free_weight: Floats, n_single: int, level: int, need: float) -> bool:
    """Tell whether some free column would lower the fixed terms' RSS by `need`."""
    hits = 0
    for t in range(n_single):
        gain, left = gram.border[level, t] ** 2, gram.diagonal[level, t]
        hits += (free_weight[t] > 0) & ((gain >= need * left) | (left <= 0))
    return hits > 0


@inner
def _least_size(
    walk: Walk, limit: Floats, level: int, rss: float, size: int, least: int, most: int
) -> int:
    """Give the least size at which a node might hold a winner, or `most + 1` if there is none.

    Two bounds apply. A term that costs more than the room under the limit must be kept. And for
    any price per unit of size, the dropped terms cost at least sum(min(share, price * weight))
    less the price of those kept.
    """
    cost, share, weight = walk.cost, walk.share, walk.free_weight
    while least <= most:
        room = limit[least] - rss
        if room < 0:
            least += 1
            continue
        price = min(room, 1e300) / (least - size + 3)
        needed = spent = 0.0
        for t in range(len(weight)):
            needed += weight[t] * (cost[level, t] > room)
            spent += min(share[level, t], price * weight[t])
        before = least
        while least <= most and (
            (least - size < needed and limit[least] - rss <= room)
            or limit[least] - rss < spent - price * (least - size)
        ):
            least += 1
        if least == before:
            break
    return least


@kernel
def explore(
    tree: Tree, inverse: Cholesky, gram: Cholesky, walk: Walk, limit: Floats, budget: int
) -> tuple[int, int, int]:
    """Search on for about `budget` multiplications, for models whose RSS is within `limit[size]`.

    Gives the reason for returning, the nodes visited and the work done. After SINGULAR the last
    pending node has dependent fixed columns, and the caller must take it away.
    """
    start, weight = tree.start, tree.weight
    cursor, pending, trail, status, free_weight = walk[:5]
    cost, cost_bits = walk.cost, walk.cost.view(np.int64)
    n_terms = len(status)
    top, decided, factored = cursor[TOP], cursor[TRAIL], cursor[FACTORED]
    reason, nodes, work = FINISHED, 0, 0
    while top > cursor[BOTTOM] and reason == FINISHED:
        top -= 1
        term, level, n_fixed = pending[top, TERM], pending[top, N_DROPPED], pending[top, N_FIXED]
        size, spare = pending[top, SIZE], pending[top, SPARE]
        least, most = pending[top, LEAST], pending[top, MOST]
        factored = min(factored, n_fixed)
        while decided > pending[top, DECIDED]:
            decided -= 1
            t = trail[decided]
            status[t], free_weight[t] = FREE, weight[t]
        if term >= 0:
            before, decided = decided, _decide(tree, walk, term, DROPPED, decided)
            for k in range(before, decided if tree.bounded else before):
                for column in range(start[trail[k]], start[trail[k] + 1]):
                    _eliminate(inverse, level, column)
                    level += 1
                    work += level * start[-1]
        if tree.bounded:
            work += _price_terms(tree, inverse, walk, level)
        rss = tree.floor + inverse.total[level]
        free_total = 0.0
        for t in range(n_terms):
            free_total += free_weight[t]
        most = min(most, size + int(free_total))
        while most >= least and limit[most] < rss:
            most -= 1

        while reason == FINISHED and spare >= 0:
            nodes += 1
            work += 16 * n_terms
            most = min(most, size + spare * tree.heaviest)
            least = _least_size(walk, limit, level, rss, size, max(least, size), most)
            if least > most:
                break
            if work >= budget or cursor[FOUND] >= FOUND_ROOM:
                reason = PAUSED
            # Small sizes are cheaper to score than to bound.
            direct = least <= size + 1 and reason == FINISHED
            if least > size:
                for t in range(tree.n_single, n_terms):
                    direct &= free_weight[t] != 1
            while direct and factored < n_fixed:
                column = walk.fixed_columns[factored]
                if gram.diagonal[factored, column] > 0:
                    _eliminate(gram, factored, column)
                    factored += 1
                    work += factored * start[-1]
                else:
                    reason, direct = SINGULAR, False
            if direct:
                own = tree.ceiling - gram.total[n_fixed]
                if least == size:
                    if own <= limit[size]:
                        _report(tree, walk, limit, -1, size, own)
                elif _any_gain(gram, free_weight, tree.n_single, n_fixed, own - limit[least]):
                    for t in range(tree.n_single):
                        gain, left = gram.border[n_fixed, t] ** 2, gram.diagonal[n_fixed, t]
                        score = own - gain / left if left > 0 else 0.0
                        if status[t] == FREE and score <= limit[least]:
                            _report(tree, walk, limit, t, least, score)
                least += 1
                continue

            # The order of positive floats is that of their bits, and a maximum of integers is fast.
            key = -1
            for t in range(n_terms):
                tagged = cost_bits[level, t] & ~INDEX_MASK | t
                key = max(key, tagged if status[t] == FREE else -1)
            term = key & INDEX_MASK
            if key < 0 and reason == FINISHED:
                break
            highest = -np.inf
            for s in range(least, most + 1):
                highest = max(highest, limit[s])
            if reason != FINISHED or rss + cost[level, term] <= highest:
                pending[top, TERM] = term if reason == FINISHED else -1
                pending[top, DECIDED], pending[top, N_DROPPED] = decided, level
                pending[top, N_FIXED], pending[top, SIZE] = n_fixed, size
                pending[top, SPARE], pending[top, LEAST], pending[top, MOST] = spare, least, most
                top += 1
            if reason == FINISHED:
                before, decided = decided, _decide(tree, walk, term, FIXED, decided)
                for k in range(before, decided):
                    size += weight[trail[k]]
                    for column in range(start[trail[k]], start[trail[k] + 1]):
                        walk.fixed_columns[n_fixed] = column
                        n_fixed += 1
                spare -= decided - before
    cursor[TOP], cursor[TRAIL], cursor[FACTORED] = top, decided, factored
    return reason, nodes, work


def new_walk(tree: Tree, levels: int, spare: int, nbest: int) -> Walk:
    """Stand at the root of a tree, to look for models with 1 to `spare` of its terms."""
    n_terms, heaviest_model = len(tree.weight), int(tree.weight.sum())
    widest, room = int(np.diff(tree.start).max()), FOUND_ROOM + n_terms
    pending = np.zeros((n_terms + 2, MOST + 1), dtype=np.int64)
    pending[0, [TERM, SPARE, LEAST, MOST]] = -1, spare, 1, heaviest_model
    return Walk(
        cursor=np.array([0, 1, 0, 0, 0]),
        pending=pending,
        trail=np.zeros(n_terms, dtype=np.int64),
        status=np.full(n_terms, FREE),
        free_weight=tree.weight.astype(np.float64),
        fixed_columns=np.zeros(tree.start[-1], dtype=np.int64),
        cost=np.zeros((levels, n_terms)),
        share=np.zeros((levels, n_terms)),
        block=np.zeros((widest + 1, widest)),
        record=np.full((heaviest_model + 1, nbest), np.inf),
        found=np.zeros((room, n_terms), dtype=np.bool_),
        found_size=np.zeros(room, dtype=np.int64),
        found_rss=np.zeros(room),
    )
