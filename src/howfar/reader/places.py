"""Finds the places in a table, however their coordinates are written."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, NoReturn

import numpy as np

from howfar.errors import HowfarError, Option, counted, listing
from howfar.items.columns import Column, Kind
from howfar.items.records import Records
from howfar.items.table import table_like
from howfar.reader.names import LATITUDE, LONGITUDE, axes_named, find_coordinates, name_words
from howfar.runtime.arrays import Floats

_AMOUNT = r"\d+(?:[.,]\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEWO])?\s*(?P<sign>[-+])?\s*(?P<degrees>{_AMOUNT})\s*(?:°|o(?=\s*\d)|deg|d|:|-(?=\d)|\s|$|(?=[NSEWO]))"
    rf"(?:\s*(?P<minutes>{_AMOUNT})\s*(?:'|m|:|-|\s|$|(?=[NSEWO]))"
    rf"(?:\s*(?P<seconds>{_AMOUNT})\s*(?:\"|'')?)?)?\s*(?P<after>[NSEWO])?",
    re.IGNORECASE,
)
_WELL_KNOWN = re.compile(
    r"(?i)(?:srid=\d+;)?\s*point\s*z?m?\s*\(\s*([^\s,)]+),?\s+([^\s,)]+)[^)]*\)"
)
_MARKS = str.maketrans(
    dict.fromkeys("\u2032\u2019\u2018\u00b4`", "'")
    | dict.fromkeys("\u2033\u201d\u201c", '"')
    | dict.fromkeys("\u00ba\u02da", "°")
    | dict.fromkeys("\u2212\u2013", "-")
)
_POINT_NAMES = {
    "location",
    "coordinates",
    "coordinate",
    "coords",
    "position",
    "geolocation",
    "gps",
    "geo",
    "point",
}
_TRIED = 20


class Angle(NamedTuple):
    """Degrees, and the axis if a hemisphere's letter gives it."""

    degrees: float
    axis: int | None = None


def parse_angle(text: str) -> Angle | None:
    """Such as -10.5, 10.5 S, S 10 30 or 10°30'00"S."""
    found = _ANGLE.fullmatch(text.translate(_MARKS).strip())
    if found is None or (found["before"] and found["after"]):
        return None
    degrees, minutes, seconds = (
        float((found[part] or "0").replace(",", ".")) for part in ("degrees", "minutes", "seconds")
    )
    letter = (found["before"] or found["after"] or "").upper()
    # O is east in German and west in French or Spanish.
    if minutes > 60 or seconds > 60 or letter == "O" or (found["minutes"] and degrees % 1):
        return None
    sign = -1 if found["sign"] == "-" or letter in ("S", "W") else 1
    axis = None if not letter else LATITUDE if letter in "NS" else LONGITUDE
    return Angle(sign * (degrees + minutes / 60 + seconds / 3600), axis)


def parse_point(text: str, longitude_first: bool = False) -> tuple[float, float] | None:
    """Latitude and longitude, from both in one cell. Well-known text has them the other way
    round."""
    if known := _WELL_KNOWN.fullmatch(text.strip()):
        with suppress(ValueError):
            return float(known[2]), float(known[1])
    text = text.strip().removeprefix("geo:").strip("()[] ")
    for cut in (
        r"\s*[;/|]\s*",
        r",\s+",
        ",",
        r"(?<=[NSEW])\s*(?=[-\d])",
        r"\s+(?=[NSEW]\s*\d)",
        r"\s+",
    ):
        angles = list(map(parse_angle, re.split(cut, text)))
        if len(angles) == 2 and angles[0] and angles[1]:
            first, second = angles[0], angles[1]
            if first.axis is not None and first.axis == second.axis:
                return None
            swapped = (
                first.axis == LONGITUDE
                or second.axis == LATITUDE
                or (longitude_first and first.axis is second.axis)
            )
            return (second.degrees, first.degrees) if swapped else (first.degrees, second.degrees)
    return None


@dataclass(frozen=True)
class Finder:
    """The columns of a file or a table. `texts` gives a column's cells, or None if they are
    numbers."""

    title: str
    names: Sequence[Hashable]
    texts: Callable[[int], Sequence[str | None] | None]
    place: Callable[[int, int], str]
    """How messages call a row and a column."""
    order: str | None = None
    """"latlon" or "lonlat", for both in one cell."""

    def positions(self, expected: bool) -> tuple[int, ...] | None:
        """Of latitude and longitude, or of one column with both. `expected` allows more
        guessing."""
        if found := find_coordinates(self.names, self.title):
            return found
        points = [at for at in range(len(self.names)) if self._holds_points(at, expected)]
        if len(points) > 1:
            raise HowfarError(
                f"{self.title} has several columns of places: "
                f"{listing([repr(self.names[at]) for at in points])}; choose the one to use"
            )
        if points or not expected:
            return tuple(points) or None
        if found := find_coordinates(self.names, self.title, expected=True):
            return found
        if len(self.names) != 2:
            return None
        first, second = self._axis(0), self._axis(1)
        return (1, 0) if first == LONGITUDE or second == LATITUDE else (0, 1)

    def _sample(self, position: int) -> list[str]:
        return list(islice(filter(None, self.texts(position) or ()), _TRIED))

    def _axis(self, position: int) -> int | None:
        if axes := axes_named(self.names[position], True):
            return axes[0]
        return next(
            (angle.axis for angle in map(parse_angle, self._sample(position)) if angle), None
        )

    def _holds_points(self, position: int, expected: bool) -> bool:
        name = self.names[position]
        words = set(name_words(name))
        is_named = bool(words & _POINT_NAMES) or len(axes_named(name)) == 2
        if not (
            expected or is_named or words & {"geometry", "geom", "wkt", "shape", "georeference"}
        ):
            return False
        sample = self._sample(position)
        # Unless places are expected, "3, 4" may be an aisle and a shelf.
        sure = [cell for cell in sample if expected or re.search(r"(?i)\d\.\d|°|point", cell)]
        return 2 * sum(parse_point(cell) is not None for cell in sure) > len(sample)

    def degrees(self, positions: tuple[int, ...]) -> list[Floats | None]:
        """Latitudes and longitudes. None for a column that holds plain numbers already."""
        if len(positions) == 2:
            return [self._angles(position, axis) for axis, position in enumerate(positions)]
        (position,) = positions
        cells, axes = self.texts(position) or (), axes_named(self.names[position], True)
        longitude_first = self.order == "lonlat" if self.order else axes == (LONGITUDE, LATITUDE)
        if self.order is None and len(axes) < 2 and self._sample(position)[0].startswith("["):
            raise HowfarError(
                f"{self.place(0, position)} is a list, which may have either coordinate first; "
                "give ",
                Option("point_order", "latlon"),
                " or lonlat, or put that in the column's name",
            )
        points = np.full((len(cells), 2), np.nan)
        for row, cell in enumerate(cells):
            if cell and cell.upper() != "POINT EMPTY":
                points[row] = parse_point(cell, longitude_first) or self._refuse(
                    row, position, cell, "place"
                )
        return list(points.T)

    def _angles(self, position: int, axis: int) -> Floats | None:
        if (cells := self.texts(position)) is None:
            return None
        degrees = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell:
                angle = parse_angle(cell)
                if angle is None or angle.axis not in (None, axis):
                    self._refuse(row, position, cell, ("latitude", "longitude")[axis])
                degrees[row] = angle.degrees
        return degrees

    def _refuse(self, row: int, position: int, cell: str, what: str) -> NoReturn:
        raise HowfarError(
            f"{self.place(row, position)} holds {cell!r}, which is no {what}; write degrees such "
            "as -10.5 or 10°30'S, with N, S, E or W, or if it means missing, give it to ",
            Option("na"),
        )


def as_places(items: Records) -> Records:
    """Just latitude and longitude, as numbers."""

    def texts(position: int) -> list[str | None] | None:
        if items.is_numeric or (column := items.column(position)).kind is not Kind.TEXT:
            return None
        return [None if code < 0 else str(column.categories[code]) for code in column.values]

    finder = Finder(items.title, items.names or range(items.shape[1]), texts, items.place)
    is_bare = items.names is None and items.is_numeric
    if (
        positions := (0, 1)
        if is_bare and items.shape[1] == 2
        else None
        if is_bare
        else finder.positions(True)
    ) is None:
        raise HowfarError(
            f"a place is (latitude, longitude), but {items.title} has "
            f"{counted(items.shape[1], 'column')}; keep those two, or name them lat and lon"
        )
    parsed = finder.degrees(positions)
    if all(own is None for own in parsed):
        return items.select(positions)
    columns = [
        items.column(positions[axis])
        if own is None
        else Column.from_array(("latitude", "longitude")[axis], own)
        for axis, own in enumerate(parsed)
    ]
    return replace(table_like(items, columns), namer=items.namer)
