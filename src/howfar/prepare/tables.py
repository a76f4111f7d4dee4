"""Datasets as the rows that a measure compares."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.catalogue.places import Sphere
from howfar.core.messages import HowfarError, Notes, Option
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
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
    shared_columns,
    with_learned_weights,
    with_own_columns,
)
from howfar.prepare.defaults import Purpose
from howfar.prepare.places import Surface, axes_of, places_in, surface_of

_OF_PLACES = {"unit", "radius", "missing"}
_LENIENT = {"min_shared": 0, "missing": "skip"}
_DEGREES = ("latitude", "longitude")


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
) -> Compared:
    """The last dataset leads, unless the measure has a table as its reference.

    The columns in `set_aside` have another part, such as a rule's, and are not compared.
    """
    count, is_chosen = len(datasets), not isinstance(measure, Unnamed)
    everyone = _with_reference(datasets, measure)
    set_aside = [*set_aside, *column_named(measure, everyone[-1])]
    everyone = [_offering(one, measure, set_aside) for one in everyone]
    places = _places(everyone, measure, purpose)
    if not places and not is_chosen and not measure.options.keys() - _OF_PLACES:
        places, measure, everyone = _by_their_values(everyone, measure, purpose, notes, set_aside)
    if places and (measure.on_earth or _is_about_place(everyone, places, measure, purpose)):
        measure = defaults.with_default(measure, defaults.PLACES)
        everyone = [
            one.comparing(own, set_aside) for one, own in zip(everyone, places, strict=True)
        ]
        tables = list(map(_place_table, everyone))
    elif places:
        measure, everyone, tables = _with_place_as_a_term(
            everyone, places, measure, notes, set_aside
        )
    else:
        measure, everyone, tables = _by_columns(everyone, measure, notes, set_aside, numbers_only)
    has_blanks = purpose is Purpose.GROUPS and any(table.has_gaps for table in tables)
    if has_blanks and "min_shared" in measure.accepted_options():  # no row is to be lost for those
        unset = {name: one for name, one in _LENIENT.items() if name not in measure.options}
        measure = registry.measure(measure, **unset)
    describing.of_rows(everyone[:count], tables[:count], measure, is_chosen, notes)
    tables = _normalized(everyone, tables, measure, notes)
    measure = with_learned_weights(measure, everyone[-1], tables[-1], notes)
    if len(everyone) > count:
        measure = registry.measure(measure, reference=tables[-1])
    return Compared(measure, everyone[:count], tables[:count])


def _by_columns(
    datasets: list[TableDataset],
    measure: Measure,
    notes: Notes,
    set_aside: Sequence[Hashable],
    numbers_only: bool,
) -> Compared:
    is_unnamed = isinstance(measure, Unnamed)
    numbers_only = numbers_only if is_unnamed else measure.family != "records"
    names = shared_columns(datasets, numbers_only, notes)
    datasets = [one.comparing(own, set_aside) for one, own in zip(datasets, names, strict=True)]
    lead = datasets[-1]
    nominal = tuple(lead.sheet.found(measure.options.get("nominal", ())))
    if is_unnamed:
        default = defaults.for_rows(_table(lead, lead, nominal), measure.options)
        is_space = numbers_only or (default == defaults.TABLES and _are_bare(datasets, measure))
        measure = defaults.with_default(measure, defaults.VECTORS if is_space else default)
    measure = with_own_columns(measure, lead, names[-1])
    tables = [_table(one, lead, nominal, measure.family != "records") for one in datasets]
    return Compared(measure, datasets, tables)


def _are_bare(datasets: list[TableDataset], measure: Measure) -> bool:
    """Whether these are numbers with no names, or just two rows, which show no scales."""
    lead, is_one_pair = datasets[-1], list(map(len, datasets)) == [1, 1]
    if (lead.sheet.has_header and not is_one_pair) or defaults.asks_for_terms(measure.options):
        return False
    return _table(lead, lead, ()).is_numeric


def _with_place_as_a_term(
    datasets: list[TableDataset],
    places: list[Names],
    measure: Measure,
    notes: Notes,
    set_aside: Sequence[Hashable],
) -> Compared:
    """The other columns, and then latitude and longitude, however each dataset spells those."""
    measure, weights = (
        defaults.with_default(measure, defaults.TABLES),
        measure.options.get("weights"),
    )
    if isinstance(weights, list):
        weights = by_name(weights, datasets[-1])

    def is_of_place(name: Hashable) -> bool:
        found = datasets[-1].sheet.find(name)
        return found in places[-1] or (found is None and name in ("place", *_DEGREES))

    of_place = {
        degrees: weight
        for name, weight in (weights or {}).items()
        if is_of_place(name)
        for degrees in _DEGREES
    }
    if weights:
        of_others = {name: weight for name, weight in weights.items() if not is_of_place(name)}
        measure = registry.measure(measure, weights=of_others)
    others = [
        one.comparing([name for name in one.features if name not in own], [*set_aside, *own])
        for one, own in zip(datasets, places, strict=True)
    ]
    rests: Sequence[Records | None] = [None] * len(datasets)
    if have_shared_columns(others):
        aside = [*set_aside, *(name for own in places for name in own)]
        measure, others, rests = _by_columns(others, measure, notes, aside, False)
    joined, tables = [], []
    for dataset, other, rest, own in zip(datasets, others, rests, places, strict=True):
        names = () if rest is None else other.features
        joined.append(dataset.comparing([*names, *own], set_aside))
        build = partial(_beside_place, joined[-1], rest, own)
        tables.append(joined[-1].cache.once(("beside place", id(rest)), build))
    if of_place:
        measure = registry.measure(measure, weights={**measure.options["weights"], **of_place})
    return Compared(measure, joined, tables)


def _beside_place(dataset: TableDataset, rest: Records | None, place: Names) -> Records:
    degrees = Sphere.select(dataset.table_of(dataset.degrees(place), _DEGREES))  # which checks them
    parts = [degrees] if rest is None else [rest, degrees]
    columns = [part.column(at) for part in parts for at in range(part.shape[1])]
    return dataset.table_of(columns, [name for part in parts for name in part.names or ()])


def tables_of(datasets: Sequence[TableDataset], notes: Notes) -> list[Records]:
    """The columns that all the datasets have, read as the last one reads them."""
    names = shared_columns(datasets, False, notes)
    narrowed = [dataset.comparing(own) for dataset, own in zip(datasets, names, strict=True)]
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
    added = [n for n in named_by_options(measure, dataset) if n not in dataset.features]
    if not aside and not added:
        return dataset
    offered = [name for name in (*dataset.features, *added) if name not in aside]
    return dataset.comparing(list(dict.fromkeys(offered)), aside)


def _places(
    datasets: Sequence[TableDataset], measure: Measure, purpose: Purpose
) -> list[Names] | None:
    """Each dataset's place, if the measure may have a use for one."""
    is_unnamed = isinstance(measure, Unnamed) and not measure.options.keys() & defaults.OF_GOWER
    if measure.on_earth or (is_unnamed and purpose is not Purpose.GROUPS):
        return places_in(datasets, measure)
    if is_unnamed or measure.by_terms:
        with suppress(HowfarError):  # of several places, each is a term of its own
            return places_in(datasets, measure)
    return None


def _by_their_values(
    datasets: list[TableDataset],
    measure: Measure,
    purpose: Purpose,
    notes: Notes,
    set_aside: Sequence[Hashable],
) -> tuple[list[Names] | None, Measure, list[TableDataset]]:
    """Columns such as X and Y are a place, or on a map's grid, all that is compared."""
    if measure.options.keys() & {"unit", "radius"} and all(map(axes_of, datasets)):
        return places_in(datasets, registry.measure(defaults.PLACES)), measure, datasets
    found = None if purpose is Purpose.GROUPS else surface_of(datasets)
    if found is None:
        return None, measure, datasets
    surface, axes = found
    y, x = axes[-1]
    if surface is Surface.EARTH:
        notes.add(f"took {y!r} and {x!r} for latitude and longitude, to judge by their values")
        return axes, measure, datasets
    notes.add(f"{x!r} and {y!r} are a map's grid, so distances and limits are in its unit")
    narrowed = [one.comparing(own, set_aside) for one, own in zip(datasets, axes, strict=True)]
    return None, defaults.with_default(measure, defaults.VECTORS), narrowed


def _is_about_place(
    datasets: Sequence[TableDataset], places: list[Names], measure: Measure, purpose: Purpose
) -> bool:
    if not isinstance(measure, Unnamed) or defaults.asks_for_terms(measure.options):
        return False
    with_more = [
        dataset
        for dataset, place in zip(datasets, places, strict=True)
        if len(dataset.features) > len(place)
    ]
    if purpose is Purpose.GROUPS and "unit" not in measure.options:
        return not have_shared_columns(datasets, places[-1])
    return not any(dataset.options.columns for dataset in with_more)


def _place_table(dataset: TableDataset) -> Records:
    def build() -> Records:
        names = dataset.features
        stored = dataset.stored_numbers(names, _DEGREES) if len(names) == 2 else None
        return dataset.table_of(dataset.degrees(names), _DEGREES) if stored is None else stored

    return dataset.cache.once("place table", build)


def _table(
    dataset: TableDataset, lead: TableDataset, nominal: Names, as_numbers: bool = False
) -> Records:
    """The dataset's features, under the names that the lead has for them."""
    reader, names, headings = dataset.reader, dataset.features, lead.features

    def column(name: Hashable, heading: Hashable) -> Column:
        if dataset is not lead and lead.reader.is_stored_number(heading) and heading not in nominal:
            return reader.column(name)
        is_nominal = heading in nominal and lead.reader.kind(heading) is not Kind.TEXT
        found = (lead.reader.categories if is_nominal else lead.reader.column)(heading)
        if dataset is not lead:
            found = reader.like(name, lead.reader, found)
        is_rank = as_numbers and found.kind is Kind.ORDERED  # a place in an order is a number
        return Column.from_array(name, found.numbers()) if is_rank else found

    def build() -> Records:
        if not dataset.options.columns:
            dataset.sheet.require_unrepeated(names)
        kinds = dict(zip(names, map(lead.reader.kind, headings), strict=True))
        may_be_array = not nominal and set(kinds.values()) == {Kind.NUMBER}
        if may_be_array and (stored := dataset.stored_numbers(names, headings)) is not None:
            return stored
        reader.read_ahead([name for name in names if kinds[name] is not Kind.TEXT])
        return dataset.table_of(list(map(column, names, headings)), headings)

    has_order = any(one.kind is Kind.ORDERED for one in lead.reader.formats.values())
    key = "table", None if dataset is lead else lead, nominal, as_numbers and has_order
    return dataset.cache.once(key, build)


def normalizer_for(method: str, measure: Measure) -> Normalizer:
    if measure.on_earth:
        raise HowfarError(
            f"{measure.name} needs degrees as they are; to normalize, pick another measure"
        )
    if method.casefold() == "match":
        raise HowfarError("match needs a ", Option("target"), "; normalize the table first")
    return UnclippedScale() if method.casefold() == "linear" else methods.normalizer(method)


def _normalized(
    datasets: Sequence[TableDataset], tables: list[Records], measure: Measure, notes: Notes
) -> list[Records]:
    """By a normalizer that is fitted on the lead."""
    lead, model = datasets[-1], tables[-1]
    method = next(filter(None, (dataset.options.normalize for dataset in datasets[::-1])), None)
    if method is None:
        return tables
    normalizer = normalizer_for(method, measure)
    if measure.by_terms:
        if not (plain := _plain_numbers(model)):
            return tables
        normalizer.set_params(columns=None if len(plain) == model.shape[1] else plain)
    fitted = lead.cache.once(("fitted", method, id(model)), lambda: normalizer.fit(model))
    notes.add(f"normalized by {fitted!r}, fitted on {lead.title}")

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
