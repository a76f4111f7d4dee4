"""BM25 and TF-IDF, each as a product of sparse rows, on the inverted index."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from howfar.core.arrays import Indices, Scores
from howfar.core.messages import (
    LOGGER,
    HowfarError,
    Message,
    Option,
    counted,
    listing,
    one_of,
    warn,
)
from howfar.core.resources import require_places, whole_number
from howfar.data.weighting import inverse_frequencies, to_unit_length
from howfar.engine.best import Best, with_places
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.kernels.expr import Expr, cell, total
from howfar.engine.reducers import Skip
from howfar.engine.scorers.base import all_scores
from howfar.engine.shortcuts import PRODUCT, Likeness
from howfar.engine.sides import SparseSide
from howfar.jobs.search.meaning import by_meaning
from howfar.jobs.search.reranking import reranked
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.results.found import Hits
from howfar.text.counting import count_against
from howfar.text.documents import Documents
from howfar.text.embedding import model_name

_K1, _B = 1.5, 0.75
_RERANKED, _MOST_SNIPPETS = 50, 200
_RANKINGS, _RERANKINGS = ("bm25", "tfidf"), ("similarity_distance", "wasserstein", "emd")


def search(
    corpus: Any,
    queries: Any,
    k: int = 10,
    *,
    ranking: str = "bm25",
    rerank: str | None = None,
    vectors: Mapping[str, Any] | str | PathLike[str] | None = None,
    model: str | PathLike[str] | None = None,
) -> Hits:
    """For each query, the documents that fit it best.

    Args:
        corpus: Texts, a folder, or what `hf.read` gives. As `Documents` or an `Index`, it keeps its
            postings and its vectors for the next search.
        queries: One text, or several; a table; or the `Path` of a .txt file with one on each line.
        k: How many for each query.
        ranking: "bm25", or "tfidf" for the cosine.
        rerank: "similarity_distance" or "wasserstein" reorders the top 50 by how near their
            words lie to the query's.
        vectors: A mapping of word vectors, or a GloVe or word2vec text file. By default they
            come from the corpus.
        model: An ONNX sentence model, by its name on the Hugging Face hub or as a folder. Texts
            then match by their meaning as well as by their words. By default, the corpus's own.

    >>> hf.search(["a red hen", "a grey cat"], "cat", k=1).indices
    array([[1]])
    """
    k = whole_number("k", k)
    one_of("ranking", ranking, *_RANKINGS)
    one_of("rerank", rerank or "emd", *_RERANKINGS)
    if vectors is not None and rerank is None:
        raise HowfarError(
            Option("vectors"), " is for reranking; add ", Option("rerank", "similarity_distance")
        )
    plan = prepare([queries, corpus], purpose=Purpose.SEARCH)
    queries, corpus = plan.x, plan.y
    model = model or corpus.model
    by = ranking + (f", and by meaning with {model}" if model else "")
    by += f", reranked by {rerank}" if rerank else ""
    LOGGER.info(Message(f"searching {counted(len(corpus), 'document')} by {by}"))
    require_places(len(queries), k, len(corpus))
    terms = corpus.terms.counts[0]
    asked = count_against(terms, queries.terms.tokens, corpus.ngram, pool_unknown=True)[1]
    known = asked[:, : len(terms)]
    if model is None and (
        lost := [queries.row_name(row) for row in np.flatnonzero(np.diff(known.indptr) == 0)]
    ):
        which = "the query" if len(queries) == 1 else f"the queries {listing(lost)}"
        warn(f"no word of {which} is in the corpus, so nothing is found")
    depth = max(1, min(len(corpus), k if rerank is None else max(k, _RERANKED)))
    sides = _weighted_sides(corpus, asked, ranking)
    if model is None:
        indices, scores = _ranked(*sides, depth)
    else:
        by_words = partial(_all_products, *sides)
        indices, scores = by_meaning(
            corpus, queries, by_words, corpus.embeddings.model(model_name(model)), depth
        )
    if rerank is not None:
        indices, scores = reranked(
            corpus, known, indices, scores, rerank == _RERANKINGS[0], vectors
        )
    indices, scores = with_places(indices, scores, k)
    question = plan.question(by)
    return Hits(question.placed(1, indices), scores, question)


def snippets(corpus: Any, queries: Any, hits: Hits) -> list[str]:
    """For the first hits, the stretch of the document that best fits its query."""
    from howfar.text.evidence import snippet

    plan = prepare([queries, corpus], purpose=Purpose.SEARCH)
    rows, ranks = (one[:_MOST_SNIPPETS] for one in np.nonzero(hits.indices >= 0))
    matches = hits.question.items(1, hits.indices[rows, ranks])
    return [
        snippet(plan.y.texts[match], plan.x.texts[row], plan.y)
        for row, match in zip(rows, matches, strict=True)
    ]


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


def _weighted_sides(corpus: Documents, asked: Any, ranking: str) -> tuple[SparseSide, SparseSide]:
    """The queries and the documents, as rows whose products are the scores."""
    counts = corpus.terms.counts[1]
    width = counts.shape[1]
    using = corpus.terms.frequencies
    documents = corpus.cache.once(
        ranking, lambda: _compressed(counts, _document_weights(counts, using, ranking), width)
    )
    asked = asked.copy()
    if ranking == "tfidf":  # unknown words count in the query's length, as they do for cosine
        asked.data = to_unit_length(asked.data * corpus.terms.rarities(asked.indices), asked.indptr)
    documents.lasting = True
    known = asked[:, :width]
    return _compressed(known, known.data, width), documents


def _product() -> Expr:
    return total(cell("left", "values", np.float64) * cell("right", "values", np.float64), "values")


def _all_products(queries: SparseSide, documents: SparseSide, rows: slice) -> Scores:
    return all_scores(choose_scorer(Scoring(_product(), {}), queries.block(rows), documents))


def _ranked(queries: SparseSide, documents: SparseSide, depth: int) -> tuple[Indices, Scores]:
    scoring = Scoring(-_product(), {}, likeness=Likeness(PRODUCT, lambda score: -score))
    scorer = choose_scorer(scoring, queries, documents)
    scorer.run(best := Best(scorer.shape, depth, scorer.dtype), Skip.NOTHING)
    indices, negated = best.by_row()
    return np.where(negated < 0, indices, -1), np.where(negated < 0, -negated, np.nan)
