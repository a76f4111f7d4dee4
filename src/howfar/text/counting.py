"""The tokens and terms of documents, counted, and as sparse rows."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.items.sparse import SparseRows, widened
from howfar.items.weighting import inverse_frequencies, to_unit_length
from howfar.runtime.arrays import Flags, Floats, Indices
from howfar.runtime.cache import Cached, derived
from howfar.text.located import Located, locate
from howfar.text.terms import Terms, count_against, count_terms, in_templates
from howfar.text.tokens import Tokens, tokenize

if TYPE_CHECKING:
    from howfar.text.documents import Documents


class TermCounts(Cached):
    """What some documents hold, less what their templates cover. Each part is made on demand."""

    def __init__(self, documents: "Documents") -> None:
        self._documents = documents

    def located(self) -> tuple[Located, Flags]:
        """All the tokens with their places, and which of them the templates cover."""
        documents, count = self._documents, len(self._documents)
        templates = documents.templates
        both = documents if templates is None else documents.joined([documents, templates])
        tokens, starts, ends = locate(both.texts, both.stretches, documents.token, documents.stem)
        ignored = in_templates(tokens, count, documents.ngram)
        return Located(tokens.first(count), starts[: len(ignored)], ends[: len(ignored)]), ignored

    @derived
    def tokens(self) -> Tokens:
        documents, count = self._documents, len(self._documents)
        if documents.token == "code" or documents.files is not None:
            located, ignored = self.located()
            return located.tokens.without(ignored)
        if documents.templates is None:
            return tokenize(documents.texts, documents.token, documents.stem)
        texts = documents.texts + documents.templates.texts
        tokens = tokenize(texts, documents.token, documents.stem)
        return tokens.first(count).without(in_templates(tokens, count, documents.ngram))

    @derived
    def counts(self) -> tuple[Terms, Any]:
        """The terms, and how often each text has each one."""
        joint = "" if self._documents.token == "char" else " "
        return count_terms(self.tokens, self._documents.ngram, joint)

    @derived
    def frequencies(self) -> Indices:
        """How many of the texts have each term."""
        counts = self.counts[1]
        return np.bincount(counts.indices, minlength=counts.shape[1])

    def rarities(self, terms: Indices) -> Floats:
        """Inverse document frequencies. A term past the vocabulary is in no text."""
        using = np.append(self.frequencies, 0)
        return inverse_frequencies(using, len(self._documents))[np.minimum(terms, len(using) - 1)]


def as_rows(sides: dict[str, "Documents"], name_terms: bool = False) -> dict[str, SparseRows]:
    """Collections of texts over one vocabulary, by title. The first is the reference."""

    reference = next(iter(sides.values()))
    terms, own = reference.terms.counts
    counts = dict.fromkeys(sides, own)
    for title, side in sides.items():
        if side is not reference:
            pooled = len(sides) == 2 and not name_terms
            terms, counts[title] = count_against(terms, side.terms.tokens, side.ngram, pooled)
    rows = {}
    for title, side in sides.items():
        matrix, weigh = (
            widened(counts[title], max(1, len(terms))),
            partial(_weighted, counts[title], reference),
        )
        matrix.data = reference.cache.once("weights", weigh) if side is reference else weigh()
        rows[title] = SparseRows(
            title=title,
            labels=side.labels,
            names=terms if len(terms) else [""],
            matrix=matrix,
            empty_is_undefined=True,
            open_ended=True,
        )
    return rows


def _weighted(counts: Any, reference: "Documents") -> Any:
    if reference.weighting in ("count", "binary"):
        return counts.data if reference.weighting == "count" else np.ones(counts.nnz, bool)
    values = counts.data
    if reference.weighting == "tfidf":
        values = values * reference.terms.rarities(counts.indices)
    return to_unit_length(values, counts.indptr)
