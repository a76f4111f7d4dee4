"""What a column's name says: its words, and whether it is a coordinate."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count, takewhile

from howfar.errors import HowfarError, listing

LATITUDE, LONGITUDE = 0, 1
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
    "y ycoord northing north nord breite breedte bredd szerokosc sirka szelesseg πλατος",
    "x xcoord easting east ost lange laenge lengte langd długosc delka hosszusag μηκος",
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
        return None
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


def vectors_among(names: Iterable[Hashable]) -> dict[str, list[Hashable]]:
    """The embeddings, by name. Each is stored as the columns name.0, name.1 and so on."""
    known = dict.fromkeys(names)
    vectors: dict[str, list[Hashable]] = {}
    for name in known:
        if isinstance(name, str) and name.endswith(".0") and f"{name[:-2]}.1" in known:
            parts = (f"{name[:-2]}.{at}" for at in count())
            vectors[name[:-2]] = list(takewhile(known.__contains__, parts))
    return vectors
