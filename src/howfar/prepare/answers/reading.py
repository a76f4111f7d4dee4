"""From a table of answers to its sheets: whose they are, and in which room and version."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing, options_joined
from howfar.data.base import Items, Labels
from howfar.io.dataset import TableDataset
from howfar.io.names import name_words
from howfar.io.sheet import column_names, require_column
from howfar.prepare.answers import layouts
from howfar.prepare.answers.columns import (
    ExamQuestion,
    answer_columns,
    is_multiple_choice,
    questions_among,
    spelled,
)
from howfar.prepare.answers.sheets import (
    Sheets,
    as_keys,
    keys_beside,
    read_sheets,
    without_key_rows,
)
from howfar.prepare.constraints import Groups, PairConstraints

_VERSIONS = {"version", "form", "booklet", "variant", "paper"}
_BESIDE_VERSIONS = {"key", "test", "exam", "quiz", "code", "id", "no", "number"}


@dataclass(frozen=True)
class Answers(Items):
    """Answer sheets, with what the table and the options say of each."""

    title: str
    labels: Labels
    dataset: TableDataset
    sheets: Sheets
    rooms: Indices
    persons: Indices
    versions: Indices | None
    """Those that are named, with -1 for a sheet that names none."""
    keys: list[Indices]
    scores: Floats | None
    """The points for each answer, if the export has those."""

    def __len__(self) -> int:
        return len(self.dataset)


def read_answers(dataset: TableDataset, key: Any, same: Any, version: Any, notes: Notes) -> Answers:
    """Bring a table to one row for each sheet. `notes` gets those that name nobody."""
    size = len(dataset)
    dataset, questions = layouts.one_row_for_each_sheet(dataset) or (dataset, None)
    dataset = layouts.labelled_by_people(dataset)
    room_columns = _named_columns(dataset, same, "same", size)
    version_columns = _named_columns(dataset, version, "version", size)
    if version is None:
        version_columns = list(filter(partial(_has_versions, dataset), dataset.sheet.columns))[:1]
    taken = [*room_columns, *version_columns, *layouts.person_columns(dataset)]
    dataset, questions = _with_questions(dataset, questions, taken)
    names = [question.answer for question in questions]
    if not names:
        raise HowfarError(
            f"found no columns of answers in {dataset.title}; name them with {Option('columns')}"
        )
    if dataset.label is None:  # a column that is left over may still name the sheets
        dataset = dataset.comparing(names, taken)
    dataset, keys = without_key_rows(dataset, names)
    dataset = layouts.without_other_rows(dataset, names)
    if len(dataset) < 2:
        raise HowfarError(
            f"{dataset.title} has {counted(len(dataset), 'sheet')}, and a pair takes two"
        )
    used = {name for question in questions for name in (question.answer, *question.beside.values())}
    others = [name for name in dataset.sheet.columns if name not in used]
    _describe(dataset, names, others, notes)
    keys = as_keys(key, dataset.options.encoding, names, others) or keys
    headings = names if dataset.sheet.has_header else range(len(names))
    records = dataset.table_of(list(map(dataset.reader.categories, names)), headings)
    sheets, codes = read_sheets(records.columns, keys, notes)
    rooms = _groups(dataset, room_columns, same)
    versions = _groups(dataset, version_columns, version)
    if not codes and all("key" in question.beside for question in questions):
        inside = keys_beside(
            [dataset.reader.categories(question.beside["key"]) for question in questions], sheets
        )
        sheets = replace(sheets, key=inside, has_key=np.ones(len(dataset), bool))
    rooms = np.zeros(len(dataset), np.int64) if rooms is None else rooms
    persons, scores = layouts.persons_of(dataset), _scores(dataset, questions)
    return Answers(
        dataset.title, dataset.labels, dataset, sheets, rooms, persons, versions, codes, scores
    )


def _named_columns(dataset: TableDataset, setting: Any, option: str, size: int) -> list[Hashable]:
    """The columns that an option names. Empty if it has a label for each sheet."""
    names = PairConstraints(None if setting is False else setting).named().get("same", [])
    sheet = dataset.sheet
    if isinstance(setting, list) and len(setting) == size and not sheet.found(setting):
        return []
    if not sheet.has_header:
        names = [list(sheet.columns)[at] if isinstance(at, int) else at for at in names]
    for name in names if option == "version" else ():
        require_column([sheet], name, option)
    return sheet.found(column_names(names, [sheet], option))


def _has_versions(dataset: TableDataset, name: Hashable) -> bool:
    words = set(name_words(name))
    is_named = bool(words & _VERSIONS) and words <= _VERSIONS | _BESIDE_VERSIONS
    return is_named and 0 < 2 * len(dataset.reader.categories(name).categories) <= len(dataset)


def _with_questions(
    dataset: TableDataset, questions: list[ExamQuestion] | None, taken: list[Hashable]
) -> tuple[TableDataset, list[ExamQuestion]]:
    if questions is None:
        offered = [name for name in dataset.features if name not in taken]
        if dataset.options.columns:
            return dataset, list(map(ExamQuestion, offered))
        if (questions := questions_among(offered)) is None:
            chosen = answer_columns(list(map(dataset.reader.categories, offered)))
            return dataset, [ExamQuestion(offered[at]) for at in chosen]
        dataset, questions = layouts.by_wording(dataset, questions)
    answers = (spelled(dataset.reader.categories(question.answer))[0] for question in questions)
    return dataset, list(compress(questions, map(is_multiple_choice, answers)))


def _describe(
    dataset: TableDataset, names: list[Hashable], others: list[Hashable], notes: Notes
) -> None:
    span = listing(names) if len(names) < 5 else f"{names[0]}, {names[1]} ... {names[-1]}"
    notes.add(f"{counted(len(dataset), 'sheet')} of {counted(len(names), 'question')}: {span}")
    if others:
        notes.add(
            f"not taken for answers: {listing(others, 20)}; "
            f"{options_joined(['columns', 'exclude'], 'or')} changes that"
        )


def _groups(dataset: TableDataset, columns: list[Hashable], setting: Any) -> Indices | None:
    """A number for each sheet's group, or -1."""
    groups = Groups(list(map(dataset.reader.categories, columns))) if columns else setting
    if groups is None or groups is False:
        return None
    rules = PairConstraints(groups).rules(dataset, None)
    return None if rules is None else rules.same[0]


def _scores(dataset: TableDataset, questions: list[ExamQuestion]) -> Floats | None:
    if not all("score" in question.beside for question in questions):
        return None
    return np.column_stack([_points(dataset, question) for question in questions])


def _points(dataset: TableDataset, question: ExamQuestion) -> Floats:
    """Each sheet's points for a question, from cells such as 1, 0,5, "1.00 / 1" or TRUE."""
    cells = dataset.reader.typed(question.beside["score"]).str.to_lowercase()
    cells = cells.str.replace("^(true|yes|y|correct|c)$", "1").str.replace(",", ".", literal=True)
    return cells.str.extract(r"^(-?[0-9.]+)").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
