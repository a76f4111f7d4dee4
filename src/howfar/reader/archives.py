"""Earlier work, which new documents are compared with."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.errors import HowfarError, Option
from howfar.files.sheet import Sheet
from howfar.items.base import Items, as_labels
from howfar.reader.dataset import Dataset, TextDataset, restored_dataset, texts_of
from howfar.reader.opening import read_one, read_query
from howfar.reader.recipe import Recipe
from howfar.runtime.arrays import Indices
from howfar.runtime.notes import Notes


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
    """With the name of their folder in front, which tells them from the new work."""
    is_folder = isinstance(source, str | PathLike) and Path(source).is_dir()
    return as_labels(
        f"{Path(source).as_posix()}/{one}" if is_folder else one for one in _labels(items)
    )


def _labels(dataset: Items) -> list[str]:
    return list(map(str, range(len(dataset)) if dataset.labels is None else dataset.labels))
