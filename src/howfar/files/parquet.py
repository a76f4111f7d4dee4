"""Parquet, as other programs write it. It is scanned, so that it can be read a block at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import polars as pl

from howfar.errors import HowfarError, Option, warn
from howfar.runtime import settings

_SLICE_BYTES = 50_000_000


@dataclass(frozen=True)
class Scan:
    """A file or a folder of them."""

    frame: pl.LazyFrame
    index: list[str]
    """The columns in which pandas has put its index."""


@contextmanager
def reading_parquet(title: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise HowfarError(f"cannot read {title} as Parquet: {str(error).splitlines()[0]}") from None


def _parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Spark and its kin keep unfinished work under . and _ names."""

    def is_data(path: Path) -> bool:
        parts = path.relative_to(folder).parts
        return path.is_file() and not any(part[0] in "._" and "=" not in part for part in parts)

    def numbers_apart(path: Path) -> list[Any]:
        return [
            int(piece) if at % 2 else piece
            for at, piece in enumerate(re.split("([0-9]+)", str(path)))
        ]

    return sorted(filter(is_data, folder.rglob("*.parquet")), key=numbers_apart)


def is_parquet(path: Path) -> bool:
    """A file, or a folder of them."""
    return (
        bool(_parts(path))
        if path.is_dir()
        else path.is_file() and path.suffix.lower() == ".parquet"
    )


def scan_parquet(source: Path | bytes, title: str) -> Scan:
    """Folders named COLUMN=VALUE give a column."""
    is_folder = isinstance(source, Path) and source.is_dir()
    files: Any = _parts(cast(Path, source)) if is_folder else [source]
    with reading_parquet(title):
        frame = pl.scan_parquet(files, glob=False, hive_partitioning=is_folder)
        if isinstance(source, Path) and is_folder:
            outside = {part.partition("=")[0] for part in source.parts if "=" in part}
            frame = frame.drop(outside - set(pl.read_parquet_schema(files[0])), strict=False)
        written = pl.read_parquet_metadata(files[0]).get("pandas", "{}")
        frame = _with_orders(_with_lists_spread(frame), files, written, title)
        names = frame.collect_schema()
    index = json.loads(written).get("index_columns", [])
    return Scan(frame, [name for name in index if isinstance(name, str) and name in names])


def _with_orders(frame: pl.LazyFrame, files: list[Any], written: str, title: str) -> pl.LazyFrame:
    """Polars drops the order of categories that Arrow wrote, so Arrow is asked for it."""
    names = [name for name, dtype in frame.collect_schema().items() if dtype == pl.Categorical]
    if not names:
        return frame
    try:
        from pyarrow import parquet
    except ImportError:
        if '"ordered": true' in written:
            warn(
                f"{title} has ordered categories, whose order only pyarrow can read; install it, "
                "or give ",
                Option("ordinal"),
            )
        return frame
    for name in names:
        order: dict[str, None] = {}
        for file in files:
            opened = parquet.ParquetFile(io.BytesIO(file) if isinstance(file, bytes) else file)
            if name not in opened.schema_arrow.names or not getattr(
                opened.schema_arrow.field(name).type, "ordered", False
            ):
                break
            for chunk in opened.read([name]).column(0).chunks:
                order |= dict.fromkeys(chunk.dictionary.to_pylist())
        if order:
            frame = frame.with_columns(
                frame_column(frame, name).cast(pl.String).cast(pl.Enum(list(order)))
            )
    return frame


def frame_column(frame: pl.LazyFrame, name: str) -> pl.Expr:
    """By position, since Polars takes some names for patterns."""
    return pl.nth(frame.collect_schema().names().index(name))


def _with_lists_spread(frame: pl.LazyFrame) -> pl.LazyFrame:
    """A column of equally long lists of numbers, as embeddings are stored, becomes name.0,
    name.1..."""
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
