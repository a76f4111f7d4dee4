"""Datasets as the rows that a measure compares."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.compare import choosing, defaults, describing
from howfar.compare.defaults import Purpose
from howfar.errors import HowfarError, Option
from howfar.items.columns import Column, Kind
from howfar.items.records import Records
from howfar.normalizers import methods
from howfar.normalizers.base import Normalizer
from howfar.reader.dataset import Dataset
from howfar.reader.opening import read_query
from howfar.reader.options import Names
from howfar.runtime.notes import Notes

_DEGREES = ("latitude", "longitude")


class Compared(NamedTuple):
    """A measure that is named, and for each side its dataset and the rows that are compared."""

    measure: Measure
    datasets: list[Dataset]
    tables: list[Records]


def compared_rows(
    datasets: Sequence[Dataset],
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
    everyone = [_offering(one, measure, set_aside) for one in _with_reference(datasets, measure)]
    places = None if is_chosen and not measure._on_earth else choosing.places_in(everyone, measure)
    if places and (is_chosen or _is_about_place(everyone, places, purpose)):
        measure = defaults.named_or(measure, defaults.PLACES)
        everyone = [
            one._comparing(own, set_aside) for one, own in zip(everyone, places, strict=True)
        ]
        tables = list(map(_place_table, everyone))
    else:
        numbers_only = measure.family != "records" if is_chosen else numbers_only
        names = choosing.shared_columns(everyone, numbers_only, notes)
        everyone = [
            one._comparing(own, set_aside) for one, own in zip(everyone, names, strict=True)
        ]
        lead = everyone[-1]
        nominal = tuple(lead._sheet.found(measure.options.get("nominal", ())))
        if not is_chosen:
            default = lead._cache.once(
                "default", lambda: defaults.for_rows(_table(lead, lead, nominal))
            )
            measure = defaults.named_or(measure, default)
        measure = choosing.with_own_columns(measure, lead, names[-1])
        tables = [_table(one, lead, nominal, measure.family != "records") for one in everyone]
    describing.of_rows(everyone[:count], tables[:count], measure, is_chosen, notes)
    tables = _normalized(everyone, tables, measure, notes)
    if len(everyone) > count:
        measure = registry.measure(measure, reference=tables[-1])
    return Compared(measure, everyone[:count], tables[:count])


def tables_of(datasets: Sequence[Dataset], notes: Notes) -> list[Records]:
    """The columns that all the datasets have, read as the last one reads them."""
    names = choosing.shared_columns(datasets, False, notes)
    narrowed = [dataset._comparing(own) for dataset, own in zip(datasets, names, strict=True)]
    return [_table(dataset, narrowed[-1], ()) for dataset in narrowed]


def _with_reference(datasets: Sequence[Dataset], measure: Measure) -> list[Dataset]:
    reference = measure.options.get("reference")
    if not isinstance(reference, Dataset):
        return list(datasets)

    def following(dataset: Dataset) -> Dataset:
        key = "following", reference
        return dataset._cache.once(key, lambda: read_query(dataset, dataset.title, reference))

    return [*map(following, datasets), reference]


def _offering(dataset: Dataset, measure: Measure, set_aside: Sequence[Hashable]) -> Dataset:
    aside = dataset._sheet.found(set_aside)
    added = [n for n in choosing.named_by_options(measure, dataset) if n not in dataset._features]
    if not aside and not added:
        return dataset
    offered = [name for name in (*dataset._features, *added) if name not in aside]
    return dataset._comparing(list(dict.fromkeys(offered)), aside)


def _is_about_place(datasets: Sequence[Dataset], places: list[Names], purpose: Purpose) -> bool:
    with_more = [
        dataset
        for dataset, place in zip(datasets, places, strict=True)
        if len(dataset._features) > len(place)
    ]
    return not any(dataset._options.columns for dataset in with_more)


def _place_table(dataset: Dataset) -> Records:
    def build() -> Records:
        names = dataset._features
        stored = dataset._numbers(names, _DEGREES) if len(names) == 2 else None
        return dataset._rows(dataset._degrees(names), _DEGREES) if stored is None else stored

    return dataset._cache.once("place table", build)


def _table(dataset: Dataset, lead: Dataset, nominal: Names, as_numbers: bool = False) -> Records:
    """The dataset's features, under the names that the lead has for them."""
    reader, names, headings = dataset._reader, dataset._features, lead._features

    def column(name: Hashable, heading: Hashable) -> Column:
        if (
            dataset is not lead
            and lead._reader.is_stored_number(heading)
            and heading not in nominal
        ):
            return reader.column(name)
        is_nominal = heading in nominal and lead._reader.kind(heading) is not Kind.TEXT
        found = (lead._reader.categories if is_nominal else lead._reader.column)(heading)
        if dataset is not lead:
            found = reader.like(name, lead._reader, found)
        is_rank = as_numbers and found.kind is Kind.ORDERED  # a place in an order is a number
        return Column.from_array(name, found.numbers()) if is_rank else found

    def build() -> Records:
        if not dataset._options.columns:
            dataset._sheet.require_unrepeated(names)
        kinds = dict(zip(names, map(lead._reader.kind, headings), strict=True))
        may_be_array = not nominal and set(kinds.values()) == {Kind.NUMBER}
        if may_be_array and (stored := dataset._numbers(names, headings)) is not None:
            return stored
        reader.read_ahead([name for name in names if kinds[name] is not Kind.TEXT])
        return dataset._rows(list(map(column, names, headings)), headings)

    has_order = any(one.kind is Kind.ORDERED for one in lead._reader.formats.values())
    key = "table", None if dataset is lead else lead, nominal, as_numbers and has_order
    return dataset._cache.once(key, build)


def normalizer_for(method: str, measure: Measure) -> Normalizer:
    if measure._on_earth:
        raise HowfarError(
            f"{measure.name} needs degrees as they are; to normalize, pick another measure"
        )
    if method.casefold() == "match":
        raise HowfarError("match needs a ", Option("target"), "; normalize the table first")
    return methods.normalizer(method)


def _normalized(
    datasets: Sequence[Dataset], tables: list[Records], measure: Measure, notes: Notes
) -> list[Records]:
    """By a normalizer that is fitted on the lead."""
    lead, model = datasets[-1], tables[-1]
    method = next(filter(None, (dataset._options.normalize for dataset in datasets[::-1])), None)
    if method is None:
        return tables
    normalizer = normalizer_for(method, measure)
    fitted = lead._cache.once(("fitted", method, id(model)), lambda: normalizer.fit(model))
    notes.add(f"normalized by {fitted!r}, fitted on {lead.title}")

    def transformed(dataset: Dataset, table: Records) -> Records:
        key = "normalized", id(table), fitted
        return dataset._cache.once(
            key, lambda: replace(fitted.transform(table), labels=table.labels)
        )

    return list(map(transformed, datasets, tables))
