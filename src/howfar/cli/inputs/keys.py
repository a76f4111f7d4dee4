"""An answer key, from a file in any of the ways that people write one."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from howfar.cli.inputs.sources import Source
from howfar.cli.options import Reading
from howfar.cli.terminal import say
from howfar.errors import HowfarError
from howfar.files.locating import Layout
from howfar.files.sheet import folded
from howfar.files.tables import read_table
from howfar.reader.kinds import as_text, plain_text
from howfar.reader.names import name_words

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
    path: Path, reading: Reading, questions: Sequence[str], others: Collection[str]
) -> Any:
    """The answers by question, or in order. `others` are the file's columns that are left out."""
    sheet = read_table(path, Layout(header=False, encoding=reading.encoding))
    columns = [
        as_text(cells).fill_null("").str.strip_chars().to_list() for cells in sheet.columns.values()
    ]
    if not next(iter(sheet.columns)).startswith("column "):  # the format keeps names apart
        columns = [[name, *cells] for name, cells in zip(sheet.columns, columns, strict=True)]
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


def take_key_row(source: Source) -> dict[str, str] | None:
    """Scanners put the key among the sheets, where it would pass for a perfect student."""
    is_key = plain_text(source.labels()).is_in(_KEY_LABELS).to_numpy()
    if not is_key.any():
        return None
    if is_key.sum() > 1:
        raise HowfarError(
            f"{source.sheet.title} has {is_key.sum()} keys; take one version with --where"
        )
    key = {name: source.typed(name)[int(is_key.argmax())] for name in source.offered}
    say(f"the row {source.labels()[int(is_key.argmax())]!r} is a key, and no sheet")
    source.keep(~is_key)
    return key
