"""Brings a table of answers to one row for each sheet, however it was exported."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from howfar.core.arrays import Indices
from howfar.core.messages import counted, listing
from howfar.io.dataset import TableDataset, restored_dataset
from howfar.io.formats.locating import SecondHeaderError
from howfar.io.infer.kinds import plain
from howfar.io.names import is_named_like_id, name_words
from howfar.io.options import Recipe
from howfar.io.sheet import Sheet
from howfar.prepare.answers.columns import ExamQuestion, role_of

_PERSONS = {"student", "user", "candidate", "pupil", "learner", "participant", "person", "sis"}
_NAME_PARTS = {"first", "last", "surname"}
_LOGINS = {"email", "mail", "username", "login"}
_NOT_OF_PERSONS = {
    *("question", "item", "quiz", "exam", "test"),
    *("section", "course", "class", "group"),
}
_TIMES = {"timestamp", "time", "date", "submitted", "started", "completed"}
_NO_SHEETS = {
    *("points", "points possible", "possible points", "max points", "max", "maximum", "max score"),
    *("marks", "weight", "weights", "units", "average", "overall average", "mean"),
}
_MOST_ATTEMPTS = 10


def with_row_of_points(read: Callable[..., Any]) -> Any:
    """Call `read`, which takes options, so that it keeps a row of points under the header.

    That row is left out later.
    """
    try:
        return read()
    except SecondHeaderError:
        return read(header=True)


def person_columns(dataset: TableDataset) -> list[Hashable]:
    """The columns that say who a sheet is from, the best label first."""
    sheet, label = dataset.sheet, dataset.label

    def rank(name: Hashable) -> int | None:
        words = set(name_words(name))
        if name == dataset.options.id:
            return 0
        is_of_question = len(words) > 4 or role_of(name) or "?" in str(name)
        if is_of_question or words & (_TIMES | _NOT_OF_PERSONS):
            return None
        if is_named_like_id(name):
            is_counter = dataset.reader.typed(name).head(3).to_list() == ["1", "2", "3"]
            return 4 if is_counter and not words & _PERSONS else 1
        if words & _LOGINS or (words & _PERSONS and words <= _PERSONS | {"number", "no", "code"}):
            return 2
        if words <= {"name", "full", *_PERSONS} and words:
            return 3
        return 3 if name == label and not words & _NAME_PARTS else None

    ranks = {name: order for name in sheet.columns if (order := rank(name)) is not None}
    usable = [name for name in ranks if not ranks[name] or _tells_people_apart(dataset, name)]
    return sorted(usable, key=lambda name: (ranks[name], name != label))


def _tells_people_apart(dataset: TableDataset, name: Hashable) -> bool:
    cells = dataset.reader.typed(name)
    return 2 * (cells != "").sum() > len(cells) and cells.n_unique() > 1


def labelled_by_people(dataset: TableDataset) -> TableDataset:
    """The dataset with people as its labels.

    A form's first column is the time, and its people may only have a first and a last name.
    """
    sheet, people = dataset.sheet, person_columns(dataset)
    has_labels = sheet.labels is not None and not sheet.labels_are_counts
    if has_labels and dataset.options.id is None:
        return dataset
    if people:
        return dataset.changed(label=people[0])
    parts = [name for name in sheet.columns if _is_part_of_name(name)][:2]
    if len(parts) < 2:
        return dataset.changed(label=None)
    names = dataset.reader.typed(parts[0]) + " " + dataset.reader.typed(parts[1])
    named = replace(sheet, columns={**sheet.columns, "full name": names})
    return _like(dataset, named, "full name", dataset.features)


def _is_part_of_name(name: Hashable) -> bool:
    words = name_words(name)
    return len(words) <= 2 and bool(set(words) & _NAME_PARTS)


def _like(
    dataset: TableDataset, sheet: Sheet, label: Hashable, features: tuple[Hashable, ...]
) -> TableDataset:
    changed = restored_dataset(sheet, Recipe(dataset.options, label, features))
    changed.log = dataset.log
    return changed


def persons_of(dataset: TableDataset) -> Indices:
    """A number for each sheet. The attempts of one person share one."""
    people = person_columns(dataset)
    logins = [name for name in people if set(name_words(name)) & _LOGINS]
    keys = [dataset.reader.typed(name).to_list() for name in dict.fromkeys(people[:1] + logins)]
    if dataset.label is None and dataset.sheet.labels is not None:
        keys.append(list(map(str, dataset.sheet.labels)))
    persons = np.arange(len(dataset))
    for key in keys:
        rows_by_name: dict[str, list[int]] = {}
        for row, name in enumerate(map(plain, key)):
            rows_by_name.setdefault(name, []).append(row)
        for name, rows in rows_by_name.items():
            # A name that very many have, such as "anonymous", is nobody's.
            if name not in dataset.reader.marks and 1 < len(rows) <= _MOST_ATTEMPTS:
                persons[np.isin(persons, persons[rows])] = persons[rows].min()
    return persons


def without_other_rows(dataset: TableDataset, questions: list[Hashable]) -> TableDataset:
    """Drop a row of points, units or wordings under the header, or of averages at the end."""
    size, reader = len(dataset), dataset.reader
    edges = np.unique(np.array([0, 1, size - 1]).clip(0, max(0, size - 1)))[:size]
    is_lone = np.zeros((len(questions), len(edges)), bool)
    for at, name in enumerate(questions):
        codes = reader.categories(name).values
        is_lone[at] = [codes[row] >= 0 and (codes == codes[row]).sum() == 1 for row in edges]
    others = [name for name in dataset.sheet.columns if name not in questions][:5]
    names = [reader.typed(name, edges).to_list() for name in others]
    names += [] if dataset.labels is None else [dataset.labels[edges].tolist()]
    is_named = [any(plain(cells[at]) in _NO_SHEETS for cells in names) for at in range(len(edges))]
    is_unlike_all = (is_lone.sum(axis=0) > 0.8 * len(questions)) & (edges < 2) & (size > 8)
    rows = edges[np.array(is_named, bool) | is_unlike_all]
    if not len(rows):
        return dataset
    numbers = listing((dataset.sheet.positions_of(rows) + 1).tolist())
    dataset.log.add(f"row {numbers} holds points, units or averages, and is no sheet")
    return dataset.take(np.delete(np.arange(size), rows))


def one_row_for_each_sheet(dataset: TableDataset) -> tuple[TableDataset, list[ExamQuestion]] | None:
    """The sheets and questions of a table with a row for each answer. None for other tables."""
    by_role: dict[str | None, list[Hashable]] = {}
    for name in dataset.sheet.columns:
        by_role.setdefault(role_of(name), []).append(name)
    people, typed = person_columns(dataset), dataset.reader.typed
    wordings, answers = by_role.get("wording", []), by_role.get("answer", [])
    if not (wordings and answers) or any(word.isdigit() for word in name_words(answers[0])):
        return None
    repeating = [name for name in people if 2 * typed(name).n_unique() <= len(dataset)]
    if not repeating:
        return None
    attempts = [name for name in dataset.sheet.columns if name_words(name)[:1] == ["attempt"]]
    who = pl.DataFrame({str(at): typed(name) for at, name in enumerate(repeating[:1] + attempts)})
    first_row = who.with_row_index().select(pl.min("index").over(who.columns)).to_series()
    firsts, owners = np.unique(first_row, return_inverse=True)
    beside: dict[str, pl.Series] = {
        role: typed(by_role[role][0]) for role in ("key", "score") if role in by_role
    }
    wording = max(map(typed, wordings), key=pl.Series.n_unique)
    columns, questions = _spread(owners, wording, typed(answers[0]), beside)
    about = {
        name: typed(name, firsts)
        for name in by_role.get(None, [])
        if name not in columns and (typed(name) == typed(name, firsts[owners])).all()
    }
    dataset.log.add(f"{counted(len(dataset), 'row')}, with one answer each")
    sheet = Sheet(dataset.title, {**about, **columns}, len(firsts))
    features = tuple(question.answer for question in questions)
    return _like(dataset, sheet, repeating[0], features), questions


def by_wording(
    dataset: TableDataset, questions: list[ExamQuestion]
) -> tuple[TableDataset, list[ExamQuestion]]:
    """Make a column for each wording, where each sheet has the questions in its own order."""
    typed, roles = dataset.reader.typed, questions[0].beside.keys()
    if "wording" not in roles or any(question.beside.keys() != roles for question in questions):
        return dataset, questions
    cells = {role: [typed(question.beside[role]) for question in questions] for role in roles}
    if all(column.replace("", None).drop_nulls().n_unique() < 2 for column in cells["wording"]):
        return dataset, questions
    beside = {role: pl.concat(parts) for role, parts in cells.items()}
    owners = np.tile(np.arange(len(dataset)), len(questions))
    answers = pl.concat(typed(question.answer) for question in questions)
    columns, spread = _spread(owners, beside.pop("wording"), answers, beside)
    used = {name for question in questions for name in (question.answer, *question.beside.values())}
    about = {name: column for name, column in dataset.sheet.columns.items() if name not in used}
    sheet = replace(dataset.sheet, columns=about | columns)
    features = tuple(question.answer for question in spread)
    return _like(dataset, sheet, dataset.label, features), spread


def _spread(
    owners: Indices, wordings: pl.Series, answers: pl.Series, beside: dict[str, pl.Series]
) -> tuple[dict[Hashable, pl.Series], list[ExamQuestion]]:
    """Columns for each wording. Two rows for one question of one sheet are two answers to it."""
    cells = pl.DataFrame({"owner": owners, "wording": wordings, "answer": answers, **beside})
    asked = cells.filter(pl.col("wording") != "")
    grouped = asked.group_by("wording", "owner", maintain_order=True)
    merged = grouped.agg(pl.col("answer").unique().str.join(";"), *map(pl.first, beside))
    blank, columns, questions = pl.repeat("", int(owners.max()) + 1, eager=True), {}, []
    for (wording,), rows in merged.partition_by("wording", as_dict=True).items():
        names = {"answer": wording} | {role: f"{wording} [{role}]" for role in beside}
        for role, name in names.items():
            columns[name] = blank.clone().scatter(rows["owner"], rows[role])
        questions.append(ExamQuestion(names.pop("answer"), dict(names)))
    return columns, questions
