"""Point sets and clusterings, from the rows of datasets."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.sets import SetMeasure
from howfar.core.arrays import Flags
from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.data.columns import Column
from howfar.data.records import Records
from howfar.data.runs import Runs
from howfar.io.dataset import GroupedDataset, TableDataset
from howfar.io.point_sets import Clustering, PointSet, as_runs
from howfar.normalizers.containers import Container
from howfar.prepare import defaults
from howfar.prepare.defaults import SETS, Purpose, with_default
from howfar.prepare.plan import Draft
from howfar.prepare.tables import Compared, compared_rows, normalizer_for


def settle_groups(draft: Draft, set_aside: Sequence[Hashable]) -> None:
    """Make a point set of each group of rows."""
    set_measure = require_set_measure(with_default(draft.measure, SETS))
    measure, datasets, tables = _as_points(draft.read, set_measure, draft.notes, set_aside)
    if set_measure.nested:
        raise HowfarError(f"cdistance compares two labelings; name them in {Option('clusterings')}")
    runs = list(map(_runs_by_group, datasets, tables))
    sizes = " and ".join(counted(len(sets), "set") for sets in runs)
    draft.notes.add(f"{sizes}, by column {datasets[-1].options.by!r}")
    draft.settle(measure, datasets, runs)


def settle_pair(draft: Draft) -> None:
    """Make one point set of each table: of all its rows, or of the group in `rows`.

    With `clusterings`, each table gives a clustering by the column that it names.
    """
    labels, clusterings = draft.uses.get("rows"), draft.uses.get("clusterings", ())
    columns = [
        dataset.named_column(name, "clusterings")
        for dataset, name in zip(draft.read, clusterings, strict=False)
    ]
    are_samples = draft.purpose is Purpose.SAMPLES
    measure, datasets, tables = _as_points(
        draft.read, require_set_measure(draft.measure), draft.notes, columns, are_samples
    )
    items: list[Any]
    if columns:
        items = list(map(partial(_clustering, draft.notes), datasets, tables, columns))
    elif labels is not None:
        if len(labels) != 2 or not all(isinstance(side, GroupedDataset) for side in draft.datasets):
            raise HowfarError(f"{Option('rows')} names two groups; make them with {Option('by')}")
        items = list(map(_group, datasets, tables, labels))
    else:
        items = list(map(_whole_set, datasets, tables))
    draft.settle(measure, datasets, items)


def require_set_measure(measure: Measure) -> SetMeasure:
    if not isinstance(measure, SetMeasure):
        raise HowfarError(
            f"{measure.name} compares rows, not sets of them; for the measure between points, give "
            f"{Option('ground', measure.name)}"
        )
    return measure


def _as_points(
    datasets: Sequence[TableDataset],
    measure: SetMeasure,
    notes: Notes,
    set_aside: Sequence[Hashable] = (),
    are_samples: bool = False,
) -> Compared:
    """The rows as points, and the measure between sets with its ground named.

    The points of groups and clusters are their numbers. `are_samples` takes all their columns.
    """
    notes.add(f"{measure.name} between {'series' if measure.is_ordered else 'sets of points'}")
    are_sets = measure.nested or isinstance(datasets[-1], GroupedDataset)
    numbers_only = are_sets and not are_samples
    purpose = Purpose.NEIGHBORS if numbers_only else Purpose.GROUPS
    for_numbers = defaults.between_numbers(measure, datasets[-1].options)
    points = compared_rows(
        datasets, measure.ground, purpose, notes, set_aside, numbers_only, for_numbers
    )
    usable = [
        dataset.cache.once(("points", id(table)), partial(_usable, dataset, table, points.measure))
        for dataset, table in zip(points.datasets, points.tables, strict=True)
    ]
    grounded: Measure = measure
    if points.measure is not measure.ground:
        grounded = registry.measure(measure, ground=points.measure)
    return Compared(grounded, [dataset for dataset, _ in usable], [table for _, table in usable])


def _weights(dataset: TableDataset) -> Column | None:
    name = dataset.sheet.find(dataset.options.weight)
    return None if name is None else dataset.reader.column(name)


def _too_blank(table: Records, ground: Measure) -> Flags:
    """Which rows have too many gaps. Two with over half of the columns always share one."""
    known = table.known(slice(None)).mean(axis=1)
    if ground.options.get("min_shared") == 0:
        return known <= 0.5
    return known < (0 if ground.family == "records" else 1)


def _usable(dataset: TableDataset, table: Records, ground: Measure) -> tuple[TableDataset, Records]:
    """The dataset and table without rows that are no points, each set normalized if asked."""
    lacking = np.zeros(len(table), bool)
    if ground.options.get("missing") != "error":
        if table.has_gaps and not ground.by_terms:
            lacking |= _too_blank(table, ground)
        if (weights := _weights(dataset)) is not None:
            lacking |= weights.missing
    if lacking.any():
        if lacking.all():
            raise HowfarError(
                f"every row of {dataset.title} lacks one of {listing(dataset.features)}"
            )
        numbers = dataset.sheet.positions_of(np.flatnonzero(lacking)) + dataset.sheet.is_file
        dataset.log.omit(
            f"left out {counted(len(numbers), 'row')} of {dataset.title} with a value missing: "
            + listing(numbers.tolist(), 5)
        )
        kept = np.flatnonzero(~lacking)
        dataset, table = dataset.with_rows(kept), table.take(kept)
    if (method := dataset.options.normalize_each) is not None:
        groups = (
            list(dataset.groups.values())
            if isinstance(dataset, GroupedDataset)
            else [np.arange(len(table))]
        )
        table = normalizer_for(method, ground).each_batch(Container(table), groups)
        dataset.log.add(f"normalized each set on its own, by {method}")
    return dataset, table


def _whole_set(dataset: TableDataset, table: Records) -> PointSet:
    """All the rows as one set."""
    labels = None if table.labels is None else table.labels[:]
    return PointSet(replace(table, labels=labels), _weights(dataset))


def _sets_by_group(dataset: TableDataset, table: Records) -> dict[Any, PointSet]:
    keys = dataset.reader.categories(dataset.sheet.find(dataset.options.by))
    return PointSet.group(table, keys, _weights(dataset))


def _runs_by_group(dataset: TableDataset, table: Records) -> Runs:
    def build() -> Runs:
        return as_runs(_sets_by_group(dataset, table), dataset.title, nested=False)

    return dataset.cache.once(("runs", id(table)), build)


def _group(dataset: TableDataset, table: Records, label: Hashable) -> PointSet:
    return list(_sets_by_group(dataset, table).values())[dataset.position_of(label)]


def _clustering(notes: Notes, dataset: TableDataset, table: Records, name: Hashable) -> Clustering:
    if dataset.options.weight is not None:
        raise HowfarError(f"the points of a clustering count equally; leave out {Option('weight')}")
    keys = dataset.reader.categories(name)
    if keys.has_gaps:
        notes.omit(f"left out the {keys.missing.sum():,} rows with nothing in {name!r}")
    kept = np.flatnonzero(~keys.missing)
    return Clustering(table.take(kept), keys.take(kept))
