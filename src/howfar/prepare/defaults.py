"""What is used where the user names nothing. The library and the command both go by this file."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
from howfar.data.runs import Runs
from howfar.io.infer.places import find_coordinates
from howfar.io.names import are_one_space
from howfar.io.options import ReadOptions
from howfar.io.point_sets import Clustering, PointSet
from howfar.text.documents import Documents

MEMBERS, SETS, CLUSTERINGS = "jaccard", "similarity_distance", "cdistance"
TABLES, PLACES, VECTORS = "balanced", "great_circle", "euclidean"
OF_GOWER = {"ranges", "asymmetric", "present"}
"""The options that ask for `gower`."""
SHINGLES = {"word": 3, "char": 5, "code": 5}
"""How many tokens in a row tell a copy from a text on the same subject."""


class Purpose(Enum):
    """What a verb or a job wants to know."""

    NEIGHBORS = auto()
    """What lies close. Of a table with a place, that is the place."""
    PARTNERS = auto()
    """What lies close, where texts are records of one thing that differ in spelling."""
    GROUPS = auto()
    """How rows differ over all their columns."""
    PAIR = auto()
    """How far apart two single items are, such as two records or two point sets."""
    SAMPLES = auto()
    """Whether two tables are from one population. They become one collection of two sets."""
    SCREENING = auto()
    """Which columns tell groups apart. Two tables become one, with a group for each."""
    LINKING = auto()
    """Which rows are the same thing."""
    COPYING = auto()
    """Which answer sheets, essays or programs are too alike."""
    SEARCH = auto()
    """Which documents fit some queries."""


def with_default(measure: Measure, default: str | Measure) -> Measure:
    """The measure, or if it is unnamed, the default with its options."""
    return registry.measure(default, **measure.options) if isinstance(measure, Unnamed) else measure


def for_rows(rows: Records, options: Mapping[str, Any], for_numbers: str | None = None) -> str:
    """The measure for rows that are not just a place, which is to get these options."""
    if options.keys() & OF_GOWER:
        return "gower"
    is_one_space = rows.is_numeric and (
        for_numbers == VECTORS or rows.names is None or are_one_space(rows.names)
    )
    return VECTORS if is_one_space and not asks_for_terms(options) else TABLES


def between_numbers(measure: Any, options: ReadOptions) -> str | None:
    """The ground of a measure between sets, for columns of numbers, where that is not as for rows.

    A cost is in the data's units. A ratio has none, so no column's unit may decide it.
    """
    is_normalized = options.normalize or options.normalize_each
    return VECTORS if is_normalized or not measure.relative else None


def asks_for_terms(options: Mapping[str, Any]) -> bool:
    return bool(options.keys() & {"outcome", "scales", "nominal"})


def for_points(points: Records) -> str:
    """The ground measure for the points of some sets. Numbers are the axes of their space."""
    if points.names and len(points.names) == 2 and find_coordinates(points.names, points.title):
        return PLACES
    return VECTORS if points.is_numeric or points.names is None else TABLES


def is_nominal(column: Column) -> bool:
    if column.kind is Kind.NUMBER:
        return bool(np.isin(column.values[~column.missing], (0, 1)).all())
    return column.kind in (Kind.TEXT, Kind.BOOLEAN)


def for_documents(options: Mapping[str, Any]) -> str:
    """The measure for documents with these options."""
    has_weights = options.get("weighting") in ("unit", "tfidf") or options.get("model") is not None
    return "cosine" if has_weights else "jaccard"


def for_texts(
    options: Mapping[str, Any], measure: Measure, are_records: bool
) -> tuple[Measure, dict[str, Any]]:
    """The measure for texts, and the terms to use where the `options` do not say."""
    token = options.get("token", "word")
    if isinstance(measure, Unnamed) and are_records and token != "code":
        # Short runs of letters forgive a difference in spelling.
        token = options.get("token", "word" if "stem" in options else "char")
        terms = {"token": token, "ngram": 3 if token == "char" else 1, "weighting": "tfidf"}
        return with_default(measure, "cosine"), terms
    finds_copies = isinstance(measure, Unnamed) and "weighting" not in options
    ngram = SHINGLES.get(token, 1) if finds_copies or token == "code" else 1
    return with_default(measure, for_documents(options)), {"ngram": ngram}


def _first(side: Any) -> Any:
    """A collection's first item, if it is a plain list or dict."""
    items = (
        side.values() if isinstance(side, dict) else side if isinstance(side, list | tuple) else ()
    )
    return next(iter(items), None)


def for_plain_items(sides: list[Any]) -> str:
    """The measure for collections that are no tables."""
    for side in reversed(sides):
        if isinstance(side, Documents):
            return for_documents(side.options)
        if isinstance(_first(side), Clustering) or isinstance(getattr(side, "members", None), Runs):
            return CLUSTERINGS
        if isinstance(_first(side), PointSet) or isinstance(side, Runs):
            return SETS
        if isinstance(_first(side), set | frozenset) or getattr(side, "are_sets", False):
            return MEMBERS
    return VECTORS
