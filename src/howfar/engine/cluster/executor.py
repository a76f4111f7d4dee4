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

from howfar import pool, settings
from howfar.arrays import Indices, Scores
from howfar.engine.blocks import Build, Side
from howfar.engine.cluster import tasks
from howfar.engine.cluster.blocks import Blocks, Sent, block_counts
from howfar.engine.cluster.tasks import Found, Parcel, Place
from howfar.engine.cluster.workers import check_workers, threads_of
from howfar.engine.reducers import Best, Everything, Within
from howfar.engine.tiles import Reducer, Scorer, Skip
from howfar.errors import HowfarError

Submission = Callable[[], Any]
"""Submits some tasks, and returns the future of the last."""

_TILE_BYTES, _MERGED_AT_ONCE, _MOST_TRIES = 128_000_000, 8, 6


class Cluster:
    """An executor for one call of a verb. Its blocks are freed along with it."""

    def __init__(self, client: Any) -> None:
        check_workers(client)
        self.client, self.threads = client, sum(threads_of(client).values())
        self._blocks: dict[int, Blocks] = {}

    def __call__(self, build: Build, left: Side, right: Side) -> Scorer:
        if not len(left) or not len(right):
            return build(left, right)
        return ClusterScorer(self, build, left, right)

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
                    f"the cluster keeps losing this job's workers ({type(failure).__name__}); "
                    "if they run out of memory, lower the memory budget"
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


class ClusterScorer(Scorer):
    def __init__(self, cluster: Cluster, build: Build, left: Side, right: Side) -> None:
        self.cluster, self.sides = cluster, (left, right)
        self._build = Sent(cluster.client, lambda: Parcel(build))
        sample = build(left.block(slice(0, 1)), right.block(slice(0, 1)))
        self.shape, self.dtype = (len(left), len(right)), sample.dtype
        self.pair_work = sample.pair_work

    def _submit(self, work: Callable[[Scorer], Any], row: int, column: int) -> Any:
        left, right = self.cluster.blocks(*self.sides)
        data = self._build(), left.futures[row](), right.futures[column]()
        task = partial(tasks.on_blocks, work, settings.current().memory)
        return self.cluster.client.submit(task, *data, pure=False)

    def _places(self, skip: Skip, is_matrix: bool) -> list[dict[tuple[int, int], Place]]:
        """The tiles to score, for each block of rows."""
        fewest = math.prod(self.shape) * self.dtype.itemsize // _TILE_BYTES if is_matrix else 1
        left, right = self.cluster.blocks(*self.sides, fewest)
        return [
            {
                (row, column): Place(rows, columns, skip if row == column else Skip.NOTHING)
                for column, columns in enumerate(right.spans)
                if column >= row or not skip.halves
            }
            for row, rows in enumerate(left.spans)
        ]

    def _best_of(self, reducer: Best, band: dict[tuple[int, int], Place]) -> Any:
        asked, rows = (reducer.size, reducer.overall), next(iter(band.values())).rows
        futures = [self._submit(partial(tasks.best, *asked, band[at]), *at) for at in band]
        merge = partial(tasks.merge_best, *asked, Place(rows, slice(self.shape[1]), Skip.NOTHING))
        while len(futures) > 1:
            spans = pool.spans(0, len(futures), _MERGED_AT_ONCE)
            futures = [self.cluster.client.submit(merge, *futures[at], pure=False) for at in spans]
        return futures[0]

    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        bands = self._places(skip, isinstance(reducer, Everything))
        tiles = [(at, place) for band in bands for at, place in band.items()]
        jobs: list[Submission]
        if isinstance(reducer, Best):
            jobs = [partial(self._best_of, reducer, band) for band in bands]
        else:
            work: Any = tasks.whole_tile
            if isinstance(reducer, Within):
                work = partial(tasks.within, reducer.limit)
            jobs = [partial(self._submit, partial(work, place), *at) for at, place in tiles]
        undefined = np.full(self.shape[0], -1)
        found: Found
        for number, found in self.cluster.results(jobs):
            undefined[found.undefined[0]] = found.undefined[1]
            if isinstance(reducer, Everything):
                reducer.put(tiles[number][1].rows, tiles[number][1].columns, found.scores)
            else:
                reducer.offer(found.rows, found.columns, found.scores)
        return undefined

    def matrix(self, what: str, way_out: str) -> tuple[Any, Indices]:
        """All scores as a Dask array that stays on the workers, and what `run` returns."""
        import dask.array

        workers = self.cluster.client.scheduler_info(n_workers=-1)["workers"].values()
        room = sum(worker["memory_limit"] or math.inf for worker in workers)
        size = math.prod(self.shape) * self.dtype.itemsize
        settings.require_room(size, room, f"on the workers, {what}", way_out)
        bands, submit = self._places(Skip.NOTHING, True), self.cluster.client.submit
        made = {}

        def score(at: tuple[int, int], place: Place) -> Any:
            found = self._submit(partial(tasks.whole_tile, place), *at)
            shape = tuple(span.stop - span.start for span in (place.rows, place.columns))
            scores = submit(attrgetter("scores"), found, pure=False)
            made[at] = dask.array.from_delayed(scores, shape, self.dtype)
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
