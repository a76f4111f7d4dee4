"""Finds the answers in a platform's export, and the keys and scores that stand beside them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from howfar.prepare.answers.columns import SCORES, series_of
from howfar.reader.names import name_words

_ANSWERS = {"answer", "answers", "response", "responses", "stu", "choice", "selected", "selection"}
_NUMBERED_WORDING = re.compile(r"\d+: .")
_POINTS_AS_NAME = re.compile(r"\d+([.,]\d+)*( \(\d+\))?")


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
    """None unless each question has several columns."""
    return _by_number(names) or _by_next_column(names) or None


def _by_number(names: Sequence[Hashable]) -> list[ExamQuestion]:
    """Such as Response 1, Right answer 1, Response 2 and so on."""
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
        for family in sorted(by_role.get(role, ()), key=lambda one: "id" in name_words(one[0])):
            for name in family:
                if (question := questions.get(_number(name))) is not None:
                    question.beside.setdefault(role, name)
    return list(questions.values())


def _number(name: Hashable) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", str(name))))


def _by_next_column(names: Sequence[Hashable]) -> list[ExamQuestion]:
    """Each wording is followed by its score, as in "Why? [Score]", or by the points on offer."""
    questions = []
    for name, after in pairwise(names):
        wording, following = str(name), str(after)
        is_its_score = wording in following and role_of(following.replace(wording, "")) == "score"
        has_points = _NUMBERED_WORDING.match(wording) and _POINTS_AS_NAME.fullmatch(following)
        if is_its_score or has_points:
            questions.append(ExamQuestion(name, {"score": after}))
    return questions if len(questions) > 2 else []
