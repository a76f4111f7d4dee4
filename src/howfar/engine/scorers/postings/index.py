"""The inverted index, with what its filters need.

Order all columns from rare to common. An entry's *rest* is the share of its row that lies in its
column or in commoner ones. If the rarest column that two rows share has the rests f and g, all
their overlap lies in those rests, which caps their similarity:

    jaccard <= 1 / (1/f + 1/g - 1)        overlap <= max(f, g)        cosine <= sqrt(f g)

Each column's postings are sorted by falling rest, so a probe stops at the first that is too small.
This is the prefix, length and position filters in one, for any threshold. Boilerplate is common,
so it comes last and has small rests, and its postings are never read unless it alone would match.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.compiled import compiled, inlined
from howfar.engine.kernels import merging
from howfar.engine.kernels.dense import empty_panels
from howfar.engine.kernels.jit import kernel, target
from howfar.engine.shortcuts import JACCARD, OVERLAP

LEVELS = 255  # rests are rounded up to this many steps

Singles = NDArray[np.float32]
Small = NDArray[np.int32]
_SHARE, _MOST_BYTES = 16, 200_000_000
_BATCH, _BATCH_CELLS = 128, 4_000_000


class IndexRows(NamedTuple):
    """Rows in CSR form, as the index reads them."""

    starts: Indices
    columns: Small
    values: Singles
    rests: NDArray[np.uint8]
    sizes: Singles
    """The sum of squares: for sets, their size. NaN marks an undefined row."""


class Postings(NamedTuple):
    """For each column, the rows that have it, by falling rest."""

    starts: Indices
    rows: Small
    values: Singles
    rests: NDArray[np.uint8]


@inlined
def similarity(kind: int, shared: float, size: float, other: float) -> float:
    if kind == JACCARD:
        return shared / (size + other - shared)
    return shared / min(size, other) if kind == OVERLAP else shared


@inlined
def rest_needed(kind: int, threshold: float, rest: float) -> float:
    """The least rest that a posting must have, given the probing entry's. Over 1: none will do."""
    if kind == OVERLAP:
        return 0.0 if rest >= threshold else threshold
    if rest < (threshold if kind == JACCARD else threshold * threshold):
        return 2.0
    return 1 / (1 / threshold + 1 - 1 / rest) if kind == JACCARD else threshold * threshold / rest


@compiled
def _measure_rests(rows: IndexRows, frequencies: Small, fewest: int, first: int, last: int) -> None:
    """Entries in columns that under `fewest` rows have can match nothing, and keep a rest of 0."""
    keys = np.empty(64, np.int64)
    for row in range(first, last):
        start, count, size = rows.starts[row], 0, 0.0
        if rows.starts[row + 1] - start > len(keys):
            keys = np.empty(2 * (rows.starts[row + 1] - start), np.int64)
        for entry in range(start, rows.starts[row + 1]):
            frequency = np.int64(frequencies[rows.columns[entry]])
            keys[count] = frequency << 32 | (entry - start)
            size = size + float(rows.values[entry]) ** 2
            count += 1 if frequency >= fewest else 0
        keys[:count].sort()
        rest = 0.0
        for place in range(count - 1, -1, -1):
            entry = start + (keys[place] & 0xFFFFFFFF)
            rest += float(rows.values[entry]) ** 2
            rows.rests[entry] = min(LEVELS, int(rest / size * LEVELS) + 1)


@compiled
def _invert(rows: IndexRows, width: int, least_rest: int) -> Postings:
    """Two counting sorts: by falling rest, and then by column."""
    by_rest, starts = np.zeros(LEVELS + 3, np.int64), np.zeros(width + 2, np.int64)
    for entry in range(len(rows.columns)):
        if rows.rests[entry] >= least_rest:
            by_rest[LEVELS - rows.rests[entry] + 1] += 1
            starts[rows.columns[entry] + 2] += 1
    for counts in (by_rest, starts):
        for at in range(1, len(counts)):
            counts[at] += counts[at - 1]
    total = starts[-1]
    staged, values = np.empty((total, 2), np.int32), np.empty(total, np.float32)
    for row in range(len(rows.sizes)):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            if rows.rests[entry] >= least_rest:
                place = by_rest[LEVELS - rows.rests[entry]]
                by_rest[LEVELS - rows.rests[entry]] += 1
                staged[place, 0], staged[place, 1] = row, rows.columns[entry]
                values[place] = rows.values[entry]
    index = Postings(
        starts, np.empty(total, np.int32), np.empty(total, np.float32), np.empty(total, np.uint8)
    )
    rest = LEVELS
    for at in range(total):
        while at >= by_rest[LEVELS - rest]:
            rest -= 1
        place = starts[staged[at, 1] + 1]
        starts[staged[at, 1] + 1] += 1
        index.rows[place], index.values[place], index.rests[place] = staged[at, 0], values[at], rest
    return index


def with_rests(rows: IndexRows, frequencies: NDArray[Any], fewest: int) -> IndexRows:
    rows = rows._replace(rests=np.zeros(len(rows.columns), np.uint8))
    spans = resources.spans(0, len(rows.sizes), 2000)
    resources.run(
        lambda span: _measure_rests(rows, frequencies, fewest, span.start, span.stop), spans
    )
    return rows


def invert(rows: IndexRows, width: int, kind: int, threshold: float) -> Postings:
    """Postings that no probe at this threshold would read are left out."""
    needed = 0 if kind == OVERLAP else threshold if kind == JACCARD else threshold**2
    return _invert(rows, width, max(1, int(max(0, needed) * LEVELS)))


class Common:
    """The commonest columns of an index, as dense panels."""

    def __init__(self, postings: Postings, size: int) -> None:
        frequencies = np.diff(postings.starts[:-1])
        chosen = np.flatnonzero(frequencies > max(_SHARE, size // _SHARE))
        chosen = chosen[np.argsort(-frequencies[chosen])][: _MOST_BYTES // (4 * size)]
        self.slots = np.full(len(frequencies), -1, np.int32)
        self.slots[chosen] = np.arange(len(chosen))
        self._lanes = 2 * target().register_bytes  # eight registers of float32
        self._panels = empty_panels(size, len(chosen), self._lanes, np.float32)
        self._panels[:] = 0
        for slot, column in enumerate(chosen):
            own = slice(postings.starts[column], postings.starts[column + 1])
            panel, lane = np.divmod(postings.rows[own], self._lanes)
            self._panels[panel, slot, lane] = postings.values[own]

    def room(self) -> Singles:
        """For the sums of one batch of rows."""
        size = len(self._panels) * self._lanes
        return empty_panels(1, min(_BATCH, 1 + _BATCH_CELLS // size), size, np.float32)[0]

    def overlaps(self, x: IndexRows, first: int, last: int, out: Singles) -> None:
        """Each row's overlaps in these columns with every indexed row, if it has any of them."""
        entries = slice(x.starts[first], x.starts[last])
        slots = self.slots[x.columns[entries]]
        kept = np.flatnonzero(slots >= 0)
        if not len(kept):
            return
        arguments = {
            "starts": np.searchsorted(kept, x.starts[first : last + 1] - entries.start),
            "columns": slots[kept].astype(np.int64),
            "values": x.values[entries][kept],
        }
        sizes = {"count": last - first, "width": self._panels.shape[1], "size": out.shape[1]}
        products = kernel(merging.write_products, self._lanes)
        products({**arguments, **sizes, "panels": self._panels, "out": out})
