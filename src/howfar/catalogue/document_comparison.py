"""A row measure, bound to the terms of documents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.catalogue.comparison import Fitted
from howfar.catalogue.row_comparison import RowComparison, aligned_for
from howfar.errors import HowfarError
from howfar.items.base import as_labels
from howfar.items.grid import Grid
from howfar.items.records import Records
from howfar.results.explanation import Explanation
from howfar.text.documents import Documents

if TYPE_CHECKING:
    from howfar.catalogue.measure import RowMeasure


def _as_vectors(documents: Documents, title: str) -> Grid:
    def build() -> Grid:
        return Grid(title=title, labels=documents.labels, array=documents.vectors)

    return documents.cache.once(("vector rows", title), build)


class DocumentComparison(RowComparison):
    """Both sides, counted over the reference's vocabulary."""

    def __init__(
        self, measure: "RowMeasure", x: Any, y: Any, bare: bool, fitted: Fitted | None = None
    ) -> None:
        first, second = ("a", "b") if bare else ("x", "y")
        sides = {first: x} if y is None else {second: y, first: x}
        model: Documents = x
        if "reference" in measure.options:
            sides = {"the reference": measure.options["reference"], **sides}
        elif bare and model.weighting == "tfidf":
            raise HowfarError(
                "tfidf learns from the corpus, and two documents are too few; give it the whole "
                f"one: hf.measure({measure.name!r}, reference=...)"
            )
        documents = {title: model.like_these(side, title) for title, side in sides.items()}
        rows: Mapping[str, Records]
        if model.model is None:
            from howfar.text.counting import as_rows  # loads Numba

            rows = as_rows(documents, name_terms=bare or "weights" in measure.options)
        else:
            lead = next(iter(documents.values()))
            lead.vectors_by(model.model)
            for side in documents.values():  # all vectors must be from one revision of the model
                if not side.embeddings.vectors:
                    side.embeddings.revisions.update(lead.embeddings.revisions)
            rows = {title: _as_vectors(side, title) for title, side in documents.items()}
        left, right = rows[first], rows.get(second, rows[first])
        if bare and (len(left), len(right)) != (1, 1):
            raise HowfarError("a and b must be one document each, such as documents[3]")
        self.documents = documents[first], documents.get(second, documents[first])
        super().__init__(
            measure,
            aligned_for(measure, left, right, next(iter(rows.values())), are_texts=True),
            fitted,
        )

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The table lists the shared terms, by the product of their weights."""
        from howfar.text.evidence import shared_passages

        if not self.x.is_sparse:
            passages = shared_passages(*self.documents)
            return replace(super().explain(distance, similarity), passages=passages)
        a, b = (side.numbers(slice(0, 1))[0] for side in (self.x, self.y))
        shared = np.flatnonzero(a * b)
        shared = shared[np.argsort(-(a * b)[shared], kind="stable")]
        terms = [self.x.column_name(term) for term in shared.tolist()]
        shares = (a * b)[shared] / (a @ b or 1)
        first, second = self.documents
        return replace(
            super().explain(distance, similarity),
            _table={
                "term": as_labels(terms),
                "left": a[shared],
                "right": b[shared],
                "share": shares,
            },
            shares=dict(zip(terms, shares.tolist(), strict=True)),
            passages=shared_passages(first, second),
            _whole="similarity",
        )
