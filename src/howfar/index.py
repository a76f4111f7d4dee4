"""A side that is prepared once, and searched many times."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from howfar.binding.bind import bind
from howfar.binding.comparison import Fitted
from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.data.inputs import as_records
from howfar.data.items import Items
from howfar.data.mapped import is_read_only, path_of
from howfar.data.pointsets import as_runs
from howfar.data.records import Grid, Table
from howfar.errors import counted
from howfar.text.documents import Documents


def _own_items(y: Any, measure: Measure) -> Items:
    """A checked copy that the caller cannot change. A large read-only file is not copied."""
    if isinstance(y, Documents):
        return y
    if isinstance(measure, StringMeasure):
        from howfar.binding.strings import as_strings

        return as_strings(y, "the index")
    if not isinstance(measure, RowMeasure):
        return as_runs(y, "the index", cast(SetMeasure, measure).nested)
    records = measure.encoder.select(as_records(y, "the index"))
    if isinstance(records, Table):
        return records.take(np.arange(len(records)))
    if isinstance(records, Grid) and (records.mapping is None or not is_read_only(records.array)):
        return replace(records, array=np.array(records.block(slice(None)), order="C"), chosen=None)
    return records


class Index:
    """y, checked and copied once. It goes wherever y goes, and brings its measure along.

    It keeps what the measure has learned, and the packed rows, tree or inverted index that the
    first search builds. Several threads may search it at once. Results are the same as with y
    itself. A large file is not copied, and must not change while the index is in use.

    Args:
        y: The collection to search.
        measure: A name, or the result of `hf.measure`.

    >>> index = hf.Index([[9], [2]], "manhattan")
    >>> hf.nearest([[0]], index, k=1).distances
    array([[2.]])
    """

    def __init__(self, y: Any, measure: str | Measure = "euclidean") -> None:
        self._measure, self._file = registry.measure(measure), path_of(y)
        self._items = _own_items(y, self.measure)
        comparison = bind(self.measure, self._items, None)
        self._size = len(comparison.y)
        self._fitted = (
            Fitted(comparison.encoder, lasting=True) if self._size and comparison.encoder else None
        )

    @property
    def measure(self) -> Measure:
        return self._measure

    def __reduce__(self) -> Any:
        """What searches have built is left behind, and is built again when it is needed."""
        return Index, (self._items, self.measure)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"Index({counted(len(self), 'item')}, {self.measure!r})"
