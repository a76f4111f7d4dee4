"""The entities of one table, where a record may have any number of duplicates."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.verbs.linkage.candidates import components, within_groups
from howfar.verbs.linkage.evidence import Doubt, PairEvidence, Regression, as_odds

# No one pair outweighs many. A pair that was no candidate counts as the lowest.
_LOWEST, _HIGHEST = -4, 6
_ROUNDS, _SLACK = 8, 4  # the second is how far learning may raise the log odds over a first guess
_USUAL_SPREAD, _MOST_SPREADS = 0.15, 5
_WORTH_ADDING = 1.02  # times as many pairs
_LEAST_OF_NUMBERS = 0.3


class Merged(NamedTuple):
    """Groups of records, and the merges that made them."""

    groups: Indices
    pairs: Indices
    """For each merge, the strongest pair across it."""
    log_odds: Floats
    """For each merge, the mean over all the pairs across it."""


def merged(count: int, first: Indices, second: Indices, log_odds: Floats) -> Merged:
    """Merge by average linkage, for as long as the mean log odds between two groups is above 0."""
    reach = components(count, first[log_odds > 0], second[log_odds > 0])
    inside = np.flatnonzero(reach[first] == reach[second])
    is_lone_pair = np.bincount(reach)[reach[first[inside]]] == 2
    lone, tangled = inside[is_lone_pair], inside[~is_lone_pair]
    chosen, means = _merges(first[tangled], second[tangled], log_odds[tangled])
    pairs = np.append(lone, tangled[chosen])
    groups = components(count, first[pairs], second[pairs])
    return Merged(groups, pairs, np.append(log_odds[lone], means))


def _merges(first: Indices, second: Indices, log_odds: Floats) -> tuple[list[int], list[float]]:
    # Between two groups: the sum of the log odds above the lowest, the best of them, and its pair.
    between: dict[int, dict[int, tuple[float, float, int]]] = {}
    above = (log_odds.clip(_LOWEST, _HIGHEST) - _LOWEST).tolist()
    edges = zip(first.tolist(), second.tolist(), log_odds.tolist(), strict=True)
    for pair, (a, b, best) in enumerate(edges):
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
                a_total, *a_strongest = between[a].get(other, (0, -np.inf, -1))
                best, at = max(a_strongest, strongest)
                between[a][other] = between[other][a] = total + a_total, best, int(at)
        for other in between[a]:
            if mean(a, other) > 0:
                heapq.heappush(waiting, (-mean(a, other), a, other))
    return pairs, means


def entities(
    evidence: PairEvidence, least: float, advance: Callable[[float], None], doubt: Doubt
) -> tuple[PairEvidence, Merged]:
    """Group the records where the chance is over `least`. Returns the evidence that it went by.

    A record's few candidates cannot hold a large group together. So where likely pairs form such
    a group, its other pairs are weighed too.
    """
    count, first, second = len(evidence.records), evidence.first, evidence.second
    is_likely = _first_guess(evidence)[0] > 0
    more = within_groups(components(count, first[is_likely], second[is_likely]))
    keys = np.union1d(first * count + second, more[0] * count + more[1])
    if len(keys) > _WORTH_ADDING * len(first):
        evidence = PairEvidence(evidence.records, *np.divmod(keys, count))
    log_odds = _learned(evidence, advance)
    bar = np.log(least / (1 - least))
    found = merged(count, evidence.first, evidence.second, doubt(evidence, log_odds) - bar)
    return evidence, found._replace(log_odds=found.log_odds + bar)


def _learned(evidence: PairEvidence, advance: Callable[[float], None]) -> Floats:
    """The log odds of each pair, which are learned by grouping the records, in rounds.

    A record belongs to one entity at most, so its candidates in other entities show what a false
    link looks like. That says less than it does between two tables. Relatives, such as two
    hospitals of one town, form groups too, so what is learned stays under several ceilings.
    """
    count, first, second = len(evidence.records), evidence.first, evidence.second
    prior, ceiling, share = _first_guess(evidence)
    regression = Regression(prior, [*evidence.features(), 4 * share, np.zeros(len(prior))])
    log_odds = prior
    for _ in range(_ROUNDS):
        groups = merged(count, first, second, log_odds).groups
        chances, with_duplicates = _chances(evidence, groups, log_odds)
        are_apart = groups[first] != groups[second]
        regression.features[-1] = 4 * evidence.crowding(range(1, 5), are_apart)
        regression.step_toward(chances)
        regression.step_toward(chances)
        log_odds = np.minimum(regression.log_odds - np.log(1 - 0.95 * with_duplicates), ceiling)
        advance(1 / _ROUNDS)
    return log_odds


def _independence(fields: Floats) -> Floats:
    """Each field's weight: 1 if it varies alone, and a third each for three that say the same."""
    centred = fields - fields.mean(axis=1, keepdims=True) if fields.size else fields
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    return (1 / np.maximum(1, np.square(centred @ centred.T).sum(axis=1)))[:, None]


def _information(holders: Indices) -> float:
    """How much a value of this field usually narrows the rows down."""
    rows = max(1, holders.sum())
    return float(1e-6 - holders @ np.log((holders - 0.5) / rows) / rows)


def _first_guess(evidence: PairEvidence) -> tuple[Floats, Floats, Floats]:
    """Log odds to start from, the most that they may become, and each pair's share of agreement."""
    count = len(evidence.records)
    weights = evidence.weights * _independence(np.nan_to_num(evidence.at_random) ** 3)
    no_coincidence = weights.sum(axis=0) - np.log(count) + evidence.extra_words

    worth = np.array([[_information(values.holders)] for values in evidence.records.values])
    worth = worth * _independence(evidence.likeness) * evidence.is_known + 1e-9
    share = (worth * evidence.likeness).sum(axis=0) / worth.sum(axis=0)
    agreement = (share + evidence.trigrams) / 2
    # The fewer the fields that count, the more closely they must agree.
    needed = 0.45 + 0.3 * np.square(worth).sum(axis=0) / np.square(worth.sum(axis=0))
    no_relative = 14 * (agreement - needed) + 3 * (evidence.numbers - evidence.have_numbers / 2)

    prior = -np.logaddexp(-no_coincidence, -no_relative)
    limit = 30 * (agreement - _least_agreement(evidence, agreement, prior))
    if evidence.is_wordy:  # such as two models of one product, or two years' editions
        by_numbers = 20 * (evidence.numbers - _LEAST_OF_NUMBERS)
        limit = np.where(evidence.have_numbers, np.minimum(limit, by_numbers), limit)
    ceiling = np.minimum(np.minimum(no_coincidence, no_relative) + _SLACK, limit)
    return np.minimum(prior, limit), ceiling, share


def _least_agreement(evidence: PairEvidence, agreement: Floats, log_odds: Floats) -> float:
    """The least agreement of a duplicate. Where all are nearly exact, one far less so is none."""
    closest, is_likely = np.zeros(len(evidence.records)), log_odds > 0
    for ends in (evidence.first, evidence.second):
        np.maximum.at(closest, ends[is_likely], agreement[is_likely])
    if not len(closest := closest[closest > 0]):
        return 0
    variance = np.average([closest.var(), _USUAL_SPREAD**2], weights=[len(closest), 10])
    return float(closest.mean() - _MOST_SPREADS * np.sqrt(variance))


def _chances(evidence: PairEvidence, groups: Indices, log_odds: Floats) -> tuple[Floats, float]:
    """Each pair's chance, and the share of records that choose a group: each has one or none."""
    count, unlisted = len(groups), -6
    choosers = np.append(evidence.first, evidence.second)
    offered = groups[np.append(evidence.second, evidence.first)]
    options, option_of_pair = np.unique(choosers * count + offered, return_inverse=True)
    chooser, group = np.divmod(options, count)
    others = np.bincount(groups)[group] - (groups[chooser] == group)
    above = np.bincount(option_of_pair, np.tile(log_odds.clip(unlisted, 12) - unlisted, 2))
    odds = as_odds(above / others + unlisted) * np.sqrt(others) * (above > 0)
    chosen = odds / (1 + np.bincount(chooser, odds)[chooser])
    return chosen[option_of_pair].reshape(2, -1).mean(axis=0), float(chosen.sum() / count)
