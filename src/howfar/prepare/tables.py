"""Datasets as the rows that a measure compares: their place, their other columns, or both."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.places import Sphere
from howfar.core.messages import HowfarError, Notes, Option
from howfar.data.columns import Column, Kind
from howfar.data.records import Records, at_constants
from howfar.io.dataset import TableDataset
from howfar.io.infer.places import joint_columns
from howfar.io.opening import read_query
from howfar.io.options import Names
from howfar.normalizers import methods
from howfar.normalizers.base import Normalizer
from howfar.normalizers.scaling import UnclippedScale
from howfar.prepare import defaults, describing
from howfar.prepare.columns import (
    by_name,
    column_named,
    have_shared_columns,
    named_by_options,
    narrowed_to,
    shared_columns,
    with_learned_weights,
    with_own_columns,
)
from howfar.prepare.defaults import Purpose
from howfar.prepare.places import DEGREES, is_about_place, place_table, places_by_values, places_of

_OF_PLACES = {"unit", "radius", "missing"}
_LENIENT = {"min_shared": 0, "missing": "skip"}


class Compared(NamedTuple):
    """A measure that is named, and for each side its dataset and the rows that are compared."""

    measure: Measure
    datasets: list[TableDataset]
    tables: list[Records]


def compared_rows(
    datasets: Sequence[TableDataset],
    measure: Measure,
    purpose: Purpose,
    notes: Notes,
    set_aside: Sequence[Hashable] = (),
    numbers_only: bool = False,
    for_numbers: str | None = None,
) -> Compared:
    """Choose the measure and the columns, and build the rows of each dataset.

    The last dataset is the model for the others, unless the measure has a table as its reference.
    The columns in `set_aside` have another part, such as a rule's, and are not compared.
    `for_numbers` is the default if all the columns are numbers, whatever their names.
    """
    count, is_chosen = len(datasets), not isinstance(measure, Unnamed)
    sides = _with_reference(datasets, measure)
    set_aside = [*set_aside, *column_named(measure, sides[-1])]
    sides = [_offering(side, measure, set_aside) for side in sides]
    places = places_of(sides, measure, purpose)
    if not places and not is_chosen and not measure.options.keys() - _OF_PLACES:
        places, measure, sides = places_by_values(sides, measure, purpose, notes, set_aside)
    if places and (measure.on_earth or is_about_place(sides, places, measure, purpose)):
        measure = defaults.with_default(measure, defaults.PLACES)
        sides = narrowed_to(sides, places, set_aside)
        tables = [place_table(side, side.features, sides[-1], places[-1], notes) for side in sides]
    elif places:
        measure, sides, tables = _with_place_as_a_term(sides, places, measure, notes, set_aside)
    else:
        measure, sides, tables = _by_columns(
            sides, measure, notes, set_aside, numbers_only, for_numbers
        )
    has_blanks = purpose is Purpose.GROUPS and any(table.has_gaps for table in tables)
    if has_blanks and "min_shared" in measure.accepted_options():  # no row is to be lost for those
        unset = {name: value for name, value in _LENIENT.items() if name not in measure.options}
        measure = registry.measure(measure, **unset)
    describing.of_rows(sides[:count], tables[:count], measure, is_chosen, notes)
    describing.of_the_rest(sides[:count], set_aside, notes)
    tables = _normalized(sides, tables, measure, notes)
    measure = with_learned_weights(measure, sides[-1], tables[-1], notes)
    if len(sides) > count:
        measure = registry.measure(measure, reference=tables[-1])
    return Compared(measure, sides[:count], tables[:count])


def _by_columns(
    datasets: list[TableDataset],
    measure: Measure,
    notes: Notes,
    set_aside: Sequence[Hashable],
    numbers_only: bool = False,
    for_numbers: str | None = None,
) -> Compared:
    is_unnamed = isinstance(measure, Unnamed)
    numbers_only = numbers_only if is_unnamed else measure.family != "records"
    names = shared_columns(datasets, numbers_only, notes)
    datasets = narrowed_to(datasets, names, set_aside)
    model = datasets[-1]
    nominal = tuple(model.sheet.found(measure.options.get("nominal", ())))
    if is_unnamed:
        default = defaults.for_rows(_table(model, model, nominal), measure.options, for_numbers)
        is_bare = default == defaults.TABLES and _are_bare(datasets, measure)
        measure = defaults.with_default(measure, defaults.VECTORS if is_bare else default)
    measure = with_own_columns(measure, model, names[-1])
    tables = [_table(side, model, nominal, measure.family != "records") for side in datasets]
    if constants := tables[-1].constants:
        tables = [
            side.cache.once(("quiet", id(table)), partial(at_constants, table, constants))
            for side, table in zip(datasets, tables, strict=True)
        ]
    return Compared(measure, datasets, tables)


def _are_bare(datasets: list[TableDataset], measure: Measure) -> bool:
    """Whether these are numbers with no names, or just two rows, which show no scales."""
    model, is_one_pair = datasets[-1], list(map(len, datasets)) == [1, 1]
    if (model.sheet.has_header and not is_one_pair) or defaults.asks_for_terms(measure.options):
        return False
    return _table(model, model, ()).is_numeric


def _with_place_as_a_term(
    datasets: list[TableDataset],
    places: list[Names],
    measure: Measure,
    notes: Notes,
    set_aside: Sequence[Hashable],
) -> Compared:
    """Compare the other columns, and then latitude and longitude, however those are spelled."""
    weights = measure.options.get("weights")
    measure = defaults.with_default(measure, defaults.TABLES)
    if isinstance(weights, list):
        weights = by_name(weights, datasets[-1])

    def is_of_place(name: Hashable) -> bool:
        column = datasets[-1].sheet.find(name)
        return column in places[-1] or (column is None and name in ("place", *DEGREES))

    of_place = {
        degrees: weight
        for name, weight in (weights or {}).items()
        if is_of_place(name)
        for degrees in DEGREES
    }
    if weights:
        of_others = {name: weight for name, weight in weights.items() if not is_of_place(name)}
        measure = registry.measure(measure, weights=of_others)
    others = [
        side.comparing([name for name in side.features if name not in place], [*set_aside, *place])
        for side, place in zip(datasets, places, strict=True)
    ]
    other_tables: Sequence[Records | None] = [None] * len(datasets)
    if have_shared_columns(others):
        aside = [*set_aside, *(name for place in places for name in place)]
        measure, others, other_tables = _by_columns(others, measure, notes, aside)
    joined, tables = [], []
    for dataset, other, table, place in zip(datasets, others, other_tables, places, strict=True):
        names = () if table is None else other.features
        joined.append(dataset.comparing([*names, *place], set_aside))
        degrees = place_table(joined[-1], place, datasets[-1], places[-1], notes)
        build = partial(_beside_place, joined[-1], table, degrees)
        tables.append(joined[-1].cache.once(("beside place", id(table), id(degrees)), build))
    if of_place:
        measure = registry.measure(measure, weights={**measure.options["weights"], **of_place})
    return Compared(measure, joined, tables)


def _beside_place(dataset: TableDataset, other_table: Records | None, place: Records) -> Records:
    degrees = Sphere.select(place)  # which checks them
    parts = [degrees] if other_table is None else [other_table, degrees]
    columns = [part.column(at) for part in parts for at in range(part.shape[1])]
    return dataset.table_of(columns, [name for part in parts for name in part.names or ()])


def tables_of(datasets: Sequence[TableDataset], notes: Notes) -> list[Records]:
    """The columns that all the datasets have, read as the last one reads them."""
    names = shared_columns(datasets, False, notes)
    narrowed = [side.comparing(columns) for side, columns in zip(datasets, names, strict=True)]
    return [_table(dataset, narrowed[-1], ()) for dataset in narrowed]


def _with_reference(datasets: Sequence[TableDataset], measure: Measure) -> list[TableDataset]:
    reference = measure.options.get("reference")
    if not isinstance(reference, TableDataset):
        return list(datasets)

    def following(dataset: TableDataset) -> TableDataset:
        key = "following", reference
        read = partial(read_query, dataset, dataset.title, reference)
        return cast(TableDataset, dataset.cache.once(key, read))

    return [*map(following, datasets), reference]


def _offering(
    dataset: TableDataset, measure: Measure, set_aside: Sequence[Hashable]
) -> TableDataset:
    aside = dataset.sheet.found(set_aside)
    added = [name for name in named_by_options(measure, dataset) if name not in dataset.features]
    if not aside and not added:
        return dataset
    offered = [name for name in (*dataset.features, *added) if name not in aside]
    return dataset.comparing(list(dict.fromkeys(offered)), aside)


def _table(
    dataset: TableDataset, model: TableDataset, nominal: Names, as_numbers: bool = False
) -> Records:
    """The dataset's features, under the names that the model has for them."""
    reader, names, headings = dataset.reader, dataset.features, model.features

    def column(name: Hashable, heading: Hashable) -> Column:
        is_query = dataset is not model
        if is_query and model.reader.is_stored_number(heading) and heading not in nominal:
            return reader.column(name)
        is_nominal = heading in nominal and model.reader.kind(heading) is not Kind.TEXT
        cells = (model.reader.categories if is_nominal else model.reader.column)(heading)
        if is_query:
            cells = reader.like(name, model.reader, cells)
        is_rank = as_numbers and cells.kind is Kind.ORDERED  # a place in an order is a number
        return Column.from_array(name, cells.numbers()) if is_rank else cells

    def build() -> Records:
        if not dataset.options.columns:
            dataset.sheet.require_unrepeated(names)
        kinds = dict(zip(names, map(model.reader.kind, headings), strict=True))
        may_be_array = not nominal and set(kinds.values()) == {Kind.NUMBER}
        if may_be_array and (stored := dataset.stored_numbers(names, headings)) is not None:
            return stored
        reader.read_ahead([name for name in names if kinds[name] is not Kind.TEXT])
        return dataset.table_of(list(map(column, names, headings)), headings)

    has_order = any(spec.kind is Kind.ORDERED for spec in model.reader.formats.values())
    key = "table", None if dataset is model else model, nominal, as_numbers and has_order
    return dataset.cache.once(key, build)


def normalizer_for(method: str, measure: Measure) -> Normalizer:
    if measure.on_earth:
        raise HowfarError(
            f"{measure.name} needs degrees as they are; to normalize, pick another measure"
        )
    if method.casefold() == "match":
        raise HowfarError(f"match needs a {Option('target')}; normalize the table first")
    return UnclippedScale() if method.casefold() == "linear" else methods.normalizer(method)


def _normalized(
    datasets: Sequence[TableDataset], tables: list[Records], measure: Measure, notes: Notes
) -> list[Records]:
    """The tables under a normalizer that is fitted on the last, if one is asked for."""
    searched, model = datasets[-1], tables[-1]
    method = next(filter(None, (dataset.options.normalize for dataset in datasets[::-1])), None)
    if method is None:
        return tables
    normalizer = normalizer_for(method, measure)
    if measure.by_terms:
        if not (plain := _plain_numbers(model)):
            return tables
        normalizer.set_params(columns=None if len(plain) == model.shape[1] else plain)
    fitted = searched.cache.once(("fitted", method, id(model)), lambda: normalizer.fit(model))
    notes.add(f"normalized by {fitted!r}, fitted on {searched.title}")

    def transformed(dataset: TableDataset, table: Records) -> Records:
        key = "normalized", id(table), fitted
        return dataset.cache.once(
            key, lambda: replace(fitted.transform(table), labels=table.labels)
        )

    return list(map(transformed, datasets, tables))


def _plain_numbers(table: Records) -> list[Hashable]:
    """The columns of numbers that are no part of a place or an embedding."""
    names = table.names or ()
    taken = {name for joint in joint_columns(tuple(names)) for name in joint.members}
    numbers = [name for at, name in enumerate(names) if table.column(at).kind is Kind.NUMBER]
    return [name for name in numbers if name not in taken]
