"""A side that is prepared once, and searched many times."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.rows import RowMeasure
from howfar.data.inputs import as_records
from howfar.data.mapped import file_under, path_of
from howfar.data.records import Grid, Records, Table
from howfar.errors import counted
from howfar.text.documents import Documents


def _is_large_and_read_only(grid: Grid) -> bool:
    return grid.mapping is not None and getattr(file_under(grid.array), "mode", None) == "r"


class Index:
    """y, checked and copied once. It goes wherever y goes, and brings its measure along.

    The first search packs the rows, or builds their tree or inverted index, and later ones reuse
    that. Several threads may search it at once. Results are the same as with y itself.
    A large file is not copied, and must not change while the index is in use.
    """

    def __init__(self, y: Any, measure: str | Measure = "euclidean") -> None:
        self._measure, self._file = registry.measure(measure), path_of(y)
        self._side = y if file_under(y) is not None else copy.copy(y)
        if isinstance(y, Documents):
            self._side._indexed = {}
        elif isinstance(self.measure, RowMeasure):
            records = self.measure.rows.select(as_records(y, "y"))
            if isinstance(records, Grid) and not _is_large_and_read_only(records):
                records = replace(
                    records, array=np.array(records.block(slice(None)), order="C"), chosen=None
                )
            elif isinstance(records, Table):
                records = records.take(np.arange(len(records)))
            self._side = replace(records, kept={})
        self._size = len(self.measure._compare(self._side, None).y)

    @property
    def measure(self) -> Measure:
        return self._measure

    def __reduce__(self) -> Any:
        """What searches have built is left behind, and is built again when it is needed."""
        side = self._side
        if isinstance(side, Records):
            side = replace(side, kept=None)
        elif isinstance(side, Documents):
            side = Documents(side.texts, side.labels, **side._options)
        return Index, (side, self.measure)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"Index({counted(len(self), 'item')}, {self.measure!r})"
