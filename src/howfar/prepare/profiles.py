"""Values and records as sparse rows of terms, for the engine to compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from howfar.catalogue import registry
from howfar.items.weighting import inverse_frequencies
from howfar.runtime.arrays import Flags, Floats, Indices
from howfar.text.documents import Documents

COSINE = registry.measure("cosine")


def trigrams(values: pl.Series) -> sparse.csr_array:
    """The runs of three characters that each value has, with those at the edges of its words."""
    padded = "_" + values.str.replace_all(" ", "_", literal=True) + "_"
    return _present(Documents(padded.to_list(), ngram=3, token="char").terms.counts[1])


def words(values: pl.Series) -> tuple[sparse.csr_array, Flags]:
    """The words that each value has, and which of all the words have a digit."""
    vocabulary, counts = Documents(values.to_list()).terms.counts
    has_digit = pl.Series(vocabulary.words, dtype=pl.String).str.contains(r"\d").to_numpy()
    return _present(counts), has_digit


def _present(counts: Any) -> sparse.csr_array:
    ones = np.ones(counts.nnz, np.float32)
    return sparse.csr_array((ones, counts.indices, counts.indptr), shape=counts.shape)


def by_rarity(terms: sparse.csr_array, copies: Indices | None = None) -> sparse.csr_array:
    """Rare terms weigh more. `copies` has how many records each row stands for."""
    copies = np.ones(terms.shape[0], np.int64) if copies is None else copies
    holders = np.bincount(terms.indices, copies.repeat(np.diff(terms.indptr)), terms.shape[1])
    weights = inverse_frequencies(holders, copies.sum()).astype(np.float32)
    parts = np.sqrt(terms.data) * weights[terms.indices], terms.indices, terms.indptr
    return sparse.csr_array(parts, shape=terms.shape)


class Cosines:
    """The cosines of listed pairs of sparse rows. An empty row has 0 with any other."""

    def __init__(self, rows: sparse.csr_array) -> None:
        records = COSINE.collect(rows, "the terms")
        self._scorer = COSINE.bind(records, None, None, False).distances() if rows.nnz else None

    def __call__(self, first: Indices, second: Indices) -> Floats:
        if self._scorer is None:
            return np.zeros(len(first), np.float32)
        return np.nan_to_num(1 - self._scorer.paired(first, second))


def profile_likeness(left: Sequence[pl.Series], right: Sequence[pl.Series]) -> Floats:
    """How alike each left column is to each right one, by the trigrams and words of its cells."""
    columns = [column.drop_nulls() for column in (*left, *right)]
    owners = np.arange(len(columns)).repeat(list(map(len, columns)))
    shape = len(columns), len(owners)
    cells = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), shape=shape)
    values = pl.concat(columns)
    first, second = np.divmod(np.arange(len(left) * len(right)), len(right))
    alike = [
        Cosines(sparse.csr_array(cells @ terms).sqrt())(first, second + len(left))
        for terms in (trigrams(values), words(values)[0])
    ]
    return np.mean(alike, axis=0).reshape(len(left), len(right))
