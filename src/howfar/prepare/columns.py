"""Which columns of some datasets a measure compares, and with which weights."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.balanced import Balanced
from howfar.catalogue.comparison import aligned_for
from howfar.catalogue.measure import Measure, Unnamed
from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
from howfar.io.dataset import Dataset, TableDataset
from howfar.io.infer.places import is_coordinate, joint_columns
from howfar.io.infer.roles import reserved_columns
from howfar.io.names import names_rows, vectors_among
from howfar.io.options import Names
from howfar.io.sheet import column_names

_BY_COLUMN, _COLUMN_LISTS = ("weights", "ranges", "present", "V"), ("nominal", "asymmetric")
_MOST_SHOWN = 40


def shared_columns(
    datasets: Sequence[TableDataset], numbers_only: bool, notes: Notes
) -> list[Names]:
    """For each dataset, the columns to compare, in matching order. The last is the model."""
    model = datasets[-1]
    model.reader.read_ahead(model.features)
    named = [dataset for dataset in datasets if not _goes_by_position(dataset, model)]
    kept = list(model.features)
    for dataset in named[:-1]:
        offered, find = set(dataset.features), dataset.sheet.find
        lone = [name for name in kept if find(name) is None]
        lone += [name for name in dataset.features if model.sheet.find(name) is None]
        kept = [name for name in kept if find(name) in offered]
        if lone and kept:
            notes.columns.update(lone)
            notes.omit(f"left out the columns that only one side has: {listing(lone)}")
    if numbers_only and not model.options.columns:
        kept = _numbers_among(kept, model, notes)
    if not kept:
        titles = " and ".join(dict.fromkeys(dataset.title for dataset in datasets))
        has_coordinate = any(map(is_coordinate, model.features))
        raise HowfarError(
            f"found no columns{' of numbers' * numbers_only} to compare in {titles}; name them "
            "with "
            f"{Option('columns')}{' (a place needs two, latitude and longitude)' * has_coordinate}"
        )
    return [
        tuple(dataset.sheet.found(kept)) if dataset in named else _in_order(dataset, model, kept)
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
    """The weights by name, from one for each compared column or for each of the sheet's."""
    names = dataset.features if len(values) == len(dataset.features) else dataset.sheet.columns
    if len(values) != len(names):
        sizes = f"{counted(len(values), 'value')} for {counted(len(dataset.features), 'column')}"
        raise HowfarError(f"{Option('weights')} has {sizes}")
    return dict(zip(names, values, strict=True))


def _goes_by_position(dataset: TableDataset, model: TableDataset) -> bool:
    if dataset is model:
        return False
    if not (dataset.sheet.has_header and model.sheet.has_header):
        return True
    are_both_named = bool(dataset.options.columns and model.options.columns)
    return are_both_named and set(dataset.sheet.found(model.features)) != set(dataset.features)


def _in_order(dataset: TableDataset, model: TableDataset, kept: Sequence[Hashable]) -> Names:
    if len(dataset.features) == len(kept):
        return dataset.features
    if len(dataset.features) == len(model.features):
        return tuple(dataset.features[model.features.index(name)] for name in kept)
    raise HowfarError(
        f"{dataset.title} has {counted(len(dataset.features), 'column')} and {model.title} has "
        f"{len(kept)}; compare the same columns on both sides, or name as many for each in "
        f"{Option('columns')}"
    )


def _numbers_among(names: list[Hashable], model: TableDataset, notes: Notes) -> list[Hashable]:
    def is_number(name: Hashable) -> bool:
        kind = model.reader.kind(name)
        is_given_an_order = kind is Kind.ORDERED and name in model.options.ordinal
        return kind not in (Kind.TEXT, Kind.DATE, Kind.ORDERED) or is_given_an_order

    def sort_out() -> tuple[list[Hashable], list[Hashable], bool]:
        in_vectors = [name for parts in vectors_among(names).values() for name in parts]
        kept = in_vectors or list(filter(is_number, names))
        others = set(names) - set(kept)
        return kept, [name for name in names if name in others], bool(in_vectors)

    kept, others, has_vector = model.cache.once(("numbers among", *names), sort_out)
    if others and kept:
        notes.columns.update(others)
        what = "no part of the embedding" if has_vector else "not numbers"
        notes.omit(f"left out the columns that are {what}: {listing(others)}")
    return kept


def named_by_options(measure: Measure, dataset: TableDataset) -> list[Hashable]:
    """The columns to which the measure's options give a part, even if they look like ids."""
    if dataset.options.columns:
        return []
    named: list[Hashable] = []
    for option in (*_BY_COLUMN, *_COLUMN_LISTS):
        setting = measure.options.get(option)
        if isinstance(setting, Mapping):
            named += [name for name in setting if option != "weights" or setting[name]]
        elif option in _COLUMN_LISTS:
            named += setting or ()
    left_out = {*dataset.options.exclude, *reserved_columns(dataset.reader)}
    return [name for name in dataset.sheet.found(named) if name not in left_out]


def with_own_columns(measure: Measure, dataset: TableDataset, compared: Names) -> Measure:
    """The measure, with the columns in its options spelled as the dataset spells them."""

    def columns_for(name: Hashable, option: str, value: Any = None) -> list[Hashable]:
        if isinstance(name, int) and not dataset.sheet.has_header and 0 <= name < len(compared):
            return [compared[name]]
        names = dataset.sheet.found(column_names([name], [dataset.sheet], option))
        if (others := [column for column in names if column not in compared]) and value != 0:
            raise HowfarError(
                f"{Option(option)} names the column {others[0]!r}, which is not being compared"
            )
        return [column for column in names if column in compared]

    changed: dict[str, Any] = {}
    for option, setting in measure.options.items():
        is_for_each = option in _BY_COLUMN and isinstance(setting, list) and option != "present"
        if is_for_each and len(compared) != len(setting) == len(dataset.sheet.columns):
            setting = dict(zip(dataset.sheet.columns, setting, strict=True))
        if option in _BY_COLUMN and isinstance(setting, Mapping):
            respelled: Any = {
                column: value
                for name, value in setting.items()
                for column in columns_for(name, option, value)
            }
        elif option in _COLUMN_LISTS:
            respelled = [column for name in setting for column in columns_for(name, option)]
        else:
            continue
        if respelled != measure.options[option]:
            changed[option] = respelled
    return measure if isinstance(measure, Unnamed) else registry.measure(measure, **changed)


def column_named(measure: Measure, dataset: Dataset) -> list[Hashable]:
    """The outcome's column, if the measure names one."""
    if not np.isscalar(outcome := measure.options.get("outcome")):
        return []
    return [dataset.named_column(outcome, "outcome")]


def with_learned_weights(
    measure: Measure, dataset: Dataset, table: Records, notes: Notes
) -> Measure:
    """The measure with weights in place of its outcome. The dataset keeps them."""
    if not (named := column_named(measure, dataset)):
        return measure
    options = {name: value for name, value in measure.options.items() if name != "outcome"}
    settled = {name: value for name, value in options.items() if name != "reference"}
    kinds = [table.column(at).kind.value for at in range(table.shape[1])]
    weighing = [options.get(name) for name in ("weights", "scales")]
    key = repr((named, table.names, kinds, weighing, dataset.options.normalize))
    if key not in dataset.learned:
        outcome = dataset.reader.column(named[0])
        joint = joint_columns(tuple(table.names or ()))
        learner: Any = replace(measure, options=settled | {"outcome": outcome}, joint=joint)
        aligned = aligned_for(learner, table, table, table)
        dataset.learned[key] = {
            term.name: (term.weight, [aligned.x.column_name(at) for at in term.positions])
            for term in Balanced.fit(aligned).terms
        }
    learned = dataset.learned[key]
    heaviest = sorted(learned, key=lambda name: -learned[name][0])
    shown = [f"{name} {learned[name][0]:.2f}" for name in heaviest]
    notes.add(f"weights learned from {named[0]!r}: {listing(shown, _MOST_SHOWN)}")
    weights = dict.fromkeys(table.names or (), 0.0)
    weights |= {name: weight for weight, names in learned.values() for name in names}
    return replace(measure, options=options | {"weights": weights})


def shared_but_not_compared(
    x: Any, y: Any, amounts: Iterable[Column]
) -> dict[Hashable, list[Column]]:
    """Each other column that two tables have, unless it is excluded or only names the rows."""
    named = [*x.options.exclude, *y.options.exclude, x.options.id, y.options.id]
    spoken_for = {*y.features, *y.sheet.found([*named, *(column.name for column in amounts)])}
    labels, shared = y.sheet.found([x.label, y.label]), {}
    for name in y.sheet.columns:
        in_x = None if name in spoken_for else x.sheet.find(name)
        if in_x is not None and x.reader.kind(in_x) is y.reader.kind(name) is not None:
            column = y.reader.column(name)
            # A few rows do not tell an id from a category, so the longer side decides.
            if not names_rows(max(column, x.reader.column(in_x), key=len), name in labels):
                shared[name] = [x.reader.like(in_x, y.reader, column), column]
    return shared


def narrowed_to(
    datasets: Sequence[TableDataset], columns: Sequence[Names], set_aside: Sequence[Hashable]
) -> list[TableDataset]:
    """Each dataset, comparing only its entry of `columns`."""
    return [side.comparing(names, set_aside) for side, names in zip(datasets, columns, strict=True)]
