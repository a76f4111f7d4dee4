"""One column's distribution in each group, and how often shuffled groups differ as much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.data.columns import Column, Kind

_MOST_UNBINNED, _DAY = 20, 86_400
BATCH = 1000
"""Shuffles come in batches. The real grouping takes the place of one in the first."""

_EVERY_RANK, _EVEN_RANKS, _TAIL_RANKS = 2000, 300, 70
INFINITE = ("infinite", "infinite")


@dataclass(frozen=True)
class Tally:
    """A column's count table: a row for each group, and a column for each category or bin."""

    column: Column
    counts: Indices
    headings: list[Any]
    """Categories, or (low, high) bins. The last column counts the missing cells."""
    ordered: list[Floats] | None = None
    """For numbers and dates: each group's values in order, less the origin. Dates are in days."""
    origin: float = 0
    with_infinite: list[Floats] | None = None
    """If some values are infinite: each group's values in order, with those."""

    def against_the_rest(self, group: int) -> tuple[Indices, Indices]:
        return self.counts[group], self.counts.sum(axis=0) - self.counts[group]

    def samples(self, group: int) -> tuple[Floats, Floats] | None:
        """The group's values in order, and those of the rest, if both have any."""
        if self.ordered is None:
            return None
        others = self.ordered[:group] + self.ordered[group + 1 :]
        pooled = others[0] if len(others) == 1 else np.sort(np.concatenate(others))
        return (self.ordered[group], pooled) if len(self.ordered[group]) and len(pooled) else None


def hellinger(first: Indices, second: Indices) -> Floats:
    roots = [np.sqrt(counts / counts.sum(axis=-1, keepdims=True)) for counts in (first, second)]
    return np.minimum(np.sqrt(((roots[0] - roots[1]) ** 2).sum(axis=-1) / 2), 1)


def stability_index(first: Indices, second: Indices) -> float:
    """The population stability index. An empty bin is taken to hold half a row."""
    used = (first + second) > 0
    a, b = (np.maximum(counts[used], 0.5) / counts.sum() for counts in (first, second))
    return float((a - b) @ np.log(a / b))


def kolmogorov_smirnov(first: Floats, second: Floats) -> float:
    """The largest gap between the distribution functions of two sorted samples."""
    leads = (
        np.arange(1, len(ours) + 1) / len(ours) - theirs.searchsorted(ours, "right") / len(theirs)
        for ours, theirs in ((first, second), (second, first))
    )
    return float(max(lead.max() for lead in leads))


def _sorted(numbers: Floats) -> Floats:
    ordered = np.sort(numbers)
    return ordered[: ordered.searchsorted(np.inf, "right")]  # NaN sorts last


def tally_of(column: Column, members: Sequence[Indices], bins: int) -> Tally:
    """Count a column's values in each group. `members` has the rows of each group."""
    if column.kind not in (Kind.NUMBER, Kind.DATE) or column.missing.all():
        values, codes = column.factorized()
        size = len(values) + 1
        counts = np.array([np.bincount(codes[rows] % size, minlength=size) for rows in members])
        return Tally(column, counts, list(values))

    numbers, origin = column.numbers(), 0.0
    is_infinite = np.isinf(numbers)
    if is_infinite.any():  # they get a bin of their own, and have no distance
        finite = tally_of(replace(column, missing=column.missing | is_infinite), members, bins)
        infinite = np.array([is_infinite[rows].sum() for rows in members])
        counts = np.column_stack([finite.counts[:, :-1], infinite, finite.counts[:, -1] - infinite])
        whole = [_sorted(numbers[rows]) for rows in members]
        return replace(
            finite, counts=counts, headings=[*finite.headings, INFINITE], with_infinite=whole
        )
    if column.has_residues:
        origin = numbers[~column.missing][0]
        numbers = (numbers - origin) + column.residues()
    by_group, pooled = [_sorted(numbers[rows]) for rows in members], _sorted(numbers)
    distinct = pooled[np.append(True, pooled[1:] != pooled[:-1])]
    tops = distinct
    if len(distinct) > _MOST_UNBINNED:  # a bin takes the values up to and including its top
        cuts = pooled[(len(pooled) - 1) * np.arange(1, bins) // bins]
        # A pile at the maximum gets a bin of its own, or it could hide all that lies below it.
        tops = np.unique([*np.where(cuts == distinct[-1], distinct[-2], cuts), distinct[-1]])
    counts = np.array(
        [
            np.diff([0, *ordered.searchsorted(tops, "right"), len(rows)])
            for ordered, rows in zip(by_group, members, strict=True)
        ]
    )
    lows = distinct[np.append(0, distinct.searchsorted(tops[:-1], "right"))]
    ends = np.column_stack([lows, tops]) + origin
    if column.values.dtype.kind == "M":
        ends = ends.astype(np.int64).astype("M8[s]").astype("M8[D]")
    if column.kind is Kind.DATE:
        by_group, origin = [ordered / _DAY for ordered in by_group], origin / _DAY
    return Tally(column, counts, list(map(tuple, ends.tolist())), by_group, origin)


def _sizes(batches: int) -> Iterator[tuple[int, int]]:
    for batch in range(batches):
        resources.checkpoint()
        yield batch, BATCH - (batch == 0)


def of_counts(group: Indices, others: Indices, batches: int) -> tuple[int, float]:
    """How many shuffles give as large a Hellinger distance, and the most that they usually give."""
    totals = group + others
    group, totals = group[totals > 0], totals[totals > 0]
    observed, cells = hellinger(group, totals - group) * (1 - 1e-12), tuple(sorted(totals.tolist()))
    shuffled = _shuffled_distances if len(cells) < 100 else _shuffled_distances.__wrapped__
    results = [shuffled(cells, int(group.sum()), batch, size) for batch, size in _sizes(batches)]
    as_far = sum(len(distances) - int(distances.searchsorted(observed)) for distances, _ in results)
    return as_far, results[0][1]


@lru_cache(maxsize=2048)
def _shuffled_distances(
    cells: tuple[int, ...], count: int, batch: int, size: int
) -> tuple[Floats, float]:
    """The sorted distances of shuffles, and the most that they usually are.

    Columns with the same counts share them.
    """
    generator, totals, shuffled = np.random.default_rng([0, batch]), np.array(cells), []
    for span in resources.spans(0, size, 1 + 200_000 // len(totals)):
        # Shuffling the rows' labels deals a hypergeometric hand of each category to the group.
        dealt = generator.multivariate_hypergeometric(totals, count, span.stop - span.start)
        shuffled.append(hellinger(dealt, totals - dealt))
    distances = np.sort(np.concatenate(shuffled))
    return distances, float(distances.mean() + 2 * distances.std())


@lru_cache(maxsize=16)
def _ranks(total: int) -> Indices:
    """Where the groups' shares are compared: everywhere, or ever more densely toward both ends."""
    if total <= _EVERY_RANK:
        return np.arange(1, total)
    tail = np.geomspace(1, total / 20, _TAIL_RANKS)
    even = np.linspace(1, total - 1, _EVEN_RANKS)
    return np.unique(np.rint(np.concatenate([tail, even, total - tail])).astype(np.int64))


@lru_cache(maxsize=4)
def _shuffled_leads(total: int, count: int, batch: int) -> Floats:
    """By shuffle and rank: how far the group's count up to that rank is from its fair share.

    It depends on no value, so columns share it.
    """
    ranks, generator = _ranks(total), np.random.default_rng([1, batch])
    cells = np.diff(ranks, prepend=0, append=total)
    method: Any = "count" if total <= 10 * _EVERY_RANK else "marginals"
    dealt = generator.multivariate_hypergeometric(cells, count, BATCH, method=method)
    return np.abs(dealt.cumsum(axis=1)[:, :-1] - ranks * (count / total))


def of_samples(group: Floats, others: Floats, batches: int) -> int:
    """How many shuffles give as large a Wasserstein distance, between two sorted samples.

    That distance sums each gap between neighboring values, times the group's lead there. In a
    long column each gap counts at the nearest of `_ranks`, for the real groups as for shuffled.
    """
    pooled = np.sort(np.concatenate([group, others]), kind="stable")
    total, ranks = len(pooled), _ranks(len(pooled))
    borders = np.concatenate([[0], (ranks[:-1] + ranks[1:]) // 2, [total - 1]])
    gaps = np.diff(pooled[borders] / (max(-pooled[0], pooled[-1]) or 1))
    values = pooled[ranks - 1]
    below, up_to = pooled.searchsorted(values), pooled.searchsorted(values, "right")
    group_below, group_up_to = group.searchsorted(values), group.searchsorted(values, "right")
    # Within a run of equal values, the group's count rises evenly.
    counts = group_below + (group_up_to - group_below) * ((ranks - below) / (up_to - below))
    observed = np.abs(counts - ranks * (len(group) / total)) @ gaps * (1 - 1e-9)
    as_far = 0
    for batch, size in _sizes(batches):
        leads = _shuffled_leads(total, len(group), batch)[:size]
        as_far += int((np.einsum("ij,j->i", leads, gaps) >= observed).sum())
    return as_far


def false_discovery_rates(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's q-values."""
    order, rates = np.argsort(p_values), np.empty(len(p_values))
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return rates
