"""Arrays, lists and sets as `Records`. They are taken as they are, and need no Polars."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import file_under, is_read_only
from howfar.core.messages import HowfarError, counted
from howfar.core.resources import require_memory
from howfar.data.base import Items, Labels, as_labels, is_dataset, is_frame
from howfar.data.columns import Column
from howfar.data.grid import Grid, is_dask_array
from howfar.data.records import Records, Table


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def is_lazy_frame(value: Any) -> bool:
    return hasattr(value, "sink_parquet")


def is_path(value: Any) -> bool:
    """Whether this is a path. A string counts if it names something on disk, or has a suffix."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    return value == "-" or os.path.exists(value) or os.path.splitext(value)[1][1:].isalpha()


def is_table(value: Any) -> bool:
    """Whether this is a file, a frame or a `Dataset`: something for the reader."""
    if is_path(value):
        return not _is_array_file(value)
    is_frame_of_columns = is_lazy_frame(value) or (is_frame(value) and hasattr(value, "columns"))
    return is_dataset(value) or is_frame_of_columns


def _is_array_file(value: Any) -> bool:
    return is_path(value) and Path(value).suffix.lower() == ".npy" and Path(value).is_file()


def is_named_row(value: Any) -> bool:
    """Whether this is a dict of cells, or a pandas series whose index names them."""
    return isinstance(value, Mapping) or (
        hasattr(value, "to_dict") and getattr(value, "ndim", 2) == 1
    )


def has_named_columns(value: Any) -> bool:
    """Whether this is a table, a structured array or a collection of named rows."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    if isinstance(value, list | tuple | Mapping):
        rows = value.values() if isinstance(value, Mapping) else value
        return len(rows) > 0 and all(map(is_named_row, rows))
    return is_table(value)


def unwrapped(value: Any, title: str) -> Any:
    """A tensor, or anything else with an array protocol, as a NumPy array. All else as it is."""
    if not (hasattr(value, "__array__") or hasattr(value, "__dlpack__")):
        return value
    if isinstance(value, np.ndarray | np.generic) or is_frame(value) or is_dask_array(value):
        return value
    value = value.detach() if hasattr(value, "detach") else value  # from its gradients
    try:
        return np.asanyarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (TypeError, RuntimeError, BufferError) as error:
        raise HowfarError(
            f"{title} cannot be read as an array ({error}); bring it to the CPU, as float32"
        ) from None


def as_records(rows: Any, title: str) -> Records:
    """A collection of rows."""
    if isinstance(rows, Records):
        return rows
    if _is_array_file(rows):
        return _from_array(read_npy(Path(rows), str(rows)), str(rows))
    if is_sparse(rows):
        from howfar.data.sparse import from_scipy

        return from_scipy(rows, title)
    if isinstance(rows, Mapping):
        return _from_rows(list(rows.values()), title, as_labels(rows))
    if is_frame(rows):
        from howfar.data import frames

        frame = frames.wrap(rows, title)
        if hasattr(frame, "columns"):
            return frames.from_frame(frame, title)
        return _from_rows(frame.to_list(), title, frames.index_labels(frame))
    if is_dask_array(rows):
        require_memory(np.nan_to_num(rows.nbytes), title, "give hf.config a client= to run on")
        return as_records(rows.compute(), title)
    if isinstance(rows := unwrapped(rows, title), np.ndarray | np.generic):
        return _from_array(np.asanyarray(rows), title)
    if not _is_row(rows) or isinstance(rows, AbstractSet):
        raise HowfarError(
            f"{title} must be a collection of rows, such as an array, a table or a list of lists "
            f"or sets, not {type(rows).__name__}"
        )
    return _from_rows(list(rows), title, None)


def as_record(row: Any, title: str) -> Records:
    """One row, as a collection of one."""
    if isinstance(row, Records):
        return row
    if is_sparse(row):
        return _only_row(as_records(row.reshape(1, -1) if row.ndim == 1 else row, title))
    if is_frame(row):
        from howfar.data import frames

        frame = frames.wrap(row, title)
        if hasattr(frame, "columns"):
            return _only_row(frames.from_frame(frame, title))
        names = frames.index_labels(frame)
        if names is not None and len(set(names)) < len(names):
            raise HowfarError(f"{title} has repeated names in its index; rename or drop them")
        single = as_record(frame.to_numpy() if frame.dtype.is_float() else frame.to_list(), title)
        return single if names is None else _named(single, names.tolist())
    if hasattr(row := unwrapped(row, title), "__array__"):
        array = np.asanyarray(row)
        return _only_row(_from_array(array.reshape(1, -1) if array.ndim < 2 else array, title))
    _refuse_other_items(row)
    if isinstance(row, str | bytes):
        raise HowfarError(
            f"{title} is text, not a row; compare strings by levenshtein, and texts as "
            f"hf.Documents([{title}])"
        )
    cells = row if isinstance(row, Mapping | AbstractSet) else list(row) if _is_row(row) else [row]
    return _from_rows([cells], title, None)


def as_column(values: Any, name: str) -> Column:
    """One value for each row: weights, labels, or a sample."""
    if isinstance(values, Column):
        return values
    if is_frame(values) and not hasattr(values, "columns"):
        from howfar.data import frames

        return frames.from_series(0, frames.wrap(values, str(name)))
    if isinstance(values := unwrapped(values, name), np.ndarray) and values.ndim == 1:
        return Column.from_array(0, np.asarray(values), np.ma.getmaskarray(values))
    if not _is_row(values) or getattr(values, "ndim", 1) != 1 or hasattr(values, "columns"):
        raise HowfarError(f"{name} must be a flat sequence, with one value for each row")
    return Column.from_objects(0, list(values))


def as_columns(values: Any, title: str) -> Records:
    """As `as_records`, but a flat sequence is one column."""
    if is_frame(values) and not hasattr(values, "columns"):
        column = as_column(values, title)
        return Table(title=title, columns=[column], size=len(column.values))
    values = unwrapped(values, title)
    if isinstance(values, Sequence) and not isinstance(values, str) and len(values):
        values = values if isinstance(values[0], Iterable) else np.array(values)
    if isinstance(values, np.ndarray) and values.ndim == 1 and not values.dtype.names:
        values = values[:, None]
    return as_records(values, title)


def column_for(records: Records, argument: Any, option: str) -> tuple[Column, int | None]:
    """The column that an option names, and its position; or the values that it gives by row."""
    if isinstance(argument, str) or not isinstance(argument, Iterable | Column):
        position = records.position(argument, option)
        return records.column(position), position
    column = as_column(argument, option)
    if len(column.values) != len(records):
        count = counted(len(column.values), "value")
        raise HowfarError(f"{option} has {count} for {counted(len(records), 'row')}")
    return column, None


def _only_row(records: Records) -> Records:
    if len(records) != 1:
        raise HowfarError(
            f"{records.title} must be one item, but it has {len(records):,} rows; pairwise and "
            "paired compare collections"
        )
    return records


def _named(records: Records, names: Sequence[Any]) -> Records:
    if isinstance(records, Table):
        columns = [replace(c, name=name) for c, name in zip(records.columns, names, strict=True)]
        records = replace(records, columns=columns)
    return replace(records, names=names)


def _refuse_other_items(item: Any) -> None:
    if measures := getattr(item, "_MEASURES", None):
        raise HowfarError(f"a {type(item).__name__} is not a row; compare it by {measures}")


def _is_row(value: Any) -> bool:
    scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not scalar


def _from_array(array: NDArray[Any], title: str, labels: Labels = None) -> Records:
    if array.dtype.names is not None:
        fields = array.reshape(-1)
        columns = [Column.from_array(name, fields[name]) for name in array.dtype.names]
        return Table(title=title, names=array.dtype.names, columns=columns, size=len(fields))
    if array.ndim == 1 and (array.dtype == object or not array.size):
        return _from_rows(array.tolist(), title, labels)
    if array.ndim != 2:
        raise _not_rows(title, f"the shape {array.shape}")
    if array.dtype.kind == "c":
        raise HowfarError(
            f"{title} is complex (Complex data not supported); give real and imaginary parts "
            "their own columns"
        )
    if array.dtype.kind in "biuf" and not np.ma.is_masked(array):
        return Grid(title=title, labels=labels, array=np.asarray(array))
    cells, masks = np.asarray(array).T, np.ma.getmaskarray(array).T
    columns = [Column.from_array(at, cells[at], masks[at]) for at in range(len(cells))]
    return Table(title=title, labels=labels, columns=columns, size=len(array))


def _not_rows(title: str, contents: str) -> HowfarError:
    return HowfarError(
        f"{title} must have rows and columns, but it has {contents}. Reshape your data: write "
        f"[{title}] for one row, or np.reshape({title}, (-1, 1)) for one column. For strings, "
        f"name a measure such as levenshtein, or give hf.Documents({title})"
    )


def _from_rows(rows: list[Any], title: str, labels: Labels) -> Records:
    if not rows:
        return Grid(title=title, labels=labels, array=np.empty((0, 0)))
    if not isinstance(rows[0], list | tuple | np.ndarray):
        rows = [unwrapped(row, title) for row in rows]
    for position, row in enumerate(rows):
        _refuse_other_items(row)
        if not _is_row(row):
            raise _not_rows(title, f"the single value {row!r} at position {position}")
    sets = [isinstance(row, AbstractSet) for row in rows]
    if all(sets):
        from howfar.data.sparse import from_sets

        return from_sets(rows, title, labels)
    if any(sets):
        raise HowfarError(
            f"row {sets.index(True)} of {title} is a set and row {sets.index(False)} is not; make "
            "them all sets, or none"
        )
    if all(isinstance(row, Mapping) or hasattr(row, "to_dict") for row in rows):
        return _from_named_rows(rows, title, labels)
    rows = [row if isinstance(row, Sequence | np.ndarray) else list(row) for row in rows]
    for position, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise HowfarError(
                f"row {position} of {title} has {counted(len(row), 'value')} and row 0 has "
                f"{len(rows[0])}; make the rows equally long, or pass sets"
            )
    return _from_array(_stack(rows, title), title, labels)


def _from_named_rows(rows: list[Any], title: str, labels: Labels) -> Table:
    cells = [row if isinstance(row, Mapping) else row.to_dict() for row in rows]
    names = list(dict.fromkeys(name for row in cells for name in row))
    columns = [Column.from_objects(name, [row.get(name) for row in cells]) for name in names]
    return Table(title=title, labels=labels, names=names, columns=columns, size=len(rows))


def _stack(rows: list[Any], title: str) -> NDArray[Any]:
    try:
        array = np.ma.array(rows) if any(map(np.ma.isMaskedArray, rows)) else np.array(rows)
    except ValueError:
        array = None
    if array is None or array.ndim > 2:
        raise HowfarError(
            f"the rows of {title} hold lists where single values belong; flatten them"
        )
    # Next to text, NumPy would turn numbers into text as well.
    return np.array(rows, object) if array.dtype.kind in "US" else array


def own_copy(source: Any) -> Any:
    """A copy that the caller cannot change. Data on disk or on a cluster stays where it is."""
    stays = is_dask_array(source) or is_lazy_frame(source) or is_read_only(source)
    if stays or isinstance(source, Items):
        return source
    return copy.deepcopy(
        list(source) if isinstance(source, Iterator) else unwrapped(source, "this")
    )


def read_npy(source: Any, title: str) -> np.ndarray:
    try:
        array = np.load(source, mmap_mode="r" if isinstance(source, Path) else None)
    except Exception as error:  # NumPy parses the header as Python, and lets its errors through
        raise HowfarError(f"cannot read {title} as a NumPy array: {error}") from None
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise HowfarError(f"{title} must hold real values in rows and columns")
    return array


def align(collections: Sequence[Records]) -> list[Records]:
    """Match columns by name where both have names, and else by position. The first leads."""
    distinct = list({id(records): records for records in collections}.values())
    # An empty list says nothing about columns, so it fits anything.
    filled = [records for records in distinct if records.shape != (0, 0)] or distinct
    if len(filled) == 1 or all(r.names is not None and r.names is filled[0].names for r in filled):
        aligned = filled
    elif any(records.open_ended for records in filled):
        aligned = _over_all_members(filled)
    else:
        reference = next((records for records in filled if records.names is not None), filled[0])
        aligned = [records.with_columns_of(reference) for records in filled]
    by_id = dict(zip(map(id, filled), aligned, strict=True))
    empty = aligned[0].take(np.empty(0, np.int64)) if len(filled) < len(distinct) else aligned[0]
    return [
        by_id[id(records)] if id(records) in by_id else replace(empty, title=records.title)
        for records in collections
    ]


def _over_all_members(collections: list[Records]) -> list[Records]:
    from howfar.data.sparse import over_all_members

    for records in collections:
        if not records.open_ended:
            kind = "a table" if records.is_table else "an array"
            raise HowfarError(f"sets compare only with sets, but {records.title} is {kind}")
    return list(over_all_members(collections))


def files_of(source: Any) -> list[Path]:
    """The files that an input names, is mapped from, or scans."""
    if is_lazy_frame(source):
        paths = []
        for listed in re.findall(r" SCAN \[(.*)\]", source.explain(optimized=False)):
            names = listed.split(", ")
            paths += [Path(listed), *map(Path, names)]
            if names[-1].endswith("other sources"):  # Polars names only the first of many
                first = Path(names[0])
                root = next(up for up in first.parents if "=" not in up.name)
                paths += root.rglob(f"*{first.suffix}")
        return [path for path in paths if os.path.exists(path)]
    file = (
        getattr(file_under(source), "filename", None) if isinstance(source, np.ndarray) else source
    )
    return [Path(file)] if isinstance(file, str | os.PathLike) else []
