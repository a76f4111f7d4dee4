"""Which columns of some datasets a measure compares."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.errors import HowfarError, Option, counted, listing
from howfar.items.columns import Kind
from howfar.reader.dataset import TableDataset
from howfar.reader.names import axes_named, is_coordinate, vectors_among
from howfar.reader.naming import column_names
from howfar.reader.options import Names
from howfar.runtime.notes import Notes

_BY_COLUMN, _COLUMN_LISTS = ("weights", "ranges", "present", "V"), ("nominal", "asymmetric")


def places_in(datasets: Sequence[TableDataset], measure: Measure) -> list[Names] | None:
    """Each dataset's columns of coordinates, if they all have a place."""
    found = [dataset.place(expected=measure.on_earth) for dataset in datasets]
    if not measure.on_earth and any(found):  # one side's place makes the other's X and Y one too
        found = [place or _likely_place(one) for place, one in zip(found, datasets, strict=True)]
    for dataset, place in zip(datasets, found, strict=True):
        if place is None and measure.on_earth:
            raise HowfarError(
                f"{measure.name} needs latitude and longitude, and no columns of {dataset.title} "
                "are named so; give them, in that order, with ",
                Option("columns"),
            )
    return [place for place in found if place] if all(found) else None


def _likely_place(dataset: TableDataset) -> Names | None:
    names = dataset.features
    are_just_two = len(names) == 2 and not all(axes_named(name, True) for name in names)
    return None if are_just_two and dataset.sheet.has_header else dataset.place(expected=True)


def shared_columns(
    datasets: Sequence[TableDataset], numbers_only: bool, notes: Notes
) -> list[Names]:
    """For each dataset, the columns to compare, in matching order. The last one leads."""
    lead = datasets[-1]
    lead.reader.read_ahead(lead.features)
    by_name = [dataset for dataset in datasets if not _goes_by_position(dataset, lead)]
    kept = list(lead.features)
    for dataset in by_name[:-1]:
        offered, find = set(dataset.features), dataset.sheet.find
        lone = [name for name in kept if find(name) is None]
        lone += [name for name in dataset.features if lead.sheet.find(name) is None]
        kept = [name for name in kept if find(name) in offered]
        if lone and kept:
            notes.omit(f"left out the columns that only one side has: {listing(lone)}")
    if numbers_only and not lead.options.columns:
        kept = _numbers_among(kept, lead, notes)
    if not kept:
        titles = " and ".join(dict.fromkeys(dataset.title for dataset in datasets))
        has_coordinate = any(map(is_coordinate, lead.features))
        raise HowfarError(
            f"found no columns{' of numbers' * numbers_only} to compare in {titles}; name them "
            "with ",
            Option("columns"),
            " (a place needs two, latitude and longitude)" * has_coordinate,
        )
    return [
        tuple(dataset.sheet.found(kept)) if dataset in by_name else _in_order(dataset, lead, kept)
        for dataset in datasets
    ]


def have_shared_columns(datasets: Sequence[TableDataset], besides: Names = ()) -> bool:
    """Whether all the datasets offer a column of one name."""
    return any(
        all(dataset.sheet.find(name) in dataset.features for dataset in datasets)
        for name in datasets[-1].features
        if name not in besides
    )


def by_name(values: list[float], dataset: TableDataset) -> dict[Hashable, float]:
    """A value for each column that is compared, or for each that there is."""
    names = dataset.features if len(values) == len(dataset.features) else dataset.sheet.columns
    if len(values) != len(names):
        found = (
            f" has {counted(len(values), 'value')} for {counted(len(dataset.features), 'column')}"
        )
        raise HowfarError(Option("weights"), found)
    return dict(zip(names, values, strict=True))


def _goes_by_position(dataset: TableDataset, lead: TableDataset) -> bool:
    if dataset is lead:
        return False
    if not (dataset.sheet.has_header and lead.sheet.has_header):
        return True
    are_both_named = bool(dataset.options.columns and lead.options.columns)
    return are_both_named and set(dataset.sheet.found(lead.features)) != set(dataset.features)


def _in_order(dataset: TableDataset, lead: TableDataset, kept: Sequence[Hashable]) -> Names:
    if len(dataset.features) == len(kept):
        return dataset.features
    if len(dataset.features) == len(lead.features):
        return tuple(dataset.features[lead.features.index(name)] for name in kept)
    raise HowfarError(
        f"{dataset.title} has {counted(len(dataset.features), 'column')} and {lead.title} has "
        f"{len(kept)}; compare the same columns on both sides, or name as many for each in ",
        Option("columns"),
    )


def _numbers_among(names: list[Hashable], lead: TableDataset, notes: Notes) -> list[Hashable]:
    def is_number(name: Hashable) -> bool:
        kind = lead.reader.kind(name)
        is_given_an_order = kind is Kind.ORDERED and name in lead.options.ordinal
        return kind not in (Kind.TEXT, Kind.DATE, Kind.ORDERED) or is_given_an_order

    def sort_out() -> tuple[list[Hashable], list[Hashable], bool]:
        in_vectors = [name for parts in vectors_among(names).values() for name in parts]
        kept = in_vectors or list(filter(is_number, names))
        others = set(names) - set(kept)
        return kept, [name for name in names if name in others], bool(in_vectors)

    kept, others, has_vector = lead.cache.once(("numbers among", *names), sort_out)
    if others and kept:
        what = "no part of the embedding" if has_vector else "not numbers"
        notes.omit(f"left out the columns that are {what}: {listing(others)}")
    return kept


def named_by_options(measure: Measure, dataset: TableDataset) -> list[Hashable]:
    """The columns to which the measure's options give a part, even if they look like ids."""
    named: list[Hashable] = []
    for option in (*_BY_COLUMN, *_COLUMN_LISTS):
        given = measure.options.get(option)
        if isinstance(given, Mapping):
            named += [name for name in given if option != "weights" or given[name]]
        elif option in _COLUMN_LISTS:
            named += given or ()
    options = dataset.options
    left_out = {*options.exclude, options.id, options.by, options.weight}
    return [] if options.columns else [n for n in dataset.sheet.found(named) if n not in left_out]


def with_own_columns(measure: Measure, lead: TableDataset, compared: Names) -> Measure:
    """The measure, with the columns in its options spelled as the dataset spells them."""

    def found(name: Hashable, option: str, value: Any = None) -> list[Hashable]:
        if isinstance(name, int) and not lead.sheet.has_header and 0 <= name < len(compared):
            return [compared[name]]
        names = lead.sheet.found(column_names([name], [lead.sheet], option))
        if (others := [one for one in names if one not in compared]) and value != 0:
            raise HowfarError(
                Option(option), f" names the column {others[0]!r}, which is not being compared"
            )
        return [one for one in names if one in compared]

    changed: dict[str, Any] = {}
    for option, given in measure.options.items():
        is_for_each = option in _BY_COLUMN and isinstance(given, list) and option != "present"
        if is_for_each and len(compared) != len(given) == len(lead.sheet.columns):
            given = dict(zip(lead.sheet.columns, given, strict=True))
        if option in _BY_COLUMN and isinstance(given, Mapping):
            own: Any = {
                one: value for name, value in given.items() for one in found(name, option, value)
            }
        elif option in _COLUMN_LISTS:
            own = [one for name in given for one in found(name, option)]
        else:
            continue
        if own != measure.options[option]:
            changed[option] = own
    return measure if isinstance(measure, Unnamed) else registry.measure(measure, **changed)
