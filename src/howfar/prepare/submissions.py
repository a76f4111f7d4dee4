"""What a check for copying examines: answer sheets, or one submission for each person."""

import re
from collections import Counter, defaultdict
from statistics import median
from typing import Any

from howfar.core.messages import HowfarError, Notes, Option, counted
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
    r"|([^\W\d_][^_]*_\d{3,})_(?:(?:question_)?\d{3,}_.*|text\.html)"
)
_FEW_FILES, _DEEPEST = 3, 3


def settle_copying(draft: Draft) -> None:
    """Read the answer sheets or the submissions.

    For texts, x has the new submissions, and y those of a second source and of the archives.
    """
    dataset, archive = _read(draft.offers[0]), draft.uses.get("archive")
    key, version, constraints = draft.uses.get("key"), draft.uses.get("version"), draft.constraints
    if isinstance(dataset, TableDataset):
        if archive is not None:
            raise HowfarError(Option("archive"), " is for essays and programs")
        draft.constraints = UNCONSTRAINED
        draft.regroup([read_answers(dataset, key, constraints.same, version, draft.notes)])
        return
    if key is not None or version is not None:
        raise HowfarError(Option("version" if key is None else "key"), " is for answer sheets")
    notes = draft.notes = Notes(dataset.log)

    def submissions(source: Any) -> Documents:
        options = source.options
        is_open = options.by_folder is None and not options.text and constraints.is_empty
        return _one_for_each_person(source.documents(), notes) if is_open else source.documents()

    new, *earlier = map(submissions, [dataset, *draft.sides[1:]])
    for source in archives_in(archive):
        is_read = isinstance(source, Documents)
        read = source if is_read else submissions(read_query(source, "the archive", dataset))
        earlier.append(read.labelled(labels_in_archive(source, read)))
    if earlier and not constraints.is_empty:
        raise HowfarError(Option("archive"), " adds to one folder; leave out the rules")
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


def _one_for_each_person(documents: Documents, notes: Notes) -> Documents:
    labels = [] if documents.labels is None else documents.labels.tolist()
    are_paths = bool(labels) and all(isinstance(label, str) for label in labels)
    owners = owners_of(labels, documents.token == "code") if are_paths else None
    if owners is None or len(set(owners)) < 2:
        return documents
    notes.add(
        f"took {counted(len(owners), 'file')} as {len(set(owners)):,} submissions, one for each "
        "person; ",
        Option("by_folder", False),
        " compares each file on its own",
    )
    return by_owner(documents, owners)


def owners_of(paths: list[str], are_programs: bool) -> list[str] | None:
    """Each file's owner, or None if the files are not arranged by person."""
    named = list(map(_named_by_platform, paths))
    if 2 * sum(map(bool, named)) > len(paths):
        return [owner or path for owner, path in zip(named, paths, strict=True)]
    for depth in range(1, _DEEPEST + 1):
        parts = [path.split("/", depth) for path in paths]
        folders = defaultdict(list)
        for *folder, inner_path in parts:
            if len(folder) == depth:
                folders["/".join(folder)].append(inner_path)
        is_most = 2 * sum(map(len, folders.values())) > len(paths)
        if is_most and _are_personal(folders, are_programs):
            return ["/".join(steps[:depth]) for steps in parts]
    return None


def _named_by_platform(path: str) -> str | None:
    for part in path.split("/"):
        if match := _PLATFORMS.fullmatch(re.sub("(?i)_late_", "_", part, count=1)):
            return match[match.lastindex or 0]
    return None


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
    if 2 * alike > len(folders) and (are_programs or size <= 2 * _FEW_FILES):
        return True
    return size < len(folders) and (are_programs or size <= _FEW_FILES or 3 * size < len(folders))


def by_owner(documents: Documents, owners: list[str]) -> Documents:
    """One document for each owner, in which no shingle spans two files."""
    texts: dict[str, str] = {}
    files: dict[str, list[Stretch]] = defaultdict(list)
    labels = owners if documents.labels is None else documents.labels
    for owner, label, text, stretches in zip(
        owners, labels, documents.texts, documents.stretches, strict=True
    ):
        before = texts[owner] + "\n" if owner in texts else ""
        texts[owner] = before + text
        files[owner] += [
            file._replace(
                name=file.name or str(label),
                start=file.start + len(before),
                end=file.end + len(before),
            )
            for file in stretches
        ]
    joined = Documents(texts, **documents.options)
    joined.files = list(files.values())
    return joined
