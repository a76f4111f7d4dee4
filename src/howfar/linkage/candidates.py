"""The few pairs of records that are worth weighing: those that share the most rare terms."""

from itertools import combinations

import numpy as np
from scipy import sparse

from howfar.catalogue.comparison import Goal
from howfar.engine.best import Best
from howfar.engine.tiles import Skip
from howfar.linkage.records import DistinctRecords
from howfar.prepare import profiles
from howfar.prepare.preparing import prepare
from howfar.runtime.arrays import Indices

_FOR_EACH, _FOR_EACH_IN_ONE_TABLE = 6, 12
_PAIRED_WORDS = 6
# A record is looked up by its rarest terms, until they lead to this many records in all.
# That is why the time grows with the number of records, and not with its square.
_MOST_LOOKED_UP = 2000
_TERMS_AT_ONCE = 2_000_000


def candidates(records: DistinctRecords) -> tuple[Indices, Indices]:
    """Pairs of records, the earlier first."""
    keys = sparse.hstack([records.trigrams, records.words, _word_pairs(records.words)], "csr")
    if records.is_one_table:
        first, second = np.sort(_sharing_most(keys, keys, _FOR_EACH_IN_ONE_TABLE + 1), axis=0)
    else:
        count = records.sizes[0]
        left, right = keys[:count], keys[count:]
        del keys
        forth = _sharing_most(left, right, _FOR_EACH)
        back = _sharing_most(right, left, _FOR_EACH)
        first, second = np.append(forth[0], back[1]), np.append(forth[1], back[0]) + count
    return np.divmod(np.unique((first * len(records) + second)[first != second]), len(records))


def _word_pairs(words: sparse.csr_array) -> sparse.csr_array:
    """In a large table a first name and a surname are both common, and together they are rare."""
    rows = np.arange(words.shape[0]).repeat(np.diff(words.indptr))
    holders = np.bincount(words.indices)[words.indices]
    rows, shared, holders = (one[holders > 1] for one in (rows, words.indices, holders))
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
    return profiles.by_rarity(sparse.csr_array(held, shape=(words.shape[0], len(distinct)))) / 2


def _sharing_most(
    queries: sparse.csr_array, searched: sparse.csr_array, count: int
) -> tuple[Indices, Indices]:
    if not (queries.nnz and searched.nnz):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    holders = np.bincount(searched.indices, minlength=searched.shape[1])
    step = 1 + _TERMS_AT_ONCE * queries.shape[0] // queries.nnz
    parts = [_rarest(queries[at : at + step], holders) for at in range(0, queries.shape[0], step)]
    comparison = prepare([sparse.vstack(parts, "csr"), searched], "cosine").bind()
    scorer = comparison.scorer(Goal.CLOSEST)
    best = Best(scorer.shape, min(count, scorer.shape[1]), scorer.dtype)
    scorer.run(best, Skip.NOTHING)
    found, distances = best.by_row()
    rows, places = np.nonzero(distances < 1)
    return rows, found[rows, places]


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
