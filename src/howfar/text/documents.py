"""Texts, with the options that turn them into rows."""

from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.cache import Cached, derived
from howfar.data.columns import is_missing
from howfar.data.inputs import is_frame
from howfar.data.items import Items, as_labels
from howfar.data.weighting import inverse_frequencies, to_unit_length
from howfar.errors import HowfarError, counted, one_of
from howfar.settings import whole_number

if TYPE_CHECKING:
    from howfar.data.sparse import SparseRows
    from howfar.text.terms import Terms
    from howfar.text.tokens import Tokens

_CHOICES = {"token": ("word", "char"), "weighting": ("count", "binary", "unit", "tfidf")}


class Documents(Items, Cached):
    """Texts to compare, as counts of words or of shingles.

    Args:
        texts: A list, a dict by label, or a table's column.
        labels: One for each text.
        ngram: The tokens in a shingle.
        token: "word" or "char".
        stem: A language, such as "english".
        weighting: "count", "binary", "unit" (counts at unit length) or "tfidf".

    >>> texts = hf.Documents(["the red hen", "The red fox!"], ngram=2)
    >>> round(hf.similarity(texts[0], texts[1], "jaccard"), 2)
    0.33
    """

    def __init__(
        self,
        texts: Any,
        labels: Iterable[Any] | None = None,
        ngram: int = 1,
        token: str = "word",
        stem: str | None = None,
        weighting: str = "count",
    ) -> None:
        self.title, self.ngram = "the documents", whole_number("ngram", ngram)
        self.token, self.stem, self.weighting = token, stem, weighting
        for option, choices in _CHOICES.items():
            one_of(option, getattr(self, option), *choices)
        if stem is not None and token == "char":
            raise HowfarError("stem= applies to words; leave it out with token='char'")
        self.texts, self.labels = _texts_and_labels(texts)
        if labels is not None:
            self.labels = as_labels(labels.to_pylist() if hasattr(labels, "to_pylist") else labels)
            if len(self.labels) != len(self):
                raise HowfarError(
                    f"there are {counted(len(self.labels), 'label')} "
                    f"for {counted(len(self), 'text')}"
                )

    @classmethod
    def read(
        cls,
        source: str | PathLike[str] | Iterable[str | PathLike[str]],
        *,
        encoding: str | None = None,
        **options: Any,
    ) -> "Documents":
        """From a folder tree, a file, or a list of those: .txt, .md, .html, .pdf and .docx.

        A file that is empty or cannot be read is named in a warning and left out.
        """
        from howfar.files.documents import read_documents

        labels, texts = read_documents(source, encoding)
        return cls(texts, labels, **options)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: int | slice) -> "Documents":
        """One document, as `distance` and `explain` take it; or a slice of them."""
        rows = np.atleast_1d(np.arange(len(self))[position])
        labels = rows.tolist() if self.labels is None else self.labels[rows]
        return Documents([self.texts[row] for row in rows], labels, **self._options)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"Documents({counted(len(self), 'text')}, {options})"

    @property
    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("ngram", "token", "stem", "weighting")}

    @derived
    def _frequencies(self) -> Indices:
        """How many of the texts have each term."""
        counts = self._counts[1]
        return np.bincount(counts.indices, minlength=counts.shape[1])

    @derived
    def _tokens(self) -> "Tokens":
        from howfar.text.tokens import tokenize

        return tokenize(self.texts, self.token, self.stem)

    @derived
    def _counts(self) -> tuple["Terms", Any]:
        from howfar.text.terms import count_terms

        return count_terms(self._tokens, self.ngram, " " if self.token == "word" else "")

    def _rarities(self, terms: Indices) -> Floats:
        """Inverse document frequencies. A term past the vocabulary is in no text."""
        using = np.append(self._frequencies, 0)
        return inverse_frequencies(using, len(self))[np.minimum(terms, len(using) - 1)]

    def _alike(self, other: Any, title: str) -> "Documents":
        """The other side of a comparison. Plain texts take these documents' options."""
        if not isinstance(other, Documents):
            return Documents([other] if isinstance(other, str) else other, **self._options)
        for name, value in self._options.items():
            if getattr(other, name) != value:
                raise HowfarError(
                    f"{title} has {name}={getattr(other, name)!r}, and the other documents have "
                    f"{value!r}; both sides need the same options"
                )
        return other


def _texts_and_labels(texts: Any) -> tuple[list[str], Any]:
    labels = None
    if (
        isinstance(texts, str | bytes | PathLike)
        or hasattr(texts, "columns")
        or not isinstance(texts, Iterable)
    ):
        raise HowfarError("Documents takes a list or a column of texts; Documents.read takes paths")
    if isinstance(texts, Mapping):
        texts, labels = texts.values(), as_labels(texts)
    elif is_frame(texts):
        from howfar.data import frames

        series = frames.wrap(texts, "texts")
        texts, labels = series.to_list(), frames.index_labels(series)
    listed = list(texts)
    if set(map(type, listed)) - {str}:
        for position, text in enumerate(listed):
            if not (isinstance(text, str) or is_missing(text)):
                raise HowfarError(
                    f"text {position} is a {type(text).__name__}; documents are strings"
                )
        listed = [str(text) if isinstance(text, str) else "" for text in listed]
    return listed, labels


def as_rows(sides: dict[str, Documents], name_terms: bool = False) -> dict[str, "SparseRows"]:
    """Collections of texts over one vocabulary, by title. The first is the reference."""
    from howfar.data.sparse import SparseRows, widened
    from howfar.text.terms import count_against

    reference = next(iter(sides.values()))
    terms, own = reference._counts
    counts = dict.fromkeys(sides, own)
    for title, side in sides.items():
        if side is not reference:
            pooled = len(sides) == 2 and not name_terms
            terms, counts[title] = count_against(terms, side._tokens, side.ngram, pooled)
    rows = {}
    for title, side in sides.items():
        matrix, weigh = (
            widened(counts[title], max(1, len(terms))),
            partial(_weighted, counts[title], reference),
        )
        matrix.data = reference._cache.once("weights", weigh) if side is reference else weigh()
        rows[title] = SparseRows(
            title=title,
            labels=side.labels,
            names=terms if len(terms) else [""],
            matrix=matrix,
            empty_is_undefined=True,
            open_ended=True,
        )
    return rows


def _weighted(counts: Any, reference: Documents) -> Any:
    if reference.weighting in ("count", "binary"):
        return counts.data if reference.weighting == "count" else np.ones(counts.nnz, bool)
    values = counts.data
    if reference.weighting == "tfidf":
        values = values * reference._rarities(counts.indices)
    return to_unit_length(values, counts.indptr)
