"""What a check for copying examines: answer sheets, or one submission for each person."""

import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath
from statistics import median
from typing import Any

from howfar.core.messages import HowfarError, Notes, Option, counted, listing, warn
from howfar.data.base import is_dataset
from howfar.io.dataset import TableDataset
from howfar.io.opening import read_query
from howfar.io.options import ReadOptions
from howfar.io.texts import as_dataset
from howfar.prepare.answers.layouts import with_row_of_points
from howfar.prepare.answers.reading import read_answers
from howfar.prepare.constraints import UNCONSTRAINED
from howfar.prepare.datasets import archives_in, labels_in_archive, rule_columns, with_columns_read
from howfar.prepare.plan import Draft, Offer
from howfar.prepare.reading import read_sides, stored_dataset
from howfar.text.documents import Documents
from howfar.text.files import Stretch

# The person in a name that Moodle, Blackboard or Canvas gives to a file or a folder.
_PLATFORMS = re.compile(
    r"(.+_\d+)_assignsubmission_.*|(.+)_attempt_[0-9-]{19}.*|(anon_[^\W_]+)_\d{3,}_.*"
)
# Canvas has no word of its own in a name, so other names can have its form.
_CANVAS = re.compile(
    r"(?P<person>(?P<name>[^\W\d_](?:(?!_\d{3}).)*)_(?P<id>\d{3,}))"
    r"_(?:(?:question_)?\d{3,}_(?P<title>.*)|text\.html)"
)
_TASK = re.compile(r"(?i)(task|problem|question|exercise|assignment|homework|hw|lab|week)[\W_]*\d+")
_SECTION = re.compile(r"(?i)(section|class|period|group)[\W_]*(\d+|[a-z])")
_OF_A_DRAFT = re.compile(r"(?i)draft|final|revised|copy|backup|\bold\b|\bnew\b|\bv\d+")
_FEW_FILES, _DEEPEST = 3, 3
_TWINS_SHARE, _FEWEST_RUNS = 0.8, 20  # of runs of three words; stubs are alike by nature
_NEXT_IN_SIZE = 30  # files to try as a twin, since a project may have thousands


def settle_copying(draft: Draft) -> None:
    """Read the answer sheets or the submissions.

    For texts, x has the new submissions, and y those of a second source and of the archives.
    """
    dataset, archive = _read(draft.offers[0]), draft.uses.get("archive")
    key, version, constraints = draft.uses.get("key"), draft.uses.get("version"), draft.constraints
    if isinstance(dataset, TableDataset):
        if archive is not None:
            raise HowfarError(f"{Option('archive')} is for essays and programs")
        draft.constraints = UNCONSTRAINED
        draft.regroup([read_answers(dataset, key, constraints.same, version, draft.notes)])
        return
    if key is not None or version is not None:
        raise HowfarError(f"{Option('version' if key is None else 'key')} is for answer sheets")
    notes = draft.notes = Notes(dataset.log)

    def submissions(source: Any) -> Documents:
        options = source.options
        is_open = options.by_folder is None and not options.text and constraints.is_empty
        files = source.documents()
        return _one_for_each_person(files, notes, source is dataset) if is_open else files

    new, *earlier = map(submissions, [dataset, *draft.sides[1:]])
    for source in archives_in(archive):
        is_read = isinstance(source, Documents)
        read = source if is_read else submissions(read_query(source, "the archive", dataset))
        earlier.append(read.labelled(labels_in_archive(source, read)))
    if earlier and not constraints.is_empty:
        raise HowfarError(f"{Option('archive')} adds to one folder; leave out the rules")
    if earlier:
        draft.regroup([new, earlier[0].join(earlier[1:])])
    else:
        draft.regroup([new], dataset if len(new) == len(dataset) else None)
    if not constraints.is_empty:
        draft.constraints = with_columns_read(draft, rule_columns(constraints, [dataset]))


def _read(offer: Offer) -> Any:
    source = offer.source
    if isinstance(source, Documents):
        return as_dataset(source, "the documents", {})
    if offer.size is not None:
        return stored_dataset(offer)
    if is_dataset(source):
        return source
    return with_row_of_points(lambda **options: read_sides([source], [ReadOptions(**options)])[0])


def _one_for_each_person(documents: Documents, notes: Notes, is_new: bool) -> Documents:
    labels = [] if documents.labels is None else documents.labels.tolist()
    are_paths = bool(labels) and all(isinstance(label, str) for label in labels)
    owners = _owners_of(labels, documents.token == "code") if are_paths else None
    if owners is None or len(set(owners)) < 2:
        return documents
    notes.add(
        f"took {counted(len(owners), 'file')} as {len(set(owners)):,} submissions, one for each "
        f"person; {Option('by_folder', False)} compares each file on its own"
    )
    if is_new and (twins := _twins(labels, owners, documents.texts)):
        warn(
            f"nearly the same, but taken for one person's and not compared: {listing(twins, 20)}; "
            f"if they are different people's, use {Option('by_folder', False)}"
        )
    return _by_owner(documents, labels, owners)


def _twins(paths: list[str], owners: list[str], texts: list[str]) -> list[str]:
    """One owner's files that are nearly equal, unless a platform or their names explain it."""
    files, twins = defaultdict(list), []
    for path, owner, text in zip(paths, owners, texts, strict=True):
        if not _in_path(_PLATFORMS, path):
            files[owner].append((path, text))
    for own in (own for own in files.values() if len(own) > 1):
        runs = {path: _runs_of_three(text) for path, text in own}
        by_size = sorted(runs, key=lambda path: len(runs[path]))
        for at, path in enumerate(by_size):
            for other in by_size[max(0, at - _NEXT_IN_SIZE) : at]:
                needed = max(_FEWEST_RUNS, _TWINS_SHARE * len(runs[path]))
                if len(runs[path] & runs[other]) >= needed and not _are_drafts(path, other):
                    twins.append(f"{other} and {path}")
                    break
    return twins


def _runs_of_three(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+|\S", text)
    return set(zip(words, words[1:], words[2:], strict=False))


def _are_drafts(*paths: str) -> bool:
    """Whether one name only adds to the other, apart from words such as "final"."""
    names = (match["title"] or "" if (match := _in_path(_CANVAS, path)) else path for path in paths)
    spaced = (re.sub(r"\.\w+$|[\W_]", " ", name) for name in names)
    first, second = (set(_OF_A_DRAFT.sub(" ", name).split()) for name in spaced)
    return first <= second or second <= first


def _owners_of(paths: list[str], are_programs: bool) -> list[str] | None:
    """Each file's owner, or None if the files are not arranged by person."""
    named = _named_by_platform(paths)
    if 2 * sum(map(bool, named)) > len(paths):
        return [owner or path for owner, path in zip(named, paths, strict=True)]
    for depth in range(1, _DEEPEST + 1):
        parts = [path.split("/", depth) for path in paths]
        folders = defaultdict(list)
        for *folder, inner_path in parts:
            if len(folder) == depth:
                folders["/".join(folder)].append(inner_path)
        is_most = 2 * sum(map(len, folders.values())) > len(paths)
        if is_most and len(folders) > 1 and _all_named(_TASK, folders):
            return [steps[-1].partition("/")[0] for steps in parts]  # the people are inside
        if is_most and _are_personal(folders, are_programs):
            return ["/".join(steps[:depth]) for steps in parts]
    return None


def _in_path(pattern: re.Pattern[str], path: str) -> re.Match[str] | None:
    parts = (re.sub("(?i)_late_", "_", part, count=1) for part in path.split("/"))
    return next(filter(None, map(pattern.fullmatch, parts)), None)


def _named_by_platform(paths: list[str]) -> list[str | None]:
    """Each file's owner, where a platform has named one."""
    canvas = {path: match for path in paths if (match := _in_path(_CANVAS, path))}
    people, names, ids, titles = (
        {match[part] for match in canvas.values()} for part in ("person", "name", "id", "title")
    )
    # In HIST_101_2024_alice.txt the start is no person. Such files have titles that all differ, one
    # name, or many files for each supposed person.
    doubts = [len(titles) == len(canvas), len(names) == 1, len(canvas) > len(people) ** 2]
    is_canvas = sum(doubts) < 2 and 2 * len(ids) > len(people)  # a year has many names, an id one
    owners = {path: match["person"] for path, match in canvas.items() if is_canvas}
    return [
        match[match.lastindex or 0] if (match := _in_path(_PLATFORMS, path)) else owners.get(path)
        for path in paths
    ]


def _all_named(pattern: re.Pattern[str], folders: dict[str, list[str]]) -> bool:
    return all(pattern.fullmatch(PurePosixPath(folder).name) for folder in folders)


def _are_personal(folders: dict[str, list[str]], are_programs: bool) -> bool:
    """Whether each folder is one person's.

    A class's folder holds many files, named for its people. A person's holds the usual few.
    """
    if len(folders) < 2:
        return False
    if all(name.lower().endswith(".zip") for name in folders):
        return True
    size = median(map(len, folders.values()))
    seen = Counter(file for files in folders.values() for file in files)
    alike = sum(any(seen[name] > 1 for name in files) for files in folders.values())
    if _all_named(_SECTION, folders) and size >= _FEW_FILES and 2 * alike <= len(folders):
        return False
    if 2 * alike > len(folders) and (are_programs or size <= 2 * _FEW_FILES):
        return True
    return size < len(folders) and (are_programs or size <= _FEW_FILES or 3 * size < len(folders))


def _by_owner(documents: Documents, paths: list[str], owners: list[str]) -> Documents:
    """One document for each owner, in which no shingle spans two files."""
    texts: dict[str, str] = {}
    files: dict[str, list[Stretch]] = defaultdict(list)
    for owner, path, text, stretches in zip(
        owners, paths, documents.texts, documents.stretches, strict=True
    ):
        before = texts[owner] + "\n" if owner in texts else ""
        texts[owner] = before + text
        files[owner] += [
            Stretch(name or path, len(before) + start, len(before) + end, language)
            for name, start, end, language in stretches
        ]
    joined = Documents(texts, **documents.options)
    joined.files = list(files.values())
    return joined
