"""The distinct records of one table or two, and the few pairs that are worth weighing."""

from collections.abc import Sequence
from copy import copy
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from rapidfuzz.distance import OSA
from rapidfuzz.process import cpdist
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from howfar.catalogue.comparison import Goal
from howfar.core import resources
from howfar.core.arrays import Floats, Indices, sorted_unique
from howfar.engine.best import Best
from howfar.engine.reducers import Skip
from howfar.engine.rules import Rules
from howfar.prepare.fields import Cosines, Field, by_rarity, trigrams, words
from howfar.prepare.preparing import prepare

_LONGEST_TYPED = 24  # for speed: a longer value is a text, whose edits are not counted
_SHARED_ANYWAY = 1 / 3  # of their letters, by unrelated words: 0.01 on people
_NEARLY_EQUAL = 0.99  # the most likeness of two values that differ
_LEAST_KNOWN = 2 / 3  # of the usual cells: two rows that say only "john" are no copies
_FULL_LENGTH = 50  # trigrams. A longer description would drown a title: 0.23 on software
_FOR_EACH = 6  # candidates from each direction: 0.03 on products, against three
_PAIRED_WORDS = 6  # of each record's rarest: 0.02 on 100,000 people with common names
_MOST_ADDED_FOR_EACH = 40  # further pairs within a large group: 0.79 on citations
# A record is looked up by its rarest terms, until they lead to this many records in all.
# That is why the time grows with the number of records, and not with its square.
_MOST_LOOKED_UP = 2000
_PAIRS_AT_ONCE, _TERMS_AT_ONCE = 200_000, 2_000_000  # for memory


class Values:
    """The values of one field."""

    def __init__(
        self, field: Field, trigrams: sparse.csr_array, records: int, tables: Indices
    ) -> None:
        """There are that many distinct `records`, and `tables` has each row's table."""
        self.holders = np.bincount(field.codes[field.codes >= 0], minlength=len(field.values))
        """How many rows have each."""
        self.texts = np.append(field.values.to_numpy(), "")  # the last is for an unknown value
        self._is_short = (field.values.str.len_chars() <= _LONGEST_TYPED).to_numpy()
        self.is_category = len(field.values) ** 2 <= records
        # For each value, a bit for each table in which it recurs, and so is no slip.
        self._usual_in = np.zeros(len(field.values), np.int64)
        for table in (0, 1) if self.is_category and field.numbers is None else ():
            codes = field.codes[(tables == table) & (field.codes >= 0)]
            self._usual_in += (np.bincount(codes, minlength=len(field.values)) > 1) << table
        self._cosines = Cosines(by_rarity(trigrams, self.holders))

    def likeness(self, first: Indices, second: Indices) -> Floats:
        """How alike values are, from 0 to 1, which only equal ones have. NaN if one is unknown."""
        is_known = (first >= 0) & (second >= 0)
        alike = np.where(is_known, np.float32(1), np.nan)
        differing = np.flatnonzero(is_known & (first != second))
        for span in resources.spans(0, len(differing), _PAIRS_AT_ONCE):
            at = differing[span]
            alike[at] = np.minimum(_NEARLY_EQUAL, self._partly_alike(first[at], second[at]))
        return alike

    def _partly_alike(self, first: Indices, second: Indices) -> Floats:
        alike = self._cosines(first, second)
        short = np.flatnonzero(self._is_short[first] & self._is_short[second])
        typed = (self.texts[codes[short]] for codes in (first, second))
        by_edits = cpdist(*typed, scorer=OSA.normalized_similarity, workers=resources.threads())
        alike[short] = np.maximum(alike[short], (by_edits - _SHARED_ANYWAY) / (1 - _SHARED_ANYWAY))
        return np.where(self._usual_in[first] & self._usual_in[second], 0, alike)


class DistinctRecords:
    """The records of one table or two, with those of the first table first.

    Rows of one table that agree in every cell are one record.
    """

    def __init__(self, fields: Sequence[Field], sizes: Sequence[int], blocks: Indices) -> None:
        """`blocks` has a number for each row. A link needs the same one, and not -1."""
        self.fields = fields
        table_of_row = np.arange(len(sizes)).repeat(sizes)
        codes = np.array([field.codes for field in fields])
        known = (codes >= 0).sum(axis=0)
        is_sketchy = (blocks < 0) | (known == 0) | (known < _LEAST_KNOWN * np.median(known))
        keys = table_of_row * (len(known) + 1) + np.where(is_sketchy, np.arange(len(known)), -1) + 1
        for field_codes in (blocks, *codes):
            keys = keys * (field_codes.max(initial=0) + 2) + field_codes + 1
            _, firsts, keys = np.unique(keys, return_index=True, return_inverse=True)
        self.of_row: Indices = keys
        """The record of each row."""
        self.blocks = blocks[firsts]
        self.codes: Indices = codes[:, firsts]
        """For each field, each record's value."""
        self.sizes = np.bincount(table_of_row[firsts], minlength=len(sizes)).tolist()

        values = pl.concat([field.values for field in fields])
        starts = np.cumsum([0, *(len(field.values) for field in fields)])
        terms: list[Any] = resources.run(lambda split: split(values), [trigrams, words])
        value_trigrams, (value_words, has_digit) = terms
        self.values = [
            Values(field, value_trigrams[start:stop], len(self), table_of_row)
            for field, start, stop in zip(fields, starts, starts[1:], strict=False)
        ]
        field, record = np.nonzero(self.codes >= 0)
        value = self.codes[field, record] + starts[field]
        weights = (_FULL_LENGTH / np.diff(value_trigrams.indptr).clip(_FULL_LENGTH)) ** 2
        held = weights[value].astype(np.float32), (record, value)
        holding = sparse.csr_array(held, shape=(len(self), len(values)))
        self.trigrams = by_rarity(holding @ value_trigrams)
        self.words = by_rarity(holding @ value_words)
        self.words_with_digits = self.words[:, has_digit]

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    @property
    def is_one_table(self) -> bool:
        return len(self.sizes) == 1

    def stacked(self) -> "DistinctRecords":
        """The same records, as one table."""
        stacked = copy(self)
        stacked.sizes = [len(self)]
        return stacked

    def likeness(self, first: Indices, second: Indices) -> Floats:
        """How alike these pairs of records are in each field."""
        by_field = zip(self.values, self.codes, strict=True)
        return np.array(
            [values.likeness(codes[first], codes[second]) for values, codes in by_field]
        )

    def overall(self, first: Indices, second: Indices) -> list[Floats]:
        """How alike the trigrams, the words and the numbers are, whatever field they stand in."""
        wholes = self.trigrams, self.words, self.words_with_digits
        return [cosines(first, second) for cosines in resources.run(Cosines, wholes)]

    def at_random(self, count: int) -> tuple[Indices, Indices]:
        """Pairs that could have been candidates. Nearly all are of unrelated records."""
        generator, start = np.random.default_rng(0), len(self) - self.sizes[-1]
        first = generator.integers(self.sizes[0], size=count)
        second = generator.integers(start, len(self), size=count)
        return first[first != second], second[first != second]


def candidates(records: DistinctRecords) -> tuple[Indices, Indices]:
    """Pairs of records, the earlier first."""
    keys = sparse.hstack([records.trigrams, records.words, _word_pairs(records.words)], "csr")
    blocks = records.blocks
    if records.is_one_table:
        first, second = _sharing_most(keys, keys, 2 * _FOR_EACH + 1, (blocks, blocks))
    else:
        count = records.sizes[0]
        left, right = keys[:count], keys[count:]
        del keys
        forth = _sharing_most(left, right, _FOR_EACH, (blocks[:count], blocks[count:]))
        back = _sharing_most(right, left, _FOR_EACH, (blocks[count:], blocks[:count]))
        first, second = np.append(forth[0], back[1]), np.append(forth[1], back[0]) + count
    pairs = np.minimum(first, second) * len(records) + np.maximum(first, second)
    return np.divmod(sorted_unique(pairs[first != second]), len(records))


def within_groups(groups: Indices) -> tuple[Indices, Indices]:
    """Pairs of records of one group, the earlier first: all, or of a large one, enough to judge."""
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), groups))
    pairs = []
    for step in range(1, _MOST_ADDED_FOR_EACH + 1):
        ends = np.array([order[:-step], order[step:]])
        pairs.append(np.sort(ends[:, groups[ends[0]] == groups[ends[1]]], axis=0))
    first, second = np.hstack(pairs)
    return first, second


def _word_pairs(words: sparse.csr_array) -> sparse.csr_array:
    """A term for each pair of a record's rarest shared words.

    In a large table a first name and a surname are both common, and together they are rare.
    """
    rows = np.arange(words.shape[0]).repeat(np.diff(words.indptr))
    holders = np.bincount(words.indices)[words.indices]
    rows, shared, holders = (array[holders > 1] for array in (rows, words.indices, holders))
    order = np.lexsort((shared, holders, rows))
    places = np.arange(len(rows)) - rows.searchsorted(rows)
    kept = places < _PAIRED_WORDS
    rarest = np.full((_PAIRED_WORDS, words.shape[0]), -1)
    rarest[places[kept], rows[kept]] = shared[order][kept]
    keys = np.array(
        [np.where(b < 0, -1, a * words.shape[1] + b) for a, b in combinations(rarest, 2)]
    )
    distinct, columns = np.unique(keys[keys >= 0], return_inverse=True)
    held = np.ones(len(columns), np.float32), (np.nonzero(keys >= 0)[1], columns)
    return by_rarity(sparse.csr_array(held, shape=(words.shape[0], len(distinct))))


def _sharing_most(
    queries: sparse.csr_array,
    searched: sparse.csr_array,
    count: int,
    blocks: tuple[Indices, Indices],
) -> tuple[Indices, Indices]:
    if not (queries.nnz and searched.nnz):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    holders = np.bincount(searched.indices, minlength=searched.shape[1])
    step = 1 + _TERMS_AT_ONCE * queries.shape[0] // queries.nnz
    parts = [_rarest(queries[at : at + step], holders) for at in range(0, queries.shape[0], step)]
    comparison = prepare([sparse.vstack(parts, "csr"), searched], "cosine").bind()
    comparison.rules = Rules(blocks) if blocks[0].any() or blocks[1].any() else None
    scorer = comparison.scorer(Goal.CLOSEST)
    best = Best(scorer.shape, min(count, scorer.shape[1]), scorer.dtype)
    scorer.run(best, Skip.NOTHING)
    nearest, distances = best.by_row()
    rows, places = np.nonzero(distances < 1)
    return rows, nearest[rows, places]


def _rarest(queries: sparse.csr_array, holders: Indices) -> sparse.csr_array:
    """Each row with only its rarest terms, by how many of the records searched have them."""
    rows = np.arange(queries.shape[0]).repeat(np.diff(queries.indptr))
    costs = holders[queries.indices]
    order = np.argsort(rows << 32 | costs)
    before = np.append(0, np.cumsum(costs[order]))
    spent = np.empty(len(order), np.int64)
    spent[order] = before[:-1] - before[queries.indptr[rows]]
    queries.data[(spent > _MOST_LOOKED_UP) | (costs == 0)] = 0
    queries.eliminate_zeros()
    return queries


def components(count: int, first: Indices, second: Indices) -> Indices:
    """A number for each item, which linked ones share, in the order of their first items."""
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
