"""Texts, with the options that turn them into rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError, Option, counted, listing, one_of
from howfar.files.documents import Stretch, are_programs, prose_among, read_documents
from howfar.files.languages import language_of
from howfar.files.listing import Listing, listed_files
from howfar.items.base import Items, Labels, Rows, as_labels, is_frame, joined_labels, positions_of
from howfar.items.columns import is_missing
from howfar.items.weighting import inverse_frequencies, to_unit_length
from howfar.runtime.arrays import Flags, Floats, Indices
from howfar.runtime.cache import Cached, derived
from howfar.runtime.settings import whole_number
from howfar.text.embedding import SentenceModel, completed_vectors, model_name, model_named

if TYPE_CHECKING:
    from howfar.items.sparse import SparseRows
    from howfar.text.located import Located
    from howfar.text.terms import Terms
    from howfar.text.tokens import Tokens

_CHOICES = {"token": ("word", "char", "code"), "weighting": ("count", "binary", "unit", "tfidf")}


class Documents(Items, Cached):
    """Texts to compare, as counts of words or of shingles.

    Args:
        texts: A list, a dict by label, or a table's column.
        labels: One for each text.
        ngram: The tokens in a shingle.
        token: "word", "char", or "code" for programs, whose names, layout and comments are then
            left out.
        stem: A language, such as "english".
        weighting: "count", "binary", "unit" (counts at unit length) or "tfidf".
        ignore: Templates, such as an assignment or starter code: texts, paths or `Documents`.
            A token is left out if a shingle that covers it is in one of them.
        language: For code, a name that Pygments knows, such as "python".
        model: A sentence model, by its name on the Hugging Face hub or as a folder. The texts
            are then compared by meaning, through their `vectors`.

    >>> texts = hf.Documents(["the red hen", "The red fox!"], ngram=2)
    >>> round(hf.similarity(texts[0], texts[1], "jaccard"), 2)
    0.33
    """

    stored_as = "documents"
    language: str | None = None
    """Of code: the language of the texts that come with none of their own."""

    def __init__(
        self,
        texts: Any,
        labels: Iterable[Any] | None = None,
        ngram: int = 1,
        token: str = "word",
        stem: str | None = None,
        weighting: str = "count",
        ignore: Any = None,
        language: str | None = None,
        model: str | PathLike[str] | None = None,
    ) -> None:
        self.title, self.ngram = "the documents", whole_number("ngram", ngram)
        self.token, self.stem, self.weighting = token, stem, weighting
        for option, choices in _CHOICES.items():
            one_of(option, getattr(self, option), *choices)
        if stem is not None and token != "word":
            raise HowfarError(
                Option("stem"), " applies to words; leave it out with ", Option("token", token)
            )
        if (token == "code") != (language is not None):
            raise HowfarError(Option("token", "code"), " and ", Option("language"), " go together")
        if language is not None:
            from howfar.text.code import lexer_for

            lexer_for(language)
        self.language, self.model = language, None if model is None else model_name(model)
        self._files: list[list[Stretch]] | None = None
        """For each text, the files that it was read from, where that matters."""
        self._embedded: dict[str, NDArray[np.float32]] = {}
        """By a model's name: the vectors of the first texts, which a saved index keeps."""
        self._revisions: dict[str, str] = {}
        """By a model's name: its revision when those vectors were made."""
        self._templates = _as_templates(ignore, {"token": token, "language": language})
        self.texts, self.labels = _texts_and_labels(texts)
        if labels is not None:
            self.labels = as_labels(labels.to_pylist() if hasattr(labels, "to_pylist") else labels)
            if len(self.labels) != len(self):
                raise HowfarError(
                    f"there are {counted(len(self.labels), 'label')} for "
                    f"{counted(len(self), 'text')}"
                )

    @classmethod
    def read(
        cls,
        source: str | PathLike[str] | Iterable[str | PathLike[str]],
        *,
        encoding: str | None = None,
        by_folder: bool = False,
        **options: Any,
    ) -> "Documents":
        """From disk: .txt, .md, .html, .pdf and .docx, or programs, each in its suffix's language.

        A file that is empty or cannot be read is named in a warning and left out.

        Args:
            source: A folder tree, a zip archive, a file, or a list of those.
            encoding: Of text files, if not UTF-8, UTF-16 or Windows-1252.
            by_folder: Whether all the files in each subfolder are one document.
            options: As for `Documents`. A folder with programs and no prose is read as code.

        >>> hf.Documents.read("examples/programs", ngram=5).token
        'code'
        """
        sources = [Path(source)] if isinstance(source, str | PathLike) else list(map(Path, source))
        files = listed_files(sources, template_paths(options.get("ignore")))
        has_prose = prose_among(files) or any(file.inside is None for file in files.values())
        if "language" in options or (not has_prose and are_programs(files)):
            options.setdefault("token", "code")
        return cls._from_files(files, listing(sources), encoding, by_folder, **options)

    @classmethod
    def _from_files(
        cls,
        files: dict[str, Listing],
        title: str,
        encoding: str | None,
        by_folder: bool,
        **options: Any,
    ) -> "Documents":
        code = options.get("token") == "code"
        read = read_documents(files, title, encoding, code, options.get("language"), by_folder)
        if code:  # the commonest language serves for texts that come with none
            languages = Counter(file.language for own in read.files for file in own)
            options["language"] = languages.most_common(1)[0][0]
        documents = cls(read.texts, read.labels, **options)
        documents._files = read.files if code or by_folder else None
        return documents

    @classmethod
    def _joined(cls, parts: Sequence["Documents"]) -> "Documents":
        """End to end, with the options of the first."""
        labels = [
            label
            for part in parts
            for label in (range(len(part)) if part.labels is None else part.labels)
        ]
        joined = cls([text for part in parts for text in part.texts], labels, **parts[0]._options)
        if any(part._files for part in parts):
            joined._files = [own for part in parts for own in part._stretches]
        return joined

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: int | slice | Indices) -> "Documents":
        """One document, as `distance` and `explain` take it; or a slice of them."""
        return self.take(np.atleast_1d(np.arange(len(self))[position]))

    def take(self, rows: Rows) -> Self:
        """These documents, in this order. Those without labels keep their positions as labels."""
        rows = positions_of(rows, len(self))
        labels = rows.tolist() if self.labels is None else self.labels[rows]
        chosen = type(self)([self.texts[row] for row in rows], labels, **self._options)
        chosen._files = self._files and [self._files[row] for row in rows]
        chosen._revisions = dict(self._revisions)
        for model, vectors in self._embedded.items():
            has_vector = np.logical_and.accumulate(rows < len(vectors))
            chosen._embedded[model] = vectors[rows[has_vector]]
        return chosen

    def without_the_rest(self, rows: Indices) -> Self:
        """These documents, with no labels if there were none."""
        kept = self.take(rows)
        kept.labels = None if self.labels is None else kept.labels
        return kept

    def join(self, others: Sequence[Any]) -> "Documents":
        """These documents, followed by the others."""
        joined = self._joined([self, *others])
        joined.labels, joined._embedded = joined_labels([self, *others]), dict(self._embedded)
        joined._revisions = dict(self._revisions)
        return joined

    def conformed(self, added: Any) -> "Documents":
        """More texts, with these documents' options."""
        return self._alike(added, "the new items")

    def labelled(self, labels: Labels) -> "Documents":
        """The same documents under other labels."""
        return self._relabelled(self.title, labels)

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        """For each pair of positions, whether the two texts are the same."""
        pairs = zip(first, second, strict=True)
        return np.array([self.texts[one] == self.texts[other] for one, other in pairs], bool)

    def _relabelled(self, title: str, labels: Labels, **options: Any) -> "Documents":
        """The same texts, with some other options. Both share the vectors."""
        changed = Documents(self.texts, labels, **self._options | options)
        changed.title, changed._files, changed._embedded = title, self._files, self._embedded
        changed._revisions = self._revisions
        return changed

    def to_arrays(self) -> dict[str, Any]:
        """The fields that the file of an index keeps."""
        if self.model is not None:
            self._vectors_by(self.model)
        files = [[[*file] for file in stretches] for stretches in self._files or ()] or None
        fields = {"labels": self.labels, "texts": self.texts, "options": self._options}
        return fields | {"files": files, "vectors": self._embedded, "revisions": self._revisions}

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        """The documents whose `to_arrays` gave these fields."""
        documents = cls(fields["texts"], fields["labels"], **fields["options"])
        files, documents._embedded = fields["files"], fields["vectors"]
        documents._revisions = fields.get("revisions", {})  # which format version 1 lacks
        documents._files = files and [[Stretch(*file) for file in stretches] for stretches in files]
        return documents

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"Documents({counted(len(self), 'text')}, {options})"

    @property
    def _options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("ngram", "token", "stem", "weighting")}
        optional = {"language": self.language, "ignore": self._templates, "model": self.model}
        return options | {name: value for name, value in optional.items() if value is not None}

    @property
    def vectors(self) -> NDArray[np.float32]:
        """Each text's meaning under the `model`, at unit length. A blank text has zeros."""
        if self.model is None:
            raise HowfarError("these documents have no vectors; give them a ", Option("model"))
        return self._vectors_by(self.model)

    def _loaded(self, model: str) -> SentenceModel:
        """The model, at the revision that these texts' vectors are from."""
        return model_named(model, self._revisions.get(model))

    def _vectors_by(self, model: str) -> NDArray[np.float32]:
        """Only the texts that have no vector yet are embedded."""

        def complete() -> NDArray[np.float32]:
            loaded, revision = self._loaded(model), self._revisions.get(model)
            self._embedded[model] = completed_vectors(
                loaded, self.texts, self._embedded.get(model), revision
            )
            self._revisions[model] = loaded.revision
            return self._embedded[model]

        return self._cache.once(("vectors", model), complete)

    @property
    def _stretches(self) -> list[list[Stretch]]:
        return self._files or [[Stretch("", 0, len(text), self.language)] for text in self.texts]

    @derived
    def _frequencies(self) -> Indices:
        """How many of the texts have each term."""
        counts = self._counts[1]
        return np.bincount(counts.indices, minlength=counts.shape[1])

    def _located(self) -> tuple["Located", Flags]:
        """All the tokens with their places, and which of them the templates cover."""
        from howfar.text.located import Located, locate
        from howfar.text.terms import in_templates

        both = self if self._templates is None else self._joined([self, self._templates])
        tokens, starts, ends = locate(both.texts, both._stretches, self.token, self.stem)
        ignored = in_templates(tokens, len(self), self.ngram)
        return Located(
            tokens.first(len(self)), starts[: len(ignored)], ends[: len(ignored)]
        ), ignored

    @derived
    def _tokens(self) -> "Tokens":
        from howfar.text.terms import in_templates
        from howfar.text.tokens import tokenize

        if self.token == "code" or self._files is not None:
            located, ignored = self._located()
            return located.tokens.without(ignored)
        if self._templates is None:
            return tokenize(self.texts, self.token, self.stem)
        tokens = tokenize(self.texts + self._templates.texts, self.token, self.stem)
        return tokens.first(len(self)).without(in_templates(tokens, len(self), self.ngram))

    @derived
    def _counts(self) -> tuple["Terms", Any]:
        from howfar.text.terms import count_terms

        return count_terms(self._tokens, self.ngram, "" if self.token == "char" else " ")

    def _rarities(self, terms: Indices) -> Floats:
        """Inverse document frequencies. A term past the vocabulary is in no text."""
        using = np.append(self._frequencies, 0)
        return inverse_frequencies(using, len(self))[np.minimum(terms, len(using) - 1)]

    def _alike(self, other: Any, title: str) -> "Documents":
        """The other side of a comparison. Plain texts take these documents' options."""
        if not isinstance(other, Documents):
            return Documents([other] if isinstance(other, str) else other, **self._options)
        if (other._templates and other._templates.texts) != (
            self._templates and self._templates.texts
        ):
            raise HowfarError(
                f"{title} ignores other templates; both sides need the same ", Option("ignore")
            )
        for name in ("ngram", "token", "stem", "weighting", "model"):
            if getattr(other, name) != (value := getattr(self, name)):
                raise HowfarError(
                    f"{title} has {name}={getattr(other, name)!r}, and the other documents have "
                    f"{value!r}; both sides need the same options"
                )
        return other


def _listed(ignore: Any) -> list[Any]:
    if ignore is None:
        return []
    return [ignore] if isinstance(ignore, str | PathLike | Documents) else list(ignore)


def template_paths(ignore: Any) -> list[Path]:
    return [Path(one) for one in _listed(ignore) if isinstance(one, PathLike)]


def _as_templates(ignore: Any, options: dict[str, Any]) -> Documents | None:
    parts = []
    for one in _listed(ignore):
        if isinstance(one, PathLike):
            one = read_templates(Path(one), None, **options)
        elif not isinstance(one, str | Documents):
            raise HowfarError(
                Option("ignore"), f" takes texts, paths or Documents, not a {type(one).__name__}"
            )
        parts.append(Documents([one], **options) if isinstance(one, str) else one)
    if not parts:
        return None
    joined = Documents._joined([Documents([], **options), *parts])
    if options["language"] is not None and joined._files is not None:
        joined._files = [
            [file._replace(language=file.language or options["language"]) for file in own]
            for own in joined._files
        ]
    return joined


def read_templates(path: Path, encoding: str | None, token: str, language: str | None) -> Documents:
    """Starter code is in its suffix's language, or if it has none, in that of the programs."""
    files = listed_files([path])
    if any(language_of(file.path) for file in files.values()):
        language = None
    return Documents._from_files(files, str(path), encoding, False, token=token, language=language)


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
        from howfar.items import frames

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
    from howfar.items.sparse import SparseRows, widened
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
