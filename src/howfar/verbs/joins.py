"""The pairs that pass a threshold, or the closest of all."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast, overload

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core import resources
from howfar.core.machine import free_memory, require_polars
from howfar.core.messages import HowfarError, Option
from howfar.core.resources import require_memory, whole_number
from howfar.engine.best import Best, Lowest
from howfar.engine.reducers import PAIR_BYTES, Listed, Reducer, Skip, Within, as_score
from howfar.engine.scorers.base import Scorer
from howfar.engine.to_file import PairRecords, SortedRuns, in_order
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.found import Pairs
from howfar.verbs.steps import allowed, check_thresholds, question_of, run, sample_pairs, verb

_MOST_PAIRS = 1_000_000_000
_SAMPLED_FROM, _SAMPLED = 100_000_000, 20_000
_MOST_IN_A_HEAP = 20_000
_BYTES_ON_DISK = 80  # of a pair in the sorted runs, and in the file


@overload
def pairs(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    within: float | None = None,
    at_least: float | None = None,
    top: int | None = None,
    out: None = None,
    same: Any = None,
    different: Any = None,
    among: Any = None,
    archive: Any = None,
) -> Pairs: ...
@overload
def pairs(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    within: float | None = None,
    at_least: float | None = None,
    top: int | None = None,
    out: str | os.PathLike[str],
    same: Any = None,
    different: Any = None,
    among: Any = None,
    archive: Any = None,
) -> int: ...
@verb
def pairs(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    within: float | None = None,
    at_least: float | None = None,
    top: int | None = None,
    out: str | os.PathLike[str] | None = None,
    same: Any = None,
    different: Any = None,
    among: Any = None,
    archive: Any = None,
) -> Pairs | int:
    """The pairs that pass a threshold, or the closest of all.

    Without y, each pair of x comes once, with left < right.

    Args:
        x: A collection of items.
        y: The collection searched, or an `Index` of it. By default, x itself.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.
        within: The greatest distance, inclusive.
        at_least: The least similarity, inclusive.
        top: The most pairs, alone or with a threshold.
        out: A Parquet, CSV or TSV file for pairs that need not fit in memory. Their number
            is then returned.
        same, different, among: Rules on which pairs count, as in `nearest`.
        archive: A folder of earlier documents, or several. They are compared with x, but not with
            each other.

    >>> found = hf.pairs([[0], [10], [1]], top=1)
    >>> found.left, found.right
    (array([0]), array([2]))
    """
    if (within, at_least, top) == (None,) * 3 or (within is not None and at_least is not None):
        raise HowfarError(
            f"pairs needs one of {Option('within')} (a distance), {Option('at_least')} (a "
            f"similarity), {Option('top')}"
        )
    plan = prepare(
        [x, y], measure, constraints=PairConstraints(same, different, among), archive=archive
    )
    check_thresholds(plan.measure, within, at_least)
    top = None if top is None else whole_number("top", top)
    if out is None:
        (batch,) = _batches(plan, within, at_least, top)
        return batch
    require_polars()
    from howfar.io.formats.write import BATCH_SUFFIXES, write_batches

    path = plan.destination(out, BATCH_SUFFIXES)
    batches = _batches(plan, within, at_least, top, path.absolute().parent)
    count = write_batches((batch.to_polars() for batch in batches), path)
    plan.notes.warn_of_omissions()
    return count


def _batches(
    plan: Plan,
    within: float | None,
    at_least: float | None,
    top: int | None,
    scratch: Path | None = None,
) -> Iterator[Pairs]:
    """All pairs in one batch, or in batches that fit the budget, sorted in `scratch`."""
    with plan.bound_anywhere() as comparison:
        join = _Join(comparison, plan.is_alone, within, at_least)
        if top is not None:
            batches: Iterable[PairRecords] = [join.closest(top)]
        else:
            batches = [join.passing()] if scratch is None else join.passing_by_disk(scratch)
        question = question_of(plan, comparison)
        for records in batches:
            left = question.placed(0, records["left"].copy())
            right = question.placed(1, records["right"].copy())
            alike = records["similarity"].copy() if plan.measure.has_similarity else None
            yield Pairs(left, right, records["distance"].copy(), alike, question)


@dataclass
class _Join:
    """One call of `pairs`."""

    comparison: Comparison
    alone: bool
    within: float | None
    at_least: float | None

    def _run(self, scorer: Scorer, reducer: Reducer) -> None:
        run(self.comparison, scorer, reducer, Skip.LOWER if self.alone else Skip.NOTHING)

    @property
    def _fields(self) -> np.dtype[Any]:
        """The fields of a pair's record, in the order of sorting."""
        dtype = self.comparison.dtype
        fields = [("distance", dtype), ("left", np.dtype(np.int64)), ("right", np.dtype(np.int64))]
        if self.comparison.measure.has_similarity:
            fields.append(("similarity", dtype))
        return np.dtype(fields)

    def records(self, listed: Listed, by_similarity: bool) -> PairRecords:
        left, right, scores = listed
        records = np.empty(len(left), self._fields)
        records["left"], records["right"] = left, right
        if by_similarity:
            records["distance"] = self.comparison.distances().paired(left, right)
            records["similarity"] = -scores
        else:
            records["distance"] = scores
            if self.comparison.measure.has_similarity:
                records["similarity"] = self.comparison.similarities_of(left, right, scores)
        return in_order(records)

    def closest(self, top: int) -> PairRecords:
        if self.at_least is not None and not self.comparison.measure.one_order:
            return self.passing()[:top]
        scorer = self.comparison.scorer(Goal.CLOSEST)
        size = max(1, min(top, math.prod(scorer.shape)))
        require_memory(size * PAIR_BYTES, f"the top {size:,} pairs", "ask for fewer")
        records = self.records(self._lowest(scorer, size), False)
        if self.within is not None:
            return records[records["distance"] <= as_score(self.within, scorer.dtype)]
        if self.at_least is not None:
            return records[records["similarity"] >= as_score(self.at_least, scorer.dtype)]
        return records

    def _lowest(self, scorer: Scorer, size: int) -> Listed:
        if size <= _MOST_IN_A_HEAP and not scorer.has_many_ties:
            self._run(scorer, best := Best(scorer.shape, size, scorer.dtype, overall=True))
            return best.found()
        # By a sample, a limit that lets just a few more than enough pairs through.
        rows, columns, total = sample_pairs(scorer.shape, self.alone, scorer.sample_size(_SAMPLED))
        sample = np.sort(scorer.paired(*allowed(self.comparison, rows, columns)))
        expected = size * len(rows) / total
        place = int(expected + 4 * math.sqrt(expected)) + 4
        guess = sample[place] if place < len(sample) and not np.isnan(sample[place]) else math.inf
        least = self.comparison.measure.range[0]
        for limit in (guess, math.inf):
            self._run(scorer, lowest := Lowest(scorer.shape, size, scorer.dtype, limit, least))
            listed = lowest.found()
            if len(listed[0]) == size or limit == math.inf:
                break
        return listed

    def passing(
        self, most: int | None = None, drain: Callable[[PairRecords], None] | None = None
    ) -> PairRecords:
        """The pairs that pass the threshold, less those that went to `drain`."""
        by_similarity = self.within is None
        records = partial(self.records, by_similarity=by_similarity)
        scorer = self.comparison.scorer(Goal.MOST_ALIKE if by_similarity else Goal.CLOSEST)
        limit = -cast(float, self.at_least) if self.within is None else self.within
        reducer = Within(limit, scorer.dtype)
        if drain is not None:
            reducer.spill_to(lambda listed: drain(records(listed)))
        if math.prod(scorer.shape) > _SAMPLED_FROM:
            most = free_memory() // PAIR_BYTES if most is None else most
            self._refuse_a_flood(scorer, reducer, min(most, _MOST_PAIRS), drain is None)
        self._run(scorer, reducer)
        return records(reducer.found())

    def passing_by_disk(self, scratch: Path) -> Iterator[PairRecords]:
        most = min(_MOST_PAIRS, shutil.disk_usage(scratch).free // _BYTES_ON_DISK)

        def drain(records: PairRecords) -> None:
            if runs.count + len(records) > most:
                raise _too_many(f"over {most:,}", False)
            runs.add(records)

        with tempfile.TemporaryFile(dir=scratch) as file:
            runs = SortedRuns(file, self._fields)
            drain(self.passing(most, drain))
            yield from runs.merged(min(1_000_000, resources.current().memory // (8 * PAIR_BYTES)))

    def _refuse_a_flood(self, scorer: Scorer, reducer: Within, most: int, in_memory: bool) -> None:
        """Raise before the work if a random sample shows that far too many pairs would pass."""
        count = scorer.sample_size(_SAMPLED)
        rows, columns, total = sample_pairs(scorer.shape, self.alone, count)
        if total <= most:
            return
        hits = int((scorer.paired(*allowed(self.comparison, rows, columns)) <= reducer.limit).sum())
        if (hits - 4 * math.sqrt(hits)) * total > most * count:
            raise _too_many(f"about {float(f'{hits * total / count:.2g}'):,.0f}", in_memory)


def _too_many(count: str, in_memory: bool) -> HowfarError:
    to_file = f", or write up to {_MOST_PAIRS:,} to a file with {Option('out')}"
    return HowfarError(
        f"{count} pairs would pass this threshold, which is too many; tighten it, or ask for the "
        f"closest with {Option('top')}{to_file if in_memory else ''}"
    )
