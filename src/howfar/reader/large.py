"""A table too large for the memory budget. Its first rows stand in for it while a command decides
what to compare, and then only the columns compared are read, block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.files.locating import Layout
from howfar.files.npy import read_npy
from howfar.files.parquet import is_parquet, reading_parquet, scan_parquet, slices
from howfar.files.sheet import Sheet
from howfar.files.structured import array_sheet, frame_sheet
from howfar.files.tables import read_table
from howfar.files.text import title_of
from howfar.items.base import as_labels
from howfar.items.records import Grid
from howfar.reader import stored
from howfar.reader.kinds import ColumnReader, Spelling, plain_text
from howfar.runtime import settings
from howfar.runtime.arrays import Indices

_HEAD_CELLS, _MOST_HEAD_ROWS, _TEXT_ROWS = 1_000_000, 5000, 200_000


@dataclass
class Large(ABC):
    """A file that stays on disk, and a sheet of its first rows."""

    path: Path
    head: Sheet

    def _positions(self, names: Sequence[str]) -> list[int]:
        positions = {name: at for at, name in enumerate(self.head.columns)}
        return [positions[name] for name in names]

    def holds_numbers(self, names: Sequence[str]) -> bool:
        """Whether these columns fit one array of floats, with no change to any result."""
        return True

    def string_columns(self) -> list[str]:
        return [name for name, cells in self.head.columns.items() if cells.dtype == pl.String]

    def is_text(self, name: str, unique: bool) -> bool:
        """Whether every stretch of a column reads as text; and if asked, has no repeats."""
        return False

    def whole(self) -> Sheet:
        return read_table(self.path, Layout())

    @abstractmethod
    def grid(self, names: Sequence[str]) -> Grid: ...

    @abstractmethod
    def cells(self, name: str, rows: Indices) -> pl.Series: ...


@dataclass
class _Array(Large):
    """A memory-mapped .npy file."""

    array: NDArray[Any]

    def grid(self, names: Sequence[str]) -> Grid:
        return Grid(title=self.head.title, array=self.array).select(self._positions(names))

    def cells(self, name: str, rows: Indices) -> pl.Series:
        return pl.Series(self.grid([name]).block(rows)[:, 0])


@dataclass
class _Parquet(Large):
    """A Parquet file, or a folder of them."""

    frame: pl.LazyFrame

    def _only(self, names: Sequence[str]) -> pl.LazyFrame:
        return self.frame.select(pl.nth(self._positions(names)))

    def holds_numbers(self, names: Sequence[str]) -> bool:
        with reading_parquet(self.head.title):
            return bool(names) and stored.fits_floats(self._only(names))

    def is_text(self, name: str, unique: bool) -> bool:
        hashes = []
        with reading_parquet(self.head.title):
            for batch in slices(self._only([name]), _TEXT_ROWS):
                cells = batch.to_series()
                sheet = Sheet(self.head.title, {name: cells}, np.arange(len(cells)))
                if not ColumnReader(sheet, Spelling()).is_text(name):
                    return False
                if unique:
                    plain = plain_text(cells.drop_nulls())
                    hashes.append(plain.filter(plain != "").hash().to_numpy())
        return not unique or bool(np.diff(np.sort(np.concatenate(hashes))).all())

    def grid(self, names: Sequence[str]) -> Grid:
        chosen, title = self._only(names), self.head.title
        with reading_parquet(title):
            return stored.spilled(slices(chosen), chosen.collect_schema(), title)

    def cells(self, name: str, rows: Indices) -> pl.Series:
        column, step = self._only([name]), _TEXT_ROWS
        wanted, places = np.unique(rows, return_inverse=True)
        found = [self.head.columns[name].clear()]
        for start in np.unique(wanted // step * step).tolist():
            own = wanted[slice(*wanted.searchsorted([start, start + step]))] - start
            found.append(column.slice(start, step).collect().to_series().gather(own))
        return pl.concat(found).gather(places)


def head_rows(width: int) -> int:
    return max(2, min(_MOST_HEAD_ROWS, _HEAD_CELLS // max(1, width)))


def open_large(path: Path) -> Large | None:
    """None unless it is a .npy file or Parquet, and large."""
    title = title_of(path)
    if not is_parquet(path) and not (path.is_file() and settings.is_large(path.stat().st_size)):
        return None
    if is_parquet(path):
        scan = scan_parquet(path, title)
        with reading_parquet(title):
            size, width = (
                scan.frame.select(pl.len()).collect().item(),
                len(scan.frame.collect_schema()),
            )
        if settings.is_large(8 * size * width):
            return _Parquet(path, frame_sheet(scan, title, head_rows(width)), scan.frame)
    elif path.suffix.lower() == ".npy":
        array = read_npy(path, title)
        if array.ndim == 2 and array.dtype.kind in "iuf":
            return _Array(
                path, array_sheet(array[: head_rows(array.shape[1])], title), np.asarray(array)
            )
    return None


@dataclass(frozen=True)
class _Labels:
    """Stands in for an array of labels, and fetches only those that a result names."""

    size: int
    fetch: Callable[[Indices], pl.Series]

    def __getitem__(self, rows: Any) -> Any:
        rows = np.arange(*rows.indices(self.size)) if isinstance(rows, slice) else np.asarray(rows)
        return as_labels(self.fetch(rows.ravel()).to_list()).reshape(rows.shape)[()]


def labelled(grid: Grid, names: Any, fetch: Callable[[Indices], pl.Series]) -> Grid:
    labels: Any = _Labels(len(grid), fetch)
    return replace(grid, names=names, labels=labels)
