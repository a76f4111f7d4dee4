"""Candidates for one row after another. A call returns when its buffer or budget runs out."""

import math
from typing import NamedTuple

import numpy as np

from howfar.core.arrays import Indices
from howfar.core.compiled import compiled, inlined
from howfar.engine.scorers.postings.index import (
    LEVELS,
    IndexRows,
    Postings,
    Singles,
    Small,
    rest_needed,
    similarity,
)
from howfar.engine.shortcuts import JACCARD, PRODUCT

_STEPS_BETWEEN_CHECKS = 30_000_000
_STRIP = 64


class Work(NamedTuple):
    """One thread's space. `sums` and `query` are all zeros between rows."""

    sums: Singles
    touched: Small
    query: Singles
    best: Singles
    rows: Indices
    columns: Indices
    overlaps: np.ndarray


class Ahead(NamedTuple):
    """For each row of a batch, its overlaps in the common columns: those with a slot."""

    slots: Small
    sums: Singles


class Skipped(NamedTuple):
    """A `Skip`, for compiled code. Without bars, the arrays are empty."""

    start: int
    stop: int
    left_groups: Indices = np.empty(0, np.int64)
    right_groups: Indices = np.empty(0, np.int64)
    first_columns: Indices = np.empty(0, np.int64)


@inlined
def _skips(skip: Skipped, row: int, other: int) -> bool:
    if skip.start <= other - row < skip.stop:
        return True
    return len(skip.left_groups) > 0 and (
        skip.left_groups[row] == skip.right_groups[other] or other < skip.first_columns[row]
    )


@inlined
def _emit(work: Work, count: int, row: int, column: int, overlap: float) -> int:
    work.rows[count], work.columns[count], work.overlaps[count] = row, column, overlap
    return count + 1


@inlined
def _margin(x: IndexRows, row: int) -> float:
    """Covers the rounding of a float32 sum of the row's products, and of the measure's own."""
    return 1 - 3e-5 - 2.4e-7 * (x.starts[row + 1] - x.starts[row])


@compiled
def reaching(
    kind: int,
    x: IndexRows,
    y: IndexRows,
    index: Postings,
    work: Work,
    first: int,
    last: int,
    skip: Skipped,
    least: float,
) -> tuple[int, int]:
    """All pairs that may have a similarity of at least `least`, which is above 0.

    Returns the next row to do, and how many candidates were found.
    """
    count = steps = 0
    for row in range(first, last):
        if count + len(y.sizes) > len(work.rows) or steps > _STEPS_BETWEEN_CHECKS:
            return row, count
        touched, threshold, size = 0, least * _margin(x, row), x.sizes[row]
        for entry in range(x.starts[row], x.starts[row + 1]):
            needed = LEVELS * rest_needed(kind, threshold, x.rests[entry] / LEVELS)
            if needed > LEVELS or not x.rests[entry]:
                continue
            column = x.columns[entry]
            for posting in range(index.starts[column], index.starts[column + 1]):
                if index.rests[posting] < needed:
                    break
                other, steps = index.rows[posting], steps + 1
                if not (work.sums[other] or _skips(skip, row, other)):
                    work.sums[other], work.touched[touched], touched = 1, other, touched + 1
        if not touched:
            continue
        for entry in range(x.starts[row], x.starts[row + 1]):
            work.query[x.columns[entry]] = x.values[entry]
        for other in work.touched[:touched]:
            work.sums[other], shared, theirs = 0, 0.0, y.sizes[other]
            if kind == JACCARD and min(size, theirs) < threshold * max(size, theirs):
                continue
            for entry in range(y.starts[other], y.starts[other + 1]):
                shared += work.query[np.uint32(y.columns[entry])] * y.values[entry]
            steps += y.starts[other + 1] - y.starts[other]
            if similarity(kind, shared, size, theirs) >= threshold:
                count = _emit(work, count, row, other, shared)
        for entry in range(x.starts[row], x.starts[row + 1]):
            work.query[x.columns[entry]] = 0
    return last, count


@inlined
def _add_overlaps(
    x: IndexRows, index: Postings, ahead: Ahead, work: Work, row: int, first: int
) -> int:
    """Fill `sums`. Returns how many rows are listed in `touched`, or -1 for too many."""
    size, sums, steps, has_common = len(work.touched), work.sums, 0, False
    for column in x.columns[x.starts[row] : x.starts[row + 1]]:
        steps += index.starts[column + 1] - index.starts[column]
        has_common |= ahead.slots[column] >= 0
    touched, begun = -1 if has_common or steps >= size // 16 else 0, ahead.sums[row - first]
    for at in range(size if has_common else 0):
        sums[at] = begun[at]
    for entry in range(x.starts[row], x.starts[row + 1]):
        column, value = x.columns[entry], x.values[entry]
        start, stop = index.starts[column], index.starts[column + 1]
        others, theirs = index.rows[start:stop], index.values[start:stop]
        if touched >= 0:
            for at in range(len(others)):
                other = np.uint32(others[at])
                work.touched[touched], touched = other, touched + (sums[other] == 0)
                sums[other] += max(value * theirs[at], np.float32(1e-30))
        elif ahead.slots[column] < 0:
            for at in range(len(others)):
                sums[np.uint32(others[at])] += value * theirs[at]
    return touched


@inlined
def _keep(best: Singles, score: float) -> None:
    """`best` is a min-heap of the highest scores so far."""
    hole = 0
    while 2 * hole + 1 < len(best):
        child = 2 * hole + 1
        child += child + 1 < len(best) and best[child + 1] < best[child]
        if best[child] >= score:
            break
        best[hole], hole = best[child], child
    best[hole] = score


@inlined
def _any_reach(kind: int, sums: Singles, sizes: Singles, size: float, floor: float) -> bool:
    """A vector test of a strip of rows, without divisions."""
    own, bar, hits = np.float32(size), np.float32(floor), np.int32(0)
    if kind == PRODUCT:
        for at in range(len(sums)):
            hits |= sums[at] >= bar
    elif kind == JACCARD:
        for at in range(len(sums)):
            hits |= sums[at] >= bar * (own + sizes[at] - sums[at])
    else:
        for at in range(len(sums)):
            hits |= sums[at] >= bar * min(own, sizes[at])
    return hits != 0


@compiled
def closest(
    kind: int,
    x: IndexRows,
    y: IndexRows,
    index: Postings,
    ahead: Ahead,
    work: Work,
    first: int,
    last: int,
    skip: Skipped,
) -> tuple[int, int]:
    """For each row, all that may be among its len(work.best) closest. Returns as `reaching`."""
    count, size, best, sums = 0, len(y.sizes), work.best, work.sums
    for row in range(first, last):
        if count + size + len(best) > len(work.rows):
            return row, count
        if math.isnan(x.sizes[row]):
            continue
        touched = _add_overlaps(x, index, ahead, work, row, first)
        best[:], begun, margin = 0, count, _margin(x, row)
        floor = 1e-37
        for start in range(0, size if touched < 0 else touched, _STRIP):
            stop = min(start + _STRIP, size if touched < 0 else touched)
            if touched < 0 and not _any_reach(
                kind, sums[start:stop], y.sizes[start:stop], x.sizes[row], floor
            ):
                continue
            for at in range(start, stop):
                other = at if touched < 0 else work.touched[at]
                score = similarity(kind, sums[other], x.sizes[row], y.sizes[other])
                if score >= floor and not _skips(skip, row, other):
                    count = _emit(work, count, row, other, sums[other])
                    if score > best[0]:
                        _keep(best, score)
                        floor = max(1e-37, best[0] * margin - 2e-7)
        count, found = begun, count
        for at in range(begun, found):
            column, shared = work.columns[at], work.overlaps[at]
            if similarity(kind, shared, x.sizes[row], y.sizes[column]) >= floor:
                count = _emit(work, count, row, column, shared)
        # Rows that share nothing all tie, so the first few are the ones that may be needed.
        other, wanted = 0, len(best) if floor <= 1e-37 else 0
        while wanted and other < size:
            unlike = not similarity(kind, sums[other], x.sizes[row], y.sizes[other]) >= floor
            if unlike and not (math.isnan(y.sizes[other]) or _skips(skip, row, other)):
                count, wanted = _emit(work, count, row, other, 0.0), wanted - 1
            other += 1
        _clear(work, touched)
    return last, count


@inlined
def _clear(work: Work, touched: int) -> None:
    if touched < 0:
        work.sums[:] = 0
    for at in range(touched):
        work.sums[work.touched[at]] = 0


@compiled
def every(
    x: IndexRows, index: Postings, ahead: Ahead, work: Work, first: int, last: int, skip: Skipped
) -> tuple[int, int]:
    """All pairs, with their overlaps. Returns as `reaching`."""
    count, size = 0, len(work.sums)
    for row in range(first, last):
        if count + size > len(work.rows):
            return row, count
        touched = _add_overlaps(x, index, ahead, work, row, first)
        for other in range(size):
            if not _skips(skip, row, other):
                count = _emit(work, count, row, other, work.sums[other])
        _clear(work, touched)
    return last, count
