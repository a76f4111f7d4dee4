"""BM25 and TF-IDF, each as a product of sparse rows, on the inverted index."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from howfar.core.arrays import Indices, Scores
from howfar.core.messages import LOGGER, HowfarError, Option, counted, listing, one_of, warn
from howfar.core.resources import require_places, whole_number
from howfar.engine.best import Best, with_places
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.reducers import Skip
from howfar.engine.scorers.base import all_scores
from howfar.engine.shortcuts import PRODUCT, Likeness
from howfar.engine.sides import SparseSide
from howfar.jobs.search.meaning import best_of, by_meaning, product
from howfar.jobs.search.queries import Query, SearchTerms
from howfar.jobs.search.reranking import reranked
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.results.found import Hits
from howfar.text.counting import count_against
from howfar.text.documents import Documents
from howfar.text.embedding import model_name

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
    model: str | PathLike[str] | None = None,
) -> Hits:
    """For each query, the documents that fit it best.

    Args:
        corpus: Texts, a folder, or what `hf.read` gives. As `Documents` or an `Index`, it keeps its
            postings and its vectors for the next search.
        queries: One text, or several; a table; or the `Path` of a .txt file with one on each line.
            A "quoted phrase" must be in a document; AND, OR and NOT in capitals are operators.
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
            f"{Option('vectors')} is for reranking; add {Option('rerank', 'similarity_distance')}"
        )
    plan = prepare([queries, corpus], purpose=Purpose.SEARCH)
    queries, corpus = plan.x, plan.y
    model = model or corpus.model
    by = ranking + (f", and by meaning with {model}" if model else "")
    by += f", reranked by {rerank}" if rerank else ""
    LOGGER.info(f"searching {counted(len(corpus), 'document')} by {by}")
    require_places(len(queries), k, len(corpus))
    terms = _terms_of(corpus)
    parsed = [Query(text, terms) for text in queries.texts]
    asked = terms.of([terms.with_compounds(query.words) for query in parsed]).tokens
    query_counts = count_against(terms.counts[0], asked, corpus.ngram, pool_unknown=True)[1]
    known = query_counts[:, : len(terms.counts[0])]
    unknown = np.flatnonzero(np.diff(known.indptr) == 0)
    if model is None and len(unknown):
        lost = [queries.row_name(row) for row in unknown]
        which = "the query" if len(queries) == 1 else f"the queries {listing(lost)}"
        warn(f"no word of {which} is in the corpus, so nothing is found")
    depth = max(1, min(len(corpus), k if rerank is None else max(k, _RERANKED)))
    sides = _weighted_sides(terms, query_counts, ranking)
    by_words = partial(_all_products, *sides)
    if model is None:
        indices, scores = _ranked(*sides, depth)
        for row in np.flatnonzero([query.has_conditions for query in parsed]):
            rows = slice(row, row + 1)
            products = by_words(rows)
            allowed = parsed[row].allowed() & (products > 0)
            indices[rows], scores[rows] = best_of(products, depth, allowed)
    else:
        sentence_model = corpus.embeddings.model(model_name(model))
        indices, scores = by_meaning(corpus, parsed, by_words, sentence_model, depth)
    if rerank is not None:
        relative = rerank == "similarity_distance"
        indices, scores = reranked(terms, known, indices, scores, relative, vectors)
    indices, scores = with_places(indices, scores, k)
    question = plan.question(by)
    return Hits(question.placed(1, indices), scores, question)


def snippets(corpus: Any, queries: Any, hits: Hits, most: int | None = None) -> list[str]:
    """For each hit, or the first `most`, the stretch of the document that best fits its query."""
    plan = prepare([queries, corpus], purpose=Purpose.SEARCH)
    terms = _terms_of(plan.y)
    rows, ranks = (axis[:most] for axis in np.nonzero(hits.indices >= 0))
    matches = hits.question.items(1, hits.indices[rows, ranks])
    asked = {row: terms.with_compounds(Query(plan.x.texts[row], terms).words) for row in set(rows)}
    return [terms.snippet(match, asked[row]) for row, match in zip(rows, matches, strict=True)]


def _terms_of(corpus: Documents) -> SearchTerms:
    return corpus.cache.once("search terms", lambda: SearchTerms(corpus))


def _compressed(matrix: Any, values: Scores) -> SparseSide:
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), values
    return SparseSide(*parts, matrix.shape[1], {"mark": np.zeros(matrix.shape[0])})


def _bm25(frequencies: Indices, counts: Any) -> Scores:
    size, lengths = counts.shape[0], counts.sum(axis=1)
    damping = _K1 * (1 - _B + _B * lengths * (size / max(1, lengths.sum())))
    rarity = np.log1p((size - frequencies + 0.5) / (frequencies + 0.5))
    damped = counts.data + damping.repeat(np.diff(counts.indptr))
    return rarity[counts.indices] * counts.data / damped


def _weighted_sides(terms: SearchTerms, asked: Any, ranking: str) -> tuple[SparseSide, SparseSide]:
    """The queries and the documents, as rows whose products are the scores."""
    counts, queries = terms.counts[1], asked.copy()
    weigh = terms.tfidf if ranking == "tfidf" else partial(_bm25, terms.frequencies)
    documents = terms.cache.once(ranking, lambda: _compressed(counts, weigh(counts)))
    documents.lasting = True
    if ranking == "tfidf":
        queries.data = terms.tfidf(queries)
    known = queries[:, : counts.shape[1]]
    return _compressed(known, known.data), documents


def _all_products(queries: SparseSide, documents: SparseSide, rows: slice) -> Scores:
    scoring = Scoring(product(np.float64), {})
    return all_scores(choose_scorer(scoring, queries.take(rows), documents))


def _ranked(queries: SparseSide, documents: SparseSide, depth: int) -> tuple[Indices, Scores]:
    scoring = Scoring(-product(np.float64), {}, likeness=Likeness(PRODUCT, lambda score: -score))
    scorer = choose_scorer(scoring, queries, documents)
    scorer.run(best := Best(scorer.shape, depth, scorer.dtype), Skip.NOTHING)
    indices, negated = best.by_row()
    return np.where(negated < 0, indices, -1), np.where(negated < 0, -negated, np.nan)
