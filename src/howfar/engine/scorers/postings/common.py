"""Columns that many rows have are kept dense: adding a whole one is vector work."""

import numpy as np

from howfar.engine.scorers.postings.index import IndexRows, Postings, Singles
from howfar.kernels import merging
from howfar.kernels.cpu import target
from howfar.kernels.jit import kernel
from howfar.kernels.panels import empty_panels

_SHARE, _MOST_BYTES = 16, 200_000_000
_BATCH, _BATCH_CELLS = 128, 4_000_000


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
