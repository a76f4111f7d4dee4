"""BM25 and TF-IDF, each as a product of sparse rows, on the inverted index."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from howfar.arrays import Indices, Scores
from howfar.data.weighting import inverse_frequencies, to_unit_length
from howfar.engine.best import Best, with_places
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.shortcuts import PRODUCT, Likeness
from howfar.engine.sides import SparseSide
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, listing, one_of, warn
from howfar.jobs.reranking import reranked
from howfar.kernels.expr import cell, total
from howfar.results import Hits, Question
from howfar.settings import require_places, whole_number
from howfar.text.documents import Documents
from howfar.text.terms import count_against

_K1, _B = 1.5, 0.75
_RERANKED = 50
_RANKINGS, _RERANKINGS = ("bm25", "tfidf"), ("similarity_distance", "wasserstein", "emd")


def search(
    corpus: Any,
    queries: Any,
    k: int = 10,
    *,
    ranking: str = "bm25",
    rerank: str | None = None,
    vectors: Mapping[str, Any] | str | PathLike[str] | None = None,
) -> Hits:
    """For each query, the documents that fit it best.

    Args:
        corpus: Texts. As `Documents`, it keeps its index for the next search.
        queries: One text, or several.
        k: How many for each query.
        ranking: "bm25", or "tfidf" for the cosine.
        rerank: "similarity_distance" or "wasserstein" reorders the top 50 by how near their
            words lie to the query's.
        vectors: A mapping of word vectors, or a GloVe or word2vec text file. By default they
            come from the corpus.

    >>> hf.search(["a red hen", "a grey cat"], "cat", k=1).indices
    array([[1]])
    """
    k = whole_number("k", k)
    one_of("ranking", ranking, *_RANKINGS)
    one_of("rerank", rerank or "emd", *_RERANKINGS)
    if vectors is not None and rerank is None:
        raise HowfarError("vectors= is for reranking; add rerank='similarity_distance'")
    if not isinstance(corpus, Documents):
        corpus = Documents(corpus, **(queries._options if isinstance(queries, Documents) else {}))
    queries = corpus._alike(queries, "queries")
    require_places(len(queries), k, len(corpus))
    terms, counts = corpus._counts
    asked = count_against(terms, queries._tokens, corpus.ngram, pool_unknown=True)[1]
    known = asked[:, : len(terms)]
    if lost := [queries.row_name(row) for row in np.flatnonzero(np.diff(known.indptr) == 0)]:
        which = "the query" if len(queries) == 1 else f"the queries {listing(lost)}"
        warn(f"no word of {which} is in the corpus, so nothing is found")
    depth = max(1, min(len(corpus), k if rerank is None else max(k, _RERANKED)))
    indices, scores = _ranked(corpus, asked, ranking, depth)
    if rerank is not None:
        indices, scores = reranked(
            corpus, known, indices, scores, rerank == _RERANKINGS[0], vectors
        )
    indices, scores = with_places(indices, scores, k)
    labels = queries.labels, corpus.labels
    return Hits(indices, scores, Question(ranking, (len(queries), counts.shape[0]), labels, False))


def _compressed(matrix: Any, values: Scores, width: int) -> SparseSide:
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), values
    return SparseSide(*parts, width, {"mark": np.zeros(matrix.shape[0])})


def _document_weights(counts: Any, using: Indices, ranking: str) -> Scores:
    size = counts.shape[0]
    if ranking == "tfidf":
        return to_unit_length(
            counts.data * inverse_frequencies(using, size)[counts.indices], counts.indptr
        )
    lengths = counts.sum(axis=1)
    damping = _K1 * (1 - _B + _B * lengths * (size / max(1, lengths.sum())))
    rarity = np.log1p((size - using + 0.5) / (using + 0.5))
    return (
        rarity[counts.indices]
        * counts.data
        / (counts.data + damping.repeat(np.diff(counts.indptr)))
    )


def _ranked(corpus: Documents, asked: Any, ranking: str, depth: int) -> tuple[Indices, Scores]:
    counts = corpus._counts[1]
    width = counts.shape[1]
    using = corpus._frequencies
    documents = corpus._cache.once(
        ranking, lambda: _compressed(counts, _document_weights(counts, using, ranking), width)
    )
    asked = asked.copy()
    if ranking == "tfidf":  # unknown words count in the query's length, as they do for cosine
        asked.data = to_unit_length(asked.data * corpus._rarities(asked.indices), asked.indptr)
    known = asked[:, :width]
    product = total(
        cell("left", "values", np.float64) * cell("right", "values", np.float64), "values"
    )
    queries = _compressed(known, known.data, width)
    scoring = Scoring(-product, {}, likeness=Likeness(PRODUCT, lambda score: -score))
    scorer = choose_scorer(scoring, queries, documents)
    scorer.run(best := Best(scorer.shape, depth, scorer.dtype), Skip.NOTHING)
    indices, negated = best.by_row()
    return np.where(negated < 0, indices, -1), np.where(negated < 0, -negated, np.nan)
