"""Ranks by words and by meaning together, with feedback from the best hits."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.best import Best
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.kernels.expr import cell, total
from howfar.engine.scorers.base import all_scores
from howfar.engine.sides import DenseSide
from howfar.text.documents import Documents
from howfar.text.embedding import SentenceModel

_FEEDBACK_HITS, _MEANING_WEIGHT = 3, 2
_BYTES_OF_A_PAIR = 64


def by_meaning(
    corpus: Documents,
    queries: Documents,
    by_words: Callable[[slice], Floats],
    model: SentenceModel,
    depth: int,
) -> tuple[Indices, Scores]:
    """`by_words` gives some queries' scores against every document."""
    vectors, asked = corpus.vectors_by(model.name), model.vectors(queries.texts, "query")
    is_out = ~vectors.any(axis=1)
    side = corpus.cache.once(("vector side", model.name), partial(_lasting_side, vectors))
    product = total(
        cell("left", "values", np.float32) * cell("right", "values", np.float32), "values"
    )

    def cosines(some: NDArray[np.float32]) -> Floats:
        return _standardized(
            all_scores(choose_scorer(Scoring(product, {}), DenseSide.of({"values": some}), side))
        )

    def best_of(scores: Floats, count: int) -> tuple[Indices, Scores]:
        best = Best(scores.shape, count, scores.dtype)
        best.offer(
            *np.divmod(np.arange(scores.size), scores.shape[1]),
            np.where(is_out, np.nan, -scores).ravel(),
        )
        return best.by_row()

    indices, scores = np.full((len(queries), depth), -1), np.full((len(queries), depth), np.nan)
    step = 1 + min(2_000_000, resources.current().memory // _BYTES_OF_A_PAIR) // max(1, len(corpus))
    with resources.progress("ranking", len(queries)) as advance:
        for rows in resources.spans(0, len(queries) if len(corpus) else 0, step):
            words = _standardized(by_words(rows))
            first = best_of(words + cosines(asked[rows]), _FEEDBACK_HITS)[0]
            feedback = (vectors[first] * (first >= 0)[..., None]).sum(axis=1) / (first >= 0).sum(
                axis=1, keepdims=True
            ).clip(1).astype(np.float32)
            indices[rows], negated = best_of(
                words + _MEANING_WEIGHT * cosines(asked[rows] + feedback), depth
            )
            scores[rows] = -negated
            advance(rows.stop - rows.start)
    is_blank = ~asked.any(axis=1)
    indices[is_blank], scores[is_blank] = -1, np.nan
    return indices, scores


def _lasting_side(vectors: NDArray[np.float32]) -> DenseSide:
    side = DenseSide.of({"values": vectors})
    side.lasting = True
    return side


def _standardized(scores: Scores) -> Floats:
    """Over the corpus. Scores that are all equal say nothing, and become 0."""
    deviations = scores - scores.mean(axis=1, keepdims=True, dtype=np.float64)
    spread = np.sqrt((deviations * deviations).mean(axis=1, keepdims=True))
    return deviations / np.where(spread > 1e-9, spread, np.inf)
