"""The entities of one table, where a record may have any number of duplicates."""

import heapq
from collections.abc import Callable

import numpy as np
import polars as pl
from scipy.special import expit, logit

from howfar.core.arrays import Flags, Floats, Indices, sorted_unique
from howfar.verbs.linkage.candidates import components, within_groups
from howfar.verbs.linkage.doubts import without_relatives
from howfar.verbs.linkage.evidence import STEEPNESS, PairEvidence, Regression, as_odds

_MOST_SAID = 8  # log odds either way, so that no one pair outweighs many: 0.08 on citations
_ROUNDS = 8  # of learning: 0.19 on one list of products, against one round
_NEEDED = 0.5  # records that agree less than this are only related: 0.14 on citations
_MOST_WITH_DUPLICATES = 0.95  # some things always stand alone: 3 false links on passengers
_LEAST_OF_NUMBERS = 0.3  # the share that wordy duplicates have in common: 0.36 on products
_WORTH_ADDING = 1.02  # for speed: fewer times as many pairs are not worth weighing all again


def merges(
    count: int, first: Indices, second: Indices, log_odds: Floats, drawn: Flags
) -> tuple[Indices, Floats]:
    """Merge by average linkage, for as long as the mean log odds between two groups is above 0.

    Returns, for each merge, the strongest pair across it, and the mean over all such pairs.
    A pair that was not weighed has the lowest log odds. But large groups have too many pairs to
    weigh, so the mean of those that were `drawn` by lot counts where it is higher.
    """
    reach = components(count, first[log_odds > 0], second[log_odds > 0])
    inside = np.flatnonzero(reach[first] == reach[second])
    is_lone_pair = np.bincount(reach)[reach[first[inside]]] == 2
    lone, tangled = inside[is_lone_pair], inside[~is_lone_pair]
    chosen, means = _tangled_merges(*(own[tangled] for own in (first, second, log_odds, drawn)))
    return np.append(lone, tangled[chosen]), np.append(log_odds[lone], means)


def _above_lowest(log_odds: Floats) -> Floats:
    return log_odds.clip(-_MOST_SAID, _MOST_SAID) + _MOST_SAID


def _tangled_merges(
    first: Indices, second: Indices, log_odds: Floats, drawn: Flags
) -> tuple[list[int], list[float]]:
    # Between two groups: the sum of the log odds above the lowest, that of the drawn pairs,
    # their number, and the best log odds with its pair.
    between: dict[int, dict[int, tuple[float, float, int, tuple[float, int]]]] = {}
    above = _above_lowest(log_odds)
    columns = first, second, above, above * drawn, drawn, log_odds
    edges = zip(*(column.tolist() for column in columns), strict=True)
    for pair, (a, b, total, of_drawn, draws, best) in enumerate(edges):
        tally = total, of_drawn, draws, (best, pair)
        between.setdefault(a, {})[b] = between.setdefault(b, {})[a] = tally
    sizes = dict.fromkeys(between, 1)

    def mean(a: int, b: int) -> float:
        total, of_drawn, draws, _ = between[a][b]
        return max(total / (sizes[a] * sizes[b]), of_drawn / max(draws, 1)) - _MOST_SAID

    waiting = [(-mean(a, b), a, b) for a in between for b in between[a] if a < b]
    waiting = sorted(entry for entry in waiting if entry[0] < 0)
    pairs, means = [], []
    while waiting:
        negated, a, b = heapq.heappop(waiting)
        if b not in between.get(a, ()) or mean(a, b) != -negated:
            continue  # one of the two has grown since
        pairs.append(between[a].pop(b)[3][1])
        means.append(-negated)
        sizes[a] += sizes[b]
        for other, new in between.pop(b).items():
            if other != a:
                del between[other][b]
                old = between[a].get(other, (0, 0, 0, new[3]))
                tally = old[0] + new[0], old[1] + new[1], old[2] + new[2], max(old[3], new[3])
                between[a][other] = between[other][a] = tally
        for other in between[a]:
            if mean(a, other) > 0:
                heapq.heappush(waiting, (-mean(a, other), a, other))
    return pairs, means


def entities(
    evidence: PairEvidence, least: float, advance: Callable[[float], None]
) -> tuple[PairEvidence, Indices, Indices, Floats]:
    """Group the records where the chance is over `least`.

    Returns the evidence that it went by, and the two records and the chance of each merge.
    A record's few candidates cannot hold a large group together. So where likely pairs form such
    a group, its other pairs are weighed too.
    """
    count = len(evidence.records)
    earlier, later = within_groups(rough_groups(evidence))
    drawn_keys = earlier * count + later
    keys = sorted_unique(evidence.first * count + evidence.second, drawn_keys)
    if len(keys) > _WORTH_ADDING * len(evidence.first):
        evidence = PairEvidence(evidence.records, *np.divmod(keys, count))
    first, second = evidence.first, evidence.second
    drawn = np.isin(first * count + second, drawn_keys)
    chances = without_relatives(evidence, expit(_learned(evidence, drawn, advance)))
    pairs, means = merges(count, first, second, logit(chances) - logit(least), drawn)
    return evidence, first[pairs], second[pairs], expit(means + logit(least))


def rough_groups(evidence: PairEvidence) -> Indices:
    """A number for each record, which those share that a first guess would link."""
    is_likely = _first_guess(evidence) > 0
    return components(len(evidence.records), evidence.first[is_likely], evidence.second[is_likely])


def _learned(evidence: PairEvidence, drawn: Flags, advance: Callable[[float], None]) -> Floats:
    """The log odds of each pair, which are learned by grouping the records, in rounds.

    A record belongs to one entity at most, so its candidates in other entities show what a false
    link looks like.
    """
    log_odds, ceiling = _first_guess(evidence), _ceiling(evidence)
    regression = Regression(log_odds, evidence)
    for _ in range(_ROUNDS):
        chances, with_duplicates = _chances(evidence, log_odds, drawn)
        regression.step_toward(chances)
        # The fewer things stand alone, the higher the odds of each pair.
        alone = 1 - _MOST_WITH_DUPLICATES * with_duplicates
        log_odds = np.minimum(regression.log_odds - np.log(alone), ceiling)
        advance(1 / _ROUNDS)
    return log_odds


def _first_guess(evidence: PairEvidence) -> Floats:
    """Log odds to start from. A pair must agree too well for chance, and too well for relatives."""
    no_coincidence = evidence.total_weight - np.log(len(evidence.records))
    mean_likeness = evidence.likeness.sum(axis=0) / evidence.is_known.sum(axis=0).clip(1)
    agreement = (mean_likeness + evidence.trigrams) / 2
    no_relative = STEEPNESS * (agreement - _NEEDED) + evidence.by_numbers
    return np.min([no_coincidence, no_relative, _ceiling(evidence)], axis=0)


def _ceiling(evidence: PairEvidence) -> Floats:
    """A ceiling on the log odds of wordy records, such as two models of one product."""
    ceiling = STEEPNESS * (evidence.numbers - _LEAST_OF_NUMBERS)
    return np.where(evidence.have_numbers & evidence.is_wordy, ceiling, np.inf)


def _chances(evidence: PairEvidence, log_odds: Floats, drawn: Flags) -> tuple[Floats, float]:
    """Each pair's chance, and the share of things with duplicates. A record joins one at most."""
    count, first, second = len(evidence.records), evidence.first, evidence.second
    pairs, _ = merges(count, first, second, log_odds, drawn)
    groups = components(count, first[pairs], second[pairs])
    offers = np.array([first * count + groups[second], second * count + groups[first]])
    telling = np.flatnonzero((log_odds > -_MOST_SAID) | drawn)  # the others add nothing to a mean
    options, option_of_pair = np.unique(offers[:, telling].ravel(), return_inverse=True)
    chooser, group = np.divmod(options, count)
    sizes = np.bincount(groups)
    others = sizes[group] - (groups[chooser] == group)
    above, drawn = _above_lowest(log_odds[telling]), drawn[telling]
    total, of_drawn, draws = (
        np.bincount(option_of_pair, np.tile(part, 2)) for part in (above, above * drawn, drawn)
    )
    means = np.maximum(total / others, of_drawn / draws.clip(1)) - _MOST_SAID
    # A larger group is likelier. Without the root, one of 60 records falls apart.
    odds = as_odds(means) * np.sqrt(others) * (total > 0)
    chosen = odds / (1 + np.bincount(chooser, odds)[chooser])
    # Counted by records, one large group would raise the odds between all strangers.
    with_duplicates = (chosen / sizes[groups[chooser]]).sum() / len(sizes)
    taken = pl.Series(offers.ravel()).replace_strict(options, chosen, default=0.0).to_numpy()
    return taken.reshape(2, -1).mean(axis=0), float(with_duplicates)
