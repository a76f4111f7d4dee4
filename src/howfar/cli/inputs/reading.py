"""The options on how files are laid out and spelled, as the readers take them."""

import re
from collections.abc import Sequence

from howfar.cli.inputs.naming import assignment, column_names
from howfar.cli.options import Choosing, Reading
from howfar.errors import HowfarError
from howfar.files.locating import Layout
from howfar.files.sheet import Sheet, folded
from howfar.reader.kinds import Spelling

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def layout_for(reading: Reading, sheet: str | None, skip: str | None) -> Layout:
    separator = reading.separator and _SEPARATOR_NAMES.get(
        reading.separator.lower(), reading.separator
    )
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise HowfarError(f"--separator takes one character, or tab or space, not {separator!r}")
    return Layout(
        reading.header, reading.encoding, sheet, _lines(skip), separator, bool(reading.all_lines)
    )


def _lines(listed: str | None) -> tuple[range, ...]:
    spans = []
    for entry in listed.split(",") if listed else ():
        found = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?", entry)
        if found is None or not 1 <= int(found[1]) <= int(found[2] or found[1]):
            raise HowfarError(f"--skip takes line numbers from 1, as in 1,3-5, not {entry!r}")
        spans.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return tuple(spans)


def spelling_for(reading: Reading, choosing: Choosing, sheets: Sequence[Sheet]) -> Spelling:
    orders: dict[str, list[str]] = {}
    for text in choosing.ordinal or ():
        names, listed = assignment(text, "--ordinal")
        values = [value.strip() for value in listed.split(",")]
        if len(set(map(folded, values))) < max(2, len(values)):
            raise HowfarError(
                "--ordinal takes a column and two or more different values, as in size=S,M,L, "
                f"not {text!r}"
            )
        orders |= dict.fromkeys(map(folded, column_names([names], sheets, "--ordinal")), values)
    return Spelling(
        na=reading.na or (),
        decimal=reading.decimal,
        dates=reading.dates,
        not_na=reading.not_na or (),
        point_order=reading.point_order,
        latest_year=reading.latest_year,
        orders=orders,
        numeric=set(map(folded, column_names(choosing.numeric, sheets, "--numeric"))),
    )
