"""Options that name columns."""

import fnmatch
from collections.abc import Hashable, Iterable, Sequence

from howfar.files.sheet import Sheet, folded, require_column
from howfar.reader.names import vectors_among


def column_names(given: Iterable[Hashable], sheets: Sequence[Sheet], option: str) -> list[Hashable]:
    """The columns that an option lists. Each must be in at least one of the sheets.

    An entry is a name, a list such as A,B, a pattern such as Q*, or the name of a vector. An
    exact name comes first.
    """

    def is_exact(name: Hashable) -> bool:
        return any(sheet.find(name) is not None for sheet in sheets)

    names: list[Hashable] = []
    for entry in given:
        is_one = is_exact(entry) or not isinstance(entry, str)
        for name in [entry] if is_one else map(str.strip, str(entry).split(",")):
            found = [] if is_exact(name) else _standing_for(name, sheets, option)
            if not found:
                require_column(sheets, name, option)
            names += found or [name]
    return list(dict.fromkeys(names))


def _standing_for(pattern: Hashable, sheets: Sequence[Sheet], option: str) -> list[Hashable]:
    found: list[Hashable] = []
    for sheet in sheets:
        found += [one for one in sheet.columns if fnmatch.fnmatchcase(folded(one), folded(pattern))]
        for stem, parts in vectors_among(sheet.columns).items():
            found += parts if folded(stem) == folded(pattern) else []
        if option in ("exclude", "show"):
            found += sheet.copies(pattern)
    return found
