"""Cuts the sides into blocks, and sends each to the cluster once."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np

from howfar.engine.cluster.tasks import Parcel
from howfar.engine.cluster.workers import threads_of
from howfar.engine.sides import Side
from howfar.runtime import settings

_BLOCK_BYTES = 128_000_000
_TASKS_EACH, _MOST_TASKS_EACH, _MOST_TASKS = 4, 16, 4096
_ROW_COST = 16  # what a tile spends on each row, for heaps and rescoring, over each column


class Sent:
    """Data on the cluster. It is sent on first use, and again only if its worker is lost."""

    _turns = count()

    def __init__(self, client: Any, make: Callable[[], Parcel]) -> None:
        self._client, self._make = client, make
        self._future: Any = None

    def __call__(self) -> Any:
        if self._future is None or self._future.status != "finished":
            workers = sorted(threads_of(self._client))
            home = [workers[next(self._turns) % len(workers)]]
            self._future = self._client.scatter(self._make(), workers=home, hash=False)
        return self._future


class Blocks:
    """One side. `futures[i]()` gives the future of the items in `spans[i]`."""

    def __init__(self, client: Any, side: Side, wanted: int) -> None:
        self.side, wanted = side, min(wanted, len(side))
        self.futures: list[Callable[[], Any]]
        if side.remote is not None:
            chunked, encode = side.remote
            self.spans = chunked.cut(wanted)
            made = chunked.submit(lambda grid: Parcel.of(encode(grid)), self.spans)
            self.futures = [partial(made.__getitem__, at) for at in range(len(made))]
        else:
            edges = [len(side) * at // wanted for at in range(wanted + 1)]
            self.spans = [slice(*ends) for ends in pairwise(edges)]
            self.futures = [Sent(client, partial(_parcel, side, span)) for span in self.spans]
        self.starts = np.array([span.start for span in self.spans])


def _parcel(side: Side, span: slice) -> Parcel:
    return Parcel.of(side.block(span))


def block_counts(left: Side, right: Side, threads: int, fewest_tiles: int) -> tuple[int, int]:
    """Enough tiles to keep all threads busy, in the shape that repeats the least work.

    Blocks stay within the memory budget, unless that would take too many tasks.
    """
    alone = left is right
    tiles = max(fewest_tiles, _TASKS_EACH * threads * (1 + alone))
    ratio = 1 if alone else _ROW_COST * len(left) / len(right)
    rows = min(tiles, len(left), max(1, round(math.sqrt(tiles * ratio))))
    room = min(_BLOCK_BYTES, settings.current().memory / 2)
    fitting = [max(1, len(side) * side.item_bytes / room) for side in (left, right)]
    most = max(fewest_tiles, _MOST_TASKS, _MOST_TASKS_EACH * threads)
    excess = fitting[0] * fitting[1] / most
    rows = max(rows, math.ceil(fitting[0] / max(1, math.sqrt(excess), excess / min(fitting))))
    return rows, rows if alone else max(-(-tiles // rows), min(math.ceil(fitting[1]), most // rows))
