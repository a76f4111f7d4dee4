"""Rows that are histograms, as the point sets that transport compares."""

from typing import Any

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option, counted
from howfar.data.collecting import as_record, as_records, has_named_columns
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.data.runs import Runs
from howfar.io.point_sets import PointSet
from howfar.prepare.defaults import with_default
from howfar.prepare.plan import Draft


def settle(draft: Draft) -> None:
    """Make a point set of each row, with its mass at the centres of the bins."""
    draft.measure = measure = with_default(draft.measure, "wasserstein")
    for at, (side, title) in enumerate(zip(draft.sides, draft.titles, strict=True)):
        if draft.is_pair:
            masses = _masses(as_record(side, title), measure)[0]
            draft.sides[at] = PointSet(_centres(measure), masses)
        elif has_named_columns(side):
            from howfar.io.opening import read_rows  # loads Polars, which arrays do without

            draft.datasets[at] = dataset = read_rows(side, title)
            draft.sides[at] = _as_runs(dataset.all_features(), measure)
        elif not isinstance(side, Runs):
            draft.sides[at] = _as_runs(as_records(side, title), measure)


def _centres(measure: Measure) -> Floats:
    edges = np.array(measure.options["bins"])
    return edges[:-1] / 2 + edges[1:] / 2


def _masses(rows: Records, measure: Measure) -> Floats:
    rows.require_numbers("a histogram", "leave the column out")
    if len(rows) and rows.shape[1] != len(_centres(measure)):
        raise HowfarError(
            f"{rows.title} has {counted(rows.shape[1], 'column')}, so ",
            Option("bins"),
            f" takes {rows.shape[1] + 1} edges, and not {len(measure.options['bins'])}",
        )
    rows.refuse(lambda block: ~(block >= 0) | np.isinf(block), "is {value}, which is no count")
    masses = rows.numbers(slice(None))
    if len(empty := np.flatnonzero(~masses.any(axis=1))):
        raise HowfarError(
            f"the histogram in row {rows.row_name(empty[0])} of {rows.title} is empty"
        )
    # Only powers of two rescale without rounding, and the solver takes weights exactly.
    return np.ldexp(masses, -np.frexp(masses.max(axis=1, keepdims=True, initial=0))[1])


def _as_runs(rows: Records, measure: Measure) -> Runs:
    masses, centres = _masses(rows, measure), _centres(measure)
    points = Grid(title=rows.title, array=np.tile(centres, len(rows))[:, None])
    labels = None if rows.labels is None else rows.labels[:]
    return Runs(rows.title, labels, points, masses.ravel(), np.arange(len(rows) + 1) * len(centres))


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
            "in ",
            Option("bins"),
            "; for samples, pass each as hf.PointSet(row)",
        )


def _is_flat(row: Any) -> bool:
    if isinstance(row, list | tuple):
        return all(isinstance(value, int | float) for value in row)
    return isinstance(row, np.ndarray) and row.ndim == 1
