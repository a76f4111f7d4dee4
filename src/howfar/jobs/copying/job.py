"""From a table of answers to the pairs that are most alike, and how sure that is."""

import math
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.compare.rules import Asked
from howfar.engine.best import Best
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import PAIR_BYTES
from howfar.engine.rules import Rules
from howfar.engine.tiles import Skip
from howfar.errors import HowfarError, counted, listing, warn
from howfar.items.records import Records
from howfar.jobs.copying import ratio
from howfar.jobs.copying.columns import answer_columns
from howfar.jobs.copying.model import Model
from howfar.jobs.copying.sheets import Sheets, read_sheets
from howfar.reader.arrays import as_records
from howfar.results.base import Question
from howfar.results.copying import STANDS_OUT, Copying
from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices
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
    records = as_records(answers, "the answers")
    asked, _, records, _ = Asked(same).without_columns(registry.measure("smc"), records, None)
    columns = [records.column(at) for at in range(records.shape[1])]
    used = answer_columns(columns)
    if others := [column.name for at, column in enumerate(columns) if at not in used]:
        warn(f"left out the columns that do not look like answers: {listing(others)}")
    return examine(records.select(used), key, asked, top)


def examine(records: Records, key: Any, asked: Asked, top: int) -> Copying:
    """As `copying`, where every column is a question."""
    top, count = whole_number("top", top), len(records)
    if not records.shape[1]:
        raise HowfarError(f"found no columns of answers in {records.title}")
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
            f"{counted(examined, 'pair')}: even an exact copy of a typical sheet would not "
            "stand out"
        )
    return notes
