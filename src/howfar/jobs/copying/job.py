"""From a table of answers to the pairs that are most alike, and how sure that is."""

import math
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from howfar.compare.rules import Asked, Groups
from howfar.engine.best import Best
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import PAIR_BYTES
from howfar.engine.rules import Rules
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, Message, Option, counted, listing, options_joined
from howfar.items.records import Records
from howfar.jobs.copying import ratio
from howfar.jobs.copying.columns import answer_columns
from howfar.jobs.copying.keys import read_key, without_key_row
from howfar.jobs.copying.model import Model
from howfar.jobs.copying.sheets import Sheets, read_sheets
from howfar.reader.arrays import is_path
from howfar.reader.naming import column_names
from howfar.reader.opening import read_one
from howfar.results.base import Question
from howfar.results.copying import STANDS_OUT, Copying
from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices
from howfar.runtime.notes import Notes
from howfar.runtime.settings import require_memory, whole_number

_SMALL_CLASS = 10
_ONE_OPTION = 0.9


def copying(answers: Any, key: Any = None, same: Any = None, top: int = 20) -> Copying:
    """The pairs of answer sheets that are most alike beyond what their scores explain.

    Args:
        answers: A row for each person and a column for each question, in letters or numbers.
            Ids, rooms and scores are left out; the result's `questions` are the columns used.
        key: The right answers: by question, in order, or as a text such as "BADC". Without it,
            each question's commonest answer stands in.
        same: Only pairs of one room: a column's name, or a label for each person.
        top: How many pairs to list.

    >>> sheets = [list("ABCDAB"), list("ABDDCB"), list("CBCDAA"), list("ABCAAB")]
    >>> hf.copying(sheets, key="ABCDAB").stands_out.any()
    np.False_
    """
    dataset, notes = read_one(answers, "the answers"), Notes()
    rooms = Asked(same).named().get("same", [])
    if isinstance(same, list) and len(same) == len(dataset) and not dataset._sheet.found(same):
        rooms = []
    if not dataset._sheet.has_header:
        rooms = [list(dataset._sheet.columns)[at] if isinstance(at, int) else at for at in rooms]
    rooms = dataset._sheet.found(column_names(rooms, [dataset._sheet], "same"))
    questions = [name for name in dataset._features if name not in rooms]
    if not dataset._options.columns:
        questions = [
            questions[at] for at in answer_columns(list(map(dataset._reader.categories, questions)))
        ]
    dataset, key_row = without_key_row(dataset._comparing(questions, rooms), notes)
    others = [name for name in dataset._sheet.columns if name not in questions]
    if isinstance(key, PathLike) or (isinstance(key, str) and is_path(key)):
        key = read_key(Path(key), dataset._options.encoding, questions, others)
    key = key_row if key is None else key
    if questions:
        span = (
            listing(questions)
            if len(questions) < 5
            else f"{questions[0]}, {questions[1]} ... {questions[-1]}"
        )
        notes.add(
            f"{counted(len(dataset), 'sheet')} of {counted(len(questions), 'question')}: {span}"
        )
    if others:
        notes.add(
            f"not taken for answers: {listing(others, 20)}; ",
            options_joined(["columns", "exclude"], "or"),
            " changes that",
        )
    if key is None:
        notes.add(
            "with no ", Option("key"), ", each question's commonest answer counts as the right one"
        )
    names = questions if dataset._sheet.has_header else range(len(questions))
    records = dataset._rows(list(map(dataset._reader.categories, questions)), names)
    asked = Asked(Groups(list(map(dataset._reader.categories, rooms))) if rooms else same)
    found = examine(records, key, asked, top)
    notes.add_all(map(Message, found.notes))
    question = replace(
        found._question, shown=(dataset._shown, dataset._shown), notes=[*dataset._notes, *notes]
    )
    return replace(found, _question=question)


def examine(records: Records, key: Any, asked: Asked, top: int) -> Copying:
    """As `copying`, where every column is a question."""
    top, count = whole_number("top", top), len(records)
    if not records.shape[1]:
        raise HowfarError(
            f"found no columns of answers in {records.title}; name them with ", Option("columns")
        )
    if count < 2:
        raise HowfarError(f"{records.title} has {counted(count, 'sheet')}, and a pair takes two")
    notes: list[str] = []
    sheets = read_sheets([records.column(at) for at in range(records.shape[1])], key, notes)
    rules, model = asked.rules(records, records), Model.fit(sheets)
    rooms = np.zeros(count, np.int64) if rules is None else rules.same[0]
    examined = (Rules((rooms, rooms)).count() - int((rooms >= 0).sum())) // 2
    # A blank sheet has a ratio of 1 with everyone, which would put it above most honest pairs.
    present = np.where(sheets.answered.any(axis=1), rooms, -1)
    side = ratio.sheets_side(sheets.answers, model.own_chances())
    scorer = choose_scorer(ratio.scoring(), side, side, Rules((present, present)))
    require_memory(min(top, examined) * PAIR_BYTES, f"the top {top:,} pairs", "ask for fewer")
    best = Best(scorer.shape, min(top, examined), scorer.dtype, overall=True)
    scorer.run(best, Skip.LOWER)
    left, right, scores = best.found()
    each = np.arange(count)
    notes += _on_sheets(sheets, records, rooms) + _on_size(
        sheets, -scorer.paired(each, each), examined
    )
    alike, expected = np.zeros((2, len(left)), np.int64), np.zeros(len(left))
    for span in pool.spans(0, len(left), 1 + 500_000 // model.weights.size):
        alike[:, span], expected[span] = _agreements(sheets, model, left[span], right[span])
    return Copying(
        left,
        right,
        same_answers=alike[0],
        same_wrong=alike[1],
        expected_same=expected,
        log10_ratio=-scores / math.log(10),
        p_value=np.exp(np.minimum(0, math.log(examined) + scores)),
        questions=sheets.questions,
        notes=notes,
        _question=Question("copying", (count, count), (records.labels, records.labels), True),
        _examined=examined,
        _sheets=sheets,
    )


def _agreements(
    sheets: Sheets, model: Model, left: Indices, right: Indices
) -> tuple[Indices, Floats]:
    """The answers in common, and the wrong ones among them; and how many the model expects."""
    both = sheets.answered[left] & sheets.answered[right]
    agree = both & (sheets.answers[left] == sheets.answers[right])
    chances = (model.chances(left) * model.chances(right)).sum(axis=2)
    counts = np.array([agree.sum(axis=1), (agree & ~sheets.right[left]).sum(axis=1)])
    return counts, (chances * both).sum(axis=1)


def _on_sheets(sheets: Sheets, records: Records, rooms: Indices) -> list[str]:
    """Notes that name the sheets which say nothing about copying."""
    given = sheets.answered.sum(axis=1)
    favourite = np.zeros(len(given), np.int64)
    for option in range(len(sheets.options)):
        if (sheets.key == option).mean() < 0.7:  # or it would be the way to a good score
            favourite = np.maximum(favourite, (sheets.answers == option).sum(axis=1))
    findings = {
        "blank, and not listed": given == 0,
        "with one option down the page, which is not taken for copying": (given >= 8)
        & (favourite >= _ONE_OPTION * given),
        "in no room, and compared with nobody": rooms < 0,
    }
    return [
        f"{counted(found.sum(), 'sheet')} {what}: "
        + listing([records.row_name(row) for row in np.flatnonzero(found).tolist()], 20)
        for what, found in findings.items()
        if found.any()
    ]


def _on_size(sheets: Sheets, exact_copies: Floats, examined: int) -> list[str]:
    """`exact_copies` has the log ratio that each sheet would have with its double."""
    notes, (count, questions) = [], sheets.answers.shape
    if count < _SMALL_CLASS:
        notes.append(
            f"a class of {count} is too small to show much: it takes some {_SMALL_CLASS} sheets "
            "to learn which answers are rare"
        )
    if np.median(exact_copies[sheets.answered.any(axis=1)]) < math.log(examined / STANDS_OUT):
        notes.append(
            f"a test of {counted(questions, 'question')} is too small to show much among "
            f"{counted(examined, 'pair')}: even an exact copy of a typical sheet would not stand "
            "out"
        )
    return notes
