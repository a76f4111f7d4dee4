"""Parquet and lazy frames, which may be larger than memory.

A search reads its side several times, and in part at random, which Parquet does not suit. So the
numbers of a large table are decoded once, block by block, into a temporary file that is then
mapped.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.files.parquet import reading_parquet, rows_at_once, scan_parquet, slices
from howfar.files.sheet import Block, InBlock, Sheet, named_sheet
from howfar.items.columns import EXACT_INTEGERS
from howfar.items.grid import Grid
from howfar.runtime import settings
from howfar.runtime.arrays import Indices

_FETCHED_ROWS = 200_000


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

    def grid(self, positions: Sequence[int]) -> Grid | None:
        chosen = self.frame.select(pl.nth(positions))
        with reading_parquet(self.title):
            if not _fits_floats(chosen):
                return None
            return _spilled(slices(chosen), chosen.collect_schema(), self.title)

    def take(self, rows: Indices) -> Block:
        with reading_parquet(self.title):
            return _Scanned(_fetched(self.frame, rows).lazy(), self.title)


def _fetched(frame: pl.LazyFrame, rows: Indices) -> pl.DataFrame:
    """These rows, in this order. Only the stretches of the file that hold them are read."""
    wanted, places = np.unique(rows, return_inverse=True)
    found = [frame.clear().collect()]
    for start in np.unique(wanted // _FETCHED_ROWS * _FETCHED_ROWS).tolist():
        inside = wanted[slice(*wanted.searchsorted([start, start + _FETCHED_ROWS]))]
        found.append(frame.slice(start, _FETCHED_ROWS).collect()[inside - start])
    return pl.concat(found)[places]


def read_parquet(source: Path | bytes, title: str) -> Sheet:
    scan = scan_parquet(source, title)
    with reading_parquet(title):
        names = scan.frame.collect_schema().names()
        size = scan.frame.select(pl.len()).collect().item()
        if not settings.is_large(8 * size * len(names)):
            columns = scan.frame.collect().get_columns()
            return named_sheet(title, names, columns, size, index=scan.index)
    block = _Scanned(scan.frame, title)
    stored = [InBlock(block, position) for position in range(len(names))]
    return named_sheet(title, names, stored, size, index=scan.index)


def collected(frame: pl.LazyFrame, title: str) -> pl.DataFrame | Grid:
    """A lazy frame's rows. It is run only once, since a second run may give another order."""
    schema, held, size = frame.collect_schema(), [], 0.0
    fits = cache(lambda: _fits_floats(frame))
    for batch in (batches := iter(frame.collect_batches(chunk_size=rows_at_once(frame)))):
        held.append(batch)
        size += batch.estimated_size()
        if settings.is_large(size) and fits():
            return _spilled(chain(held, batches), schema, title)
        way_out = "only tables of numbers are read block by block"
        settings.require_memory(int(size), f"a copy of {title}", way_out)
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
