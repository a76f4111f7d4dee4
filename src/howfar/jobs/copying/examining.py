"""From the sheets of an exam to the pairs that are most alike, and how sure that is."""

import math
from dataclasses import replace

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.core.resources import require_memory
from howfar.data.base import Items
from howfar.engine.best import Best
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import PAIR_BYTES, Skip, Within
from howfar.engine.rules import Rules
from howfar.jobs.copying import versions
from howfar.jobs.copying.model import Model, scoring, sheets_side
from howfar.jobs.copying.results import STANDS_OUT, Copying, question_within
from howfar.prepare.answers.reading import Answers
from howfar.prepare.answers.sheets import Sheets, check_scores, key_from_scores
from howfar.results.found import connected

_SMALL_CLASS, _ONE_OPTION, _MOST_OPTIONS, _MOST_REFITS = 10, 0.9, 26, 4
_PAIR = np.dtype(
    [
        ("score", float),
        *((name, np.int64) for name in ("left", "right", "same", "wrong")),
        ("expected", float),
    ]
)


def examine_sheets(exam: Answers, is_one_version: bool, top: int, public: Notes) -> Copying:
    """The verdict on an exam. `public` gets the notes that name nobody."""
    first_versions, is_known = _versions(exam, is_one_version)
    exam, numbering = _refitted(exam, first_versions) if is_known else (exam, first_versions)
    is_misfit = numbering != first_versions
    if exam.keys:
        keyed = _under_their_keys(exam, numbering)
        check_scores(keyed.take(np.flatnonzero(keyed.has_key)))
    for refit in range(_MOST_REFITS + 1):
        sheets = _under_their_keys(exam, numbering)
        cohorts = np.where(exam.rooms < 0, -1, exam.rooms * (numbering.max() + 1) + numbering)
        if not (examined := Rules((cohorts, cohorts), (exam.persons, exam.persons)).count() // 2):
            raise HowfarError(
                "no two people have one room and one version, so no pair is left to compare"
            )
        pairs, doubles = _most_alike(exam, sheets, numbering, examined, top)
        leads = pairs[pairs["score"] < math.log(STANDS_OUT / examined)]
        if is_known or refit == _MOST_REFITS:
            break
        if ((split := _split_again(sheets.answers, numbering, leads)) == numbering).all():
            break
        numbering = split
    _describe(exam, sheets, numbering, is_known, public)
    dataset, private = exam.dataset, Notes(exam.dataset.log)
    doubts = [] if is_known else _on_doubtful_versions(dataset, numbering, first_versions)
    doubts += _on_sheets(exam, sheets, is_misfit)
    private.add_all(doubts)
    public.add_all(on_size := _on_size(sheets, doubles, examined))
    pairs = pairs[: max(top, len(leads))]
    return Copying(
        pairs["left"],
        pairs["right"],
        same_answers=pairs["same"],
        same_wrong=pairs["wrong"],
        expected_same=pairs["expected"],
        log10_ratio=-pairs["score"] / math.log(10),
        p_value=np.exp(np.minimum(0, math.log(examined) + pairs["score"])),
        questions=sheets.questions,
        notes=[*doubts, *on_size],
        question=question_within("copying", dataset, dataset.shown, [*public, *private]),
        examined=examined,
        sheets=sheets,
        public_notes=list(public),
        _persons=exam.persons,
    )


def _versions(exam: Answers, is_one: bool) -> tuple[Indices, bool]:
    """Each sheet's version, and whether that is known and not just worked out."""
    sheets, answers, named = exam.sheets, exam.sheets.answers, exam.versions
    if is_one:
        return np.zeros(len(answers), np.int64), True
    if sheets.has_key.all():
        return versions.joined_by_key(sheets.key), True
    if named is not None and (named >= 0).any():
        is_named, numbering = named >= 0, named.copy()
        numbers = np.unique(named[is_named], return_inverse=True)[1]
        numbering[is_named] = versions.joined_where_alike(answers[is_named], numbers)
        kept = np.unique(numbering[is_named])
        usual = [versions.commonest(answers[is_named & (numbering == version)]) for version in kept]
        numbering[~is_named] = kept[versions.by_best_key(answers[~is_named], usual)]
        return numbering, True
    if len(exam.keys) > 1:
        return versions.by_best_key(answers, exam.keys), True
    return versions.found_in(answers, exam.rooms), False


def _refitted(exam: Answers, stated: Indices) -> tuple[Answers, Indices]:
    """The exam and its versions, with each sheet moved to a version that it fits far better."""
    fitting, key = versions.fitting_better(exam.sheets.answers, stated), exam.sheets.key.copy()
    for row in np.flatnonzero(fitting != stated):
        key[row] = key[(stated == fitting[row]).argmax()]
    return replace(exam, sheets=replace(exam.sheets, key=key)), fitting


def _under_their_keys(exam: Answers, numbering: Indices) -> Sheets:
    """The sheets, each under the key of its version."""
    answers, key, has_key = exam.sheets.answers, exam.sheets.key.copy(), exam.sheets.has_key.copy()
    members = [numbering == version for version in np.unique(numbering)]
    fit = np.array(
        [[versions.fits(answers[rows], choice).mean() for choice in exam.keys] for rows in members]
    )
    for at, rows in enumerate(members):
        if has_key[rows].all():
            continue
        best = int(fit[at].argmax()) if exam.keys else None
        # A key serves the version that it fits best, and any other that it fits about as well.
        if best is not None and fit[at, best] >= 0.8 * fit[:, best].max():
            key[rows], has_key[rows] = exam.keys[best], True
        elif exam.scores is not None:
            key[rows], has_key[rows] = key_from_scores(answers[rows], exam.scores[rows]), True
        else:
            key[rows] = versions.commonest(answers[rows])
    return replace(exam.sheets, key=key, has_key=has_key)


def _most_alike(
    exam: Answers, sheets: Sheets, numbering: Indices, examined: int, top: int
) -> tuple[np.ndarray, Floats]:
    """The pairs, the most alike first; and the log ratio of each sheet with an exact copy of it."""
    require_memory(min(top, examined) * PAIR_BYTES, f"the top {top:,} pairs", "ask for fewer")
    parts, doubles = [np.empty(0, _PAIR)], np.zeros(len(exam))
    for version in np.unique(numbering):
        members = np.flatnonzero(numbering == version)
        cohort = sheets.take(members)
        if not cohort.answered.any():
            continue
        model = Model.fit(cohort)
        # A blank sheet has a ratio of 1 with everyone, which would put it above most honest pairs.
        rooms = np.where(cohort.answered.any(axis=1), exam.rooms[members], -1)
        persons = exam.persons[members]
        has_repeats = len(set(persons.tolist())) < len(persons)
        rules = Rules((rooms, rooms), (persons, persons) if has_repeats else None)
        side, each = sheets_side(cohort.answers, model.own_chances()), np.arange(len(members))
        scorer = choose_scorer(scoring(), side, side, rules)
        line = math.log(STANDS_OUT / examined)
        best = Best(scorer.shape, min(top, examined), scorer.dtype, overall=True)
        scorer.run(best, Skip.LOWER)
        left, right, scores = best.found()
        if len(scores) == top and scores.max() < line:  # more may stand out
            scorer.run(within := Within(line, scorer.dtype), Skip.LOWER)
            left, right, scores = within.found()
        part = np.empty(len(left), _PAIR)
        part["score"], part["left"], part["right"] = scores, members[left], members[right]
        for span in resources.spans(0, len(left), 1 + 500_000 // model.weights.size):
            counts, part["expected"][span] = _agreements(cohort, model, left[span], right[span])
            part["same"][span], part["wrong"][span] = counts
        parts.append(part)
        doubles[members] = -scorer.paired(each, each)
    pairs = np.sort(np.concatenate(parts), order=["score", "left", "right"])
    # Of two people with several attempts, only the attempts that are most alike are listed.
    people = np.sort([exam.persons[pairs["left"]], exam.persons[pairs["right"]]], axis=0)
    return pairs[np.sort(np.unique(people, axis=1, return_index=True)[1])], doubles


def _split_again(answers: Indices, numbering: Indices, leads: np.ndarray) -> Indices:
    """The versions, with each group apart that may only stand out for a key of its own."""
    split = numbering.copy()
    both = ((answers[leads["left"]] >= 0) & (answers[leads["right"]] >= 0)).sum(axis=1)
    for group in connected(leads["left"], leads["right"]):
        members = np.flatnonzero(split == split[group[0]])
        is_in, cohort = np.isin(members, group), answers[members]
        within = float(np.median((leads["same"] / both)[np.isin(leads["left"], group)]))
        if (version := versions.version_behind(cohort, is_in, within)) is not None:
            split[members[version]] = split.max() + 1
    return split


def _describe(
    exam: Answers, sheets: Sheets, numbering: Indices, is_known: bool, public: Notes
) -> None:
    numbers, sizes = np.unique(numbering, return_counts=True)
    if len(numbers) > 1:
        how = "" if is_known else ", to judge by the answers"
        public.add(
            f"the test has {len(numbers)} versions{how}, with {listing(sizes.tolist())} sheets; "
            "each is examined on its own"
        )
    if repeats := len(exam.persons) - len(set(exam.persons.tolist())):
        public.add(f"{counted(repeats, 'further attempt')}: nobody is compared with themselves")
    if not sheets.has_key.all():
        which = " for a version" if sheets.has_key.any() else ""
        public.add(f"with no {Option('key')}{which}, the commonest answers count as the right ones")


def _on_doubtful_versions(people: Items, numbering: Indices, at_first: Indices) -> list[str]:
    """Notes on the worked-out versions that are small, or that were split off for standing out."""
    (numbers, sizes), doubts = np.unique(numbering, return_counts=True), []
    for number, size in zip(numbers, sizes, strict=True):
        if size < sizes.max() and (size < _SMALL_CLASS or number not in at_first):
            doubt = (
                f"{_names(people, numbering == number, 30)} share answers that the rest do not, "
                "and may have had another version or have copied. They are not accused for that; "
                f"settle it with {Option('version')}, a {Option('key')} for each version, or "
                f"{Option('version', False)}"
            )
            doubts.append(doubt)
    return doubts


def _names(people: Items, is_chosen: Flags, most: int) -> str:
    return listing([people.row_name(row) for row in np.flatnonzero(is_chosen).tolist()], most)


def _agreements(
    sheets: Sheets, model: Model, left: Indices, right: Indices
) -> tuple[Indices, Floats]:
    """The answers in common, and the wrong ones among them; and how many the model expects."""
    both = sheets.answered[left] & sheets.answered[right]
    agree = both & (sheets.answers[left] == sheets.answers[right])
    chances = (model.chances(left) * model.chances(right)).sum(axis=2)
    counts = np.array([agree.sum(axis=1), (agree & ~sheets.right[left]).sum(axis=1)])
    return counts, (chances * both).sum(axis=1)


def _on_sheets(exam: Answers, sheets: Sheets, is_misfit: Flags) -> list[str]:
    """Notes that name the sheets which were moved, or which say nothing about copying."""
    answered = sheets.answered.sum(axis=1)
    favourite = np.zeros(len(answered), np.int64)
    for option in np.argsort(-np.bincount(sheets.answers[sheets.answered]))[:_MOST_OPTIONS]:
        if (sheets.key == option).mean() < 0.7:  # or it would be the way to a good score
            favourite = np.maximum(favourite, (sheets.answers == option).sum(axis=1))
    is_one_option = (answered >= 8) & (favourite >= _ONE_OPTION * answered)
    findings = {
        "blank, and not listed": answered == 0,
        "with one option down the page, which is not taken for copying": is_one_option,
        "in no room, and compared with nobody": exam.rooms < 0,
    }
    notes = []
    if is_misfit.any():
        notes.append(
            f"{_names(exam.dataset, is_misfit, 30)}: the answers fit another version better than "
            "their own, and are examined with that one. The version may just be written down "
            "wrongly"
        )
    for what, flags in findings.items():
        if count := flags.sum():
            notes.append(f"{counted(count, 'sheet')} {what}: {_names(exam.dataset, flags, 20)}")
    return notes


def _on_size(sheets: Sheets, exact_copies: Floats, examined: int) -> list[str]:
    """Notes on a class or a test that is too small to show much.

    `exact_copies` has the log ratio that each sheet would have with its double.
    """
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
