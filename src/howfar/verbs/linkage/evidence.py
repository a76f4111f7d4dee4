"""What speaks for each candidate pair, and the chance of each link between two tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices
from howfar.verbs.linkage.candidates import DistinctRecords, components

_PENALTY, _LONGEST_STEP, _PAIRS_AT_ONCE = 0.5, 3, 20_000
# A field's likeness falls in one of seven levels. The last is equality.
_EDGES = np.array([0.2, 0.4, 0.55, 0.7, 0.85, 1]) - 1e-6
_NEAR, _EQUAL, _UNKNOWN = 4, 6, 7
_IN_LINKS = np.array([0.08, 0.05, 0.05, 0.07, 0.1, 0.1, 0.55])
"""How often each level is taken to occur between two records of one thing."""
_BY_CHANCE = np.array([0.9, 0.06, 0.02, 0.005, 0.003, 0.002, 0.01])
"""How often each occurs between unrelated records, in tables that are too small to show it."""
_PAIRS_TO_TELL, _RANDOM_PAIRS = 300, 20_000
_ROUNDS, _SWEEPS, _SETTLED = 40, 3, 5e-4
_NEARLY_ONE = 0.7
_WORDY = 3
_SLACK = 3  # how far the log odds may pass those that the fields' own weights give


def as_odds(log_odds: Floats) -> Floats:
    return np.exp(log_odds.clip(-30, 25))


def as_chances(log_odds: Floats) -> Floats:
    return 1 - 1 / (1 + as_odds(log_odds))


def _levels(likeness: Floats) -> list[Any]:
    return [
        np.where(np.isnan(own), _UNKNOWN, _EDGES.searchsorted(own)).astype(np.int8)
        for own in likeness
    ]


class Regression:
    """Log odds that start at `prior`, and stay near it where the pairs are too few to say more."""

    def __init__(self, prior: Floats, features: Sequence[Any]) -> None:
        self.features = np.array([np.ones(len(prior), bool), prior / 4, *features], np.float32)
        self._prior, self._coefficients = prior, np.zeros(len(self.features))

    @property
    def log_odds(self) -> Floats:
        return self._prior + self._coefficients.astype(np.float32) @ self.features

    def step_toward(self, chances: Floats) -> None:
        """One step of Newton's method, shortened where it would overshoot."""
        odds = as_odds(self.log_odds)
        fitted = odds / (1 + odds)
        slope = -_PENALTY * self._coefficients
        curvature = _PENALTY * np.eye(len(slope))
        for span in resources.spans(0, len(chances), _PAIRS_AT_ONCE):
            features = self.features[:, span].astype(np.float64)
            slope += features @ (chances[span] - fitted[span])
            features *= np.sqrt(fitted[span] * (1 - fitted[span]))
            curvature += features @ features.T
        step = np.linalg.solve(curvature, slope)
        moved = np.abs(step @ self.features[:, :: 1 + len(chances) // 2000])
        self._coefficients += step / max(1, np.quantile(moved, 0.99) / _LONGEST_STEP)


class PairEvidence:
    """What speaks for each pair. Arrays have a place for each, and may have a row per field."""

    def __init__(self, records: DistinctRecords, first: Indices, second: Indices) -> None:
        self.records, self.first, self.second = records, first, second
        likeness = records.likeness(first, second)
        self.is_known: Flags = ~np.isnan(likeness)
        self.likeness: Floats = np.nan_to_num(likeness, copy=False)
        sample = records.at_random(min(_RANDOM_PAIRS, 20 * len(records)))
        self.at_random = records.likeness(*sample)
        self.trigrams, self.words, self.numbers = records.overall(first, second)
        is_near = self.trigrams > _NEARLY_ONE
        self._clumps = components(len(records), first[is_near], second[is_near])
        levels = _levels(np.where(self.is_known, self.likeness, np.nan))
        self._by_chance = [self._levels_by_chance(*own) for own in enumerate(levels)]
        self.weights = self._weighed(first, second, levels)
        """Fellegi and Sunter's: the log of how much likelier this is in a link than by chance."""
        has_number = np.diff(records.words_with_digits.indptr) > 0
        self.have_numbers: Flags = has_number[first] & has_number[second]
        self.extra_words = max(0, records.words.nnz - (records.codes >= 0).sum()) / len(records)
        """A usual record's words beyond one in each field. Levels say little of long texts."""
        self.is_wordy = self.extra_words > _WORDY

    def __len__(self) -> int:
        return len(self.first)

    def weights_of(self, first: Indices, second: Indices, likeness: Floats) -> Floats:
        """The weights of any pairs, by field."""
        return self._weighed(first, second, _levels(likeness))

    def _weighed(self, first: Indices, second: Indices, levels: Any) -> Floats:
        return np.array(
            [self._weights(at, first, second, own) for at, own in enumerate(levels)], np.float32
        )

    def _weights(self, field: int, first: Indices, second: Indices, levels: Indices) -> Floats:
        records = self.records
        codes, holders = records.codes[field], records.values[field].holders
        rows, within = max(1, holders.sum()), 0
        if records.is_one_table:  # the many records of one thing do not make its name common
            keys = np.unique((codes * len(codes) + self._clumps)[codes >= 0])
            holders = np.bincount(keys // len(codes), minlength=len(holders))
            within = self._clumps[first] == self._clumps[second]
        by_chance = np.append(self._by_chance[field], 1)[levels]

        # Agreeing on Smith says less than agreeing on a rare name, and so does nearly agreeing.
        held = np.append(holders, 2)
        commoner = np.maximum(held[codes[first]], held[codes[second]]) + within
        is_near = (levels >= _NEAR) & (levels < _EQUAL)
        by_chance = np.where(is_near, np.maximum(by_chance, (commoner - 1) / rows), by_chance)
        # Good and Turing's estimate of how many others have a value that only this pair shows.
        holders = records.values[field].holders
        unseen = np.clip(3 * (holders == 3).sum() / (1 + (holders == 2).sum()), 0.05, 1)
        by_chance = np.where(levels == _EQUAL, (commoner - 2 + unseen) / rows, by_chance)
        return np.log(np.append(_IN_LINKS, 1)[levels] / by_chance)

    def _levels_by_chance(self, field: int, levels: Indices) -> Floats:
        """Each level's share by chance. A sample shows the common ones, candidates the rare."""
        records, sample = self.records, self.at_random[field]
        is_known, sample = records.codes[field] >= 0, sample[~np.isnan(sample)]
        pairs = int(is_known[: records.sizes[0]].sum()) * int(is_known[-records.sizes[-1] :].sum())
        pairs = max(1, pairs // 2 if records.is_one_table else pairs)
        sampled = np.bincount(_EDGES.searchsorted(sample), minlength=_UNKNOWN) / max(1, len(sample))
        listed = (np.bincount(levels, minlength=_UNKNOWN)[:_UNKNOWN] + 1) / pairs
        trust = pairs / (pairs + _PAIRS_TO_TELL)
        return trust * np.maximum(sampled, listed) + (1 - trust) * _BY_CHANCE

    def crowding(self, ranks: range, among: Flags | None = None) -> Floats:
        """How alike each pair's records are to their other candidates, at these ranks from 0.

        In a family of similar products, a link needs more likeness than it does elsewhere.
        """
        kept = slice(None) if among is None else among
        ends = np.append(self.first[kept], self.second[kept])
        alike = np.tile(self.trigrams[kept], 2)
        order = np.argsort(ends - alike.astype(np.float64) / 2)
        ends, alike = ends[order], alike[order]
        counts = np.bincount(ends, minlength=len(self.records))
        rank = np.arange(len(ends)) - (np.cumsum(counts) - counts)[ends]
        counted = (rank >= ranks.start) & (rank < ranks.stop)
        means = np.bincount(ends[counted], alike[counted], len(self.records)) / len(ranks)
        return (means[self.first] + means[self.second]) / 2

    def features(self) -> list[Floats | Flags]:
        """What a regression may weigh, on scales at which a coefficient of 1 is plausible."""
        overall = 4 * self.trigrams, 4 * self.words, 2 * self.numbers, self.have_numbers
        by_field = *(self.weights / 8), *self.likeness, *self.is_known
        return [*overall, self.weights.sum(axis=0) / 6, *by_field]


Doubt = Callable[[PairEvidence, Floats], Floats]
"""Lowers the log odds of some pairs."""


def chances(evidence: PairEvidence, advance: Callable[[float], None], doubt: Doubt) -> Floats:
    """The chance of each link between two tables. Those of one record add up to 1 at most.

    That a record has at most one partner is what makes learning without labels possible. A
    candidate whose record surely has another partner shows what a false link looks like. So the
    regression and the chances are improved in turn, each from the other.
    """
    sizes, crowding = np.array(evidence.records.sizes), evidence.crowding(range(2, 6))
    numbers = evidence.numbers - 0.3 * evidence.have_numbers
    # The starting point: far more alike than the other candidates, and agreeing on any numbers.
    prior = 17 * evidence.trigrams - 14 * crowding + 7 * numbers - 6
    competition = _Competition(evidence)
    estimates = competition.chances(prior)
    regression = Regression(prior - 1.5, [*evidence.features(), 4 * crowding])
    ceiling = evidence.weights.sum(axis=0) + _SLACK + evidence.extra_words
    for done in range(_ROUNDS):
        for _ in range(1 if done else 3):
            regression.step_toward(estimates)
        links = estimates.sum()
        share_of_pairs = (links + sizes.min() / 10 + 1) / sizes.prod()
        log_odds = np.minimum(regression.log_odds, ceiling + np.log(share_of_pairs))
        # The regression is over all pairs. Between two records that are both free, odds are higher.
        free = ((sizes - links).clip(0) + 2) / (sizes + 2)
        before, estimates = estimates, competition.chances(log_odds - np.log(free.prod()))
        advance(1 / _ROUNDS)
        if np.abs(estimates - before).sum() < _SETTLED * links:
            break
    estimates = competition.chances(log_odds - np.log(free.prod()), 5 * _SWEEPS).clip(
        1e-12, 1 - 1e-12
    )
    return as_chances(doubt(evidence, np.log(estimates / (1 - estimates))))


class _Competition:
    """Belief propagation over one-to-one matchings, after Williams and Lau (2014)."""

    def __init__(self, evidence: PairEvidence) -> None:
        self._left, self._right = evidence.first, evidence.second
        self._is_free = np.ones(len(self._left))
        """For each pair, the chance that no other record takes its right one."""

    def chances(self, log_odds: Floats, sweeps: int = _SWEEPS) -> Floats:
        odds, left, right = as_odds(log_odds), self._left, self._right
        for _ in range(sweeps):
            options = odds * self._is_free
            claims = odds / (1 + np.bincount(left, options)[left] - options)
            self._is_free = 1 / (1 + np.bincount(right, claims)[right] - claims)
        options = odds * self._is_free
        from_the_left = options / (1 + np.bincount(left, options)[left])
        return np.minimum(from_the_left, claims / (1 + np.bincount(right, claims)[right]))
