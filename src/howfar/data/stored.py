"""Rows on disk: .npy files, Parquet files and folders, and lazy Polars frames.

A search reads its side several times, and in part at random, which Parquet does not suit. So a
large table of numbers is decoded once, block by block, into a temporary file that is then mapped.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar import settings
from howfar.data import frames
from howfar.data.columns import EXACT_INTEGERS
from howfar.data.records import Grid, Records
from howfar.errors import HowfarError

_SLICE_BYTES = 50_000_000


def read_npy(source: Any, title: str) -> np.ndarray:
    try:
        array = np.load(source, mmap_mode="r" if isinstance(source, Path) else None)
    except Exception as error:  # NumPy parses the header as Python, and lets its errors through
        raise HowfarError(f"cannot read {title} as a NumPy array: {error}") from None
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise HowfarError(f"{title} must hold real values in rows and columns")
    return array


@contextmanager
def reading_parquet(title: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise HowfarError(f"cannot read {title} as Parquet: {str(error).splitlines()[0]}") from None


def scan_parquet(source: Any) -> pl.LazyFrame:
    """A folder's files come in the order of their names. A column of equally long lists of
    numbers, as embeddings are stored, becomes the columns name.0, name.1 and so on."""
    if isinstance(source, Path) and source.is_dir():
        source = sorted(source.rglob("*.parquet")) or source
    frame = pl.scan_parquet(source, glob=False)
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


def fits_floats(frame: pl.LazyFrame) -> bool:
    """Whether all columns are numbers, of which float64 would lose no digit."""
    dtypes, wide = frame.collect_schema().dtypes(), pl.selectors.by_dtype(pl.Int64, pl.UInt64)
    if not all(d.is_float() or (d.is_integer() and d != pl.Int128) for d in dtypes):
        return False
    peaks = frame.select(wide.cast(pl.Float64).abs().max()).collect(engine="streaming")
    return all((peak.item() or 0) < EXACT_INTEGERS for peak in peaks)


def _rows_at_once(frame: pl.LazyFrame) -> int:
    room = min(_SLICE_BYTES, settings.current().memory // 4)
    return max(1, room // (8 * max(1, len(frame.collect_schema()))))


def slices(frame: pl.LazyFrame, step: int | None = None) -> Iterator[pl.DataFrame]:
    """For a plain scan, which can be entered anywhere. Polars' own batches read far ahead."""
    size, step = frame.select(pl.len()).collect().item(), step or _rows_at_once(frame)
    return (frame.slice(start, step).collect() for start in range(0, size, step))


def spilled(batches: Iterator[pl.DataFrame], schema: pl.Schema, title: str) -> Grid:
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
                    f"cannot unpack {title} into {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a folder with more room"
                ) from None
            count += len(batch)
        array = np.memmap(file, dtype, "r", shape=(count, len(schema)))
    return Grid(title=title, names=schema.names(), array=np.asarray(array), from_table=True)


def from_lazy(frame: pl.LazyFrame, title: str, is_scan: bool = False) -> Records:
    schema, held, size = frame.collect_schema(), [], 0.0
    fits = cache(lambda: fits_floats(frame))
    batches = slices(frame) if is_scan else frame.collect_batches(chunk_size=_rows_at_once(frame))
    for batch in (batches := iter(batches)):
        held.append(batch)
        size += batch.estimated_size()
        if settings.is_large(size) and fits():
            return spilled(chain(held, batches), schema, title)
        way_out = "only tables of numbers are read block by block"
        settings.require_memory(int(size), f"a copy of {title}", way_out)
    whole = pl.concat(held) if held else pl.DataFrame(schema=schema)
    return frames.from_frame(frames.wrap(whole, title), title)


def from_parquet(path: Path) -> Records:
    with reading_parquet(str(path)):
        return from_lazy(scan_parquet(path), str(path), is_scan=True)
