"""An answer key, from a file in any of the ways that people write one."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from howfar.errors import HowfarError, listing
from howfar.files.locating import Layout
from howfar.files.sheet import folded
from howfar.files.tables import read_table
from howfar.prepare.answers.columns import SCORES
from howfar.reader.arrays import is_path
from howfar.reader.categories import plain
from howfar.reader.columns import as_text
from howfar.reader.dataset import TableDataset
from howfar.reader.names import name_words

_KEY_LABEL = re.compile(r"(answer ?)?key([ _-]?(version )?\w)?|answers|correct( answers)?|solution")
_ANSWER_HEADINGS = {"key", "answer", "correct", "solution", "right"}


def as_keys(
    key: Any, encoding: str | None, questions: Sequence[Hashable], others: Collection[Hashable]
) -> list[Any]:
    """A key for each version. `others` are the columns of the sheets that are no questions."""
    if isinstance(key, PathLike) or (isinstance(key, str) and is_path(key)):
        return _read_keys(Path(key), encoding, questions, others)
    if len(getattr(key, "shape", ())) == 2 and key.shape[0] > 1 and key.shape[1] >= len(questions):
        return [key[at : at + 1] for at in range(key.shape[0])]
    listed = list(key.values()) if isinstance(key, Mapping) else key
    is_several = (
        isinstance(listed, list | tuple)
        and len(listed) < len(questions)
        and all(
            is_path(one) or (isinstance(one, Sized) and len(one) >= len(questions))
            for one in listed
        )
    )
    if is_several and listed:
        return [one for given in listed for one in as_keys(given, encoding, questions, others)]
    return [] if key is None else [key]


def _read_keys(
    path: Path, encoding: str | None, questions: Sequence[Hashable], others: Collection[Hashable]
) -> list[Any]:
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
        return [_in_order(lines[0], len(questions))]
    headed = [line for line in lines[1:] if _ANSWER_HEADINGS & set(name_words(line[0]))]
    keys = headed or [line for line in lines[1:] if not SCORES & set(name_words(line[0]))]
    left_out, asked = set(map(folded, others)), set(map(folded, questions))
    has_heading = folded(lines[0][0]) not in asked and (
        headed or len(lines[0]) == len(questions) + 1
    )
    places = [
        at for at in range(bool(has_heading), len(lines[0])) if folded(lines[0][at]) not in left_out
    ]
    if len({lines[0][at] for at in places}) < len(places):
        raise HowfarError(f"{path} names a question twice")
    return [{lines[0][at]: line[at] for at in places} for line in keys or lines[1:]]


def _in_order(cells: list[str], count: int) -> Any:
    if len(cells) == 1:
        return cells[0]
    has_heading = len(cells) == count + 1 and len(cells[0]) > max(map(len, cells[1:]))
    return cells[1:] if has_heading else cells


def without_key_rows(
    dataset: TableDataset, questions: Sequence[Hashable]
) -> tuple[TableDataset, list[Any]]:
    """Scanners put the keys among the sheets, where they would pass for perfect students."""
    labels = [] if dataset.labels is None else list(dataset.labels)
    rows = np.flatnonzero([_KEY_LABEL.fullmatch(plain(label)) is not None for label in labels])
    if not len(rows):
        return dataset, []
    dataset.log.add(f"{listing([repr(labels[row]) for row in rows])} is a key, and no sheet")
    cells = {name: dataset.typed(name, rows) for name in questions}
    keys = [{name: cells[name][at] for name in questions} for at in range(len(rows))]
    return dataset.take(np.delete(np.arange(len(dataset)), rows)), keys
