"""Reorders hits by transport between the query's words and each document's."""

import gzip
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from howfar.catalogue.pair import Pair
from howfar.catalogue.vectors import euclidean
from howfar.core.arrays import Indices, Scores
from howfar.core.messages import HowfarError, Option
from howfar.engine.scorers.bounded import in_batches
from howfar.jobs.search.meaning import standardized
from howfar.jobs.search.queries import SearchTerms
from howfar.solver.collection import Sets, solve_listed
from howfar.solver.ground import Ground
from howfar.text.tokens import fold

_DIMENSIONS = 150


def _corpus_vectors(corpus: SearchTerms) -> Scores:
    """The rows of V Sigma, at unit length."""
    matrix = corpus.counts[1].copy()
    matrix.data = corpus.tfidf(matrix)
    if min(matrix.shape) > 2 * _DIMENSIONS:
        _, lengths, axes = svds(matrix, _DIMENSIONS, rng=0, return_singular_vectors="vh")
    else:
        _, lengths, axes = np.linalg.svd(matrix.toarray(), full_matrices=False)
    vectors = np.ascontiguousarray(axes[:_DIMENSIONS].T * lengths[:_DIMENSIONS])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)


def _given_vectors(corpus: SearchTerms, word_vectors: Any) -> Scores:
    """A row for each term, or NaN. A stem takes its own vector, or that of a word that it stems."""
    terms, forms = list(corpus.counts[0]), corpus.tokens.forms
    if isinstance(word_vectors, str | Path):
        word_vectors = _read_vectors(Path(word_vectors), {*terms, *forms})
    elif isinstance(word_vectors, Mapping):
        folded = {fold(str(word)): vector for word, vector in word_vectors.items()}
        word_vectors = {**folded, **word_vectors}
    by_term = {
        stem: word_vectors[word] for word, stem in reversed(forms.items()) if word in word_vectors
    }
    by_term |= {term: word_vectors[term] for term in terms if term in word_vectors}
    try:
        table = np.asarray_chkfinite(
            [by_term[term] for term in terms if term in by_term], np.float64
        )
    except (TypeError, ValueError):
        raise HowfarError("the word vectors must be finite numbers, all of one length") from None
    if table.ndim != 2:
        raise HowfarError(f"{Option('vectors')} has a vector for none of the corpus's words")
    vectors = np.full((len(terms), table.shape[1]), np.nan)
    vectors[[term in by_term for term in terms]] = table
    return vectors


def reranked(
    corpus: SearchTerms,
    queries: Any,
    indices: Indices,
    scores: Scores,
    relative: bool,
    word_vectors: Any,
) -> tuple[Indices, Scores]:
    """The hits, reordered by standardized score minus standardized distance."""
    counts = corpus.counts[1]
    if not (indices >= 0).any():
        return indices, scores
    if word_vectors is None:
        vectors = corpus.cache.once("vectors", lambda: _corpus_vectors(corpus))
    else:
        vectors = _given_vectors(corpus, word_vectors)
    usable = sparse.diags_array(corpus.rarities(np.arange(len(vectors))) * ~np.isnan(vectors[:, 0]))

    def word_sets(matrix: Any) -> Sets:
        weights = sparse.csr_array(matrix @ usable).sorted_indices()
        weights.eliminate_zeros()
        words, bounds = weights.indices.astype(np.int64), weights.indptr.astype(np.int64)
        return Sets({"values": words}, weights.data, bounds)

    x, y, table = word_sets(queries), word_sets(counts), {"values": vectors}
    ground = Ground(euclidean(Pair("float64")), {}, symmetric=True)

    def between(left: Indices, right: Indices) -> Scores:
        return ground.distances(table, table, x.points["values"][left], y.points["values"][right])

    def exact(rows: Indices, columns: Indices, limits: Scores) -> Scores:
        flips = x.sizes[rows] < y.sizes[columns]
        return solve_listed(between, x, y, rows, columns, limits, flips, 1, relative)

    solvable = np.nonzero((indices >= 0) & (x.sizes[:, None] > 0) & (y.sizes[indices] > 0))
    distances = np.full(indices.shape, np.nan)
    distances[solvable] = in_batches(exact, solvable[0], indices[solvable], 2_000_000)
    fit, cost = (standardized(np.ma.masked_invalid(values)) for values in (scores, distances))
    combined = fit.filled(np.nan) - cost.filled(0)
    order = np.lexsort((indices, -combined), axis=1)
    return np.take_along_axis(indices, order, 1), np.take_along_axis(combined, order, 1)


def _read_vectors(path: Path, wanted: Container[str]) -> dict[str, list[float]]:
    """The wanted words' vectors. Of several spellings, the first counts: it is the commonest."""
    vectors: dict[str, list[float]] = {}
    width = number = 0
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            for number, line in enumerate(lines, 1):
                fields = line.split(None, 1)
                if not fields or (number == 1 and re.fullmatch(r"\s*\d+\s+\d+\s*", line)):
                    continue  # word2vec begins with the table's size
                width = width or len(line.split()) - 1
                if (word := fold(fields[0])) in wanted and word not in vectors:
                    cells = line.split()
                    values = [float(cell) for cell in cells[-width:]]
                    if len(cells) <= width or not width:
                        raise ValueError(line)
                    if len(cells) == width + 1:  # else it is a phrase that begins with the word
                        vectors[word] = values
    except (OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise HowfarError(f"cannot read {path}: {reason}") from None
    except ValueError:
        raise HowfarError(f"line {number} of {path} is not a word and {width} numbers") from None
    return vectors
