"""The distinct records of one table or two, and how alike listed pairs of them are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse

from howfar.prepare import profiles
from howfar.prepare.fields import Field
from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices

_LONGEST_TYPED = 24  # beyond this, a value is a text of several words, and not one with a slip
_PAIRS_AT_ONCE = 200_000


class Values:
    """The values of one field."""

    def __init__(self, field: Field, trigrams: sparse.csr_array) -> None:
        self.holders = np.bincount(field.codes[field.codes >= 0], minlength=len(field.values))
        """How many rows have each."""
        self._texts = field.values.to_numpy()
        self._is_short = (field.values.str.len_chars() <= _LONGEST_TYPED).to_numpy()
        self._ranks = None
        if field.numbers is None:
            self._cosines = profiles.Cosines(profiles.by_rarity(trigrams, self.holders))
        else:
            order = field.numbers.argsort()
            self._ranks = np.empty(len(order))
            self._ranks[order] = np.cumsum(self.holders[order]) - self.holders[order] / 2

    def likeness(self, first: Indices, second: Indices) -> Floats:
        """From 0 to 1, which only equal values have. It is NaN where either is unknown."""
        is_known = (first >= 0) & (second >= 0)
        alike = np.where(is_known, np.float32(1), np.nan)
        differing = np.flatnonzero(is_known & (first != second))
        for span in pool.spans(0, len(differing), _PAIRS_AT_ONCE):
            at = differing[span]
            alike[at] = np.minimum(0.99, self._partly_alike(first[at], second[at]))
        return alike

    def _partly_alike(self, first: Indices, second: Indices) -> Floats:
        if self._ranks is None:
            alike = self._cosines(first, second)
        else:  # two numbers are close if few others lie between them
            between = np.abs(self._ranks[first] - self._ranks[second]) / self.holders.sum()
            alike = np.minimum(0.9, -0.3 * np.log10(between))
        short = np.flatnonzero(self._is_short[first] & self._is_short[second])
        typed = (self._texts[own[short]] for own in (first, second))
        by_edits = cpdist(*typed, scorer=OSA.normalized_similarity, workers=pool.threads())
        # Unrelated words share a third of their letters, so that much counts for nothing.
        alike[short] = np.maximum(alike[short], 1.5 * by_edits - 0.5)
        return alike


class DistinctRecords:
    """Rows of one table that agree in every cell are one record. Those of the first come first."""

    def __init__(self, fields: Sequence[Field], sizes: Sequence[int]) -> None:
        table_of_row = np.arange(len(sizes)).repeat(sizes)
        codes = np.array([field.codes for field in fields])
        # Two rows that both say only "john" are not known to be the same.
        known = (codes >= 0).sum(axis=0)
        is_sketchy = (known == 0) | (3 * known < 2 * np.median(known))
        keys = table_of_row * (len(known) + 1) + np.where(is_sketchy, np.arange(len(known)), -1) + 1
        for own in codes:
            keys = keys * (own.max(initial=0) + 2) + own + 1
            _, firsts, keys = np.unique(keys, return_index=True, return_inverse=True)
        self.of_row: Indices = keys
        """The record of each row."""
        self.codes: Indices = codes[:, firsts]
        """For each field, each record's value."""
        self.sizes = np.bincount(table_of_row[firsts], minlength=len(sizes)).tolist()

        values = pl.concat([field.values for field in fields])
        starts = np.cumsum([0, *(len(field.values) for field in fields)])
        cut: list[Any] = pool.run(lambda into: into(values), [profiles.trigrams, profiles.words])
        trigrams, (words, has_digit) = cut
        self.values = [
            Values(field, trigrams[start:stop])
            for field, start, stop in zip(fields, starts, starts[1:], strict=False)
        ]
        field, record = np.nonzero(self.codes >= 0)
        held = np.ones(len(record), np.float32), (record, self.codes[field, record] + starts[field])
        holding = sparse.csr_array(held, shape=(len(self), len(values)))
        self.trigrams, self.words = (profiles.by_rarity(holding @ own) for own in (trigrams, words))
        self.words_with_digits = self.words[:, has_digit]

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def is_one_table(self) -> bool:
        return len(self.sizes) == 1

    def likeness(self, first: Indices, second: Indices) -> Floats:
        """For each field, how alike these pairs of records are in it."""
        by_field = zip(self.values, self.codes, strict=True)
        return np.array(
            [values.likeness(codes[first], codes[second]) for values, codes in by_field]
        )

    def overall(self, first: Indices, second: Indices) -> list[Floats]:
        """Whatever field they stand in: how alike the trigrams, the words and the numbers are."""
        wholes = self.trigrams, self.words, self.words_with_digits
        return pool.run(lambda whole: profiles.Cosines(whole)(first, second), wholes)

    def at_random(self, count: int) -> tuple[Indices, Indices]:
        """Pairs that could have been candidates. Nearly all are of unrelated records."""
        generator, start = np.random.default_rng(0), len(self) - self.sizes[-1]
        first = generator.integers(self.sizes[0], size=count)
        second = generator.integers(start, len(self), size=count)
        return first[first != second], second[first != second]
