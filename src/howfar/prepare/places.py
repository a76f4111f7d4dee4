"""Columns such as X and Y, which may be degrees on the earth, a plane, or no place at all."""

from collections.abc import Hashable, Sequence
from enum import Enum, auto
from functools import partial
from itertools import pairwise

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option
from howfar.data.columns import Kind
from howfar.io.dataset import TableDataset
from howfar.io.infer.places import axes_named
from howfar.io.names import name_words
from howfar.io.options import Names

_OF_AN_AXIS = {
    *("x", "y", "point", "coord", "coordinate", "coordinates", "centroid", "geo", "wgs"),
    *("easting", "northing", "xcoord", "ycoord", "xcoordinate", "ycoordinate", "pointx", "pointy"),
}
_OF_AN_ADDRESS = {
    *("address", "addr", "street", "city", "town", "county", "state", "country", "zip"),
    *("zipcode", "postcode", "postal", "fips", "geoid", "objectid", "fid"),
}
_SAMPLED_ROWS, _LEAST_ON_A_GRID = 5000, 10_000
_OPEN_SEA = 12  # degrees around (0, 0), where few files have places


class Surface(Enum):
    """What two columns are coordinates on."""

    EARTH = auto()
    PLANE = auto()


def surface_of(datasets: Sequence[TableDataset]) -> tuple[Surface, list[Names]] | None:
    """The surface that the values suggest, and each dataset's y and x. Raises if in doubt."""
    axes = [dataset.cache.once("axes", partial(axes_of, dataset)) for dataset in datasets]
    searched = datasets[-1]
    if not all(axes):
        _require_no_unnamed_place(searched)
        return None
    y, x = np.hstack(list(map(_sample, datasets, axes)))
    has_more = len(searched.features) > 2
    if len(y) and min(np.median(np.abs(y)), np.median(np.abs(x))) >= _LEAST_ON_A_GRID:
        return (Surface.PLANE, axes) if has_more and not searched.options.columns else None
    words = {word for side in datasets for name in side.sheet.columns for word in name_words(name)}
    has_addresses = bool(words & _OF_AN_ADDRESS)
    if not _could_be_degrees(y, x) or not (has_addresses or _lie_as_places_do(y, x)):
        return None
    if has_addresses and _lie_as_places_do(y, x):
        return Surface.EARTH, axes
    raise _unsettled(searched, axes[-1][::-1])


def axes_of(dataset: TableDataset) -> Names:
    """The columns that are named like y and x, if there are just two."""
    names = list(filter(_is_named_like_axis, dataset.features))
    has_depth = any(name_words(name) == ["z"] for name in dataset.features)
    if has_depth or sorted(axes_named(name, True) for name in names) != [(0,), (1,)]:
        return ()
    are_numbers = all(dataset.reader.kind(name) is Kind.NUMBER for name in names)
    return tuple(sorted(names, key=lambda name: axes_named(name, True))) if are_numbers else ()


def _is_named_like_axis(name: Hashable) -> bool:
    words = {word for word in name_words(name) if not word.isdigit()}
    return bool(axes_named(name, True)) and words <= _OF_AN_AXIS


def _sample(dataset: TableDataset, names: Sequence[Hashable]) -> Floats:
    """Some coordinates, by column and row, without the rows that have no place."""

    def take() -> Floats:
        rows = slice(None, None, 1 + len(dataset.sheet) // _SAMPLED_ROWS)
        values = np.array([dataset.reader.column(name).numbers(rows) for name in names])
        return values[:, np.isfinite(values).all(axis=0) & values.any(axis=0)]

    return dataset.cache.once(("coordinates", *names), take)


def _could_be_degrees(y: Floats, x: Floats) -> bool:
    """Whether the values are in range, with the three decimals that find a street or two."""
    both = np.append(y, x)
    is_precise = len(both) > 0 and np.mean(np.abs(both - both.round(2)) > 1e-6) > 0.5
    return bool(is_precise and np.abs(y).max() <= 90 and np.abs(x).max() <= 180)


def _lie_as_places_do(y: Floats, x: Floats) -> bool:
    """Whether the points avoid the origin or span the globe. Those of a plane lie around it."""
    nearest, middle = np.quantile(np.hypot(y, x), [0.02, 0.5])
    spans_the_globe = min(x.max(), -x.min()) > 110 and np.median(y) > 10
    return bool(spans_the_globe or (middle > _OPEN_SEA and nearest > middle / 2))


def _require_no_unnamed_place(dataset: TableDataset) -> None:
    names, kind = dataset.features, dataset.reader.kind
    if dataset.sheet.has_header or dataset.sheet.lines is None or len(names) > 30:
        return
    if all(kind(name) is Kind.NUMBER for name in dataset.sheet.columns):
        return  # a bare array
    for neighbors in pairwise(names):
        if all(kind(name) is Kind.NUMBER for name in neighbors):
            first, second = _sample(dataset, neighbors)
            if _could_be_degrees(first, second) and _lie_as_places_do(first, second):
                raise _unsettled(dataset, neighbors)


def _unsettled(dataset: TableDataset, names: Sequence[Hashable]) -> HowfarError:
    return HowfarError(
        f"{names[0]!r} and {names[1]!r} of {dataset.title} may be degrees on the earth, or not; "
        "give ",
        Option("measure", "great_circle"),
        " if so, or else ",
        Option("measure", "euclidean"),
        " for a plane, with the two in ",
        Option("columns"),
        ", or ",
        Option("measure", "balanced"),
        " for a table",
    )


def places_in(datasets: Sequence[TableDataset], measure: Measure) -> list[Names] | None:
    """Each dataset's columns of coordinates, if they all have a place."""
    places = [dataset.place(expected=measure.on_earth) for dataset in datasets]
    if not measure.on_earth and any(places):  # one side's place makes the other's X and Y one too
        places = [
            place or _likely_place(side) for place, side in zip(places, datasets, strict=True)
        ]
    for dataset, place in zip(datasets, places, strict=True):
        if place is None and measure.on_earth:
            raise HowfarError(
                f"{measure.name} needs latitude and longitude, and no columns of {dataset.title} "
                "are named so; give them, in that order, with ",
                Option("columns"),
            )
    return [place for place in places if place] if all(places) else None


def _likely_place(dataset: TableDataset) -> Names | None:
    names = dataset.features
    are_just_two = len(names) == 2 and not all(axes_named(name, True) for name in names)
    return None if are_just_two and dataset.sheet.has_header else dataset.place(expected=True)
