"""From a table of answers to its sheets: whose they are, of which version, and under which key."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from howfar.compare.rules import Asked, Groups
from howfar.errors import HowfarError, Option, counted, listing, options_joined
from howfar.files.sheet import require_column
from howfar.jobs.copying import layouts, versions
from howfar.jobs.copying.columns import answer_columns, is_multiple_choice, spelled
from howfar.jobs.copying.exports import Question, questions_among
from howfar.jobs.copying.keys import as_keys, without_key_rows
from howfar.jobs.copying.sheets import (
    Sheets,
    check_scores,
    key_from_scores,
    keys_beside,
    read_sheets,
)
from howfar.reader.dataset import TableDataset
from howfar.reader.names import name_words
from howfar.reader.naming import column_names
from howfar.runtime.arrays import Floats, Indices
from howfar.runtime.notes import Notes

_VERSIONS = {"version", "form", "booklet", "variant", "paper"}
_BESIDE_VERSIONS = {"key", "test", "exam", "quiz", "code", "id", "no", "number"}


@dataclass(frozen=True)
class Exam:
    """The sheets, with a room, a person and a version for each."""

    dataset: TableDataset
    given: Sheets
    rooms: Indices
    persons: Indices
    versions: Indices
    knows_versions: bool
    """Whether the user or the file has said which they are."""
    keys: list[Indices]
    scores: Floats | None
    """The points for each answer, if the export has those."""

    def sheets(self) -> Sheets:
        """Each under the key of its version."""
        answers, key, has_key = self.given.answers, self.given.key.copy(), self.given.has_key.copy()
        members = [self.versions == version for version in np.unique(self.versions)]
        fit = np.array(
            [[versions.fits(answers[own], one).mean() for one in self.keys] for own in members]
        )
        for at, own in enumerate(members):
            if has_key[own].all():
                continue
            best = int(fit[at].argmax()) if self.keys else None
            # A key serves the version that it fits best, and any other that it fits about as well.
            if best is not None and fit[at, best] >= 0.8 * fit[:, best].max():
                key[own], has_key[own] = self.keys[best], True
            elif self.scores is not None:
                key[own], has_key[own] = key_from_scores(answers[own], self.scores[own]), True
            else:
                key[own] = versions.commonest(answers[own])
        return replace(self.given, key=key, has_key=has_key)


def read_exam(dataset: TableDataset, key: Any, same: Any, version: Any, notes: Notes) -> Exam:
    """`notes` gets those that name nobody."""
    size = len(dataset)
    dataset, questions = layouts.one_row_for_each_sheet(dataset) or (dataset, None)
    dataset = layouts.labelled_by_people(dataset)
    room_columns = _named_columns(dataset, same, "same", size)
    version_columns = _named_columns(dataset, version, "version", size) or _version_column(
        dataset, version
    )
    taken = [*room_columns, *version_columns, *layouts.person_columns(dataset)]
    dataset, questions = _with_questions(dataset, questions, taken)
    names = [one.answer for one in questions]
    if not names:
        raise HowfarError(
            f"found no columns of answers in {dataset.title}; name them with ", Option("columns")
        )
    if dataset.label is None:  # a column that is left over may still name the sheets
        dataset = dataset.comparing(names, taken)
    dataset, keys = without_key_rows(dataset, names)
    dataset = layouts.without_other_rows(dataset, names)
    if len(dataset) < 2:
        raise HowfarError(
            f"{dataset.title} has {counted(len(dataset), 'sheet')}, and a pair takes two"
        )
    used = {name for one in questions for name in (one.answer, *one.beside.values())}
    others = [name for name in dataset.sheet.columns if name not in used]
    _describe(dataset, names, others, notes)
    keys = as_keys(key, dataset.options.encoding, names, others) or keys
    headings = names if dataset.sheet.has_header else range(len(names))
    records = dataset.table_of(list(map(dataset.reader.categories, names)), headings)
    sheets, codes = read_sheets(records.columns, keys, notes)
    rooms, named = (
        _groups(dataset, *one) for one in ((room_columns, same), (version_columns, version))
    )
    if not codes and all("key" in one.beside for one in questions):
        inside = keys_beside(
            [dataset.reader.categories(one.beside["key"]) for one in questions], sheets
        )
        sheets = replace(sheets, key=inside, has_key=np.ones(len(dataset), bool))
    rooms = np.zeros(len(dataset), np.int64) if rooms is None else rooms
    found, is_known = _versions(sheets, codes, named, rooms, version is False)
    persons, scores = layouts.persons_of(dataset), _scores(dataset, questions)
    exam = Exam(dataset, sheets, rooms, persons, found, is_known, codes, scores)
    if codes:
        keyed = exam.sheets()
        check_scores(keyed.take(np.flatnonzero(keyed.has_key)))
    return exam


def _named_columns(dataset: TableDataset, given: Any, option: str, size: int) -> list[Hashable]:
    """The columns that an option names. None, if it has a label for each sheet."""
    names, sheet = Asked(None if given is False else given).named().get("same", []), dataset.sheet
    if isinstance(given, list) and len(given) == size and not sheet.found(given):
        return []
    if not sheet.has_header:
        names = [list(sheet.columns)[at] if isinstance(at, int) else at for at in names]
    for name in names if option == "version" else ():
        require_column([sheet], name, option)
    return sheet.found(column_names(names, [sheet], option))


def _version_column(dataset: TableDataset, given: Any) -> list[Hashable]:
    def is_one(name: Hashable) -> bool:
        words = set(name_words(name))
        is_named = bool(words & _VERSIONS) and words <= _VERSIONS | _BESIDE_VERSIONS
        return is_named and 0 < 2 * len(dataset.reader.categories(name).categories) <= len(dataset)

    return [] if given is not None else list(filter(is_one, dataset.sheet.columns))[:1]


def _with_questions(
    dataset: TableDataset, questions: list[Question] | None, taken: list[Hashable]
) -> tuple[TableDataset, list[Question]]:
    options, categories = dataset.options, dataset.reader.categories
    if questions is None:
        offered = [name for name in dataset.features if name not in taken]
        if options.columns:
            return dataset, list(map(Question, offered))
        if (questions := questions_among(offered)) is None:
            return dataset, [
                Question(offered[at]) for at in answer_columns(list(map(categories, offered)))
            ]
        dataset, questions = layouts.by_wording(dataset, questions)
    categories = dataset.reader.categories
    return dataset, [
        one for one in questions if is_multiple_choice(spelled(categories(one.answer))[0])
    ]


def _describe(
    dataset: TableDataset, names: list[Hashable], others: list[Hashable], notes: Notes
) -> None:
    span = listing(names) if len(names) < 5 else f"{names[0]}, {names[1]} ... {names[-1]}"
    notes.add(f"{counted(len(dataset), 'sheet')} of {counted(len(names), 'question')}: {span}")
    if others:
        notes.add(
            f"not taken for answers: {listing(others, 20)}; ",
            options_joined(["columns", "exclude"], "or"),
            " changes that",
        )


def _groups(dataset: TableDataset, columns: list[Hashable], given: Any) -> Indices | None:
    """A number for each sheet's group, or -1."""
    groups = Groups(list(map(dataset.reader.categories, columns))) if columns else given
    if groups is None or groups is False:
        return None
    rules = Asked(groups).rules(dataset, dataset)
    return None if rules is None else rules.same[0]


def _versions(
    sheets: Sheets, keys: list[Indices], named: Indices | None, rooms: Indices, is_one: bool
) -> tuple[Indices, bool]:
    """Each sheet's version, and whether that is known and not just worked out."""
    answers = sheets.answers
    if is_one:
        return np.zeros(len(answers), np.int64), True
    if sheets.has_key.all():
        found = np.unique(sheets.key, axis=0, return_inverse=True)[1].ravel()
        return versions.joined_by_key(sheets.key, found), True
    if named is not None and (named >= 0).any():
        is_named, found = named >= 0, named.copy()
        numbers = np.unique(named[is_named], return_inverse=True)[1]
        found[is_named] = versions.joined_where_alike(answers[is_named], numbers)
        kept = np.unique(found[is_named])
        usual = [versions.commonest(answers[is_named & (found == one)]) for one in kept]
        found[~is_named] = kept[versions.by_best_key(answers[~is_named], usual)]
        return found, True
    if len(keys) > 1:
        return versions.by_best_key(answers, keys), True
    return versions.found_in(answers, rooms), False


def _scores(dataset: TableDataset, questions: list[Question]) -> Floats | None:
    if not all("score" in one.beside for one in questions):
        return None
    return np.column_stack(list(map(partial(_points, dataset), questions)))


def _points(dataset: TableDataset, question: Question) -> Floats:
    """From cells such as 1, 0,5, "1.00 / 1" or TRUE."""
    cells = dataset.reader.typed(question.beside["score"]).str.to_lowercase()
    cells = cells.str.replace("^(true|yes|y|correct|c)$", "1").str.replace(",", ".", literal=True)
    return cells.str.extract(r"^(-?[0-9.]+)").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
