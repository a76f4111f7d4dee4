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

from howfar.data import stored
from howfar.data.items import as_labels
from howfar.data.records import Grid
from howfar.files.sheet import Sheet, named_sheet
from howfar.files.structured import array_sheet
from howfar.files.tables import is_parquet
from howfar.files.text import title_of

_HEAD_CELLS, _MOST_HEAD_ROWS = 1_000_000, 5000
Indices = NDArray[np.int64]


@dataclass
class Large(ABC):
    path: Path
    head: Sheet

    def _positions(self, names: Sequence[str]) -> list[int]:
        positions = {name: at for at, name in enumerate(self.head.columns)}
        return [positions[name] for name in names]

    def holds_numbers(self, names: Sequence[str]) -> bool:
        return stored.plain_dtype([self.head.columns[name].dtype for name in names]) is not None

    @abstractmethod
    def grid(self, names: Sequence[str]) -> Grid: ...

    @abstractmethod
    def cells(self, name: str, rows: Indices) -> pl.Series: ...


@dataclass
class _Array(Large):
    array: NDArray[Any]

    def grid(self, names: Sequence[str]) -> Grid:
        return Grid(title=self.head.title, array=self.array).select(self._positions(names))

    def cells(self, name: str, rows: Indices) -> pl.Series:
        return pl.Series(self.grid([name]).block(rows)[:, 0])


@dataclass
class _Parquet(Large):
    frame: pl.LazyFrame

    def grid(self, names: Sequence[str]) -> Grid:
        chosen, title = self.frame.select(pl.nth(self._positions(names))), self.head.title
        with stored.reading_parquet(title):
            return stored.spilled(stored.slices(chosen), chosen.collect_schema(), title)

    def cells(self, name: str, rows: Indices) -> pl.Series:
        column, step = self.frame.select(pl.nth(self._positions([name]))), 500_000
        wanted, places = np.unique(rows, return_inverse=True)
        found = [self.head.columns[name].clear()]
        for start in np.unique(wanted // step * step).tolist():
            own = wanted[slice(*wanted.searchsorted([start, start + step]))] - start
            found.append(column.slice(start, step).collect().to_series().gather(own))
        return pl.concat(found).gather(places)


def _head_rows(width: int) -> int:
    return max(2, min(_MOST_HEAD_ROWS, _HEAD_CELLS // max(1, width)))


def open_large(path: Path) -> Large | None:
    """None unless it is a .npy file or Parquet, and large."""
    title = title_of(path)
    if path.suffix.lower() == ".npy" and path.is_file() and stored.is_large(path.stat().st_size):
        array = np.asarray(stored.read_npy(path, title))
        if array.ndim == 2 and array.dtype.kind in "iuf":
            head = array_sheet(array[: _head_rows(array.shape[1])], title)
            return _Array(path, head, array)
    elif path.exists() and is_parquet(path):
        with stored.reading_parquet(title):
            frame = stored.scan_parquet(path)
            size, width = frame.select(pl.len()).collect().item(), len(frame.collect_schema())
            if stored.is_large(8 * size * width):
                first = frame.head(_head_rows(width)).collect()
                return _Parquet(path, named_sheet(title, first.columns, first.get_columns()), frame)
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
