"""Which columns of some datasets a measure compares."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, Unnamed
from howfar.errors import HowfarError, Option, counted, listing
from howfar.items.columns import Kind
from howfar.reader.dataset import Dataset
from howfar.reader.names import axes_named, is_coordinate, vectors_among
from howfar.reader.naming import column_names
from howfar.reader.options import Names
from howfar.runtime.notes import Notes

_BY_COLUMN, _COLUMN_LISTS = ("weights", "ranges", "present", "V"), ("nominal", "asymmetric")


def places_in(datasets: Sequence[Dataset], measure: Measure) -> list[Names] | None:
    """Each dataset's columns of coordinates, if they all have a place."""
    found = [dataset._place(expected=measure._on_earth) for dataset in datasets]
    if not measure._on_earth and any(found):  # one side's place makes the other's X and Y one too
        found = [place or _likely_place(one) for place, one in zip(found, datasets, strict=True)]
    for dataset, place in zip(datasets, found, strict=True):
        if place is None and measure._on_earth:
            raise HowfarError(
                f"{measure.name} needs latitude and longitude, and no columns of {dataset.title} "
                "are named so; give them, in that order, with ",
                Option("columns"),
            )
    return [place for place in found if place] if all(found) else None


def _likely_place(dataset: Dataset) -> Names | None:
    names = dataset._features
    are_just_two = len(names) == 2 and not all(axes_named(name, True) for name in names)
    return None if are_just_two and dataset._sheet.has_header else dataset._place(expected=True)


def shared_columns(datasets: Sequence[Dataset], numbers_only: bool, notes: Notes) -> list[Names]:
    """For each dataset, the columns to compare, in matching order. The last one leads."""
    lead = datasets[-1]
    lead._reader.read_ahead(lead._features)
    by_name = [dataset for dataset in datasets if not _goes_by_position(dataset, lead)]
    kept = list(lead._features)
    for dataset in by_name[:-1]:
        offered, find = set(dataset._features), dataset._sheet.find
        lone = [name for name in kept if find(name) is None]
        lone += [name for name in dataset._features if lead._sheet.find(name) is None]
        kept = [name for name in kept if find(name) in offered]
        if lone and kept:
            notes.omit(f"left out the columns that only one side has: {listing(lone)}")
    if numbers_only and not lead._options.columns:
        kept = _numbers_among(kept, lead, notes)
    if not kept:
        titles = " and ".join(dict.fromkeys(dataset.title for dataset in datasets))
        has_coordinate = any(map(is_coordinate, lead._features))
        raise HowfarError(
            f"found no columns{' of numbers' * numbers_only} to compare in {titles}; name them "
            "with ",
            Option("columns"),
            " (a place needs two, latitude and longitude)" * has_coordinate,
        )
    return [
        tuple(dataset._sheet.found(kept)) if dataset in by_name else _in_order(dataset, lead, kept)
        for dataset in datasets
    ]


def have_shared_columns(datasets: Sequence[Dataset], besides: Names = ()) -> bool:
    """Whether all the datasets offer a column of one name."""
    return any(
        all(dataset._sheet.find(name) in dataset._features for dataset in datasets)
        for name in datasets[-1]._features
        if name not in besides
    )


def by_name(values: list[float], dataset: Dataset) -> dict[Hashable, float]:
    """A value for each column that is compared, or for each that there is."""
    names = dataset._features if len(values) == len(dataset._features) else dataset._sheet.columns
    if len(values) != len(names):
        found = (
            f" has {counted(len(values), 'value')} for {counted(len(dataset._features), 'column')}"
        )
        raise HowfarError(Option("weights"), found)
    return dict(zip(names, values, strict=True))


def _goes_by_position(dataset: Dataset, lead: Dataset) -> bool:
    if dataset is lead:
        return False
    if not (dataset._sheet.has_header and lead._sheet.has_header):
        return True
    are_both_named = bool(dataset._options.columns and lead._options.columns)
    return are_both_named and set(dataset._sheet.found(lead._features)) != set(dataset._features)


def _in_order(dataset: Dataset, lead: Dataset, kept: Sequence[Hashable]) -> Names:
    if len(dataset._features) == len(kept):
        return dataset._features
    if len(dataset._features) == len(lead._features):
        return tuple(dataset._features[lead._features.index(name)] for name in kept)
    raise HowfarError(
        f"{dataset.title} has {counted(len(dataset._features), 'column')} and {lead.title} has "
        f"{len(kept)}; compare the same columns on both sides, or name as many for each in ",
        Option("columns"),
    )


def _numbers_among(names: list[Hashable], lead: Dataset, notes: Notes) -> list[Hashable]:
    def is_number(name: Hashable) -> bool:
        kind = lead._reader.kind(name)
        is_given_an_order = kind is Kind.ORDERED and name in lead._options.ordinal
        return kind not in (Kind.TEXT, Kind.DATE, Kind.ORDERED) or is_given_an_order

    def sort_out() -> tuple[list[Hashable], list[Hashable], bool]:
        in_vectors = [name for parts in vectors_among(names).values() for name in parts]
        kept = in_vectors or list(filter(is_number, names))
        others = set(names) - set(kept)
        return kept, [name for name in names if name in others], bool(in_vectors)

    kept, others, has_vector = lead._cache.once(("numbers among", *names), sort_out)
    if others and kept:
        what = "no part of the embedding" if has_vector else "not numbers"
        notes.omit(f"left out the columns that are {what}: {listing(others)}")
    return kept


def named_by_options(measure: Measure, dataset: Dataset) -> list[Hashable]:
    """The columns to which the measure's options give a part, even if they look like ids."""
    named: list[Hashable] = []
    for option in (*_BY_COLUMN, *_COLUMN_LISTS):
        given = measure.options.get(option)
        if isinstance(given, Mapping):
            named += [name for name in given if option != "weights" or given[name]]
        elif option in _COLUMN_LISTS:
            named += given or ()
    options = dataset._options
    left_out = {*options.exclude, options.id, options.by, options.weight}
    return [] if options.columns else [n for n in dataset._sheet.found(named) if n not in left_out]


def with_own_columns(measure: Measure, lead: Dataset, compared: Names) -> Measure:
    """The measure, with the columns in its options spelled as the dataset spells them."""

    def found(name: Hashable, option: str, value: Any = None) -> list[Hashable]:
        if isinstance(name, int) and not lead._sheet.has_header and 0 <= name < len(compared):
            return [compared[name]]
        names = lead._sheet.found(column_names([name], [lead._sheet], option))
        if (others := [one for one in names if one not in compared]) and value != 0:
            raise HowfarError(
                Option(option), f" names the column {others[0]!r}, which is not being compared"
            )
        return [one for one in names if one in compared]

    changed: dict[str, Any] = {}
    for option, given in measure.options.items():
        is_for_each = option in _BY_COLUMN and isinstance(given, list) and option != "present"
        if is_for_each and len(compared) != len(given) == len(lead._sheet.columns):
            given = dict(zip(lead._sheet.columns, given, strict=True))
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
