"""Whatever a user passes as a table, as a `Sheet`."""

import os
import re
import sys
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from howfar.errors import HowfarError, Option
from howfar.files.locating import Layout
from howfar.files.maps import with_places
from howfar.files.sheet import Cells, GridBlock, InBlock, Sheet, grid_sheet
from howfar.files.stored import collected
from howfar.files.tables import read_table
from howfar.items import frames
from howfar.items.base import is_frame
from howfar.items.columns import Column, Kind, is_missing
from howfar.items.grid import Grid
from howfar.items.records import Records
from howfar.reader.arrays import as_records, is_lazy_frame
from howfar.reader.columns import as_series
from howfar.reader.options import ReadOptions, as_tuple

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Unread(NamedTuple):
    """Rows whose strings are to be read as the text of a file would be."""

    records: Records


def sheet_of(source: Any, title: str, options: ReadOptions) -> Sheet:
    """The cells of a file, a frame, or anything else that holds rows."""
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source), _layout(options))
    if is_lazy_frame(source):
        source = collected(source, title)
    if getattr(source, "active_geometry_name", None) is not None:
        return _map_sheet(source, title)
    if is_frame(source) and hasattr(source, "columns"):
        return _frame_sheet(frames.wrap(source, title), title)
    if isinstance(source, Records):
        return records_sheet(source)
    sheet = records_sheet(
        source.records if isinstance(source, Unread) else as_records(source, title)
    )
    return replace(sheet, columns={name: _unread(one) for name, one in sheet.columns.items()})


def records_sheet(records: Records) -> Sheet:
    """A sheet whose cells are all believed as they are."""
    if records.is_sparse:
        raise HowfarError(
            f"{records.title} holds sets or sparse rows, which have no columns to read"
        )
    if isinstance(records, Grid):
        sheet = grid_sheet(records)
    else:
        width = records.shape[1]
        names = records.names or [f"column {at + 1}" for at in range(width)]
        columns: dict[Hashable, Cells] = {names[at]: records.column(at) for at in range(width)}
        sheet = Sheet(records.title, columns, len(records), has_header=records.names is not None)
    return replace(sheet, labels=records.labels, is_file=False)


def _unread(cells: Cells) -> Cells:
    """Strings as text that has yet to be read. Numbers among them are text too, as in a file."""
    if not isinstance(cells, Column) or cells.kind is not Kind.TEXT:
        return cells
    return (
        as_series(cells) if all(isinstance(one, str | Real) for one in cells.categories) else cells
    )


def _map_sheet(frame: Any, title: str) -> Sheet:
    """Of a GeoDataFrame."""
    sheet = _frame_sheet(frames.wrap(frame.select_dtypes(exclude="geometry"), title), title)
    columns, notes = with_places(sheet.columns, np.array(frame.geometry), frame.crs, title)
    return replace(sheet, columns=columns, notes=notes, size=len(frame))


def _frame_sheet(frame: Any, title: str) -> Sheet:
    columns: dict[Hashable, Cells] = {}
    floats = _float_block(frame, title)
    for name in frame.columns:
        if name in floats:
            columns[name] = floats[name]
        elif (texts := _as_texts(series := frame.get_column(name))) is not None:
            columns[name] = texts
        elif (vectors := frames.stacked_vectors(name, series)) is not None:
            block = GridBlock(Grid(title=title, array=vectors))
            columns |= {f"{name}.{at}": InBlock(block, at) for at in range(vectors.shape[1])}
        else:
            columns[name] = _cells(name, series)
    index, labels = nw.maybe_get_index(frame), frames.index_labels(frame)
    are_counts = index is not None and index.name is None and index.dtype.kind in "iu"
    if are_counts and labels is not None and np.array_equal(labels, np.arange(len(frame))):
        labels = None
    return Sheet(
        title, columns, len(frame), labels=labels, labels_are_counts=are_counts, is_file=False
    )


def _float_block(frame: Any, title: str) -> Mapping[Hashable, InBlock]:
    """pandas keeps columns of one type in one array, which is quicker to take whole."""
    if not frame.implementation.is_pandas():
        return {}
    native = frame.to_native()
    dtypes = native.dtypes.tolist()
    commonest = max((np.dtype(np.float64), np.dtype(np.float32)), key=dtypes.count)
    positions = [at for at, dtype in enumerate(dtypes) if dtype == commonest]
    if len(positions) < 2:
        return {}
    chosen = native if len(positions) == len(dtypes) else native.iloc[:, positions]
    block = GridBlock(Grid(title=title, array=chosen.to_numpy()))
    return {name: InBlock(block, at) for at, name in enumerate(chosen.columns)}


def _as_texts(series: Any) -> pl.Series | None:
    """The column, if it holds nothing but strings and missing cells."""
    if frames.holds_objects(series):
        cells = series.to_native().tolist()
        return pl.Series(cells, dtype=pl.String) if set(map(type, cells)) == {str} else None
    if series.implementation.is_polars() or series.dtype != nw.String:
        return None
    if "pyarrow" in sys.modules:
        return pl.Series(series.to_arrow())
    return pl.Series([None if is_missing(one) else one for one in series], dtype=pl.String)


def _cells(name: Hashable, series: Any) -> Cells:
    if series.implementation.is_polars() and series.dtype != nw.Object:
        return series.to_native()
    try:
        column = frames.from_series(name, series)
    except HowfarError:  # such as lists, which matter only if the column is used
        return pl.Series(series.to_list(), dtype=pl.Object)
    return column if series.dtype in (nw.Categorical, nw.Enum) else _unread(column)


def _layout(options: ReadOptions) -> Layout:
    separator = options.separator and _SEPARATOR_NAMES.get(
        options.separator.lower(), options.separator
    )
    if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
        raise HowfarError(
            Option("separator"), f" takes one character, or tab or space, not {separator!r}"
        )
    sheet = None if options.sheet is None else str(options.sheet)
    lines = _line_ranges(options.skip)
    return Layout(
        options.header, options.encoding, sheet, lines, separator, bool(options.all_lines)
    )


def _line_ranges(skip: Any) -> tuple[range, ...]:
    spans = []
    for entry in () if skip in (None, "") else ",".join(map(str, as_tuple(skip))).split(","):
        found = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?", entry)
        if found is None or not 1 <= int(found[1]) <= int(found[2] or found[1]):
            raise HowfarError(
                Option("skip"), f" takes line numbers from 1, as in 1,3-5, not {entry!r}"
            )
        spans.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return tuple(spans)
