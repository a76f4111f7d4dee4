"""Finds the versions of a test among its sheets.

Sheets of one version agree because they know one key, so a model of two versions together would
take each for a ring of copiers. Answers are codes from 0, with -1 for a blank.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from howfar.core.arrays import Flags, Floats, Indices
from howfar.prepare.answers.sheets import NO_KEY

_FEWEST_SHEETS, _MOST_SAMPLED, _AXES, _ROUNDS = 3, 400, 3, 10
_SMALL_VERSION = 20
_DEVIATIONS = 3  # of a sign test, which about one guesser in a thousand passes
_KEYS_DIFFER = 0.3  # in this share of the questions, at least
_OWN_KEY_LEADS = 0.15  # how much better a version's sheets fit their own key than the other's
_SMALLEST_SHARE = 0.05  # of the class, for a version that differs in only a part of the test
_RING_DIFFERS = 0.4  # a ring's sheets differ less than this share of what others do


def _counts(answers: Indices) -> Indices:
    """How often each option is chosen, by question."""
    width, cells = max(1, int(answers.max(initial=0)) + 1), np.nonzero(answers >= 0)
    flat = np.bincount(cells[1] * width + answers[cells], minlength=answers.shape[1] * width)
    return flat.reshape(-1, width)


def commonest(answers: Indices) -> Indices:
    return _counts(answers).argmax(axis=1)


def fits(answers: Indices, key: Indices) -> Floats:
    """For each sheet, the share of its answers that are the key's."""
    return (answers == key).sum(axis=1) / (answers >= 0).sum(axis=1).clip(1)


def _fit_to_own_key(answers: Indices) -> float:
    """How well each sheet fits the commonest answers of the others, on average.

    Its own are left out, since a few sheets would fit any key.
    """
    counts, cells = np.pad(_counts(answers), ((0, 0), (0, 1))), np.nonzero(answers >= 0)
    second, first = np.sort(counts, axis=1)[cells[1], -2:].T
    votes = counts[cells[1], answers[cells]]
    rival = np.where(votes == first, second, first)
    return float((np.sign(votes - 1 - rival) + 1).mean() / 2) if len(votes) else 0


def agreement(answers: Indices) -> float:
    """The share of their answers that two of the sheets have in common."""
    counts = _counts(answers)
    answered = counts.sum(axis=1)
    return float((counts * (counts - 1)).sum() / max(1, (answered * (answered - 1)).sum()))


def _is_ring(within: Any, others: Indices) -> Any:
    """Whether sheets that agree this much are too alike for people who only share a key."""
    return 1 - within < _RING_DIFFERS * (1 - agreement(others))


def _own_key_margin(first: Indices, second: Indices) -> float:
    """How much better each group's sheets fit their own key than the other's, at the least."""
    both = (first, second), (second, first)
    return min(
        _fit_to_own_key(group) - float(fits(group, commonest(other)).mean())
        for group, other in both
    )


def _is_a_version(answers: Indices, part: Flags, least_lead: float = _OWN_KEY_LEADS) -> bool:
    """Whether a part of the sheets has a key of its own.

    Both parts must look like a class: a ring agrees too well, and guessers too little.
    """
    small, large = sorted((answers[part], answers[~part]), key=len)
    if len(small) < _FEWEST_SHEETS:
        return False
    if (commonest(small) != commonest(large)).mean() < 2 * least_lead:
        return False
    sides = _without_copies(small, large), _without_copies(large, small)
    return min(map(len, sides)) >= _FEWEST_SHEETS and _own_key_margin(*sides) > least_lead


def _without_copies(answers: Indices, others: Indices) -> Indices:
    """Only the first of the sheets that are as alike as a ring's. Many sheets are sampled."""
    answers = answers[:: 1 + len(answers) // _MOST_SAMPLED]
    return answers[~np.tril(_is_ring(_agreements(answers), others), -1).any(axis=1)]


def _agreements(answers: Indices) -> Floats:
    """For every two sheets, the share of their answers that are the same."""
    chosen, answered = indicators(answers), (answers >= 0).astype(float)
    return (chosen @ chosen.T).toarray() / (answered @ answered.T).clip(1)


def indicators(answers: Indices) -> sparse.csr_array:
    """A column for each option of each question."""
    rows, questions = np.nonzero(answers >= 0)
    cells = answers[rows, questions] * answers.shape[1] + questions
    columns = np.unique(cells, return_inverse=True)[1]
    shape = len(answers), int(columns.max(initial=0)) + 1
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def refined(answers: Indices, part: Flags) -> Flags:
    """The part, after each sheet has moved to the side that it resembles."""
    chosen = indicators(answers)
    for _ in range(_ROUNDS):
        if part.all() or not part.any():
            break
        inside, outside = (chosen[np.flatnonzero(side)].mean(axis=0) for side in (part, ~part))
        moved = 2 * (chosen @ (inside - outside)) > inside @ inside - outside @ outside
        if (moved == part).all():
            break
        part = moved
    return part


def _splits(answers: Indices) -> list[Flags]:
    """Ways to split the sheets in two, along the leading principal axes."""
    chosen = indicators(answers)
    sample = chosen[:: 1 + len(answers) // _MOST_SAMPLED].toarray()
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:_AXES]
    places = (chosen @ axes.T).T
    return [refined(answers, along > (along.min() + along.max()) / 2) for along in places]


def found_in(answers: Indices, rooms: Indices) -> Indices:
    """A version for each sheet. `rooms` are groups that may each have had their own."""
    versions, waiting = np.zeros(len(answers), np.int64), [np.arange(len(answers))]
    while waiting:
        sheets = waiting.pop()
        if len(sheets) < 2 * _FEWEST_SHEETS:
            continue
        cohort = answers[sheets]
        by_room = [rooms[sheets] == room for room in np.unique(rooms[sheets])[:8]]
        part = next(
            (split for split in (*_splits(cohort), *by_room) if _is_a_version(cohort, split)), None
        )
        if part is not None:
            versions[sheets[part]] = versions.max() + 1
            waiting += [sheets[part], sheets[~part]]
    # An early split may cut through a version, so equal keys are joined again.
    keys: list[Indices] = []
    for version in np.argsort(-np.bincount(versions), kind="stable"):
        key = commonest(answers[versions == version])
        if all((key != other).mean() >= _KEYS_DIFFER for other in keys):
            keys.append(key)
    versions = by_best_key(answers, keys)
    for version in np.flatnonzero(np.bincount(versions) <= _SMALL_VERSION):
        members = np.flatnonzero(versions == version)
        versions[members[_are_strays(answers[members], answers[versions == 0])]] = 0
    return versions


def _are_strays(answers: Indices, main: Indices) -> Flags:
    """Which sheets of a small version only fit its key since they and their copies made it."""
    are_copies = _is_ring(_agreements(answers), main) | np.eye(len(answers), dtype=bool)
    by_others = [
        fits(answers[[at]], commonest(answers[~copies]))[0] for at, copies in enumerate(are_copies)
    ]
    fit_main = by_others <= fits(answers, commonest(main)) + _OWN_KEY_LEADS / 3
    return (are_copies.sum(axis=1) > 1) & fit_main


def by_best_key(answers: Indices, keys: list[Indices]) -> Indices:
    return np.argmax([fits(answers, key) for key in keys], axis=0)


def fitting_better(answers: Indices, versions: Indices) -> Indices:
    """Each sheet's version, or another whose usual answers it has far more often than chance."""
    numbers, sizes = np.unique(versions, return_counts=True)
    cohorts = (answers[versions == number] for number in numbers)
    usual = np.array([commonest(_without_copies(cohort, cohort)) for cohort in cohorts])
    has_own = answers == usual[numbers.searchsorted(versions)]
    leads = []
    for key, size in zip(usual, sizes, strict=True):
        gained, lost = (
            ((answers == key) & ~has_own).sum(axis=1),
            ((answers != key) & has_own).sum(axis=1),
        )
        leads.append((gained - lost) / np.sqrt(gained + lost).clip(1) * (size >= _FEWEST_SHEETS))
    lead, better = np.max(leads, axis=0), numbers[np.argmax(leads, axis=0)]
    is_misfit = lead > _DEVIATIONS
    for row in np.flatnonzero((lead > 0) & ~is_misfit):  # a copy of a weak sheet fits no key well
        others = answers[versions == better[row]]
        is_misfit[row] = _is_ring(
            ((others == answers[row]) & (others >= 0)).mean(axis=1).max(), others
        )
    return np.where(is_misfit, better, versions)


def _joined(versions: Indices, are_twins: Callable[[Flags, Flags], Any]) -> Indices:
    """The versions, each joined to the largest that is its twin. `are_twins` gets their sheets."""
    joined = versions.copy()
    kept: list[int] = []
    for number in np.argsort(-np.bincount(versions), kind="stable"):
        twins = (other for other in kept if are_twins(versions == other, versions == number))
        joined[versions == number] = twin = next(twins, number)
        if twin == number:
            kept.append(number)
    return joined


def joined_where_alike(answers: Indices, named: Indices) -> Indices:
    """The named versions, with those of one key joined: only the paper's colour may differ."""

    def have_one_key(first: Flags, second: Flags) -> bool:
        small, large = sorted((answers[first], answers[second]), key=len)
        if len(small) < _FEWEST_SHEETS:
            return bool(fits(small, commonest(large)).mean() > 0.9 * _fit_to_own_key(large) > 0)
        return _own_key_margin(small, large) < 0.02

    return _joined(named, have_one_key)


def joined_by_key(keys: Indices) -> Indices:
    """A version for each sheet's key. Keys that differ only where one is blank share theirs."""

    def agree(first: Flags, second: Flags) -> Any:
        key, other = keys[first.argmax()], keys[second.argmax()]
        return ((key == other) | (key == NO_KEY) | (other == NO_KEY)).all()

    return _joined(np.unique(keys, axis=0, return_inverse=True)[1].ravel(), agree)


def version_behind(answers: Indices, group: Flags, within: float) -> Flags | None:
    """The sheets whose own key could explain why a group stands out, which agrees this much."""
    others = answers[~group]
    if len(others) < _FEWEST_SHEETS or _is_ring(within, others):
        return None
    wider = group | refined(answers, group)
    is_large = wider.sum() > max(_FEWEST_SHEETS, _SMALLEST_SHARE * len(answers))
    if is_large and _is_a_version(answers, wider, _OWN_KEY_LEADS / 3):
        return wider
    # Under the key of another version, a sheet looks like guessing.
    key = commonest(others)
    guessing = float(np.mean(1 / (_counts(others) > 0).sum(axis=1).clip(1)))
    usual = float(np.median(fits(others, key)))
    return group if fits(answers[group], key).mean() < guessing + (usual - guessing) / 3 else None
