"""What a worker does. Each task takes one thread, since Dask runs one for each that it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip, positions
from howfar.runtime import settings
from howfar.runtime.arrays import Indices, Scores


@dataclass(frozen=True)
class Parcel:
    """A block or a `Scoring`, with the size by which Dask decides where to run what."""

    content: Any
    size: int = 0

    @classmethod
    def of(cls, block: Any) -> "Parcel":
        return cls(block, int(len(block) * block.item_bytes))

    def __sizeof__(self) -> int:
        return self.size


@dataclass(frozen=True)
class Place:
    """Where a task's block lies among all pairs."""

    rows: slice
    columns: slice
    skip: Skip

    @property
    def positions(self) -> tuple[Indices, Indices]:
        return positions(self.rows), positions(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start


class Found(NamedTuple):
    """What a task sends back."""

    place: Place
    kept: Any
    """As the block's reducer gives it."""
    undefined: Indices
    """Two rows: items of the left side, and an item of the right with which each gave NaN."""


def on_blocks(
    work: Callable[[Scorer], Any], memory: int, scoring: Parcel, left: Parcel, right: Parcel
) -> Any:
    with settings.config(threads=1, memory=memory, progress=False, client=False):
        # Fresh views take whatever a scorer builds, so that Dask's own copies never change.
        x, y = (side.content.block(slice(0, len(side.content))) for side in (left, right))
        return work(choose_scorer(scoring.content, x, x if left is right else y))


def reduced(make: Callable[[], Reducer], place: Place, scorer: Scorer) -> Found:
    partners = scorer.run(reducer := make(), place.skip)
    rows = np.flatnonzero(partners >= 0)
    undefined = np.array([rows + place.rows.start, partners[rows] + place.columns.start])
    return Found(place, reducer.found(), undefined)


def merged(make: Callable[[], Reducer], band: Place, *parts: Found) -> Found:
    """The findings of blocks with the same rows, as one."""
    reducer = make()
    with settings.config(threads=1):
        for part in parts:
            reducer.merge(np.arange(band.shape[0]), positions(part.place.columns), part.kept)
        return Found(band, reducer.found(), np.hstack([part.undefined for part in parts]))


def listed(rows: Indices, columns: Indices, scorer: Scorer) -> Scores:
    return scorer.paired(rows, columns)
