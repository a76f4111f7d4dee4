"""What a worker does. Each task takes one thread, since Dask runs one for each that it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from howfar import settings
from howfar.arrays import Indices, Scores
from howfar.engine.reducers import Best, Everything, Within
from howfar.engine.tiles import Scorer, Skip


@dataclass(frozen=True)
class Parcel:
    """A block or a build, with the size by which Dask decides where to run what."""

    content: Any
    size: int = 0

    @classmethod
    def of(cls, block: Any) -> "Parcel":
        return cls(block, int(len(block) * block.item_bytes))

    def __sizeof__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Place:
    rows: slice
    columns: slice
    skip: Skip


class Found(NamedTuple):
    """Positions count in the whole sides."""

    undefined: Indices
    """Two rows: items of the left side, and an item of the right with which each gave NaN."""
    scores: Scores
    rows: Indices = np.empty(0, np.int64)
    columns: Indices = np.empty(0, np.int64)


def on_blocks(
    work: Callable[[Scorer], Any], memory: int, build: Parcel, left: Parcel, right: Parcel
) -> Any:
    with settings.config(threads=1, memory=memory, progress=False, client=False):
        # Fresh views take whatever a scorer builds, so that Dask's own copies never change.
        x, y = (side.content.block(slice(0, len(side.content))) for side in (left, right))
        return work(build.content(x, x if left is right else y))


def _undefined(place: Place, partners: Indices) -> Indices:
    rows = np.flatnonzero(partners >= 0)
    return np.array([rows + place.rows.start, partners[rows] + place.columns.start])


def whole_tile(place: Place, scorer: Scorer) -> Found:
    out = np.zeros(scorer.shape, scorer.dtype)
    return Found(_undefined(place, scorer.run(Everything(out, out.shape[1]), place.skip)), out)


def _reduced(place: Place, scorer: Scorer, reducer: Best | Within) -> Found:
    undefined = _undefined(place, scorer.run(reducer, place.skip))
    rows, columns, scores = reducer.found()
    return Found(undefined, scores, rows + place.rows.start, columns + place.columns.start)


def within(limit: float, place: Place, scorer: Scorer) -> Found:
    return _reduced(place, scorer, Within(limit, scorer.dtype))


def best(size: int, overall: bool, place: Place, scorer: Scorer) -> Found:
    size = min(size, scorer.shape[1] * (scorer.shape[0] if overall else 1))
    return _reduced(place, scorer, Best(scorer.shape, size, scorer.dtype, overall))


def merge_best(size: int, overall: bool, place: Place, *parts: Found) -> Found:
    """Of tiles with the same rows."""
    shape, first = (place.rows.stop - place.rows.start, place.columns.stop), place.rows.start
    merged = Best(shape, size, parts[0].scores.dtype, overall)
    for part in parts:
        merged.offer(part.rows - first, part.columns, part.scores)
    with settings.config(threads=1):
        rows, columns, scores = merged.found()
    return Found(np.hstack([part.undefined for part in parts]), scores, rows + first, columns)


def listed(rows: Indices, columns: Indices, scorer: Scorer) -> Scores:
    return scorer.paired(rows, columns)
