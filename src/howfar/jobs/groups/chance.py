"""How often shuffled groups differ as much as the real ones, in one column."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, cast

import numpy as np

from howfar.jobs.groups.tally import hellinger
from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices

BATCH = 1000
"""Shuffles come in batches. The real grouping takes the place of one in the first."""

_EVERY_RANK, _EVEN_RANKS, _TAIL_RANKS = 2000, 300, 70


def _sizes(batches: int) -> Iterator[tuple[int, int]]:
    for batch in range(batches):
        pool.checkpoint()
        yield batch, BATCH - (batch == 0)


def of_counts(own: Indices, rest: Indices, batches: int) -> tuple[int, float]:
    """How many shuffles give as large a Hellinger distance, and the most that they usually give."""
    totals = own + rest
    own, totals = own[totals > 0], totals[totals > 0]
    observed, cells = hellinger(own, totals - own) * (1 - 1e-12), tuple(sorted(totals.tolist()))
    shuffled = _shuffled_distances if len(cells) < 100 else _shuffled_distances.__wrapped__
    found = [shuffled(cells, int(own.sum()), batch, size) for batch, size in _sizes(batches)]
    return sum(len(one) - int(one.searchsorted(observed)) for one, _ in found), found[0][1]


@lru_cache(maxsize=2048)
def _shuffled_distances(
    cells: tuple[int, ...], count: int, batch: int, size: int
) -> tuple[Floats, float]:
    """In order, and the most that they usually are. Columns with the same counts share them."""
    generator, totals, shuffled = np.random.default_rng([0, batch]), np.array(cells), []
    for span in pool.spans(0, size, 1 + 200_000 // len(totals)):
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
    if total <= 10 * _EVERY_RANK:
        dealt = generator.multivariate_hypergeometric(cells, count, BATCH, method="count")
    else:
        dealt = generator.multivariate_hypergeometric(cells, count, BATCH)
    return np.abs(dealt.cumsum(axis=1)[:, :-1] - ranks * (count / total))


def of_samples(own: Floats, rest: Floats, batches: int) -> int:
    """How many shuffles give as large a Wasserstein distance, between two sorted samples.

    That distance sums each gap between neighboring values, times the group's lead there. In a
    long column each gap counts at the nearest of `_ranks`, for the real groups as for shuffled.
    """
    pooled = np.sort(np.concatenate([own, rest]), kind="stable")
    total, ranks = len(pooled), _ranks(len(pooled))
    borders = np.concatenate([[0], (ranks[:-1] + ranks[1:]) // 2, [total - 1]])
    gaps = np.diff(pooled[borders] / (max(-pooled[0], pooled[-1]) or 1))
    values = pooled[ranks - 1]
    (below, own_below), (up_to, own_up_to) = (
        (pooled.searchsorted(values, side), own.searchsorted(values, side))
        for side in cast(Any, ("left", "right"))
    )
    # Within a run of equal values, the group's count rises evenly.
    counts = own_below + (own_up_to - own_below) * ((ranks - below) / (up_to - below))
    observed = np.abs(counts - ranks * (len(own) / total)) @ gaps * (1 - 1e-9)
    return sum(
        int(
            (
                np.einsum("ij,j->i", _shuffled_leads(total, len(own), batch)[:size], gaps)
                >= observed
            ).sum()
        )
        for batch, size in _sizes(batches)
    )


def false_discovery_rates(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's q-values."""
    order, rates = np.argsort(p_values), np.empty(len(p_values))
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    rates[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return rates
