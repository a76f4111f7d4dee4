"""A table's column of equally long lists of numbers, which becomes name.0, name.1 and so on."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from howfar.errors import HowfarError
from howfar.items.base import as_labels
from howfar.items.columns import Column, Kind, spread
from howfar.items.records import Records, Table
from howfar.reader.identifiers import is_named_like_id, is_unique_text


def spread_vectors(name: Hashable, series: Any) -> list[Column] | None:
    """None unless the Narwhals series holds vectors. A row without one is missing throughout."""
    import narwhals.stable.v2 as nw  # slow to import, and loaded already for such a series

    dtype = series.dtype
    if not (
        dtype in (nw.List, nw.Array, nw.Object)
        or (dtype == nw.String and series.implementation.is_pandas_like())
    ):
        return None
    missing = np.asarray(series.is_null().to_numpy(), bool)
    cells = (series.filter(~series.is_null()) if missing.any() else series).to_numpy()
    if not len(cells) or not isinstance(cells[0], np.ndarray | list):
        return None
    try:
        vectors = cells if cells.ndim == 2 else np.stack(cells)
    except ValueError:
        raise HowfarError(
            f"the lists in column {name!r} differ in length; embeddings must not"
        ) from None
    if vectors.ndim != 2 or vectors.dtype.kind not in "biuf" or not vectors.shape[1]:
        return None
    by_column = np.ascontiguousarray(vectors.T)
    return [
        Column.from_array(f"{name}.{at}", spread(own, missing), missing)
        for at, own in enumerate(by_column)
    ]


def without_notes(items: Records) -> Records:
    """Beside embeddings, an id gives the labels and other text is left out, as in the command."""
    if not (isinstance(items, Table) and items.has_vectors):
        return items
    ids = [own for own in items.columns if is_named_like_id(own.name)]
    if not ids and is_unique_text(items.columns[0]):
        ids = [items.columns[0]]
    left_out = {own.name for own in ids} | {
        own.name for own in items.columns if own.kind in (Kind.TEXT, Kind.DATE)
    }
    numbers = replace(items, has_vectors=False).select(
        [at for at, own in enumerate(items.columns) if own.name not in left_out]
    )
    return (
        replace(numbers, labels=as_labels(map(ids[0].cell, range(len(items))))) if ids else numbers
    )
