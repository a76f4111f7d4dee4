"""Which columns hold answers, their keys and their scores, and how each answer is spelled."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from howfar.core.arrays import Indices
from howfar.data.columns import Column, Kind
from howfar.io.names import is_named_like_id, name_words

MOST_OPTIONS, MOST_COMBINATIONS = 26, 128
SCORES = {
    *("score", "scores", "total", "mark", "marks", "points", "pts", "percent", "percentage"),
    *("grade", "correct", "result", "feedback", "weight"),
}
_OTHERS = {
    *("name", "surname", "student", "candidate", "pupil", "email", "age", "gender", "sex"),
    *("seat", "row", "desk", "room", "hall", "centre", "center", "site", "school", "class"),
    *("section", "group", "teacher", "proctor", "session", "version", "form", "booklet"),
    *("time", "timestamp", "date", "duration", "year", "attempt", "rank", "username"),
    *("submitted", "state"),
}
_QUESTION_WORDS = {"q", "question", "item", "answer", "response"}
_NO_ANSWER = ("blank", "omit", "omitted", "skipped", "no answer")
_ANSWERS = {"answer", "answers", "response", "responses", "stu", "choice", "selected", "selection"}
_NUMBERED_WORDING = re.compile(r"\d+: .")
_POINTS_AS_NAME = re.compile(r"\d+([.,]\d+)*( \(\d+\))?")


def spelling(value: Any) -> str:
    """One spelling for "b", " B" and "B"; and for 2, 2.0 and "02". Empty for no answer.

    Several answers to one question are put in order, so "C; A" is "a,c".
    """
    text = " ".join(str(value).casefold().split())
    if len(parts := [part.strip() for part in re.split("[,;|]", text) if part.strip()]) > 1:
        return ",".join(sorted(parts))
    text = text.strip(",;| ")
    if re.fullmatch(r"-?\d+(\.0*)?", text):
        return str(int(text.partition(".")[0]))
    # A dash or a star marks a question that was left out or spoiled.
    return "" if text in _NO_ANSWER or re.fullmatch(r"[-\u2013\u2014_.?*\s]*", text) else text


def spelled(column: Column) -> tuple[list[str], Indices]:
    """The column's distinct answers, and each cell's position among them, or -1."""
    values, positions = column.factorized()
    used = np.bincount(positions[positions >= 0], minlength=len(values)) > 0
    texts = [
        spelling(value) if is_used else "" for value, is_used in zip(values, used, strict=True)
    ]
    if all(map(_are_letters, texts)) and len(set(texts)) > 2:  # such as A, C and AC
        texts = [",".join(sorted(text)) for text in texts]
    places = {text: at for at, text in enumerate(dict.fromkeys(filter(None, texts)))}
    return list(places), np.array([*(places.get(text, -1) for text in texts), -1])[positions]


def _are_letters(text: str) -> bool:
    return len(set(text)) == len(text) and set(text) <= set("abcdef")


def is_multiple_choice(answers: Collection[str]) -> bool:
    """Whether a question with these distinct answers has few options, of which several may go."""
    fewest = min(len(answers), len(_options_in(answers)))
    return fewest <= MOST_OPTIONS and len(answers) <= MOST_COMBINATIONS


def _options_in(answers: Collection[str]) -> set[str]:
    return {option for answer in answers for option in answer.split(",")}


def _is_named_otherwise(name: Hashable) -> bool:
    words = name_words(name)
    if len(words) > 4:  # the wording of a question, perhaps with "[Score]" after it
        return str(name).rstrip().endswith("]") and words[-1] in SCORES
    is_other = (
        bool(_OTHERS & set(words)) and not _QUESTION_WORDS & set(words) and "?" not in str(name)
    )
    return is_other or bool(SCORES & set(words)) or is_named_like_id(name)


def series_of(name: Hashable) -> str | None:
    """What "Part2" and "Part11" have in common. None for a name with no number."""
    stem, numbers = re.subn(r"\d+", "#", str(name))
    return stem if numbers else None


def answer_columns(columns: Sequence[Column]) -> list[int]:
    """The positions of the answers, without ids, rooms, scores and the like.

    A column is told by its name, by having too many values, or by being unlike the others.
    """
    answers = [spelled(column)[0] for column in columns]
    options = {
        at: min(_options_in(distinct), set(distinct), key=len)
        for at, distinct in enumerate(answers)
    }
    series = Counter(series_of(column.name) for column in columns)

    def in_series(at: int) -> bool:
        stem = series_of(columns[at].name)
        return stem is not None and series[stem] > 2

    def is_named_otherwise(at: int) -> bool:
        name = columns[at].name  # "Section 1.4" among many such is a question
        return _is_named_otherwise(name) and (
            not in_series(at) or bool(SCORES & set(name_words(name)))
        )

    kept = [
        at
        for at in options
        if (options[at] or in_series(at))
        and is_multiple_choice(answers[at])
        and not is_named_otherwise(at)
        and columns[at].kind is not Kind.DATE
    ]
    numbered = [at for at in kept if series_of(columns[at].name) is not None]
    if len(numbered) >= max(3, 0.7 * len(kept)):
        kept = numbered
    seen = Counter(option for at in kept for option in options[at])
    usual = {option for option, count in seen.items() if 4 * count >= len(kept) + 3}

    def is_usual(at: int) -> bool:
        return 2 * len(options[at] & usual) >= len(options[at])

    if 2 * sum(map(is_usual, kept)) > len(kept):
        return [at for at in kept if is_usual(at) or in_series(at)]
    # Each question has options of its own, so only a value for nearly every row stands out.
    return [at for at in kept if len(options[at]) < max(8, 0.8 * len(columns[at].values))]


def role_of(name: Hashable) -> str | None:
    """What a column's name says that it holds: a key, a score, an answer or a wording."""
    words = {word for word in name_words(name) if not word.isdigit()}
    if len(words) > 5:
        return None
    if words & {"key", "solution"} or (words & {"correct", "right"} and words & _ANSWERS):
        return None if words & {"version", "form"} else "key"
    if words & {"possible", "max", "maximum", "weight", "feedback", "time", "type", "manual"}:
        return "other"
    if words & SCORES:
        return "score"
    if words & _ANSWERS:
        return "answer"
    return "wording" if words & {"question", "item", "q"} else None


@dataclass
class ExamQuestion:
    """The columns of one question."""

    answer: Hashable
    beside: dict[str, Hashable] = field(default_factory=dict)
    """By their role."""


def questions_among(names: Sequence[Hashable]) -> list[ExamQuestion] | None:
    """The questions, or None unless each has several columns."""
    return _by_number(names) or _by_next_column(names) or None


def _by_number(names: Sequence[Hashable]) -> list[ExamQuestion]:
    """The questions of numbered columns, such as Response 1, Right answer 1, Response 2."""
    families = defaultdict(list)
    for name in names:
        families[series_of(name)].append(name)
    by_role: dict[str | None, list[list[Hashable]]] = defaultdict(list)
    for stem, members in families.items():
        if stem is not None and len(members) > 2:
            by_role[role_of(stem)].append(members)
    answers = by_role.pop("answer", None) or by_role.pop("wording", None) or by_role.pop(None, None)
    if not answers or not by_role.keys() - {None}:
        return []
    questions = {_number(name): ExamQuestion(name) for family in answers for name in family}
    if len(questions) < sum(map(len, answers)):  # the parts of a test that each count from 1
        return [ExamQuestion(name) for family in answers for name in family]
    for role in ("key", "score", "wording"):
        # A wording tells questions apart better than an id that only counts them.
        for family in sorted(by_role.get(role, ()), key=lambda group: "id" in name_words(group[0])):
            for name in family:
                if (question := questions.get(_number(name))) is not None:
                    question.beside.setdefault(role, name)
    return list(questions.values())


def _number(name: Hashable) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(name))))


def _by_next_column(names: Sequence[Hashable]) -> list[ExamQuestion]:
    """The questions whose wording is followed by a score ("Why? [Score]") or by its points."""
    questions = []
    for name, after in pairwise(names):
        wording, following = str(name), str(after)
        is_its_score = wording in following and role_of(following.replace(wording, "")) == "score"
        has_points = _NUMBERED_WORDING.match(wording) and _POINTS_AS_NAME.fullmatch(following)
        if is_its_score or has_points:
            questions.append(ExamQuestion(name, {"score": after}))
    return questions if len(questions) > 2 else []
