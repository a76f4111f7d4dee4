"""What a column's name says: its words, and whether it is a coordinate."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count, takewhile

from howfar.errors import HowfarError, listing
from howfar.items.records import JointColumns

LATITUDE, LONGITUDE = 0, 1
# As in the Census's INTPTLAT, or in LATDD.
_AFFIXES = re.compile(
    "^(intpt|dec|geo|cent|centroid|site|fac|rec|gps|pt|point|addr)?"
    "(lat|long?|lng)(dd|deg|dec|wgs|gps)?$"
)
_COUNTED = re.compile(r"(.*?)([0-9]{1,6})", re.DOTALL)
_VECTOR = re.compile(r"(?i)(^|[\W_])(emb(ed(ding)?s?)?|vec(tor)?|dim|latent)[\W_]?$")
_FEWEST_DIMENSIONS = 8
_SURE = (
    "lat lati latitudes latitud latitudine latitudinea lattitude breitengrad breedtegraad "
    "breddegrad "
    "breiddegrad leveysaste enlem широта",
    "lon lng long longi longitudes longitud longitudine longitudinea longtitude langengrad "
    "laengengrad "
    "lengtegraad lengdegrad længdegrad langdegrad pituusaste boylam долгота довгота",
)
# These also mean a width and a length, unless the name says that they are geographic.
_LIKELY = (
    "y ycoord ycoordinate pointy northing north nord breite breedte bredd szerokosc sirka "
    "szelesseg πλατος",
    "x xcoord xcoordinate pointx easting east ost lange laenge lengte langd długosc delka "
    "hosszusag μηκος",
)


@lru_cache(maxsize=65_536)
def name_words(name: Hashable) -> list[str]:
    """The words of a name such as `pickup_lat`, `pickupLat` or `LAT2`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def _unaccented(text: str) -> str:
    return "".join(
        one for one in unicodedata.normalize("NFD", text) if not unicodedata.combining(one)
    ).casefold()


@lru_cache(maxsize=65_536)
def axes_named(name: Hashable, expected: bool = False) -> tuple[int, ...]:
    """In the name's order. Where places are `expected`, names such as X and Y count too."""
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
    found = [
        [at for at, name in enumerate(names) if axes_named(name, expected) == (axis,)]
        for axis in (0, 1)
    ]
    if not all(found):
        return _spelled_alike(names)
    chosen = []
    for axis, positions in zip(("latitude", "longitude"), found, strict=True):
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
    """Two names that differ only in "lat" and "lon", as HOSPLAT and HOSPLONG do."""
    positions = {str(name).casefold(): at for at, name in enumerate(names)}
    for name, at in positions.items():
        for longitude in ("lon", "long", "lng") if "lat" in name else ():
            if (other := positions.get(name.replace("lat", longitude))) is not None:
                return at, other
    return None


def places_among(names: Iterable[Hashable]) -> dict[str, list[Hashable]]:
    """Each latitude with its longitude, such as pickup_lat and pickup_lon, by the place's name."""
    by_rest: dict[tuple[str, ...], dict[int, Hashable]] = {}
    for name in names:
        if len(axes := axes_named(name)) == 1:
            rest = tuple(word for word in name_words(name) if not axes_named(word))
            by_rest.setdefault(rest, {})[axes[0]] = name
    return {
        " ".join([*rest, "place"]): [axes[LATITUDE], axes[LONGITUDE]]
        for rest, axes in by_rest.items()
        if len(axes) == 2
    }


def vectors_among(names: Iterable[Hashable]) -> dict[str, list[Hashable]]:
    """The embeddings, by name: columns such as name.0, name.1, or many such as emb_1, emb_2."""
    runs: dict[str, dict[int, Hashable]] = {}
    for name in names:
        if isinstance(name, str) and (counter := _COUNTED.fullmatch(name)):
            runs.setdefault(counter[1], {})[int(counter[2])] = name
    vectors = {}
    for prefix, run in runs.items():
        members = [run[at] for at in takewhile(run.__contains__, count(int(0 not in run)))]
        is_from_a_list = prefix.endswith(".") and 0 in run and len(members) > 1
        if is_from_a_list or (len(members) >= _FEWEST_DIMENSIONS and _VECTOR.search(prefix)):
            vectors[prefix.rstrip("._- ")] = members
    return vectors


def are_one_space(names: Sequence[Hashable]) -> bool:
    """Whether columns of numbers with these names are the axes of one space, in one unit."""
    if len(names) == 1 or not any(isinstance(name, str) for name in names):
        return True
    spelled = [str(name).strip().casefold() for name in names]
    prefixes = {counter and counter[1] for counter in map(_COUNTED.fullmatch, spelled)}
    return set(spelled) <= set("xyz") or (len(prefixes) == 1 and None not in prefixes)


@lru_cache(maxsize=16)
def joint_columns(names: tuple[Hashable, ...]) -> tuple[JointColumns, ...]:
    """The embeddings and the places among these columns."""
    return tuple(
        JointColumns(name, is_place, tuple(members))
        for is_place, found in ((False, vectors_among(names)), (True, places_among(names)))
        for name, members in found.items()
    )
