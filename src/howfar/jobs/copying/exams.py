"""An exam: each sheet with its version, and under the key of that."""

from dataclasses import dataclass, replace

import numpy as np

from howfar.jobs.copying import versions
from howfar.prepare.answers.reading import Answers
from howfar.prepare.answers.sheets import (
    Sheets,
    check_scores,
    key_from_scores,
)
from howfar.reader.dataset import TableDataset
from howfar.runtime.arrays import Floats, Indices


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


def exam_of(answers: Answers, is_one_version: bool) -> Exam:
    """Settle each sheet's version, and check that the keys fit."""
    sheets, rooms, keys = answers.sheets, answers.rooms, answers.keys
    found, is_known = _versions(sheets, keys, answers.versions, rooms, is_one_version)
    exam = Exam(
        answers.dataset, sheets, rooms, answers.persons, found, is_known, keys, answers.scores
    )
    if keys:
        keyed = exam.sheets()
        check_scores(keyed.take(np.flatnonzero(keyed.has_key)))
    return exam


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
