"""Which columns tell groups apart."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar import pool
from howfar.arrays import Floats
from howfar.data.columns import Column, Kind, join_columns
from howfar.data.identifiers import is_named_like_id, may_be_id
from howfar.data.inputs import as_columns, column_for
from howfar.data.items import as_labels
from howfar.data.records import Records
from howfar.errors import HowfarError, counted, listing
from howfar.results import Screening
from howfar.settings import whole_number
from howfar.solver import line

Counts = NDArray[np.int64]

_PERMUTATIONS, _SEED = 999, 0
_MOST_UNBINNED, _MOST_GROUPS = 20, 200
_DAY = 86_400


@dataclass(frozen=True)
class _Tally:
    """A column's count table: a row for each group, and a column for each category or bin."""

    counts: Counts
    headings: list[Any]
    """Categories, or (low, high) bins. The last column counts the missing cells."""
    numbers: Floats | None = None


def screen(table: Any, by: Any = None, *, other: Any = None, bins: int = 10) -> Screening:
    """For each column, the distance between its distributions in two groups, largest first.

    Args:
        table: Rows with columns.
        by: A column's name, or a label for each row. Of more than two groups, each is compared
            with the rest.
        other: A second table, in place of `by`. The two tables are then the groups.
        bins: For numbers with many values.

    >>> hf.screen([[7, 0], [7, 0], [7, 1], [7, 1]], by=list("aabb")).hellinger
    array([1., 0.])
    """
    bins, records = whole_number("bins", bins, least=2), as_columns(table, "the table")
    if (by is None) == (other is None):
        raise HowfarError("screen needs either by= (the groups) or other= (a second table)")
    notes: list[str] = []
    if other is None:
        columns, groups, labels = _split_by(records, by, notes)
    else:
        columns, groups, labels = _stacked(records, as_columns(other, "the other table"), notes)
    if not 2 <= len(labels) <= _MOST_GROUPS:
        raise HowfarError(
            f"screening takes 2 to {_MOST_GROUPS} groups, and there are {len(labels):,}"
        )
    ids = [is_named_like_id(column.name) or may_be_id(column) for column in columns]
    if any(ids):
        names = [repr(column.name) for column, is_id in zip(columns, ids, strict=True) if is_id]
        notes.append(f"left out {listing(names)}: an identifier separates any two groups")
    columns = [column for column, is_id in zip(columns, ids, strict=True) if not is_id]
    if not columns:
        raise HowfarError("there is no column left to screen")

    def work(column: Column) -> tuple[list[tuple[Any, ...]], tuple[list[Any], Counts]]:
        tally = _tally(column, groups, len(labels), bins)
        compared = range(len(labels) if len(labels) > 2 else 1)
        rows = [
            (labels[g], column.name, column.kind.value, *_scores(tally, groups, g))
            for g in compared
        ]
        advance(1)
        return rows, (tally.headings, tally.counts)

    with pool.progress("screening", len(columns)) as advance:
        found = pool.run(work, columns)
    rows = sorted((row for own, _ in found for row in own), key=lambda row: -row[3])
    fields = list(zip(*rows, strict=True))
    tallies = {column.name: tally for column, (_, tally) in zip(columns, found, strict=True)}
    group, feature, kind = map(as_labels, fields[:3])
    hellinger, moved, overlap, p_value = map(np.array, fields[3:])
    return Screening(
        group, feature, kind, hellinger, moved, overlap, p_value, notes, labels, tallies
    )


def _checked_columns(records: Records, positions: list[int]) -> list[Column]:
    chosen = records.select(positions)
    columns = [chosen.column(at) for at in range(len(positions))]
    if any(np.isinf(c.values[~c.missing]).any() for c in columns if c.values.dtype.kind == "f"):
        chosen.require_finite()
    return columns


def _split_by(
    records: Records, by: Any, notes: list[str]
) -> tuple[list[Column], Counts, list[Any]]:
    keys, position = column_for(records, by, "by=")
    columns = _checked_columns(records, [at for at in range(records.shape[1]) if at != position])
    if keys.has_gaps:
        notes.append(f"left out {counted(keys.missing.sum(), 'row')} with no group")
        kept = np.flatnonzero(~keys.missing)
        keys, columns = keys.take(kept), [column.take(kept) for column in columns]
    values, codes = keys.factorized()
    used = np.bincount(codes, minlength=len(values)) > 0
    return (
        columns,
        (np.cumsum(used) - 1)[codes],
        [values[at] for at in np.flatnonzero(used).tolist()],
    )


def _stacked(
    first: Records, second: Records, notes: list[str]
) -> tuple[list[Column], Counts, list[Any]]:
    sides: list[dict[Hashable, Column]] = [
        {column.name: column for column in _checked_columns(side, list(range(side.shape[1])))}
        for side in (first, second)
    ]
    if lone := [repr(name) for name in sides[0] | sides[1] if not all(name in s for s in sides)]:
        notes.append(f"left out the columns that only one table has: {listing(lone)}")
    columns = [
        join_columns([column, sides[1][name]])
        for name, column in sides[0].items()
        if name in sides[1]
    ]
    labels = [side.title for side in (first, second) if len(side)]
    return columns, np.repeat([0, 1], [len(first), len(second)]), labels


def _tally(column: Column, groups: Counts, group_count: int, bins: int) -> _Tally:
    if column.kind not in (Kind.NUMBER, Kind.DATE) or column.missing.all():
        values, codes = column.factorized()
        cells = groups * (len(values) + 1) + codes % (len(values) + 1)
        counts = np.bincount(cells, minlength=group_count * (len(values) + 1))
        return _Tally(counts.reshape(group_count, -1), list(values))
    numbers, origin = column.numbers(), 0.0
    if column.has_residues:
        origin = numbers[~column.missing][0]
        numbers = (numbers - origin) + column.residues()
    ordered = _sorted(numbers)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    tops = distinct
    if len(distinct) > _MOST_UNBINNED:  # a bin takes the values up to and including its top
        cuts = ordered[(len(ordered) - 1) * np.arange(1, bins) // bins]
        # A pile at the maximum gets a bin of its own, or it could hide all that lies below it.
        tops = np.unique([*np.where(cuts == distinct[-1], distinct[-2], cuts), distinct[-1]])
    counts = np.zeros((group_count, len(tops) + 1), np.int64)
    for group in range(group_count):
        own = np.sort(numbers[groups == group])
        counts[group] = np.diff([0, *own.searchsorted(tops, "right"), len(own)])
    lows = distinct[np.append(0, distinct.searchsorted(tops[:-1], "right"))]
    ends = np.column_stack([lows, tops]) + origin
    if column.values.dtype.kind == "M":
        ends = ends.astype(np.int64).astype("M8[s]").astype("M8[D]")
    days = _DAY if column.kind is Kind.DATE else 1
    return _Tally(counts, list(map(tuple, ends.tolist())), numbers / days if days > 1 else numbers)


def _sorted(numbers: Floats) -> Floats:
    ordered = np.sort(numbers)
    return ordered[: ordered.searchsorted(np.inf, "right")]  # NaN sorts last


def _hellinger(first: Counts, totals: Counts) -> Floats:
    second = totals - first
    roots = [np.sqrt(counts / counts.sum(axis=-1, keepdims=True)) for counts in (first, second)]
    return np.minimum(np.sqrt(((roots[0] - roots[1]) ** 2).sum(axis=-1) / 2), 1)


def _scores(tally: _Tally, groups: Counts, group: int) -> tuple[float, float, float, float]:
    totals = tally.counts.sum(axis=0)
    own, totals = tally.counts[group][totals > 0], totals[totals > 0]
    hellinger, as_far = float(_hellinger(own, totals)), 0
    # Shuffling the rows' labels deals a hypergeometric hand of each category to the group.
    generator = np.random.default_rng(_SEED)
    for span in pool.spans(0, _PERMUTATIONS, 1 + 200_000 // len(totals)):
        pool.checkpoint()
        dealt = generator.multivariate_hypergeometric(totals, own.sum(), span.stop - span.start)
        as_far += int((_hellinger(dealt, totals) >= hellinger * (1 - 1e-12)).sum())
    moved = overlap = np.nan
    if tally.numbers is not None:
        x, y = _sorted(tally.numbers[groups == group]), _sorted(tally.numbers[groups != group])
        if len(x) and len(y):
            moved, overlap = line.between_samples(x, y)
    return hellinger, moved, overlap, (1 + as_far) / (1 + _PERMUTATIONS)
