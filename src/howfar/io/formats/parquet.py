"""Parquet files and lazy frames, which may be larger than memory.

A search reads its side several times, and in part at random, which Parquet does not suit. So the
numbers of a large table are decoded once, block by block, into a temporary file that is then
mapped.
"""

import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option, warn
from howfar.core.reading import parts_of
from howfar.data.columns import EXACT_INTEGERS
from howfar.data.grid import Grid
from howfar.io.formats.maps import geoparquet_sheet
from howfar.io.sheet import Block, Cells, InBlock, Sheet, named_sheet

_SLICE_BYTES = 50_000_000
_FETCHED_ROWS = 200_000


@contextmanager
def reading_parquet(title: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise HowfarError(f"cannot read {title} as Parquet: {str(error).splitlines()[0]}") from None


def _scan(source: Path | bytes, title: str) -> tuple[pl.LazyFrame, list[str]]:
    """A scan, and the columns that hold pandas' index. Folders named COLUMN=VALUE give a column."""
    folder = source if isinstance(source, Path) and source.is_dir() else None
    files: Any = [source] if folder is None else parts_of(folder)
    with reading_parquet(title):
        frame = pl.scan_parquet(files, glob=False, hive_partitioning=folder is not None)
        if folder is not None:
            outside = {part.partition("=")[0] for part in folder.parts if "=" in part}
            frame = frame.drop(outside - set(pl.read_parquet_schema(files[0])), strict=False)
        written = pl.read_parquet_metadata(files[0]).get("pandas", "{}")
        frame = _with_orders(_with_lists_spread(frame), files, written, title)
        names = frame.collect_schema()
    index = json.loads(written).get("index_columns", [])
    return frame, [name for name in index if isinstance(name, str) and name in names]


def _with_orders(frame: pl.LazyFrame, files: list[Any], written: str, title: str) -> pl.LazyFrame:
    """The frame with its categories in order.

    Polars drops the order that Arrow wrote, so Arrow is asked for it.
    """
    names = [name for name, dtype in frame.collect_schema().items() if dtype == pl.Categorical]
    if not names:
        return frame
    try:
        from pyarrow import parquet
    except ImportError:
        if '"ordered": true' in written:
            warn(
                f"{title} has ordered categories, whose order only pyarrow can read; install it, "
                f"or give {Option('ordinal')}"
            )
        return frame
    for name in names:
        order: dict[str, None] = {}
        for file in files:
            opened = parquet.ParquetFile(io.BytesIO(file) if isinstance(file, bytes) else file)
            schema = opened.schema_arrow
            if name not in schema.names or not getattr(schema.field(name).type, "ordered", False):
                break
            for chunk in opened.read([name]).column(0).chunks:
                order |= dict.fromkeys(chunk.dictionary.to_pylist())
        if order:
            # By position, since Polars takes some names for patterns.
            cells = pl.nth(frame.collect_schema().names().index(name))
            frame = frame.with_columns(cells.cast(pl.String).cast(pl.Enum(list(order))))
    return frame


def _with_lists_spread(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The frame with each embedding (equally long lists of numbers) as name.0, name.1..."""
    columns = []
    for position, (name, dtype) in enumerate(frame.collect_schema().items()):
        cells, widths = pl.nth(position), []
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            cells = cells.cast(pl.List(dtype.inner))
            lengths = frame.select(cells.list.len().drop_nulls().unique())
            widths = lengths.collect(engine="streaming").to_series().to_list()
        if len(widths) == 1 and widths[0]:
            columns += [cells.list.get(at).alias(f"{name}.{at}") for at in range(widths[0])]
        else:
            columns.append(pl.nth(position))
    return frame.select(columns)


def _rows_at_once(frame: pl.LazyFrame) -> int:
    room = min(_SLICE_BYTES, resources.current().memory // 4)
    return max(1, room // (8 * max(1, len(frame.collect_schema()))))


def _slices(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The slices of a plain scan, which can be entered anywhere.

    Polars' own batches read far ahead.
    """
    size, step = frame.select(pl.len()).collect().item(), _rows_at_once(frame)
    return (frame.slice(start, step).collect() for start in range(0, size, step))


@dataclass(frozen=True, eq=False)
class _Scanned(Block):
    """The columns of a large Parquet file, or of a folder of them."""

    frame: pl.LazyFrame
    title: str

    @cached_property
    def _dtypes(self) -> list[pl.DataType]:
        return self.frame.collect_schema().dtypes()

    def cells(self, position: int, rows: Indices | None) -> pl.Series:
        column = self.frame.select(pl.nth(position))
        with reading_parquet(self.title):
            return (column.collect() if rows is None else _fetched(column, rows)).to_series()

    def holds_numbers(self, position: int) -> bool:
        return self._dtypes[position].is_numeric()

    def least(self, position: int) -> float:
        return self._least.get(position, 0)

    @cached_property
    def _least(self) -> dict[int, float]:
        numeric = [at for at in range(len(self._dtypes)) if self.holds_numbers(at)]
        with reading_parquet(self.title):
            by_slice = pl.concat(part.min() for part in _slices(self.frame.select(pl.nth(numeric))))
        return {at: least or 0 for at, least in zip(numeric, by_slice.min().row(0), strict=True)}

    def grid(self, positions: Sequence[int]) -> Grid | None:
        chosen = self.frame.select(pl.nth(positions))
        with reading_parquet(self.title):
            if not _fits_floats(chosen):
                return None
            return _spilled(_slices(chosen), chosen.collect_schema(), self.title)

    def take(self, rows: Indices) -> Block:
        with reading_parquet(self.title):
            return _Scanned(_fetched(self.frame, rows).lazy(), self.title)


def _fetched(frame: pl.LazyFrame, rows: Indices) -> pl.DataFrame:
    """These rows, in this order. Only the stretches of the file that hold them are read."""
    wanted, places = np.unique(rows, return_inverse=True)
    pieces = [frame.clear().collect()]
    for start in np.unique(wanted // _FETCHED_ROWS * _FETCHED_ROWS).tolist():
        inside = wanted[slice(*wanted.searchsorted([start, start + _FETCHED_ROWS]))]
        pieces.append(frame.slice(start, _FETCHED_ROWS).collect()[inside - start])
    return pl.concat(pieces)[places]


def read_parquet(source: Path | bytes, title: str) -> Sheet:
    frame, index = _scan(source, title)
    columns: Sequence[Cells]
    with reading_parquet(title):
        first = parts_of(source)[0] if isinstance(source, Path) and source.is_dir() else source
        if about := pl.read_parquet_metadata(first).get("geo"):
            return geoparquet_sheet(frame.collect(), json.loads(about), index, title)
        names, size = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
        if resources.is_large(8 * size * len(names)):
            block = _Scanned(frame, title)
            columns = [InBlock(block, position) for position in range(len(names))]
        else:
            columns = frame.collect().get_columns()
        return named_sheet(title, names, columns, size, index=index)


def collected(frame: pl.LazyFrame, title: str) -> pl.DataFrame | Grid:
    """A lazy frame's rows. It is run only once, since a second run may give another order."""
    schema, held, size = frame.collect_schema(), [], 0.0
    fits = cache(lambda: _fits_floats(frame))
    for batch in (batches := iter(frame.collect_batches(chunk_size=_rows_at_once(frame)))):
        held.append(batch)
        size += batch.estimated_size()
        if resources.is_large(size) and fits():
            return _spilled(chain(held, batches), schema, title)
        way_out = "only tables of numbers are read block by block"
        resources.require_memory(int(size), f"a copy of {title}", way_out)
    return pl.concat(held) if held else pl.DataFrame(schema=schema)


def _fits_floats(frame: pl.LazyFrame) -> bool:
    """Whether all columns are numbers, of which float64 would lose no digit."""
    dtypes, wide = frame.collect_schema().dtypes(), pl.selectors.by_dtype(pl.Int64, pl.UInt64)
    if not all(d.is_float() or (d.is_integer() and d != pl.Int128) for d in dtypes):
        return False
    peaks = frame.select(wide.cast(pl.Float64).abs().max()).collect(engine="streaming")
    return all((peak.item() or 0) < EXACT_INTEGERS for peak in peaks)


def _spilled(batches: Iterator[pl.DataFrame], schema: pl.Schema, title: str) -> Grid:
    narrow = all(dtype.is_float() and dtype != pl.Float64 for dtype in schema.dtypes())
    dtype, count = np.dtype(np.float32 if narrow else np.float64), 0
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            block = batch.cast(pl.Float32 if narrow else pl.Float64).to_numpy(order="c")
            try:
                file.write(block.data)
                file.flush()
            except OSError as error:
                raise HowfarError(
                    f"cannot unpack {title} into {tempfile.gettempdir()}: {error.strerror}; set "
                    "TMPDIR to a folder with more room"
                ) from None
            count += len(batch)
        array = np.memmap(file, dtype, "r", shape=(count, len(schema)))
    return Grid(title=title, names=schema.names(), array=np.asarray(array))
