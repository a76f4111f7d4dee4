"""The documents of a search with its queries, and earlier work beside new documents."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Notes, Option
from howfar.core.reading import decode, read_bytes
from howfar.data.base import Items, as_labels
from howfar.data.collecting import is_table
from howfar.io.dataset import Dataset, TextDataset, restored_dataset, texts_of
from howfar.io.opening import read_one, read_query
from howfar.io.options import Recipe
from howfar.io.sheet import Sheet
from howfar.prepare.defaults import SHINGLES
from howfar.prepare.plan import Draft
from howfar.text.documents import Documents


def settle_search(draft: Draft) -> None:
    """Make `Documents` of the queries and of the corpus, with the same options."""
    queries, corpus = draft.sides
    if is_table(corpus):
        draft.datasets[1] = dataset = _read_texts(corpus)
        corpus = dataset.documents(ngram=SHINGLES["code"] if dataset.texts.token == "code" else 1)
    elif isinstance(corpus, Items) and not isinstance(corpus, Documents):
        raise HowfarError("search takes an index of texts; for other items, use nearest")
    elif not isinstance(corpus, Documents):
        corpus = Documents(corpus, **(queries.options if isinstance(queries, Documents) else {}))
    if is_table(queries) and not isinstance(queries, str):
        queries = Documents(*_read_queries(queries, draft.datasets[1]), **corpus.options)
    draft.sides = [corpus.like_these(queries, "queries"), corpus]


def _read_texts(source: Any, searched: Any = None) -> Any:
    dataset = (
        read_one(source, "the corpus")
        if searched is None
        else read_query(source, "queries", searched)
    )
    if not isinstance(dataset, TextDataset):
        raise HowfarError(
            f"{dataset.title} has rows, and no texts to search; name their column in ",
            Option("text"),
        )
    return dataset


def _read_queries(source: Any, searched: Any) -> tuple[list[str], Any]:
    """The texts of a table or of a .txt file with a query on each line, and their labels."""
    if isinstance(source, PathLike) and Path(source).suffix.lower() == ".txt":
        encoding = None if searched is None else searched.options.encoding
        lines = decode(read_bytes(Path(source)), str(source), encoding).splitlines()
        queries = [line.strip() for line in lines if line.strip()]
        return queries, queries
    dataset = _read_texts(source, searched)
    return dataset.texts.texts, dataset.labels


def archives_in(archive: Any) -> list[Any]:
    """`archive=` as a list of sources."""
    if archive is None:
        return []
    return list(archive) if isinstance(archive, list | tuple) else [archive]


def with_archive(x: Any, archive: Any) -> tuple[Dataset, Indices]:
    """All the documents, and their groups: one for each new document, and one for the earlier."""
    new = read_one(x, "x")
    if not isinstance(new, TextDataset):
        raise HowfarError(
            Option("archive"),
            " is for documents; give a folder, or name the column in ",
            Option("text"),
        )
    sources = archives_in(archive)
    parts = [new, *(read_query(source, "the archive", new) for source in sources)]
    labels = _labels(new)
    for source, part in zip(sources, parts[1:], strict=True):
        labels += labels_in_archive(source, part).tolist()
    sheet = Sheet(new.title, {"file": pl.Series(labels, dtype=pl.String)}, len(labels))
    texts = new.texts.join([texts_of(part) for part in parts[1:]])
    joined: Dataset = restored_dataset(
        sheet, Recipe(replace(new.options, text=(), show=()), "file"), texts
    )
    joined.log = Notes(*(part.log for part in parts))
    return joined, np.minimum(np.arange(len(labels)), len(new))


def labels_in_archive(source: Any, items: Items) -> NDArray[Any]:
    """The labels with their folder's name in front, which tells them from the new work."""
    is_folder = isinstance(source, str | PathLike) and Path(source).is_dir()
    return as_labels(
        f"{Path(source).as_posix()}/{label}" if is_folder else label for label in _labels(items)
    )


def _labels(dataset: Items) -> list[str]:
    return list(map(str, range(len(dataset)) if dataset.labels is None else dataset.labels))
