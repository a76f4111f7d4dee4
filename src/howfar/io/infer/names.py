"""What a column's name says, and which columns an option names."""

import fnmatch
import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count, takewhile

from howfar.io.sheet import Sheet, folded, require_column

_COUNTED = re.compile(r"(.*?)([0-9]{1,6})", re.DOTALL)
_VECTOR = re.compile(r"(?i)(^|[\W_])(emb(ed(ding)?s?)?|vec(tor)?|dim|latent)[\W_]?$")
_FEWEST_DIMENSIONS = 8


@lru_cache(maxsize=65_536)
def name_words(name: Hashable) -> list[str]:
    """The words of a name such as `pickup_lat`, `pickupLat` or `LAT2`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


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


def column_names(
    entries: Iterable[Hashable], sheets: Sequence[Sheet], option: str
) -> list[Hashable]:
    """The columns that an option lists. Each must be in at least one of the sheets.

    An entry is a name, a list such as A,B, a pattern such as Q*, or the name of a vector. An
    exact name comes first.
    """

    def is_exact(name: Hashable) -> bool:
        return any(sheet.find(name) is not None for sheet in sheets)

    names: list[Hashable] = []
    for entry in entries:
        is_single = is_exact(entry) or not isinstance(entry, str)
        for name in [entry] if is_single else map(str.strip, str(entry).split(",")):
            matches = [] if is_exact(name) else _standing_for(name, sheets, option)
            if not matches:
                require_column(sheets, name, option)
            names += matches or [name]
    return list(dict.fromkeys(names))


def _standing_for(pattern: Hashable, sheets: Sequence[Sheet], option: str) -> list[Hashable]:
    matches: list[Hashable] = []
    for sheet in sheets:
        matches += [
            name for name in sheet.columns if fnmatch.fnmatchcase(folded(name), folded(pattern))
        ]
        for stem, parts in vectors_among(sheet.columns).items():
            matches += parts if folded(stem) == folded(pattern) else []
        if option in ("exclude", "show"):
            matches += sheet.copies(pattern)
    return matches
