"""A scorer that hands tiles to a cluster, and feeds what comes back to the caller's reducer."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np
from distributed import KilledWorker, as_completed

from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.cluster import tasks
from howfar.engine.cluster.blocks import Blocks, Sent, block_counts
from howfar.engine.cluster.tasks import Parcel, Place
from howfar.engine.cluster.workers import check_workers, threads_of
from howfar.engine.reducers import Everything, Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.sides import Side
from howfar.engine.tiles import Skip, positions
from howfar.errors import HowfarError
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Indices, Scores

Submission = Callable[[], Any]
"""Submits some tasks, and returns the future of the last."""

_TILE_BYTES, _MERGED_AT_ONCE, _MOST_TRIES = 128_000_000, 8, 6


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

        with pool.progress("comparing", len(jobs)) as advance:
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


def _skip_in(skip: Skip, rows: slice, columns: slice) -> Skip:
    own = skip if rows == columns else Skip.NOTHING
    if skip.bars is None:
        return own
    return own.barring(skip.bars.take(positions(rows), positions(columns)))


class ClusterScorer(Scorer):
    """Scores blocks of the sides on the workers, and merges what their reducers keep."""

    def __init__(self, cluster: Cluster, scoring: Scoring, left: Side, right: Side) -> None:
        self.cluster, self.sides = cluster, (left, right)
        self._scoring = Sent(cluster.client, lambda: Parcel(scoring))
        sample = choose_scorer(scoring, left.block(slice(0, 1)), right.block(slice(0, 1)))
        self.shape, self.dtype = (len(left), len(right)), sample.dtype
        self.pair_work, self.mirrors = sample.pair_work, scoring.symmetric and left is right

    def _submit(self, work: Callable[[Scorer], Any], row: int, column: int) -> Any:
        left, right = self.cluster.blocks(*self.sides)
        data = self._scoring(), left.futures[row](), right.futures[column]()
        task = partial(tasks.on_blocks, work, settings.current().memory)
        return self.cluster.client.submit(task, *data, pure=False)

    def _places(self, skip: Skip, is_matrix: bool) -> list[dict[tuple[int, int], Place]]:
        """The tiles to score, for each block of rows."""
        fewest = math.prod(self.shape) * self.dtype.itemsize // _TILE_BYTES if is_matrix else 1
        left, right = self.cluster.blocks(*self.sides, fewest)
        return [
            {
                (row, column): Place(rows, columns, _skip_in(skip, rows, columns))
                for column, columns in enumerate(right.spans)
                if column >= row or not skip.halves
            }
            for row, rows in enumerate(left.spans)
        ]

    def _reduce(self, reducer: Reducer, at: tuple[int, int], place: Place) -> Any:
        return self._submit(partial(tasks.reduced, reducer.for_block(*place.positions), place), *at)

    def _reduce_band(self, reducer: Reducer, band: dict[tuple[int, int], Place]) -> Any:
        """Merged on the workers, so that each row's quota travels here only once."""
        whole = Place(next(iter(band.values())).rows, slice(0, self.shape[1]), Skip.NOTHING)
        merge = partial(tasks.merged, reducer.for_block(*whole.positions), whole)
        futures = [self._reduce(reducer, *tile) for tile in band.items()]
        while len(futures) > 1:
            spans = pool.spans(0, len(futures), _MERGED_AT_ONCE)
            futures = [self.cluster.client.submit(merge, *futures[at], pure=False) for at in spans]
        return futures[0]

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        bands = self._places(skip, reducer.keeps_all)
        if reducer.row_quota is None:
            jobs = [
                partial(self._reduce, reducer, *tile) for band in bands for tile in band.items()
            ]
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
        settings.require_room(size, room, f"on the workers, {what}", way_out)
        bands, submit = self._places(Skip.NOTHING, True), self.cluster.client.submit
        made = {}

        def score(at: tuple[int, int], place: Place) -> Any:
            matrix = partial(Everything.zeros, place.shape, self.dtype)
            found = self._submit(partial(tasks.reduced, matrix, place), *at)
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
            return self._submit(partial(tasks.listed, *own), *at)

        out = np.empty(len(rows), self.dtype)
        for number, scores in self.cluster.results([partial(score, group) for group in groups]):
            out[groups[number]] = scores
        return out
