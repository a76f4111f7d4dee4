"""A saved index in place of a file: its items as a table again, and the options that it brings.

The file holds the numbers or texts that are compared. Beside them it keeps the table's other
columns as they were typed, so that --show, --where and --same work as on the table itself.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from howfar.catalogue import registry
from howfar.cli.options import Subject
from howfar.compare.strings import Strings
from howfar.errors import HowfarError
from howfar.files.parquet import is_parquet
from howfar.files.sheet import Sheet
from howfar.index.saving import SavedIndex
from howfar.items.columns import Column, Kind
from howfar.items.records import Grid, Records, Table
from howfar.reader.large import Large, head_rows
from howfar.reader.pointsets import Runs
from howfar.runtime.arrays import Indices
from howfar.text.documents import Documents

_STREAMED_CELLS = 2_000_000
_KEPT = {
    "measuring": (),
    "tokenizing": ("text", "ngram", "token", "stem", "weighting", "by_folder"),
    "choosing": ("by", "weight", "nominal", "numeric", "ordinal"),
    "reading": ("na", "not_na", "decimal", "dates", "latest_year"),
}


def is_index(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


class OpenIndex:
    """A saved index, and in `kept` what `howfar index` stored beside its items."""

    def __init__(self, path: Path) -> None:
        self.saved = SavedIndex(path)
        self.items, self.title = self.saved.items(), str(path)
        kept, is_changed = self.saved.command(), self.saved.removed is not None
        if kept is None or (
            isinstance(self.items, Runs) and (is_changed or kept["size"] < len(self.items))
        ):
            kept = self._from_labels()
        elif kept["size"] < len(self.items):
            kept = self._filled_up(kept)
        self.kept: dict[str, Any] = kept

    def _filled_up(self, kept: dict[str, Any]) -> dict[str, Any]:
        """The library has added items since. They have their labels, and no other columns."""
        count = len(self.items) - kept["size"]
        columns = {
            name: cells + [""] * count
            for name, cells in kept["columns"].items()
            if name not in kept["compared"]
        }
        if kept["label"] is not None and self.items.labels is not None:
            columns[kept["label"]] = list(map(str, self.items.labels))
        numbers = np.append(kept["numbers"], kept["numbers"].max() + np.arange(1, count + 1))
        return kept | {"columns": columns, "numbers": numbers}

    def _from_labels(self) -> dict[str, Any]:
        """For an index that the library made: it has no options, and no columns but its labels."""
        items, labels = self.items, self.items.labels
        if not isinstance(items, Grid | Table | Documents | Strings):
            raise HowfarError(
                f"{self.title} holds sets, point sets or sparse rows, which only the library can "
                "search"
            )
        measuring = {"measure": self.saved.measure.name}
        return {
            "options": {"measuring": measuring, "tokenizing": {}},
            "from_library": True,
            "label": None if labels is None else "label",
            "columns": {} if labels is None else {"label": [str(label) for label in labels]},
            "numbers": np.arange(1, len(items) + 1),
            "compared": self._names() if isinstance(items, Records) else [],
        }

    def _names(self) -> list[str]:
        assert isinstance(self.items, Records)
        names = self.items.names or [f"column {at + 1}" for at in range(self.items.shape[1])]
        return list(map(str, names))

    @cached_property
    def documents(self) -> Documents | None:
        if isinstance(self.items, Strings):
            return Documents(self.items.strings.tolist())
        return self.items if isinstance(self.items, Documents) else None

    @cached_property
    def _typed(self) -> dict[str, pl.Series]:
        return {
            name: pl.Series(cells, dtype=pl.String) if isinstance(cells, list) else pl.Series(cells)
            for name, cells in self.kept["columns"].items()
        }

    def sheet(self, rows: slice = slice(None)) -> Sheet:
        columns = {name: cells[rows] for name, cells in self._typed.items()}
        if self.kept.get("text") and self.documents is not None:
            columns[self.kept["text"]] = pl.Series(self.documents.texts[rows], dtype=pl.String)
        if isinstance(self.items, Records):
            items = self.items.take(rows)
            for at, name in enumerate(self._names()):
                if name not in columns:
                    columns[name] = _as_series(items.column(at))
        return Sheet(self.title, columns, self.kept["numbers"][rows])

    def large(self) -> Large | None:
        """Many rows of numbers stay in the file."""
        if (
            not isinstance(self.items, Grid)
            or self.saved.removed is not None
            or self.items.array.size < _STREAMED_CELLS
        ):
            return None
        return _IndexRows(
            self.saved.path, self.sheet(slice(0, head_rows(self.items.shape[1]))), self
        )


@dataclass
class _IndexRows(Large):
    """The rows of an index, with the columns that it keeps beside them."""

    index: OpenIndex

    def holds_numbers(self, names: Sequence[str]) -> bool:
        return set(names) <= set(self.index._names())

    def string_columns(self) -> list[str]:
        return []  # what is compared was settled when the index was made

    def whole(self) -> Sheet:
        return self.index.sheet()

    def grid(self, names: Sequence[str]) -> Grid:
        positions = {name: at for at, name in enumerate(self.index._names())}
        return cast(Grid, self.index.items).select([positions[name] for name in names])

    def cells(self, name: str, rows: Indices) -> pl.Series:
        if name in self.index._typed:
            return self.index._typed[name].gather(rows)
        return pl.Series(self.grid([name]).block(rows)[:, 0])


def _as_series(column: Column) -> pl.Series:
    if column.kind in (Kind.TEXT, Kind.ORDERED):
        categories = list(map(str, column.categories))
        is_ordered = column.kind is Kind.ORDERED and len(set(categories)) == len(categories)
        cells = pl.Series(
            [*categories, None], dtype=pl.Enum(categories) if is_ordered else pl.String
        )
        return cells.gather(np.where(column.missing, len(categories), column.values))
    values = (
        column.values.astype(f"{column.values.dtype.kind}8[us]")
        if column.kind is Kind.DATE
        else column.values
    )
    return pl.Series(values).clone().scatter(np.flatnonzero(column.missing), None)


@lru_cache(maxsize=2)
def _opened(path: Path, _version: tuple[int, int]) -> OpenIndex:
    return OpenIndex(path)


def open_index(path: Path) -> OpenIndex:
    """Several steps of a command ask for it, and it is read once."""
    try:
        status = path.stat()
    except OSError as error:
        raise HowfarError(f"cannot read {path}: {error.strerror}") from None
    return _opened(path, (status.st_ino, status.st_mtime_ns))


def options_to_keep(subject: Subject) -> dict[str, dict[str, Any]]:
    """Those that still apply once the rows have been chosen and read."""
    given = asdict(subject)
    return {
        group: {
            name: given[group][name]
            for name in names or given[group]
            if given[group][name] is not None
        }
        for group, names in _KEPT.items()
    }


def with_kept_options(subject: Subject, paths: Sequence[Path]) -> Subject:
    """An option that is given comes first. Another measure leaves out the options of the kept
    one."""
    if not paths or not is_index(paths[-1]):
        return subject
    index = open_index(paths[-1])
    groups = {}
    for group, kept in index.kept["options"].items():
        given, asked = getattr(subject, group), subject.measuring.measure
        if (
            group == "measuring"
            and asked
            and registry.measure(asked).name != index.saved.measure.name
        ):
            kept = {name: kept[name] for name in ("normalize", "normalize_each") if name in kept}
        if group == "tokenizing":  # the documents have the rest
            kept = {
                name: kept[name]
                for name in ("text", "by_folder")
                if name in kept and len(paths) > 1
            }
            if paths[0].is_dir() and not is_parquet(paths[0]):
                kept.pop("text", None)
        groups[group] = replace(
            given, **{name: value for name, value in kept.items() if getattr(given, name) is None}
        )
    return replace(subject, **groups)
