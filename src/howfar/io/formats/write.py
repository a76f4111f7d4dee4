"""Writes a result table, whole or not at all."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from howfar.core.writing import writing
from howfar.io.formats.workbooks import write_workbook

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9]+([.,][0-9]+)*([eE][-+]?[0-9]+)?$"
_CELLS_AT_ONCE = 2_000_000


def _inert(cells: pl.Series) -> pl.Series:
    """The cells, with an apostrophe before text that a spreadsheet would run as a formula."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    cells = cells.cast(pl.String)
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.select(pl.when(runs).then("'" + cells).otherwise(cells)).to_series().alias(cells.name)


def delimited(table: pl.DataFrame, with_header: bool, separator: str = ",") -> bytes:
    """The table as CSV, in which no cell is a formula."""
    headings = pl.DataFrame([[name] for name in _inert(pl.Series(table.columns))])
    rows = pl.DataFrame([_inert(cells) for cells in table.iter_columns()])
    parts = [headings, rows] if with_header else [rows]
    return b"".join(
        part.write_csv(separator=separator, include_header=False).encode() for part in parts
    )


def in_pieces(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The table in pieces whose text takes little memory. An empty table is one piece."""
    step = 1 + _CELLS_AT_ONCE // max(1, table.width)
    return (table.slice(start, step) for start in range(0, max(1, len(table)), step))


def _write_delimited(batches: Iterable[pl.DataFrame], path: Path, separator: str) -> None:
    with path.open("wb") as stream:
        for number, table in enumerate(chain.from_iterable(map(in_pieces, batches))):
            stream.write(delimited(table, number == 0, separator))


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write the batches as one file.

    Polars cannot append to Parquet, so they wait in files of their own.
    """
    beside = path.parent if path.is_file() else None  # a pipe has no folder to write in
    with tempfile.TemporaryDirectory(prefix=path.name, dir=beside) as folder:
        parts: list[Path] = []
        for table in batches:
            parts.append(Path(folder, str(len(parts))))
            table.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False).sink_parquet(path)


def _write_npy(table: pl.DataFrame, path: Path) -> None:
    """Write a plain array of numbers, or else a structured one, which needs no pickle."""
    numeric = all(dtype.is_numeric() for dtype in table.dtypes)
    if not numeric:
        table = table.with_columns(pl.col(pl.String).fill_null(""))
    with path.open("wb") as stream:
        np.save(stream, table.to_numpy(structured=not numeric), allow_pickle=False)


_BATCH_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
}
BATCH_SUFFIXES = tuple(_BATCH_WRITERS)
_WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    ".csv": lambda table, path: _write_delimited([table], path, ","),
    ".tsv": lambda table, path: _write_delimited([table], path, "\t"),
    ".parquet": lambda table, path: table.write_parquet(path),
    ".json": lambda table, path: table.write_json(path),
    ".jsonl": lambda table, path: table.write_ndjson(path),
    ".xlsx": write_workbook,
    ".npy": _write_npy,
}
TABLE_SUFFIXES = tuple(_WRITERS)


def write_table(table: pl.DataFrame, path: Path) -> None:
    with writing(path) as draft:
        _WRITERS[path.suffix.lower()](table, draft)


def write_batches(batches: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the batches as one table, and return the number of rows."""
    count = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for table in batches:
            count += len(table)
            yield table

    with writing(path) as draft:
        _BATCH_WRITERS[path.suffix.lower()](counted(), draft)
    return count
