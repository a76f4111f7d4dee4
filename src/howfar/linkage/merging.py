"""Merges records into groups by the mean evidence of all their pairs, so that no chain forms."""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from howfar.runtime.arrays import Floats, Indices

# No one pair outweighs many. A pair that was no candidate counts as the lowest.
_LOWEST, _HIGHEST = -4, 6


class Merged(NamedTuple):
    """Groups of records, and the merges that made them."""

    groups: Indices
    pairs: Indices
    """For each merge, the strongest pair across it."""
    log_odds: Floats
    """For each merge, the mean over all the pairs across it."""


def _components(count: int, first: Indices, second: Indices) -> Indices:
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def merged(count: int, first: Indices, second: Indices, log_odds: Floats) -> Merged:
    """Average linkage, for as long as the mean log odds between two groups is above 0."""
    reach = _components(count, first[log_odds > 0], second[log_odds > 0])
    inside = np.flatnonzero(reach[first] == reach[second])
    is_lone_pair = np.bincount(reach)[reach[first[inside]]] == 2
    lone, tangled = inside[is_lone_pair], inside[~is_lone_pair]
    chosen, means = _merges(first[tangled], second[tangled], log_odds[tangled])
    pairs = np.append(lone, tangled[chosen])
    groups = _components(count, first[pairs], second[pairs])
    return Merged(groups, pairs, np.append(log_odds[lone], means))


def _merges(first: Indices, second: Indices, log_odds: Floats) -> tuple[list[int], list[float]]:
    # Between two groups: the sum of the log odds above the lowest, the best of them, and its pair.
    between: dict[int, dict[int, tuple[float, float, int]]] = {}
    above = (log_odds.clip(_LOWEST, _HIGHEST) - _LOWEST).tolist()
    for pair, (a, b, best) in enumerate(
        zip(first.tolist(), second.tolist(), log_odds.tolist(), strict=True)
    ):
        between.setdefault(a, {})[b] = between.setdefault(b, {})[a] = above[pair], best, pair
    sizes = dict.fromkeys(between, 1)

    def mean(a: int, b: int) -> float:
        return between[a][b][0] / (sizes[a] * sizes[b]) + _LOWEST

    waiting = [(-mean(a, b), a, b) for a in between for b in between[a] if a < b]
    waiting = sorted(entry for entry in waiting if entry[0] < 0)
    pairs, means = [], []
    while waiting:
        negated, a, b = heapq.heappop(waiting)
        if b not in between.get(a, ()) or mean(a, b) != -negated:
            continue  # one of the two has grown since
        pairs.append(between[a].pop(b)[2])
        means.append(-negated)
        sizes[a] += sizes[b]
        for other, (total, *strongest) in between.pop(b).items():
            if other != a:
                del between[other][b]
                own_total, *own = between[a].get(other, (0, -np.inf, -1))
                best, at = max(own, strongest)
                between[a][other] = between[other][a] = total + own_total, best, int(at)
        for other in between[a]:
            if mean(a, other) > 0:
                heapq.heappush(waiting, (-mean(a, other), a, other))
    return pairs, means
