"""What a column's name, and little else, says of its part in a table."""

import re
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count, takewhile

from howfar.core.arrays import sorted_unique
from howfar.data.columns import Column, Kind

_COUNTED = re.compile(r"(.*?)([0-9]{1,6})", re.DOTALL)
_VECTOR = re.compile(r"(?i)(^|[\W_])(emb(ed(ding)?s?)?|vec(tor)?|dim|latent)[\W_]?$")
_AXIS = re.compile(
    r"(^|[\W_])(pc[ao]?|pcoa|umap|t-?sne|n?mds|axis|coord|comp(onent)?|dim(ension)?|pixel|latent"
    r"|emb(ed(ding)?s?)?|vec(tor)?)[\W_]?$"
)
_FEWEST_DIMENSIONS = 8
# Row names as R and pandas save them, and ids written as one word, as "paid" and "valid" are not.
_ID = re.compile(
    r"row ?names?|unnamed \d+|index level \d+|(uu|gu|user|customer|client|student|patient|object"
    r"|employee|person|passenger|member|account|order|product|item|sample|record|case|row|doc)id"
)
_NUMBERING = re.compile(r"(^| )(no|nr|num|number|code|index|idx|row|serial|obs)$")
_NEARLY_ALL, _FEWEST_TO_TELL = 0.9, 10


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
    """Whether columns of numbers with these names are the axes of one space, in one unit.

    A counter alone, as in V1 or Q1, says nothing of that.
    """
    if len(names) == 1 or not any(isinstance(name, str) for name in names):
        return True
    spelled = [str(name).strip().casefold() for name in names]
    prefixes = {counter and counter[1] for counter in map(_COUNTED.fullmatch, spelled)}
    if len(prefixes) > 1 or (prefix := prefixes.pop()) is None:
        return set(spelled) <= set("xyz")
    is_unnamed = not prefix or spelled[0] in ("column_0", "f0")  # as Polars and NumPy name them
    return is_unnamed or bool(_AXIS.search(prefix) or vectors_among(names))


@lru_cache(maxsize=65_536)
def is_named_like_id(name: Hashable) -> bool:
    words = name_words(name)
    spaced = " ".join(words)
    return not str(name).strip() or "id" in words[:1] + words[-1:] or bool(_ID.fullmatch(spaced))


@lru_cache(maxsize=65_536)
def is_named_like_numbering(name: Hashable) -> bool:
    """Whether the name is like "Seat No".

    Only the values tell that from a count, such as "page number".
    """
    return "#" in str(name) or bool(_NUMBERING.search(" ".join(name_words(name))))


def _distinct_share(column: Column) -> float:
    present = column.values[~column.missing]
    return len(sorted_unique(present)) / max(1, len(present))


def numbers_the_rows(column: Column) -> bool:
    """Whether it has another whole number for each of enough rows."""
    is_whole = column.kind is Kind.NUMBER and not (column.values[~column.missing] % 1).any()
    return is_whole and (~column.missing).sum() >= _FEWEST_TO_TELL and _distinct_share(column) == 1


def may_be_id(column: Column) -> bool:
    """Whether this is nearly unique text, or unique numbers under a name like "Seat No"."""
    present = int((~column.missing).sum())
    if present <= 2:
        return False
    if column.kind is Kind.TEXT:
        has_enough = len(column.categories) > _NEARLY_ALL * present
        return has_enough and _distinct_share(column) > _NEARLY_ALL
    return is_named_like_numbering(column.name) and _distinct_share(column) == 1


def names_rows(column: Column, is_label: bool = False) -> bool:
    """Whether the column names the rows. A ward_id or a label with a few values is a category."""
    is_meant_to = is_label or is_named_like_id(column.name)
    return may_be_id(column) or (is_meant_to and _distinct_share(column) > 0.5)
