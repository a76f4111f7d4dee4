"""Texts, with the options that turn them into rows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Flags, Indices, Rows
from howfar.core.cache import Cached, derived
from howfar.core.messages import HowfarError, Option, counted, listing, one_of
from howfar.core.resources import whole_number
from howfar.data.base import Items, Labels, as_labels, is_frame, joined_labels, positions_of
from howfar.data.columns import is_missing
from howfar.text.embedding import Embeddings, model_name
from howfar.text.files import (
    Stretch,
    are_programs,
    chosen_files,
    language_of,
    paths_of,
    prose_among,
    read_documents,
)
from howfar.text.listing import Listing, Origin, listed_files

if TYPE_CHECKING:
    from howfar.text.counting import TermCounts

TOKEN_UNITS = {"word": "word", "char": "character", "code": "token"}
"""What people call one token of each kind."""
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
    origins: tuple[Origin, ...] = ()
    """Where `read` found them, so that an index can follow."""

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
                f"{Option('stem')} applies to words; leave it out with {Option('token', token)}"
            )
        if (token == "code") != (language is not None):
            raise HowfarError(f"{Option('token', 'code')} and {Option('language')} go together")
        if language is not None:
            from howfar.text.code import lexer_for

            lexer_for(language)
        self.language, self.model = language, None if model is None else model_name(model)
        self.files: list[list[Stretch]] | None = None
        """For each text, the files that it was read from, where that matters."""
        self.embeddings = Embeddings()
        self.templates = _as_templates(ignore, token, language)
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
        """From disk: text, HTML, PDF, Word, RTF, LaTeX and mail, or programs in any language.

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
        templates = template_paths(options.get("ignore"))
        how = {"encoding": encoding, "by_folder": by_folder, "language": options.get("language")}
        origins = [
            replace(origin, prefix=origin.prefix or f"{path.as_posix()}/" * (len(sources) > 1))
            for path in sources
            for origin in Origin.of(path, how, templates)
        ]
        paths = paths_of(files := listed_files(sources, templates))
        has_prose = prose_among(paths) or any(file.inside is None for file in files.values())
        if "language" in options or (not has_prose and are_programs(paths)):
            options.setdefault("token", "code")
        documents = cls.from_files(files, listing(sources), encoding, by_folder, **options)
        documents.origins = tuple(origins)
        return documents

    @classmethod
    def from_files(
        cls,
        files: dict[str, Listing],
        title: str,
        encoding: str | None,
        by_folder: bool,
        all_files: bool = False,
        **options: Any,
    ) -> "Documents":
        """Read listed files. With `all_files`, prose and programs alike are read as words."""
        code, language = options.get("token") == "code", options.get("language")
        chosen = chosen_files(files, code, language, all_files and not code)
        is_told = language is not None
        texts, stretches = read_documents(files, title, encoding, chosen, is_told, by_folder)
        if code:
            options["language"] = _commonest_language(stretches)
        documents = cls(texts, **options)
        documents.files = stretches if by_folder or any(chosen.values()) else None
        return documents

    def commoner_kind(self) -> tuple[Indices, str | None]:
        """Of files of both kinds: the programs and their language, or else the prose and None."""
        is_program = np.array([files[0].language is not None for files in self.stretches], bool)
        labels = np.arange(len(self)) if self.labels is None else self.labels
        if is_program.any() and are_programs([PurePath(str(label)) for label in labels]):
            return np.flatnonzero(is_program), _commonest_language(self.stretches)
        return np.flatnonzero(~is_program), None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, position: int | slice | Indices) -> "Documents":
        """One document, as `distance` and `explain` take it; or a slice of them."""
        return self.take(np.atleast_1d(np.arange(len(self))[position]))

    def take(self, rows: Rows) -> Self:
        """These documents, in this order. Those without labels keep their positions as labels."""
        rows = positions_of(rows, len(self))
        labels = rows.tolist() if self.labels is None else self.labels[rows]
        chosen = type(self)([self.texts[row] for row in rows], labels, **self.options)
        chosen.files = self.files and [self.files[row] for row in rows]
        chosen.embeddings = self.embeddings.take(rows)
        return chosen

    def without_the_rest(self, rows: Indices) -> Self:
        """These documents, with no labels if there were none."""
        kept = self.take(rows)
        kept.labels = None if self.labels is None else kept.labels
        return kept

    def join(self, others: Sequence[Any]) -> "Documents":
        """These documents, followed by the others, which take their options."""
        parts = [self, *others]
        texts = [text for part in parts for text in part.texts]
        joined = Documents(texts, joined_labels(parts), **self.options)
        if any(part.files for part in parts):
            joined.files = [stretches for part in parts for stretches in part.stretches]
        joined.embeddings = self.embeddings.copy()
        return joined

    def conformed(self, added: Any) -> "Documents":
        """More texts, with these documents' options."""
        return self.like_these(added, "the new items")

    def labelled(self, labels: Labels) -> "Documents":
        """The same documents under other labels."""
        return self.relabelled(self.title, labels)

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        """For each pair of positions, whether the two texts are the same."""
        pairs = zip(first, second, strict=True)
        return np.array([self.texts[left] == self.texts[right] for left, right in pairs], bool)

    def relabelled(self, title: str, labels: Labels, **options: Any) -> "Documents":
        """The same texts, with some other options. Both share the vectors."""
        changed = Documents(self.texts, labels, **self.options | options)
        changed.title, changed.files, changed.embeddings = title, self.files, self.embeddings
        return changed

    def to_arrays(self) -> dict[str, Any]:
        """The fields that the file of an index keeps."""
        if self.model is not None:
            self.vectors_by(self.model)
        files = [[[*file] for file in stretches] for stretches in self.files or ()] or None
        fields = {"labels": self.labels, "texts": self.texts, "options": self.options}
        return fields | {
            "files": files,
            "vectors": self.embeddings.vectors,
            "revisions": self.embeddings.revisions,
        }

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        """The documents whose `to_arrays` gave these fields."""
        documents = cls(fields["texts"], fields["labels"], **fields["options"])
        files, revisions = fields["files"], fields.get("revisions", {})  # version 1 has none
        documents.embeddings = Embeddings(fields["vectors"], revisions)
        documents.files = files and [[Stretch(*file) for file in stretches] for stretches in files]
        return documents

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"Documents({counted(len(self), 'text')}, {options})"

    @property
    def options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("ngram", "token", "stem", "weighting")}
        optional = {"language": self.language, "ignore": self.templates, "model": self.model}
        return options | {name: value for name, value in optional.items() if value is not None}

    @property
    def vectors(self) -> NDArray[np.float32]:
        """Each text's meaning under the `model`, at unit length. A blank text has zeros."""
        if self.model is None:
            raise HowfarError(f"these documents have no vectors; give them a {Option('model')}")
        return self.vectors_by(self.model)

    def vectors_by(self, model: str) -> NDArray[np.float32]:
        """The texts' vectors under any model."""
        return self.cache.once(("vectors", model), lambda: self.embeddings.of(self.texts, model))

    @derived
    def terms(self) -> "TermCounts":
        """The texts' tokens and terms."""
        from howfar.text.counting import TermCounts  # loads Numba

        return TermCounts(self)

    @property
    def stretches(self) -> list[list[Stretch]]:
        return self.files or [[Stretch("", 0, len(text), self.language)] for text in self.texts]

    def like_these(self, other: Any, title: str) -> "Documents":
        """The other side of a comparison. Plain texts take these documents' options."""
        if not isinstance(other, Documents):
            return Documents([other] if isinstance(other, str) else other, **self.options)
        if (other.templates and other.templates.texts) != (self.templates and self.templates.texts):
            raise HowfarError(
                f"{title} ignores other templates; both sides need the same {Option('ignore')}"
            )
        for name in ("ngram", "token", "stem", "weighting", "model"):
            if getattr(other, name) != (value := getattr(self, name)):
                raise HowfarError(
                    f"{title} has {name}={getattr(other, name)!r}, and the other documents have "
                    f"{value!r}; both sides need the same options"
                )
        return other


def _commonest_language(files: list[list[Stretch]]) -> str:
    """It serves for texts that come with no language of their own."""
    languages = Counter(file.language for stretches in files for file in stretches if file.language)
    return languages.most_common(1)[0][0]


def _listed(ignore: Any) -> list[Any]:
    if ignore is None:
        return []
    return [ignore] if isinstance(ignore, str | PathLike | Documents) else list(ignore)


def template_paths(ignore: Any) -> list[Path]:
    return [Path(template) for template in _listed(ignore) if isinstance(template, PathLike)]


def _as_templates(ignore: Any, token: str, language: str | None) -> Documents | None:
    if not (parts := [_as_template(template, token, language) for template in _listed(ignore)]):
        return None
    joined = Documents([], token=token, language=language).join(parts)
    if language is not None and joined.files is not None:
        joined.files = [
            [file._replace(language=file.language or language) for file in stretches]
            for stretches in joined.files
        ]
    return joined


def _as_template(template: Any, token: str, language: str | None) -> Documents:
    """Starter code is in its suffix's language, or if it has none, in that of the programs."""
    if isinstance(template, Documents):
        return template
    if isinstance(template, str):
        return Documents([template], token=token, language=language)
    if not isinstance(template, PathLike):
        raise HowfarError(
            f"{Option('ignore')} takes texts, paths or Documents, not a {type(template).__name__}"
        )
    files = listed_files([path := Path(template)])
    if any(language_of(file.path) for file in files.values()):
        language = None
    return Documents.from_files(files, str(path), None, False, token=token, language=language)


def _texts_and_labels(texts: Any) -> tuple[list[str], Any]:
    labels = None
    is_single = isinstance(texts, str | bytes | PathLike) or not isinstance(texts, Iterable)
    if is_single or hasattr(texts, "columns"):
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
