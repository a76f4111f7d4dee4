"""Finds the places in a table, however their coordinates are written."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, NoReturn

import numpy as np

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option, counted, listing
from howfar.data.columns import Column, Kind
from howfar.data.records import JointColumns, Records, table_like
from howfar.io.names import name_words, vectors_among

LATITUDE, LONGITUDE = 0, 1
# As in the Census's INTPTLAT, or in LATDD.
_AFFIXES = re.compile(
    "^(intpt|dec|geo|cent|centroid|site|fac|rec|gps|pt|point|addr)?"
    "(lat|long?|lng)(dd|deg|dec|wgs|gps)?$"
)
_SURE = (
    "lat lati latitudes latitud latitudine latitudinea lattitude breitengrad breedtegraad "
    "breddegrad breiddegrad leveysaste enlem широта",
    "lon lng long longi longitudes longitud longitudine longitudinea longtitude langengrad "
    "laengengrad lengtegraad lengdegrad længdegrad langdegrad pituusaste boylam долгота довгота",
)
# These also mean a width and a length, unless the name says that they are geographic.
_LIKELY = (
    "y ycoord ycoordinate pointy northing north nord breite breedte bredd szerokosc sirka "
    "szelesseg πλατος",
    "x xcoord xcoordinate pointx easting east ost lange laenge lengte langd długosc delka "
    "hosszusag μηκος",
)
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
_POINT_NAMES = {"location", "position", "geolocation", "gps", "geo", "point"}
_POINT_NAMES |= {"coordinates", "coordinate", "coords"}
_SHAPE_NAMES = {"geometry", "geom", "wkt", "shape", "georeference"}
_POINT_SEPARATORS = (
    r"\s*[;/|]\s*",
    r",\s+",
    ",",
    r"(?<=[NSEW])\s*(?=[-\d])",
    r"\s+(?=[NSEW]\s*\d)",
    r"\s+",
)
_OF_AN_AXIS = {
    *("x", "y", "point", "coord", "coordinate", "coordinates", "centroid", "geo", "wgs"),
    *("easting", "northing", "xcoord", "ycoord", "xcoordinate", "ycoordinate", "pointx", "pointy"),
}
_OF_AN_ADDRESS = {
    *("address", "addr", "street", "city", "town", "county", "state", "country", "zip"),
    *("zipcode", "postcode", "postal", "fips", "geoid", "objectid", "fid"),
}
_TRIED, _LEAST_ON_A_GRID = 20, 10_000
_NO_LAND = 4.5  # degrees around (0, 0)
_OPEN_SEA = 12  # degrees around (0, 0), where few files have places


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFD", text)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()


@lru_cache(maxsize=65_536)
def axes_named(name: Hashable, expected: bool = False) -> tuple[int, ...]:
    """The axes that a name mentions, in order. Where places are `expected`, X and Y count too."""
    words = [_unaccented(word) for word in name_words(unicodedata.normalize("NFC", str(name)))]
    expected = expected or any(word.startswith(("geogra", "zemepis", "γεωγραφ")) for word in words)
    axes = []
    for word in words:
        word = _AFFIXES.sub(r"\2", word)
        if joined := re.fullmatch("(lat)?(lng|long?)(lat)?", word):
            axes += [axis for axis, part in zip((0, 1, 0), joined.groups(), strict=True) if part]
            continue
        for axis, ending in ((LATITUDE, "latitude"), (LONGITUDE, "longitude")):
            spellings = f"{_SURE[axis]} {_LIKELY[axis] if expected else ''}".casefold().split()
            if word in spellings or word.endswith(ending):
                axes.append(axis)
    return tuple(dict.fromkeys(axes))


def is_coordinate(name: Hashable) -> bool:
    return bool(axes_named(name))


def find_coordinates(
    names: Sequence[Hashable], title: str, expected: bool = False
) -> tuple[int, int] | None:
    """The positions of latitude and longitude, if both are there. The plainest name wins."""
    candidates = [
        [at for at, name in enumerate(names) if axes_named(name, expected) == (axis,)]
        for axis in (0, 1)
    ]
    if not all(candidates):
        return _spelled_alike(names)
    chosen = []
    for axis, positions in zip(("latitude", "longitude"), candidates, strict=True):
        fewest = min(len(name_words(names[at])) for at in positions)
        plainest = [at for at in positions if len(name_words(names[at])) == fewest]
        if len(plainest) > 1:
            raise HowfarError(
                f"{title} has several columns that may be the {axis}: "
                f"{listing([repr(names[at]) for at in plainest])}; choose the two columns to use"
            )
        chosen.append(plainest[0])
    return chosen[0], chosen[1]


def _spelled_alike(names: Sequence[Hashable]) -> tuple[int, int] | None:
    """The positions of two names that differ only in "lat" and "lon", as HOSPLAT and HOSPLONG."""
    positions = {str(name).casefold(): at for at, name in enumerate(names)}
    for name, at in positions.items():
        for longitude in ("lon", "long", "lng") if "lat" in name else ():
            if (other := positions.get(name.replace("lat", longitude))) is not None:
                return at, other
    return None


def places_among(names: Iterable[Hashable]) -> dict[str, list[Hashable]]:
    """Each latitude with its longitude, such as pickup_lat and pickup_lon, by the place's name."""
    by_place: dict[tuple[str, ...], dict[int, Hashable]] = {}
    for name in names:
        if len(axes := axes_named(name)) == 1:
            words = tuple(word for word in name_words(name) if not axes_named(word))
            by_place.setdefault(words, {})[axes[0]] = name
    return {
        " ".join([*words, "place"]): [axes[LATITUDE], axes[LONGITUDE]]
        for words, axes in by_place.items()
        if len(axes) == 2
    }


@lru_cache(maxsize=16)
def joint_columns(names: tuple[Hashable, ...]) -> tuple[JointColumns, ...]:
    """The embeddings and the places among these columns."""
    return tuple(
        JointColumns(name, is_place, tuple(members))
        for is_place, groups in ((False, vectors_among(names)), (True, places_among(names)))
        for name, members in groups.items()
    )


def axes_among(names: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The columns that are named like y and x, if there are just two, and none is z."""
    axes = sorted(filter(_is_named_like_axis, names), key=lambda name: axes_named(name, True))
    has_depth = any(name_words(name) == ["z"] for name in names)
    are_both = [axes_named(name, True) for name in axes] == [(LATITUDE,), (LONGITUDE,)]
    return tuple(axes) if are_both and not has_depth else ()


def _is_named_like_axis(name: Hashable) -> bool:
    words = {word for word in name_words(name) if not word.isdigit()}
    return bool(axes_named(name, True)) and words <= _OF_AN_AXIS


def are_on_a_grid(y: Floats, x: Floats) -> bool:
    """Whether the values are as large as the metres or feet of a map's grid."""
    return len(y) > 0 and min(np.median(np.abs(y)), np.median(np.abs(x))) >= _LEAST_ON_A_GRID


def signs_of_degrees(y: Floats, x: Floats, other_names: Iterable[Hashable]) -> int:
    """How many of two signs there are that these are degrees: an address, and how the points lie.

    There is none unless the values are in range, with the three decimals that find a street or two.
    Places avoid the origin or span the globe, while the points of a plane lie around the origin.
    """
    both = np.append(y, x)
    is_precise = len(both) > 0 and np.mean(np.abs(both - both.round(2)) > 1e-6) > 0.5
    if not is_precise or np.abs(y).max() > 90 or np.abs(x).max() > 180:
        return 0
    has_addresses = any(_OF_AN_ADDRESS.intersection(name_words(name)) for name in other_names)
    nearest, middle = np.quantile(np.hypot(y, x), [0.02, 0.5])
    spans_the_globe = min(x.max(), -x.min()) > 110 and np.median(y) > 10
    return has_addresses + bool(spans_the_globe or (middle > _OPEN_SEA and nearest > middle / 2))


class Angle(NamedTuple):
    """Degrees, and the axis if a hemisphere's letter gives it."""

    degrees: float
    axis: int | None = None


def parse_angle(text: str) -> Angle | None:
    """Parse an angle such as -10.5, 10.5 S, S 10 30 or 10°30'00"S. None if it is not one."""
    match = _ANGLE.fullmatch(text.translate(_MARKS).strip())
    if match is None or (match["before"] and match["after"]):
        return None
    degrees, minutes, seconds = (
        float((match[part] or "0").replace(",", ".")) for part in ("degrees", "minutes", "seconds")
    )
    letter = (match["before"] or match["after"] or "").upper()
    # O is east in German and west in French or Spanish.
    if minutes > 60 or seconds > 60 or letter == "O" or (match["minutes"] and degrees % 1):
        return None
    sign = -1 if match["sign"] == "-" or letter in ("S", "W") else 1
    axis = None if not letter else LATITUDE if letter in "NS" else LONGITUDE
    return Angle(sign * (degrees + minutes / 60 + seconds / 3600), axis)


def parse_point(text: str, longitude_first: bool = False) -> tuple[float, float] | None:
    """Latitude and longitude, from one cell. Well-known text has them the other way round."""
    if known := _WELL_KNOWN.fullmatch(text.strip()):
        with suppress(ValueError):
            return float(known[2]), float(known[1])
    text = text.strip().removeprefix("geo:").strip("()[] ")
    for separator in _POINT_SEPARATORS:
        angles = list(map(parse_angle, re.split(separator, text)))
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
    """Finds and parses the places among columns.

    `texts` gives a column's cells, or None if they are numbers.
    """

    title: str
    names: Sequence[Hashable]
    texts: Callable[[int], Sequence[str | None] | None]
    place: Callable[[int, int], str]
    """How messages call a row and a column."""
    order: str | None = None
    """"latlon" or "lonlat", for both in one cell."""

    def positions(self, expected: bool) -> tuple[int, ...] | None:
        """The positions of latitude and longitude, or of one column with both.

        `expected` allows more guessing.
        """
        if pair := find_coordinates(self.names, self.title):
            return pair
        points = [at for at in range(len(self.names)) if self._holds_points(at, expected)]
        if len(points) > 1:
            raise HowfarError(
                f"{self.title} has several columns of places: "
                f"{listing([repr(self.names[at]) for at in points])}; choose the one to use"
            )
        if points or not expected:
            return tuple(points) or None
        if pair := find_coordinates(self.names, self.title, expected=True):
            return pair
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
        if not (expected or is_named or words & _SHAPE_NAMES):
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
                f"give {Option('point_order', 'latlon')} or lonlat, or put that in the column's "
                "name"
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
            "as -10.5 or 10°30'S, with N, S, E or W, or if it means missing, give it to "
            f"{Option('na')}"
        )


def as_places(items: Records) -> Records:
    """Just latitude and longitude, as numbers."""

    def texts(position: int) -> list[str | None] | None:
        if items.is_numeric or (column := items.column(position)).kind is not Kind.TEXT:
            return None
        return [None if code < 0 else str(column.categories[code]) for code in column.values]

    finder = Finder(items.title, items.names or range(items.shape[1]), texts, items.place)
    positions: tuple[int, ...] | None
    if items.names is None and items.is_numeric:
        positions = (0, 1) if items.shape[1] == 2 else None
    else:
        positions = finder.positions(expected=True)
    if positions is None:
        raise HowfarError(
            f"a place is (latitude, longitude), but {items.title} has "
            f"{counted(items.shape[1], 'column')}; keep those two, or name them lat and lon"
        )
    parsed = finder.degrees(positions)
    if all(degrees is None for degrees in parsed):
        return items.select(positions)
    columns = [
        items.column(positions[axis])
        if degrees is None
        else Column.from_array(("latitude", "longitude")[axis], degrees)
        for axis, degrees in enumerate(parsed)
    ]
    return replace(table_like(items, columns), namer=items.namer)


def is_far_from_zero(places: Floats) -> bool:
    """Whether 0, 0 is no place beside these others, but what a failed look-up leaves.

    No land lies within 5 degrees of it. Made-up places in whole degrees may well have it among
    them, so those must also lie nearer to each other than to it.
    """
    places = places[np.isfinite(places).all(axis=1)]
    gap = np.hypot(places[:, 0], (places[:, 1] + 180) % 360 - 180).min(initial=np.inf)
    is_real = (places % 1).any() or (len(places) > 1 and gap > np.hypot(*np.ptp(places, axis=0)))
    return bool(is_real and gap > _NO_LAND)
