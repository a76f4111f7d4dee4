"""What speaks for each candidate pair, before anything is learned from the other pairs."""

import numpy as np

from howfar.linkage.records import DistinctRecords
from howfar.runtime.arrays import Flags, Floats, Indices

# A field's likeness falls in one of seven levels. The last is equality.
_EDGES = np.array([0.2, 0.4, 0.55, 0.7, 0.85, 1]) - 1e-6
_NEAR, _EQUAL, _UNKNOWN = 4, 6, 7
_IN_LINKS = np.array([0.08, 0.05, 0.05, 0.07, 0.1, 0.1, 0.55])
"""How often each level is taken to occur between two records of one thing."""
_BY_CHANCE = np.array([0.9, 0.06, 0.02, 0.005, 0.003, 0.002, 0.01])
"""And between unrelated records, in tables that are too small to show it."""
_PAIRS_TO_TELL, _RANDOM_PAIRS = 300, 20_000


class PairEvidence:
    """Arrays have a place for each pair, and those about fields a row for each field."""

    def __init__(self, records: DistinctRecords, first: Indices, second: Indices) -> None:
        self.records, self.first, self.second = records, first, second
        likeness = records.likeness(first, second)
        self.is_known: Flags = ~np.isnan(likeness)
        self.likeness: Floats = np.nan_to_num(likeness, copy=False)
        sample = records.at_random(min(_RANDOM_PAIRS, 20 * len(records)))
        self.at_random = records.likeness(*sample)
        self.weights: Floats = np.array(list(map(self._weights, range(len(likeness)))), np.float32)
        """Fellegi and Sunter's: the log of how much likelier this is in a link than by chance."""
        self.trigrams, self.words, self.numbers = records.overall(first, second)
        has_number = np.diff(records.words_with_digits.indptr) > 0
        self.have_numbers: Flags = has_number[first] & has_number[second]
        self.extra_words = max(0, records.words.nnz - (records.codes >= 0).sum()) / len(records)
        """Of a usual record, beyond one in each field. Levels say too little of long texts."""

    def __len__(self) -> int:
        return len(self.first)

    def _weights(self, field: int) -> Floats:
        records = self.records
        codes, holders = records.codes[field], records.values[field].holders
        levels = np.where(self.is_known[field], _EDGES.searchsorted(self.likeness[field]), _UNKNOWN)
        by_chance = np.append(self._levels_by_chance(field, levels), 1)[levels]

        # Agreeing on Smith says less than agreeing on a rare name, and so does nearly agreeing.
        held, rows = np.append(holders, 2), max(1, holders.sum())
        commoner = np.maximum(held[codes[self.first]], held[codes[self.second]])
        is_near = (levels >= _NEAR) & (levels < _EQUAL)
        by_chance = np.where(is_near, np.maximum(by_chance, (commoner - 1) / rows), by_chance)
        # Good and Turing's estimate of how many others have a value that only this pair shows.
        unseen = np.clip(3 * (holders == 3).sum() / (1 + (holders == 2).sum()), 0.05, 1)
        by_chance = np.where(levels == _EQUAL, (commoner - 2 + unseen) / rows, by_chance)
        return np.log(np.append(_IN_LINKS, 1)[levels] / by_chance)

    def _levels_by_chance(self, field: int, levels: Indices) -> Floats:
        """A random sample shows the common levels, and the candidates the rare ones."""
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
