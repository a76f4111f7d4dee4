"""Which files of a folder one person has handed in."""

import re
from collections import Counter, defaultdict
from statistics import median

from howfar.files.documents import Stretch
from howfar.text.documents import Documents

# The person in a name that Moodle, Blackboard or Canvas gives to a file or a folder.
_PLATFORMS = re.compile(
    r"(.+_\d+)_assignsubmission_.*|(.+)_attempt_[0-9-]{19}.*|([^\W\d_]+)(?:_LATE)?_\d{3,}_\d{3,}_.*"
)
_FEW_FILES, _DEEPEST = 3, 3


def owners_of(paths: list[str], are_programs: bool) -> list[str] | None:
    """Each file's owner, or None if the files are not arranged by person."""
    named = list(map(_named_by_platform, paths))
    if 2 * sum(map(bool, named)) > len(paths):
        return [owner or path for owner, path in zip(named, paths, strict=True)]
    for depth in range(1, _DEEPEST + 1):
        parts = [path.split("/", depth) for path in paths]
        folders = defaultdict(list)
        for *folder, rest in parts:
            if len(folder) == depth:
                folders["/".join(folder)].append(rest)
        is_most = 2 * sum(map(len, folders.values())) > len(paths)
        if is_most and _are_personal(folders, are_programs):
            return ["/".join(own[:depth]) for own in parts]
    return None


def _named_by_platform(path: str) -> str | None:
    for part in path.split("/"):
        if found := _PLATFORMS.fullmatch(part):
            return found[found.lastindex or 0]
    return None


def _are_personal(folders: dict[str, list[str]], are_programs: bool) -> bool:
    """A class's folder holds many files, named for its people. A person's holds the usual few."""
    if len(folders) < 2:
        return False
    if all(name.lower().endswith(".zip") for name in folders):
        return True
    size, seen = (
        median(map(len, folders.values())),
        Counter(f for own in folders.values() for f in own),
    )
    alike = sum(any(seen[name] > 1 for name in own) for own in folders.values())
    if 2 * alike > len(folders) and (are_programs or size <= 2 * _FEW_FILES):
        return True
    return size < len(folders) and (are_programs or size <= _FEW_FILES or 3 * size < len(folders))


def by_owner(documents: Documents, owners: list[str]) -> Documents:
    """One document for each owner, in which no shingle spans two files."""
    texts: dict[str, str] = {}
    files: dict[str, list[Stretch]] = defaultdict(list)
    labels = owners if documents.labels is None else documents.labels
    for owner, label, text, own in zip(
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
            for file in own
        ]
    joined = Documents(texts, **documents.options)
    joined.files = list(files.values())
    return joined
