"""Options that name columns."""

import fnmatch
from collections.abc import Sequence

from howfar.errors import HowfarError
from howfar.files.sheet import Sheet, folded, require_column


def column_names(given: Sequence[str] | None, sheets: Sequence[Sheet], option: str) -> list[str]:
    """The names in an option's A,B lists, with patterns such as Q* filled in. An exact name comes
    first."""

    def is_exact(name: str) -> bool:
        return any(sheet.find(name) is not None for sheet in sheets)

    names: list[str] = []
    for listed in given or ():
        for name in [listed] if is_exact(listed) else map(str.strip, listed.split(",")):
            found = []
            if not is_exact(name):
                found = [
                    one
                    for sheet in sheets
                    for one in sheet.columns
                    if fnmatch.fnmatchcase(folded(one), folded(name))
                ]
                if option in ("--exclude", "--show"):
                    found += [one for sheet in sheets for one in sheet.copies(name)]
            if not found:
                require_column(sheets, name, option)
            names += dict.fromkeys(found) or [name]
    return names


def assignment(text: str, option: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise HowfarError(f"{option} takes COLUMN=VALUE, not {text!r}")
    return name.strip(), value.strip()
