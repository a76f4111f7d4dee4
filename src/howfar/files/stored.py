"""The formats that can be read in place, a block at a time: .npy and Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar import settings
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


def rows_at_once(frame: pl.LazyFrame) -> int:
    room = min(_SLICE_BYTES, settings.current().memory // 4)
    return max(1, room // (8 * max(1, len(frame.collect_schema()))))


def slices(frame: pl.LazyFrame, step: int | None = None) -> Iterator[pl.DataFrame]:
    """For a plain scan, which can be entered anywhere. Polars' own batches read far ahead."""
    size, step = frame.select(pl.len()).collect().item(), step or rows_at_once(frame)
    return (frame.slice(start, step).collect() for start in range(0, size, step))


def is_parquet(path: Path) -> bool:
    """A file, or a folder of them."""
    return any(path.rglob("*.parquet")) if path.is_dir() else path.suffix.lower() == ".parquet"


def open_stored(path: Path) -> NDArray[Any] | pl.LazyFrame | None:
    """A memory map or a lazy frame. None for a file of any other format."""
    if path.exists() and is_parquet(path):
        with reading_parquet(str(path)):
            return scan_parquet(path)
    if path.suffix.lower() == ".npy" and path.is_file():
        return read_npy(path, str(path))
    return None
