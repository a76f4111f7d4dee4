"""Ranks by words and by meaning together, with feedback from the best hits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, Scores
from howfar.engine.best import Best
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.kernels.expr import Expr, cell, total
from howfar.engine.scorers.base import all_scores
from howfar.engine.sides import DenseSide
from howfar.jobs.search.queries import Query
from howfar.text.documents import Documents
from howfar.text.embedding import SentenceModel

_FEEDBACK_HITS, _MEANING_WEIGHT = 3, 2
_BYTES_OF_A_PAIR = 64


def product(dtype: type[np.floating]) -> Expr:
    """The dot product of a query's row and a document's."""
    return total(cell("left", "values", dtype) * cell("right", "values", dtype), "values")


def best_of(scores: Floats, count: int, allowed: Flags) -> tuple[Indices, Scores]:
    """In each row, the allowed documents with the highest scores, and those scores."""
    best = Best(scores.shape, count, scores.dtype)
    ends = np.divmod(np.arange(scores.size), scores.shape[1])
    best.offer(*ends, np.where(allowed, -scores, np.nan).ravel())
    indices, negated = best.by_row()
    return indices, -negated


def by_meaning(
    corpus: Documents,
    queries: Sequence[Query],
    by_words: Callable[[slice], Floats],
    model: SentenceModel,
    depth: int,
) -> tuple[Indices, Scores]:
    """Each query's best documents and their scores, by words and meaning together.

    `by_words` gives some queries' scores against every document.
    """
    vectors = corpus.vectors_by(model.name)
    query_vectors = model.vectors([query.words for query in queries], "query")
    has_text = vectors.any(axis=1)
    side = corpus.cache.once(("vector side", model.name), lambda: DenseSide.of({"values": vectors}))
    side.lasting = True
    scoring = Scoring(product(np.float32), {})

    def cosines(block: NDArray[np.float32]) -> Floats:
        scorer = choose_scorer(scoring, DenseSide.of({"values": block}), side)
        return standardized(all_scores(scorer))

    indices, scores = np.full((len(queries), depth), -1), np.full((len(queries), depth), np.nan)
    step = 1 + min(2_000_000, resources.current().memory // _BYTES_OF_A_PAIR) // max(1, len(corpus))
    with resources.progress("ranking", len(queries)) as advance:
        for rows in resources.spans(0, len(queries) if len(corpus) else 0, step):
            words = standardized(by_words(rows))
            allowed = has_text & np.array([query.allowed() for query in queries[rows]])
            first = best_of(words + cosines(query_vectors[rows]), _FEEDBACK_HITS, allowed)[0]
            is_hit = first >= 0
            hits = is_hit.sum(axis=1, keepdims=True).clip(1).astype(np.float32)
            feedback = (vectors[first] * is_hit[..., None]).sum(axis=1) / hits
            meaning = _MEANING_WEIGHT * cosines(query_vectors[rows] + feedback)
            indices[rows], scores[rows] = best_of(words + meaning, depth, allowed)
            advance(rows.stop - rows.start)
    is_blank = ~query_vectors.any(axis=1)
    indices[is_blank], scores[is_blank] = -1, np.nan
    return indices, scores


def standardized(scores: Any) -> Any:
    """Each query's scores, standardized. They may be masked. Scores that are all equal become 0."""
    mean = scores.mean(axis=1, keepdims=True, dtype=np.float64)
    deviations = scores - mean
    spread = np.sqrt((deviations * deviations).mean(axis=1, keepdims=True))
    return deviations / np.where(spread > 1e-12 * abs(mean), spread, np.inf)
