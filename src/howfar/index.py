"""A side that is prepared once, and searched many times."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.rows import RowMeasure
from howfar.data.inputs import as_records
from howfar.data.records import Grid, Records, Table
from howfar.errors import counted
from howfar.text.documents import Documents


class Index:
    """y, checked and copied once. It goes wherever y goes, and brings its measure along.

    The first search packs the rows, or builds their tree or inverted index, and later ones reuse
    that. Several threads may search it at once. Results are the same as with y itself.
    """

    def __init__(self, y: Any, measure: str | Measure = "euclidean") -> None:
        self.measure = registry.measure(measure)
        self._side = copy.copy(y)
        if isinstance(y, Documents):
            self._side.kept = {}
        elif isinstance(self.measure, RowMeasure):
            records = self.measure.rows.select(as_records(y, "y"))
            if isinstance(records, Grid) and records.mapping is None:
                records = replace(
                    records, array=np.array(records.block(slice(None)), order="C"), chosen=None
                )
            elif isinstance(records, Table):
                records = records.take(np.arange(len(records)))
            self._side = replace(records, kept={})
        self._size = len(self.measure._compare(self._side, None).y)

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
