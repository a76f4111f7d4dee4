"""Answer sheets and their keys, as codes. A key may be written in any of the usual ways."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.messages import HowfarError, Notes, counted, listing, warn
from howfar.data.collecting import as_record, is_path
from howfar.data.columns import Column
from howfar.io.dataset import TableDataset
from howfar.io.formats.locating import Layout
from howfar.io.formats.registry import read_table
from howfar.io.infer.columns import as_text
from howfar.io.infer.kinds import plain
from howfar.io.names import name_words
from howfar.io.sheet import folded
from howfar.prepare.answers.columns import SCORES, is_multiple_choice, series_of, spelled, spelling

_FEWEST_TO_TELL, NO_KEY = 12, -2
_KEY_LABEL = re.compile(r"(answer ?)?key([ _-]?(version )?\w)?|answers|correct( answers)?|solution")
_ANSWER_HEADINGS = {"key", "answer", "correct", "solution", "right"}


@dataclass(frozen=True)
class Sheets:
    """Answers and keys, with a row for each person and a column for each question."""

    answers: Indices
    """Positions in `options`, or -1 for no answer."""
    key: Indices
    """For each person and question. One that nobody has right is `NO_KEY`."""
    options: list[str]
    questions: list[Hashable]
    has_key: Flags
    """For each person. Without one, `key` has the commonest answers of their version."""

    def take(self, people: Indices) -> "Sheets":
        chosen = {name: getattr(self, name)[people] for name in ("answers", "key", "has_key")}
        return replace(self, **chosen)

    @cached_property
    def answered(self) -> Flags:
        return self.answers >= 0

    @cached_property
    def right(self) -> Flags:
        return self.answers == self.key


def read_sheets(
    columns: Sequence[Column], keys: list[Any], notes: Notes
) -> tuple[Sheets, list[Indices]]:
    """The sheets, under no key as yet, and the keys as codes."""
    questions, read = [column.name for column in columns], [spelled(column) for column in columns]
    for name, (distinct, _) in zip(questions, read, strict=True):
        if not is_multiple_choice(distinct):
            raise HowfarError(
                f"column {name!r} has {len(distinct)} different answers, so it is no "
                "multiple-choice question; leave it out"
            )
    chosen = {option for distinct, _ in read for option in distinct}
    if not chosen:
        raise HowfarError("every answer is blank")
    rights = [_key_for(questions, key, chosen) for key in keys]
    usual = [_commonest(distinct, cells) or min(chosen) for distinct, cells in read]
    options = sorted(chosen.union(*rights))
    for code in _codes_for_blank(options, list(chain(*(rights or [usual])))):
        notes.add(f"took {code} for no answer, since it is never the right one")
        options.remove(code)
    codes = {option: at for at, option in enumerate(options)}

    def coded(texts: list[str], unknown: int) -> Indices:
        return np.array([codes.get(text, unknown) for text in texts])

    answers = np.column_stack([coded([*distinct, ""], -1)[cells] for distinct, cells in read])
    has_key = np.zeros(len(answers), bool)
    sheets = Sheets(answers, np.full(answers.shape, NO_KEY), options, questions, has_key)
    return sheets, [coded(key, NO_KEY) for key in rights]


def keys_beside(columns: Sequence[Column], sheets: Sheets) -> Indices:
    """Each person's key, from columns that have it beside their answers."""
    codes = {option: at for at, option in enumerate(sheets.options)}
    by_question = []
    for column in columns:
        distinct, cells = spelled(column)
        # A right answer that nobody chose has no code, and must still tell two keys apart.
        known = [codes.get(answer, NO_KEY - 1 - at) for at, answer in enumerate(distinct)]
        by_question.append(np.array([*known, known[0] if len(known) == 1 else NO_KEY])[cells])
    return np.column_stack(by_question)


def key_from_scores(answers: Indices, scores: Floats) -> Indices:
    """For each question, the answer that earns the most points."""
    key = np.full(answers.shape[1], NO_KEY)
    for at, (chosen, points) in enumerate(zip(answers.T, scores.T, strict=True)):
        earned = (chosen >= 0) & (points > 0)
        if earned.any():
            key[at] = np.bincount(chosen[earned & (points == points[earned].max())]).argmax()
    return key


def _commonest(options: list[str], cells: Indices) -> str | None:
    """The answer given most often. On a tie, the first in alphabetical order."""
    counts = np.bincount(cells[cells >= 0], minlength=len(options))
    return min(zip(-counts, options, strict=True))[1] if options else None


def _codes_for_blank(options: list[str], right: list[str]) -> list[str]:
    """The options, such as 0 or 9, that a scanner wrote for no answer.

    As options, they would make slow workers look alike.
    """
    if len(right) < _FEWEST_TO_TELL or len(set(right)) < 3:
        return []
    codes = {"0", "-1", "-9", "-99", "99"} | (set() if "8" in options else {"9"})
    return [option for option in options if option in codes and option not in right]


def check_scores(sheets: Sheets) -> None:
    counts = [len(np.unique(answers[answers >= 0])) for answers in sheets.answers.T]
    guessing = np.mean([1 / max(1, count) for count in counts])
    share = sheets.right.sum() / sheets.answered.sum()
    if len(sheets.answers) >= 10 and len(sheets.questions) >= 10 and share < guessing + 0.05:
        warn(
            f"under this key only {share:.0%} of the answers are right, about as many as by "
            "guessing; is it the key to this test, in this order?"
        )


def _entries(key: Any) -> tuple[list[Any] | None, list[Any]]:
    """The questions that a key names, if it does, and its answers."""
    if isinstance(key, str) and re.search("[,;]", key):
        return None, re.split(r"[\s,;]+", key.strip())
    if isinstance(key, str):
        return None, list("".join(key.split()))
    row = as_record(key, "the key")
    names = None if row.names is None else list(row.names)
    return names, [row.column(at).cell(0) for at in range(row.shape[1])]


def _key_for(questions: list[Hashable], key: Any, chosen: set[str]) -> list[str]:
    """The right answer to each question: by name, or where the key has other names, in order."""
    names, values = _entries(key)
    by_name = {folded(str(name)): value for name, value in zip(names or (), values, strict=False)}
    wanted = [folded(str(name)) for name in questions]
    if any(name in by_name for name in wanted if not name.isdigit()) or set(wanted) <= set(by_name):
        if lacking := [name for name in questions if folded(str(name)) not in by_name]:
            raise HowfarError(
                f"the key has no answer to {listing(lacking)}; add them, or leave those columns out"
            )
        series = set(map(series_of, wanted)) - {None}
        if others := [name for name in by_name if name not in wanted and series_of(name) in series]:
            raise HowfarError(f"the key has questions that the sheets lack: {listing(others)}")
        values = [by_name[name] for name in wanted]
    elif len(values) != len(questions):
        raise HowfarError(
            f"the key has {counted(len(values), 'answer')}, and the sheets have "
            f"{counted(len(questions), 'question')} ({listing(questions, 3)})"
        )
    right = ["" if value is None else spelling(value) for value in values]
    listed = [",".join(sorted(answer)) for answer in right]  # AC for the answers A and C
    right = [
        b if a not in chosen and b in chosen else a for a, b in zip(right, listed, strict=True)
    ]
    if blank := [name for name, answer in zip(questions, right, strict=True) if not answer]:
        raise HowfarError(
            f"the key is blank for {listing(blank)}; fill it in, or leave those columns out"
        )
    if 2 * sum(answer in chosen for answer in right) < len(right):
        raise HowfarError(
            f"the key has answers such as {listing(sorted(set(right) - chosen), 4)}, and the "
            f"sheets have {listing(sorted(chosen), 4)}; write both in the same way"
        )
    return right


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
            is_path(entry) or (isinstance(entry, Sized) and len(entry) >= len(questions))
            for entry in listed
        )
    )
    if is_several and listed:
        return [row for entry in listed for row in as_keys(entry, encoding, questions, others)]
    return [] if key is None else [key]


def _read_keys(
    path: Path, encoding: str | None, questions: Sequence[Hashable], others: Collection[Hashable]
) -> list[Any]:
    sheet = read_table(path, Layout(header=False, encoding=encoding))
    columns = [as_text(sheet.cells(name)).to_list() for name in sheet.columns]
    if sheet.has_header:  # the format keeps names apart
        columns = [[str(name), *cells] for name, cells in zip(sheet.columns, columns, strict=True)]
    # The questions run along the longer side.
    rows = [list(row) for row in zip(*columns, strict=True)]
    lines = columns if len(columns[0]) > len(columns) else rows
    if len(lines) == 1:
        return [_in_order(lines[0], len(questions))]
    headed = [line for line in lines[1:] if _ANSWER_HEADINGS & set(name_words(line[0]))]
    keys = headed or [line for line in lines[1:] if not SCORES & set(name_words(line[0]))]
    left_out, wanted = set(map(folded, others)), set(map(folded, questions))
    has_heading = folded(lines[0][0]) not in wanted and (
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
    """The sheets, and the keys that a scanner put among them as if of perfect students."""
    labels = [] if dataset.labels is None else list(dataset.labels)
    rows = np.flatnonzero([_KEY_LABEL.fullmatch(plain(label)) is not None for label in labels])
    if not len(rows):
        return dataset, []
    dataset.log.add(f"{listing([repr(labels[row]) for row in rows])} is a key, and no sheet")
    cells = {name: dataset.typed(name, rows) for name in questions}
    keys = [{name: cells[name][at] for name in questions} for at in range(len(rows))]
    return dataset.take(np.delete(np.arange(len(dataset)), rows)), keys
