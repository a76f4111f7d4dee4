"""An answer key, from a file in any of the ways that people write one."""

from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from howfar.errors import HowfarError, Option
from howfar.files.locating import Layout
from howfar.files.sheet import folded
from howfar.files.tables import read_table
from howfar.reader.categories import plain
from howfar.reader.columns import as_text
from howfar.reader.dataset import Dataset
from howfar.reader.names import name_words
from howfar.runtime.notes import Notes

_KEY_LABELS = [
    "key",
    "answer key",
    "answerkey",
    "answers",
    "correct",
    "correct answers",
    "solution",
]
_ANSWER_HEADINGS = {"key", "answer", "correct", "solution", "right"}


def read_key(
    path: Path, encoding: str | None, questions: Sequence[Hashable], others: Collection[Hashable]
) -> Any:
    """The answers by question, or in order. `others` are the file's columns that are left out."""
    sheet = read_table(path, Layout(header=False, encoding=encoding))
    columns = [as_text(sheet.cells(name)).to_list() for name in sheet.columns]
    if sheet.has_header:  # the format keeps names apart
        columns = [[str(name), *cells] for name, cells in zip(sheet.columns, columns, strict=True)]
    # The questions run along the longer side.
    lines = (
        columns
        if len(columns[0]) > len(columns)
        else [list(row) for row in zip(*columns, strict=True)]
    )
    if len(lines) == 1:
        return _in_order(lines[0], len(questions))
    headed = [line for line in lines[1:] if _ANSWER_HEADINGS & set(name_words(line[0]))]
    if len(lines) > 2 and len(headed) != 1:
        raise HowfarError(f"{path} has {len(lines) - 1} answers to each question; a key has one")
    entries = list(zip(lines[0], (headed or lines[1:])[0], strict=True))
    left_out, asked = set(map(folded, others)), set(map(folded, questions))
    has_heading = folded(entries[0][0]) not in asked and (
        headed or len(entries) == len(questions) + 1
    )
    entries = [entry for entry in entries[bool(has_heading) :] if folded(entry[0]) not in left_out]
    if len(dict(entries)) < len(entries):
        raise HowfarError(f"{path} names a question twice")
    return dict(entries)


def _in_order(cells: list[str], count: int) -> Any:
    if len(cells) == 1:
        return cells[0]
    has_heading = len(cells) == count + 1 and len(cells[0]) > max(map(len, cells[1:]))
    return cells[1:] if has_heading else cells


def without_key_row(dataset: Dataset, notes: Notes) -> tuple[Dataset, dict[Hashable, str] | None]:
    """Scanners put the key among the sheets, where it would pass for a perfect student."""
    labels = [] if dataset.labels is None else list(dataset.labels)
    rows = np.flatnonzero([plain(label) in _KEY_LABELS for label in labels])
    if not len(rows):
        return dataset, None
    if len(rows) > 1:
        raise HowfarError(
            f"{dataset.title} has {len(rows)} keys; take one version with ", Option("where")
        )
    notes.add(f"the row {labels[rows[0]]!r} is a key, and no sheet")
    key = {name: dataset._typed(name, rows)[0] for name in dataset._features}
    return dataset.take(np.delete(np.arange(len(dataset)), rows)), key
