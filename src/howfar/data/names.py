"""What a column's name says: its words, and whether it is a coordinate."""

import re
from collections.abc import Hashable, Sequence

from howfar.errors import HowfarError, listing

_WORDS = {"latitude": {"lat", "latitude"}, "longitude": {"lon", "lng", "long", "longitude"}}


def name_words(name: Hashable) -> list[str]:
    """The words of a name such as `pickup_lat`, `pickupLat` or `LAT2`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def is_coordinate(name: Hashable) -> bool:
    return any(spellings & set(name_words(name)) for spellings in _WORDS.values())


def find_coordinates(names: Sequence[Hashable], title: str) -> tuple[int, int] | None:
    """The positions of latitude and longitude, if both are there. The plainest name wins."""
    words = [name_words(name) for name in names]
    found = {
        axis: [at for at in range(len(names)) if spellings & set(words[at])]
        for axis, spellings in _WORDS.items()
    }
    if not all(found.values()):
        return None
    chosen = []
    for axis, positions in found.items():
        fewest = min(len(words[at]) for at in positions)
        plainest = [at for at in positions if len(words[at]) == fewest]
        if len(plainest) > 1:
            raise HowfarError(
                f"{title} has several columns that may be the {axis}: "
                f"{listing([repr(names[at]) for at in plainest])}; choose the two columns to use"
            )
        chosen.append(plainest[0])
    return None if chosen[0] == chosen[1] else (chosen[0], chosen[1])
