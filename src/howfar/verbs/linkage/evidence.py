"""What speaks for each candidate pair, and the chance of each link between two tables."""

from collections.abc import Callable

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, sorted_unique
from howfar.verbs.linkage.candidates import DistinctRecords, components

SIMILAR = 0.4  # two values with less likeness are different, and no slip
STEEPNESS = 16  # log odds for each unit of likeness in a first guess: 0.05 on citations, against 4
# A field's likeness falls in a level, of which the last is equality: 0.14 on people, against two.
_EDGES = np.array([0.2, 0.4, 0.6, 0.8, 1]) - 1e-6
_IN_LINKS = np.array([0.1, 0.1, 0.1, 0.1, 0.1, 0.5])  # each level's share: 0.01, against even ones
_NEAR = 4  # from this level on, a common value says less than a rare one: 0.01 on software
_NEARLY_ONE = 0.7  # records so alike hold a value only once: 0.06 on short lists
_WORDY = 3  # extra words in a record. With fewer, its numbers need not agree: 0.29 on people
_WORTH_OF_NUMBERS = 3  # log odds between sharing all numbers and none: 0.02 on products
_RIVALS = range(2, 6)  # the ranks of the candidates that crowd a record: 0.38 on software
_LEAD = 0.3  # how much more alike than its rivals a link is at first: 0.03 on short lists
_STRANGERS = 10  # rows that are imagined beside a table's own: 0.06 on lists of four
_USUAL_WEIGHT = 4  # of one field, which brings it to the scale of the other features
_PENALTY = 0.5  # keeps a regression near its first guess: 0.12 on short lists
_SLACK = 3  # how far log odds may pass the fields' weights: 0.06 on people, and 0.04 with no limit
_SPARE = 2  # records that are taken to have no partner, however many have: 0.06 on short lists
_ROUNDS, _SETTLED = 40, 5e-4  # learning ends at either: 0.08 on software, against five rounds
_MOSTLY_RELATIVES = 0.5  # pairs left with less of their chance: up to all links among spouses
_MOST_HALVINGS = 20  # for speed: a millionth of a step changes nothing
_RANDOM_PAIRS, _PAIRS_AT_ONCE = 20_000, 4000  # for speed and memory


def as_odds(log_odds: Floats) -> Floats:
    return np.exp(log_odds.clip(-30, 25))


class PairEvidence:
    """What speaks for each pair. Arrays have a place for each, and may have a row per field."""

    def __init__(self, records: DistinctRecords, first: Indices, second: Indices) -> None:
        self.records, self.first, self.second = records, first, second
        self.at_random = records.likeness(*records.at_random(min(_RANDOM_PAIRS, len(records) ** 2)))
        self.trigrams, self.words, self.numbers = records.overall(first, second)
        self.crowding = self._crowding()
        is_near = self.trigrams > _NEARLY_ONE
        self._clumps = components(len(records), first[is_near], second[is_near])
        likeness = records.likeness(first, second)
        self.weights = self.weights_of(first, second, likeness)
        self.is_known: Flags = ~np.isnan(likeness)
        self.likeness: Floats = np.nan_to_num(likeness, copy=False)
        has_number = np.diff(records.words_with_digits.indptr) > 0
        self.have_numbers: Flags = has_number[first] & has_number[second]
        self.by_numbers = _WORTH_OF_NUMBERS * (self.numbers - self.have_numbers / 2)
        """Log odds for agreeing on most numbers, or against."""
        extra_words = max(0, records.words.nnz - (records.codes >= 0).sum()) / len(records)
        self.is_wordy = extra_words > _WORDY
        # Levels say little of long texts, so each further word adds one: 0.65 on products.
        self.total_weight = self.weights.sum(axis=0) + extra_words

    def weights_of(self, first: Indices, second: Indices, likeness: Floats) -> Floats:
        """Fellegi and Sunter's weight of each field: log(chance in a link / chance otherwise)."""
        weights = np.zeros_like(likeness)
        for at, sample in enumerate(self.at_random):
            sampled = _EDGES.searchsorted(sample[~np.isnan(sample)])
            # One more pair is spread over the levels, so that none is impossible.
            shares = np.bincount(sampled, minlength=len(_IN_LINKS)) + 1 / len(_EDGES)
            shares[0] += _STRANGERS**2
            shares = np.append(shares[:-1] / shares.sum(), 0)  # equality goes by value alone
            known = np.flatnonzero(~np.isnan(likeness[at]))
            levels = _EDGES.searchsorted(likeness[at, known])
            # Agreeing on Smith says less than agreeing on a rare name, and so does nearly agreeing.
            by_value = (levels >= _NEAR) * self._shares_of_others(at, first[known], second[known])
            weights[at, known] = np.log(_IN_LINKS[levels] / np.maximum(shares[levels], by_value))
        return weights

    def _shares_of_others(self, field: int, first: Indices, second: Indices) -> Floats:
        """For each pair, the share of other things that have the commoner of its two values."""
        codes, rows = self.records.codes[field], self.records.values[field].holders
        # The many records of one thing do not make its name common.
        held = sorted_unique((codes * len(codes) + self._clumps)[codes >= 0])
        things = np.bincount(held // len(codes))
        own = np.where(self._clumps[first] == self._clumps[second], 1, 2)
        others = np.maximum(things[codes[first]], things[codes[second]]) - own
        return (others.clip(0) + 1) / (rows.sum() + _STRANGERS)

    def _crowding(self) -> Floats:
        """How alike each pair's records are to their next best candidates.

        In a family of similar products, a link needs more likeness than it does elsewhere.
        """
        ends = np.append(self.first, self.second)
        alike = np.tile(self.trigrams, 2)
        order = np.argsort(ends - alike.astype(np.float64) / 2)
        ends, alike = ends[order], alike[order]
        is_rival = np.isin(np.arange(len(ends)) - ends.searchsorted(ends), _RIVALS)
        means = np.bincount(ends, alike * is_rival) / len(_RIVALS)
        return (means[self.first] + means[self.second]) / 2


class Regression:
    """Log odds that start at `prior`, and stay near it where the pairs are too few to say more."""

    def __init__(self, prior: Floats, evidence: PairEvidence) -> None:
        overall = evidence.trigrams, evidence.words, evidence.numbers, evidence.have_numbers
        others = [np.ones(len(prior)), *overall, evidence.crowding, *evidence.is_known]
        agreement = [*(evidence.weights / _USUAL_WEIGHT), *evidence.likeness]
        self._features = np.array([*others, *agreement], np.float32)
        # Agreeing in a field must not count against a link where pairs compete for a record.
        # Otherwise, where spouses outnumber true copies, a spouse comes to beat an equal row.
        lowest = -np.inf if evidence.records.is_one_table else 0
        self._lowest = np.repeat([-np.inf, lowest], [len(others), len(agreement)])
        self._prior = prior
        self._move_to(np.zeros(len(self._features)))

    def _move_to(self, coefficients: Floats) -> None:
        self._coefficients = coefficients
        self.log_odds = self._prior + coefficients.astype(np.float32) @ self._features
        # This is log(1 + odds), which np.logaddexp takes several times as long for.
        losses = self.log_odds.clip(0) + np.log1p(np.exp(-abs(self.log_odds)))
        self.fitted = np.exp(self.log_odds - losses)
        """The chances that the log odds stand for."""
        self._misfit_to_no_links = losses.sum() + _PENALTY / 2 * coefficients @ coefficients

    def step_toward(self, chances: Floats) -> None:
        """Take one step of Newton's method, or as much of it as improves the fit."""
        slope = -_PENALTY * self._coefficients
        curvature = _PENALTY * np.eye(len(slope))
        for span in resources.spans(0, len(chances), _PAIRS_AT_ONCE):
            features, fitted = self._features[:, span].astype(np.float64), self.fitted[span]
            slope += features @ (chances[span] - fitted)
            features *= np.sqrt(fitted * (1 - fitted))
            curvature += features @ features.T
        start, misfit = self._coefficients, self._misfit(chances)
        free, step = (start > self._lowest) | (slope > 0), np.zeros(len(slope))
        step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
        # Where pairs are sure there is little curvature, and a whole step goes far too far.
        for halvings in range(_MOST_HALVINGS):
            self._move_to(np.maximum(start + step / 2**halvings, self._lowest))
            if self._misfit(chances) <= misfit:
                break

    def _misfit(self, chances: Floats) -> float:
        return float(self._misfit_to_no_links - chances @ self.log_odds)


def one_to_one_chances(
    evidence: PairEvidence, doubted: Callable[[Floats], Floats], advance: Callable[[float], None]
) -> Floats:
    """The chance of each link between two tables. Those of one record add up to 1 at most.

    That a record has at most one partner is what makes learning without labels possible. A
    candidate whose record surely has another partner shows what a false link looks like. So the
    regression and the chances are improved in turn, each from the other. `doubted` lowers the
    chances of relatives.
    """
    sizes = np.array(evidence.records.sizes)
    prior = STEEPNESS * (evidence.trigrams - evidence.crowding - _LEAD) + evidence.by_numbers
    competition = _Competition(evidence)
    chances = competition.chances(prior)
    # Relatives must not teach what a link looks like, or they take the partners of true copies.
    is_relative = doubted(chances) < _MOSTLY_RELATIVES * chances
    regression = Regression(prior, evidence)
    for _ in range(_ROUNDS):
        regression.step_toward(np.where(is_relative, regression.fitted, chances))
        links = chances.sum()
        ceiling = evidence.total_weight + _SLACK + np.log((links + 1) / sizes.prod())
        # The regression is over all pairs. Between two records that are both free, odds are higher.
        free = ((sizes - links).clip(0) + _SPARE) / (sizes + _SPARE)
        log_odds = np.minimum(regression.log_odds, ceiling) - np.log(free.prod())
        before, chances = chances, competition.chances(log_odds)
        advance(1 / _ROUNDS)
        if np.abs(chances - before).sum() < _SETTLED * links:
            break
    return doubted(chances)


class _Competition:
    """Belief propagation over one-to-one matchings, after Williams and Lau (2014)."""

    def __init__(self, evidence: PairEvidence) -> None:
        self._left, self._right = evidence.first, evidence.second
        self._is_free = np.ones(len(self._left))
        """For each pair, the chance that no other record takes its right one."""

    def chances(self, log_odds: Floats) -> Floats:
        """Pass the messages once more, and return each pair's chance."""
        odds, left, right = as_odds(log_odds), self._left, self._right
        options = odds * self._is_free
        claims = odds / (1 + np.bincount(left, options)[left] - options)
        all_claims = 1 + np.bincount(right, claims)[right]
        self._is_free = 1 / (all_claims - claims)
        options = odds * self._is_free
        return np.minimum(options / (1 + np.bincount(left, options)[left]), claims / all_claims)
