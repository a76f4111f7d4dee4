"""pandas, Polars and Arrow tables, in and out."""

from collections import Counter
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray

from howfar.core.arrays import Flags
from howfar.core.messages import HowfarError
from howfar.data.base import Labels, as_labels
from howfar.data.columns import Column, spread
from howfar.data.records import Table


def wrap(native: Any, title: str) -> Any:
    """The Narwhals frame or series around a native one."""
    try:
        wrapped = nw.from_native(native, allow_series=True)
    except DuplicateError:
        names = getattr(native, "column_names", None) or list(native.columns)
        repeated = Counter(names).most_common(1)[0][0]
        raise HowfarError(f"{title} has several columns named {repeated!r}; rename them") from None
    return wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped


def index_labels(wrapped: Any) -> Labels:
    index = nw.maybe_get_index(wrapped)
    if index is None:
        return None
    return np.asarray(index) if index.dtype.kind in "iu" else as_labels(index.tolist())


def from_frame(frame: Any, title: str) -> Table:
    """The frame with every column as it is typed, such as a matrix of costs."""
    columns = [from_series(name, frame.get_column(name)) for name in frame.columns]
    labels, names = index_labels(frame), list(frame.columns)
    return Table(title=title, labels=labels, names=names, columns=columns, size=len(frame))


def stacked_vectors(name: Hashable, series: Any) -> NDArray[Any] | None:
    """A column of equally long lists of numbers as one array, with NaN for a missing list."""
    may_hold_lists = series.dtype in (nw.List, nw.Array, nw.Object) or holds_objects(series)
    if not may_hold_lists:
        return None
    missing = np.asarray(series.is_null().to_numpy(), bool)
    cells = _present(series, missing)
    if not len(cells) or not isinstance(cells[0], np.ndarray | list):
        return None
    if np.asarray(cells[0], object).ndim != 1 or not all(isinstance(v, Real) for v in cells[0]):
        return None
    try:
        vectors = cells if cells.ndim == 2 else np.stack(cells)
    except ValueError:
        raise HowfarError(
            f"the lists in column {name!r} differ in length; embeddings must not"
        ) from None
    if vectors.dtype.kind not in "biuf" or not vectors.shape[1]:
        return None
    if not missing.any():
        return vectors
    filled = np.full((len(missing), vectors.shape[1]), np.nan, np.result_type(vectors, np.float32))
    filled[~missing] = vectors
    return filled


def _present(series: Any, missing: Flags) -> Any:
    return (series.filter(~series.is_null()) if missing.any() else series).to_numpy()


def from_series(name: Hashable, series: Any) -> Column:
    dtype = series.dtype
    if dtype == nw.Object or holds_objects(series):
        return Column.from_objects(name, series.to_list())
    missing = np.asarray(series.is_null().to_numpy(), bool)
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128):
        series, dtype = series.cast(nw.Float64), nw.Float64()
    if dtype == nw.Date:
        series, dtype = series.cast(nw.Datetime("ms")), nw.Datetime("ms")
    if dtype == nw.Datetime and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_numeric() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        return Column.from_array(name, spread(_present(series, missing), missing), missing)
    if nw.is_ordered_categorical(series):
        order = _categories(series)
        codes = {category: code for code, category in enumerate(order)}
        cells = np.fromiter((codes.get(cell, -1) for cell in series.to_list()), np.int64)
        return Column.from_codes(name, cells, order, ordered=True)
    if dtype == nw.String:
        present = series.filter(~series.is_null())
        distinct = present.unique(maintain_order=True).to_list()
        coded = present.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        positions = spread(coded.to_numpy().astype(np.int64), missing) - missing
        return Column.from_codes(name, positions, distinct)
    column = Column.from_objects(name, series.to_list())
    if dtype in (nw.Categorical, nw.Enum):  # nominal, even if the categories are numbers
        categories, positions = column.factorized()
        return Column.from_codes(name, positions, categories)
    return column


def holds_objects(series: Any) -> bool:
    """Whether this is a pandas column of objects.

    Narwhals judges one by its first cells, and the rest may differ.
    """
    return bool(series.implementation.is_pandas_like() and series.to_native().dtype == object)


def _categories(series: Any) -> list[Any]:
    if series.implementation.is_pandas_like():  # Narwhals would turn numbers into text
        return list(series.to_native().cat.categories)
    return list(series.cat.get_categories().to_list())


def rebuild(frame: Any, columns: Mapping[Any, Any]) -> Any:
    """A native table like `frame`, with these columns: its own series, or arrays.

    NaN in an array becomes the library's own missing value.
    """
    series = {}
    for name, values in columns.items():
        if isinstance(values, np.ndarray):
            has_nan = values.dtype.kind == "f" and bool(np.isnan(values).any())
            values = nw.new_series(name, values, backend=frame.implementation)
            values = values.fill_nan(None) if has_nan else values
        series[name] = values
    if frame.implementation.is_pandas_like():
        native = frame.to_native()
        arrays = {name: values.to_native().array for name, values in series.items()}
        return type(native)(arrays, index=native.index)
    return nw.from_dict(series, backend=frame.implementation).to_native()


def rebuild_series(series: Any, values: NDArray[Any]) -> Any:
    if series.implementation.is_pandas_like():
        native = series.to_native()
        return type(native)(values, index=native.index, name=native.name)
    rebuilt = nw.new_series(series.name, values, backend=series.implementation)
    return rebuilt.fill_nan(None).to_native()
