"""Weighted point sets, clusterings and histograms."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option, counted, warn
from howfar.data.base import Items, Labels, as_labels, name_of
from howfar.data.collecting import align, as_column, as_columns, column_for, is_table, unwrapped
from howfar.data.columns import Kind, join_columns, rows_by_value
from howfar.data.grid import Grid
from howfar.data.records import Records, Table
from howfar.data.runs import Runs


def _as_points(points: Any, title: str, needed: Sequence[str] = ()) -> Records:
    """The points as rows.

    A table goes through the reader, which leaves its ids out unless they are `needed`.
    """
    if not is_table(points):
        return as_columns(points, title)
    from howfar.io.opening import read_rows  # loads Polars, which arrays do without

    return read_rows(points, title).all_features(needed)


def _rescaled(weights: Floats) -> Floats:
    """Each row below 1. A power of two rounds nothing, and the solver takes weights exactly."""
    return np.ldexp(weights, -np.frexp(weights.max(axis=-1, keepdims=True, initial=0))[1])


class PointSet:
    """Points with weights. A histogram is its bin positions, with the counts as weights.

    Args:
        points: Anything that holds rows. A 1-D array is a sample on a line.
        weights: One for each point, equal by default. They are scaled to sum 1.

    >>> hf.PointSet([0, 1], weights=[1, 3]).weights
    array([0.25, 0.75])
    """

    _MEASURES = "wasserstein or similarity_distance"

    def __init__(self, points: Any, weights: Any = None) -> None:
        self.records = _as_points(points, "the point set")
        if not len(self.records):
            raise HowfarError("a point set is empty; it needs at least one point")
        self.unscaled_weights = np.ones(len(self)) if weights is None else self._checked(weights)

    def _checked(self, weights: Any) -> Floats:
        column = as_column(weights, "weights")
        if len(column.values) != len(self) or column.kind not in (Kind.NUMBER, Kind.BOOLEAN):
            raise HowfarError(f"weights must be {counted(len(self), 'number')}, one for each point")
        values = column.numbers()
        if (bad := ~(np.isfinite(values) & (values >= 0))).any():
            row = int(bad.argmax())
            raise HowfarError(
                f"the weight of row {self.records.row_name(row)} is {values[row]:g}; weights "
                "must be finite, and none may be negative"
            )
        if not values.any():
            raise HowfarError("all the weights are 0; give at least one point some weight")
        return np.ones(len(values)) if values.min() == values.max() else _rescaled(values)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        width = self.records.shape[1]
        return f"PointSet({counted(len(self), 'point')}, {counted(width, 'column')})"

    @property
    def points(self) -> Floats:
        self.records.require_numbers(".points", "this set can only be compared")
        return np.array(self.records.numbers(slice(None)))

    @property
    def weights(self) -> Floats:
        return self.unscaled_weights / self.unscaled_weights.sum()

    @classmethod
    def group(cls, table: Any, by: Any, weights: Any = None) -> dict[Any, "PointSet"]:
        """A point set for each value of `by`, in order of appearance, over the other columns.

        Args:
            table: Rows with columns.
            by, weights: Each a column's name, or a sequence with a value for each row.

        >>> list(hf.PointSet.group([[0], [1], [2]], by=["a", "b", "a"]))
        ['a', 'b']
        """
        named = [argument for argument in (by, weights) if isinstance(argument, str)]
        records = _as_points(table, "the table", named)
        keys, key_at = column_for(records, by, Option("by"))
        masses, mass_at = None, None
        if weights is not None:
            masses, mass_at = column_for(records, weights, Option("weights"))
        others = [at for at in range(records.shape[1]) if at not in (key_at, mass_at)]
        points = records.select(others)
        if points.labels is None:
            points = replace(points, labels=np.arange(len(points)))
        if keys.has_gaps:
            warn(f"left out {counted(keys.missing.sum(), 'row')} that belong to no group")
        groups = {}
        for label, rows in rows_by_value(keys).items():
            group_masses = None if masses is None else masses.take(rows)
            try:
                groups[label] = cls(points.take(rows), group_masses)
            except HowfarError as error:
                raise HowfarError(f"in the group {label!r}, {error}") from None
        return groups


class Clustering:
    """Points in clusters, as `cdistance` compares them.

    Args:
        points: Anything that holds rows.
        labels: For each point, its cluster.

    >>> hf.Clustering([0, 1, 5], ["low", "low", "high"])
    Clustering(3 points, 2 clusters)
    """

    _MEASURES = "cdistance"

    def __init__(self, points: Any, labels: Any) -> None:
        records = PointSet(points).records
        column = column_for(records, as_column(labels, "labels"), "labels")[0]
        if column.has_gaps:
            row = records.row_name(int(column.missing.argmax()))
            raise HowfarError(f"row {row} has no label; give it a cluster, or leave it out")
        self.clusters = PointSet.group(records, column)

    def __repr__(self) -> str:
        points = sum(map(len, self.clusters.values()))
        return f"Clustering({counted(points, 'point')}, {counted(len(self.clusters), 'cluster')})"


def _listed(collection: Any, title: str, kind: str) -> tuple[list[Any], Labels]:
    if isinstance(collection := unwrapped(collection, title), Mapping):
        return list(collection.values()), as_labels(collection)
    single = isinstance(collection, PointSet | Clustering | str) or hasattr(collection, "columns")
    if single or not isinstance(collection, Iterable):
        raise HowfarError(
            f"{title} must be a list or a dict of {kind}s; for just two of them, use hf.distance"
        )
    return list(collection), None


def as_runs(collection: Any, title: str, nested: bool) -> Runs:
    """A copy of a collection of point sets, or with `nested`, of clusterings."""
    if isinstance(collection, Runs):
        if isinstance(collection.members, Runs) != nested:
            held = "point sets" if nested else "clusterings"
            raise HowfarError(f"{title} holds {held}, which this measure does not compare")
        return collection
    return (_as_clusterings if nested else _as_point_sets)(collection, title)


def _name_point(runs: Runs, labels: list[Labels], row: int) -> str:
    position = int(np.searchsorted(runs.starts, row, "right")) - 1
    point = name_of(labels[position], row - runs.starts[position])
    return point if len(labels) == 1 else f"{point} of set {runs.row_name(position)}"


def _as_point_sets(collection: Any, title: str) -> Runs:
    listed, labels = _listed(collection, title, "point set")
    runs = Runs(title, labels, Items(), np.empty(0), np.zeros(1, np.int64))
    sets = []
    for position, entry in enumerate(listed):
        name = title if len(listed) == 1 else f"set {runs.row_name(position)} of {title}"
        try:
            sets.append(entry if isinstance(entry, PointSet) else PointSet(entry))
        except HowfarError as error:
            raise HowfarError(f"in {name}, {error}") from None
    runs = replace(runs, starts=np.cumsum([0, *map(len, sets)]))
    name_point = partial(_name_point, runs, [point_set.records.labels for point_set in sets])
    points = _concatenate([point_set.records for point_set in sets], runs)
    point_labels = sets[0].records.labels if len(sets) == 1 else None
    points = replace(points, namer=name_point, labels=point_labels)
    weights = np.concatenate([[], *(point_set.unscaled_weights for point_set in sets)])
    return replace(runs, members=points, weights=weights)


def _as_clusterings(collection: Any, title: str) -> Runs:
    listed, labels = _listed(collection, title, "clustering")
    for clustering in listed:
        if not isinstance(clustering, Clustering):
            raise HowfarError(
                f"cdistance compares hf.Clustering(points, labels), but {title} has a "
                f"{type(clustering).__name__}"
            )
    named = [entry for clustering in listed for entry in clustering.clusters.items()]
    clusters = _as_point_sets([cluster for _, cluster in named], title)
    clusters = replace(clusters, labels=as_labels(label for label, _ in named))
    starts = np.cumsum([0, *(len(clustering.clusters) for clustering in listed)])
    return Runs(title, labels, clusters, np.diff(clusters.starts).astype(np.float64), starts)


def _concatenate(parts: list[Records], owner: Runs) -> Records:
    """A copy of all the rows, with float32 widened: transport is always in float64."""
    if not parts:
        return Grid(title=owner.title, array=np.empty((0, 0)))
    if len({(part.shape[1], tuple(part.names or ())) for part in parts}) > 1:
        titles = (f"set {owner.row_name(at)} of {owner.title}" for at in range(len(parts)))
        parts = align(
            [replace(part, title=title) for part, title in zip(parts, titles, strict=True)]
        )
    names = parts[0].names
    if all(part.is_numeric and not part.has_residues for part in parts):
        array = np.concatenate([part.numbers(slice(None)) for part in parts])
        if all(isinstance(part, Grid) for part in parts) or not np.isnan(array).any():
            return Grid(title=owner.title, names=names, array=array)
    columns = [join_columns([part.column(at) for part in parts]) for at in range(parts[0].shape[1])]
    return Table(title=owner.title, names=names, columns=columns, size=sum(map(len, parts)))


def as_histograms(rows: Records, edges: Sequence[float]) -> Runs:
    """Each row of counts as a point set, with its mass at the centres of the bins."""
    rows.require_numbers("a histogram", "leave the column out")
    if len(rows) and rows.shape[1] != len(edges) - 1:
        raise HowfarError(
            f"{rows.title} has {counted(rows.shape[1], 'column')}, so {Option('bins')} takes "
            f"{rows.shape[1] + 1} edges, and not {len(edges)}"
        )
    rows.refuse(lambda block: ~(block >= 0) | np.isinf(block), "is {value}, which is no count")
    masses = rows.numbers(slice(None))
    if len(empty := np.flatnonzero(~masses.any(axis=1))):
        raise HowfarError(
            f"the histogram in row {rows.row_name(empty[0])} of {rows.title} is empty"
        )
    centres = np.array(edges[:-1]) / 2 + np.array(edges[1:]) / 2
    points = Grid(title=rows.title, array=np.tile(centres, len(rows))[:, None])
    labels = None if rows.labels is None else rows.labels[:]
    starts = np.arange(len(rows) + 1) * len(centres)
    return Runs(rows.title, labels, points, _rescaled(masses).ravel(), starts)


def as_histogram(row: Records, edges: Sequence[float]) -> PointSet:
    """As `as_histograms`, for one row."""
    runs = as_histograms(row, edges)
    return PointSet(runs.points, runs.weights)


def require_samples(sets: Any) -> None:
    """Raise if rows that would be taken for samples may well be histograms."""
    is_listed = isinstance(sets, list | tuple) and all(map(_is_flat, sets))
    if not (isinstance(sets, np.ndarray) or (is_listed and len(set(map(len, sets))) == 1)):
        return
    rows = np.asarray(sets)
    if rows.ndim != 2 or rows.dtype.kind not in "iuf" or min(rows.shape) < 2 or rows.min() < 0:
        return
    if not np.isfinite(totals := rows.sum(axis=1)).all() or (rows == rows[0]).all():
        return
    are_counts = not (rows % 1).any()
    if np.allclose(totals, totals[0], 1e-6, 0) or (are_counts and not is_listed):
        raise HowfarError(
            "these rows may be histograms or samples. For histograms, give the measure their edges "
            f"in {Option('bins')}; for samples, pass each as hf.PointSet(row)"
        )


def _is_flat(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return all(isinstance(value, int | float) for value in row)
    return isinstance(row, np.ndarray) and row.ndim == 1
