"""Rows from lazy Polars frames, such as a scan of Parquet.

A search reads its side several times, and in part at random, which Parquet does not suit. So a
large table of numbers is decoded once, block by block, into a temporary file that is then mapped.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.files.parquet import reading_parquet, rows_at_once, scan_parquet, slices
from howfar.items import frames
from howfar.items.base import as_labels
from howfar.items.columns import EXACT_INTEGERS
from howfar.items.records import Grid, Records, Table
from howfar.reader.identifiers import is_named_like_id
from howfar.runtime import settings


def fits_floats(frame: pl.LazyFrame) -> bool:
    """Whether all columns are numbers, of which float64 would lose no digit."""
    dtypes, wide = frame.collect_schema().dtypes(), pl.selectors.by_dtype(pl.Int64, pl.UInt64)
    if not all(d.is_float() or (d.is_integer() and d != pl.Int128) for d in dtypes):
        return False
    peaks = frame.select(wide.cast(pl.Float64).abs().max()).collect(engine="streaming")
    return all((peak.item() or 0) < EXACT_INTEGERS for peak in peaks)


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
    batches = slices(frame) if is_scan else frame.collect_batches(chunk_size=rows_at_once(frame))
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
    """A pandas index gives the labels, as it does in a frame."""
    scan = scan_parquet(path, title := str(path))
    with reading_parquet(title):
        names = scan.frame.collect_schema().names()
        # The scan has spread a column of embeddings over name.0, name.1 and so on.
        has_vectors = any(name.endswith(".0") and f"{name[:-1]}1" in names for name in names)
        ids = list(scan.index) or [name for name in names if has_vectors and is_named_like_id(name)]
        records = from_lazy(scan.frame.drop(ids), title, is_scan=True)
        if isinstance(records, Table):
            records = replace(records, has_vectors=has_vectors)
        if not ids:
            return records
        index = scan.frame.select(ids).collect()
    return replace(
        records, labels=as_labels(index.rows() if index.width > 1 else index.to_series())
    )
