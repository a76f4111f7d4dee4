"""Finds the place of each table, and decides whether a comparison is about it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.core import resources
from howfar.core.arrays import Flags, Floats
from howfar.core.messages import HowfarError, Notes, Option, counted
from howfar.data.columns import Kind
from howfar.data.records import Records
from howfar.io.dataset import TableDataset
from howfar.io.infer.places import (
    are_on_a_grid,
    axes_among,
    axes_named,
    is_far_from_zero,
    signs_of_degrees,
)
from howfar.io.options import Names
from howfar.prepare import defaults
from howfar.prepare.columns import have_shared_columns, narrowed_to
from howfar.prepare.defaults import Purpose

DEGREES = ("latitude", "longitude")
_SAMPLED_ROWS = 5000


def places_of(
    datasets: Sequence[TableDataset], measure: Measure, purpose: Purpose
) -> list[Names] | None:
    """Each dataset's place, if the measure may have a use for one."""
    is_unnamed = isinstance(measure, Unnamed) and not measure.options.keys() & defaults.OF_GOWER
    if measure.on_earth or (is_unnamed and purpose is not Purpose.GROUPS):
        return _places_in(datasets, measure)
    if is_unnamed or measure.by_terms:
        with suppress(HowfarError):  # of several places, each is a term of its own
            return _places_in(datasets, measure)
    return None


def _places_in(datasets: Sequence[TableDataset], measure: Measure) -> list[Names] | None:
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
                f"are named so; give them, in that order, with {Option('columns')}"
            )
    return [place for place in places if place] if all(places) else None


def _likely_place(dataset: TableDataset) -> Names | None:
    names = dataset.features
    are_just_two = len(names) == 2 and not all(axes_named(name, True) for name in names)
    return None if are_just_two and dataset.sheet.has_header else dataset.place(expected=True)


def places_by_values(
    datasets: list[TableDataset],
    measure: Measure,
    purpose: Purpose,
    notes: Notes,
    set_aside: Sequence[Hashable],
) -> tuple[list[Names] | None, Measure, list[TableDataset]]:
    """The places, measure and datasets, as the values of columns such as X and Y suggest.

    Those are a place, or on a map's grid, all that is compared. Raises if they leave it in doubt.
    """
    axes = [dataset.cache.once("axes", partial(_axes_of, dataset)) for dataset in datasets]
    searched, unchanged = datasets[-1], (None, measure, datasets)
    if all(axes) and measure.options.keys() & {"unit", "radius"}:
        return _places_in(datasets, registry.measure(defaults.PLACES)), measure, datasets
    if purpose is Purpose.GROUPS:
        return unchanged
    if not all(axes):
        _require_no_unnamed_place(searched)
        return unchanged
    y, x = axes[-1]
    ys, xs = np.hstack(list(map(_sample, datasets, axes)))
    if are_on_a_grid(ys, xs) and len(searched.features) > 2 and not searched.options.columns:
        notes.add(f"{x!r} and {y!r} are a map's grid, so distances and limits are in its unit")
        measure = defaults.with_default(measure, defaults.VECTORS)
        return None, measure, narrowed_to(datasets, axes, set_aside)
    signs = signs_of_degrees(ys, xs, (name for side in datasets for name in side.sheet.columns))
    if not signs:
        return unchanged
    if signs == 1:
        raise _unsettled(searched, (x, y))
    notes.add(f"took {y!r} and {x!r} for latitude and longitude, to judge by their values")
    return axes, measure, datasets


def _axes_of(dataset: TableDataset) -> Names:
    axes = axes_among(dataset.features)
    return axes if all(dataset.reader.kind(name) is Kind.NUMBER for name in axes) else ()


def _sample(dataset: TableDataset, names: Sequence[Hashable]) -> Floats:
    """Some coordinates, by column and row, without the rows that have no place."""

    def take() -> Floats:
        rows = slice(None, None, 1 + len(dataset.sheet) // _SAMPLED_ROWS)
        values = np.array([dataset.reader.column(name).numbers(rows) for name in names])
        return values[:, np.isfinite(values).all(axis=0) & values.any(axis=0)]

    return dataset.cache.once(("coordinates", *names), take)


def _require_no_unnamed_place(dataset: TableDataset) -> None:
    names, kind = dataset.features, dataset.reader.kind
    if dataset.sheet.has_header or dataset.sheet.lines is None or len(names) > 30:
        return
    if all(kind(name) is Kind.NUMBER for name in dataset.sheet.columns):
        return  # a bare array
    for neighbors in pairwise(names):
        if all(kind(name) is Kind.NUMBER for name in neighbors):
            first, second = _sample(dataset, neighbors)
            if signs_of_degrees(first, second, ()):
                raise _unsettled(dataset, neighbors)


def _unsettled(dataset: TableDataset, names: Sequence[Hashable]) -> HowfarError:
    return HowfarError(
        f"{names[0]!r} and {names[1]!r} of {dataset.title} may be degrees on the earth, or not; "
        f"give {Option('measure', 'great_circle')} if so, or else {Option('measure', 'euclidean')} "
        f"for a plane, with the two in {Option('columns')}, or {Option('measure', 'balanced')} for "
        "a table"
    )


def is_about_place(
    datasets: Sequence[TableDataset], places: list[Names], measure: Measure, purpose: Purpose
) -> bool:
    if not isinstance(measure, Unnamed) or defaults.asks_for_terms(measure.options):
        return False
    if purpose is Purpose.GROUPS and "unit" not in measure.options:
        return not have_shared_columns(datasets, places[-1])
    return not any(
        dataset.options.columns and len(dataset.features) > len(place)
        for dataset, place in zip(datasets, places, strict=True)
    )


def place_table(
    dataset: TableDataset, place: Names, searched: TableDataset, its_place: Names, notes: Notes
) -> Records:
    """Latitude and longitude. Beside the side searched, 0, 0 may stand for unknown."""
    table, is_zero = _degrees(dataset, place)
    if not is_zero.any() or not dataset.sheet.has_header or "0" in dataset.options.not_na:
        return table
    others, are_zero = _degrees(searched, its_place)
    if not searched.cache.once(
        "zero is far", lambda: is_far_from_zero(others.numbers(np.flatnonzero(~are_zero)))
    ):
        return table
    notes.add(
        f"took 0, 0 for unknown in {counted(int(is_zero.sum()), 'row')} of {dataset.title}; "
        f"{Option('not_na', 0)} keeps it as a place"
    )

    def without_zeros() -> Records:
        columns = [
            replace(axis, missing=axis.missing | is_zero) for axis in map(table.column, (0, 1))
        ]
        return dataset.table_of(columns, DEGREES)

    return dataset.cache.once(("located", place), without_zeros)


def _degrees(dataset: TableDataset, place: Names) -> tuple[Records, Flags]:
    """Latitude and longitude as they were read, and which rows have 0 for both."""

    def build() -> tuple[Records, Flags]:
        stored = dataset.stored_numbers(place, DEGREES) if len(place) == 2 else None
        table = dataset.table_of(dataset.degrees(place), DEGREES) if stored is None else stored
        blocks = resources.spans(0, len(table) if table.is_numeric else 0, 1_000_000)
        are_zero = [(table.numbers(rows) == 0).all(axis=1) for rows in blocks]
        return table, np.concatenate([np.zeros(0, bool), *are_zero])

    return dataset.cache.once(("degrees", place), build)
