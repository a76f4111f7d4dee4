"""A scorer that hands blocks to a cluster's workers, and feeds what comes back to a reducer."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, pairwise
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np
from distributed import KilledWorker, as_completed

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.core.messages import HowfarError
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.reducers import Everything, Place, Reducer, Skip, positions
from howfar.engine.scorers.base import Scorer
from howfar.engine.sides import Side
from howfar.engine.workers import check_workers, threads_of

_BLOCK_BYTES = 128_000_000
_TASKS_EACH, _MOST_TASKS_EACH, _MOST_TASKS = 4, 16, 4096
_ROW_COST = 16  # what a tile spends on each row, for heaps and rescoring, over each column
Submission = Callable[[], Any]
"""Submits some tasks, and returns the future of the last."""

_TILE_BYTES, _MERGED_AT_ONCE, _MOST_TRIES = 128_000_000, 8, 6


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
    with resources.config(threads=1, memory=memory, progress=False, client=False):
        # Fresh views take whatever a scorer builds, so that Dask's own copies never change.
        x, y = (side.content.take(slice(0, len(side.content))) for side in (left, right))
        return work(choose_scorer(scoring.content, x, x if left is right else y))


def reduced(make: Callable[[], Reducer], place: Place, scorer: Scorer) -> Found:
    partners = scorer.run(reducer := make(), place.skip)
    rows = np.flatnonzero(partners >= 0)
    undefined = np.array([rows + place.rows.start, partners[rows] + place.columns.start])
    return Found(place, reducer.found(), undefined)


def merged(make: Callable[[], Reducer], band: Place, *parts: Found) -> Found:
    """The findings of blocks with the same rows, as one."""
    reducer = make()
    with resources.config(threads=1):
        for part in parts:
            reducer.merge(np.arange(band.shape[0]), positions(part.place.columns), part.kept)
        return Found(band, reducer.found(), np.hstack([part.undefined for part in parts]))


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
    return Parcel.of(side.take(span))


def block_counts(left: Side, right: Side, threads: int, fewest_tiles: int) -> tuple[int, int]:
    """Enough tiles to keep all threads busy, in the shape that repeats the least work.

    Blocks stay within the memory budget, unless that would take too many tasks.
    """
    alone = left is right
    tiles = max(fewest_tiles, _TASKS_EACH * threads * (1 + alone))
    ratio = 1 if alone else _ROW_COST * len(left) / len(right)
    rows = min(tiles, len(left), max(1, round(math.sqrt(tiles * ratio))))
    room = min(_BLOCK_BYTES, resources.current().memory / 2)
    fitting = [max(1, len(side) * side.item_bytes / room) for side in (left, right)]
    most = max(fewest_tiles, _MOST_TASKS, _MOST_TASKS_EACH * threads)
    excess = fitting[0] * fitting[1] / most
    rows = max(rows, math.ceil(fitting[0] / max(1, math.sqrt(excess), excess / min(fitting))))
    return rows, rows if alone else max(-(-tiles // rows), min(math.ceil(fitting[1]), most // rows))


class Cluster:
    """An executor for one call of a verb. Its blocks are freed along with it."""

    def __init__(self, client: Any) -> None:
        # An adaptive cluster starts a worker only for a task, and keeps it while it holds a result.
        self._demand = client.submit(int, pure=False) if client.status == "running" else None
        check_workers(client)
        self.client, self.threads = client, sum(threads_of(client).values())
        self._blocks: dict[int, Blocks] = {}

    def choose_scorer(self, scoring: Scoring, left: Side, right: Side) -> Scorer:
        """In place of the function of this name, which each task calls on two blocks."""
        if not len(left) or not len(right):
            return choose_scorer(scoring, left, right)
        return ClusterScorer(self, scoring, left, right)

    def blocks(self, left: Side, right: Side, fewest_tiles: int = 1) -> tuple[Blocks, Blocks]:
        for at, side in enumerate((left, right)):
            if id(side) not in self._blocks:
                wanted = block_counts(left, right, self.threads, fewest_tiles)[at]
                self._blocks[id(side)] = Blocks(self.client, side, wanted)
        return self._blocks[id(left)], self._blocks[id(right)]

    def results(self, jobs: Sequence[Submission]) -> Iterator[tuple[int, Any]]:
        """Each job's number and result, as they finish. Few run ahead, so results never pile up.

        Dask cannot remake data that was sent to a worker now lost, so such jobs start again here.
        """
        running, numbers = as_completed(loop=self.client.loop), {}
        waiting, tries = iter(range(len(jobs))), Counter[int]()

        def start(number: int, failure: BaseException | None = None) -> None:
            if tries[number] == _MOST_TRIES:
                raise HowfarError(
                    f"the cluster keeps losing this job's workers ({type(failure).__name__}); if "
                    "they run out of memory, lower the memory budget"
                ) from failure
            time.sleep(0.2 * tries[number])  # the scheduler may not know of the loss yet
            tries[number] += 1
            try:
                future = jobs[number]()
            except (OSError, CancelledError, KeyError) as error:
                return start(number, error)
            numbers[future.key] = number
            running.add(future)

        with resources.progress("comparing", len(jobs)) as advance:
            for number in islice(waiting, 2 * self.threads + 2):
                start(number)
            for future in running:
                number = numbers.pop(future.key)
                try:
                    result = future.result()
                except (CancelledError, KilledWorker) as error:
                    start(number, error)
                    continue
                for following in islice(waiting, 1):
                    start(following)
                yield number, result
                advance(1)


class ClusterScorer(Scorer):
    """Scores blocks of the sides on the workers, and merges what their reducers keep."""

    def __init__(self, cluster: Cluster, scoring: Scoring, left: Side, right: Side) -> None:
        self.cluster, self.sides = cluster, (left, right)
        self._scoring = Sent(cluster.client, lambda: Parcel(scoring))
        sample = choose_scorer(scoring, left.take(slice(0, 1)), right.take(slice(0, 1)))
        self.shape, self.dtype = (len(left), len(right)), sample.dtype
        self.pair_work, self.mirrors = sample.pair_work, scoring.symmetric and left is right

    def _submit(self, work: Callable[[Scorer], Any], row: int, column: int) -> Any:
        left, right = self.cluster.blocks(*self.sides)
        data = self._scoring(), left.futures[row](), right.futures[column]()
        task = partial(on_blocks, work, resources.current().memory)
        return self.cluster.client.submit(task, *data, pure=False)

    def _places(self, skip: Skip, is_matrix: bool) -> list[dict[tuple[int, int], Place]]:
        """The tiles to score, for each block of rows."""
        fewest = math.prod(self.shape) * self.dtype.itemsize // _TILE_BYTES if is_matrix else 1
        left, right = self.cluster.blocks(*self.sides, fewest)
        return [
            {
                (row, column): Place(rows, columns, skip.among(positions(rows), positions(columns)))
                for column, columns in enumerate(right.spans)
                if column >= row or not skip.halves
            }
            for row, rows in enumerate(left.spans)
        ]

    def _reduce(self, reducer: Reducer, at: tuple[int, int], place: Place) -> Any:
        return self._submit(partial(reduced, reducer.for_block(*place.positions), place), *at)

    def _reduce_band(self, reducer: Reducer, band: dict[tuple[int, int], Place]) -> Any:
        """Merged on the workers, so that each row's quota travels here only once."""
        whole = Place(next(iter(band.values())).rows, slice(0, self.shape[1]), Skip.NOTHING)
        merge = partial(merged, reducer.for_block(*whole.positions), whole)
        futures = [self._reduce(reducer, *tile) for tile in band.items()]
        while len(futures) > 1:
            spans = resources.spans(0, len(futures), _MERGED_AT_ONCE)
            futures = [self.cluster.client.submit(merge, *futures[at], pure=False) for at in spans]
        return futures[0]

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        bands = self._places(skip, reducer.keeps_all)
        if reducer.row_quota is None:
            tiles = (tile for band in bands for tile in band.items())
            jobs = [partial(self._reduce, reducer, *tile) for tile in tiles]
        else:
            jobs = [partial(self._reduce_band, reducer, band) for band in bands]
        undefined = np.full(self.shape[0], -1)
        for _, found in self.cluster.results(jobs):
            undefined[found.undefined[0]] = found.undefined[1]
            rows, columns = found.place.positions
            reducer.merge(rows, columns, found.kept)
        return undefined

    def remote_matrix(self, what: str, way_out: str) -> tuple[Any, Indices]:
        import dask.array

        workers = self.cluster.client.scheduler_info(n_workers=-1)["workers"].values()
        room = sum(worker["memory_limit"] or math.inf for worker in workers)
        size = math.prod(self.shape) * self.dtype.itemsize
        resources.require_room(size, room, f"on the workers, {what}", way_out)
        bands, submit = self._places(Skip.NOTHING, True), self.cluster.client.submit
        made = {}

        def score(at: tuple[int, int], place: Place) -> Any:
            matrix = partial(Everything.zeros, place.shape, self.dtype)
            found = self._submit(partial(reduced, matrix, place), *at)
            scores = submit(attrgetter("kept"), found, pure=False)
            made[at] = dask.array.from_delayed(scores, place.shape, self.dtype)
            return submit(attrgetter("undefined"), found, pure=False)

        undefined = np.full(self.shape[0], -1)
        jobs = [partial(score, *tile) for band in bands for tile in band.items()]
        for _, (rows, columns) in self.cluster.results(jobs):
            undefined[rows] = columns
        return dask.array.block([[made[at] for at in band] for band in bands]), undefined

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        left, right = self.cluster.blocks(*self.sides)
        row = left.starts.searchsorted(rows, "right") - 1
        column = right.starts.searchsorted(columns, "right") - 1
        tiles = row * len(right.spans) + column
        order = np.argsort(tiles)
        groups = np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(rows) else []

        def score(group: Indices) -> Any:
            at = row[group[0]], column[group[0]]
            own = rows[group] - left.starts[at[0]], columns[group] - right.starts[at[1]]
            return self._submit(methodcaller("paired", *own), *at)

        out = np.empty(len(rows), self.dtype)
        for number, scores in self.cluster.results([partial(score, group) for group in groups]):
            out[groups[number]] = scores
        return out
