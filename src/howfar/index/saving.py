"""The file of a saved index, whose values are JSON and arrays. docs/index.md has the format."""

import datetime
import operator
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.measure import UNNAMED, Measure
from howfar.core.arrays import InPieces
from howfar.core.messages import HowfarError
from howfar.data.base import Items, as_labels
from howfar.data.collecting import as_column, is_table
from howfar.data.columns import Column, Kind
from howfar.index.snapshot import Snapshot
from howfar.index.sources import Sources
from howfar.io.formats.archive import Archive, as_member, require_version, write_archive
from howfar.io.options import ColumnFormat, ReadOptions, Recipe
from howfar.text.documents import Documents

FORMAT, VERSION = "howfar index", 3
_PLAIN = {str, int, float, bool, type(None)}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
    "path": (PurePath, Path),
}


def write_index(path: Path, snapshot: Snapshot, sources: Sources) -> None:
    """Write a snapshot. Of a removed item, the file has only that its position is vacant."""
    writer, removed = Writer(), snapshot.removed
    header = {
        "format": FORMAT,
        "version": VERSION,
        "size": snapshot.size,
        "measure": writer.value(snapshot.measure),
        "removed": writer.value(None if removed is None else np.flatnonzero(removed)),
        "sources": writer.value(sources.to_fields(path)),
    }
    texts = {"header": header, "items": writer.value(snapshot.contents.items)}
    members = {name: as_member(text) for name, text in texts.items()}
    write_archive(path, {**members, **writer.arrays})


def open_index(path: Path) -> tuple[Snapshot, Sources, Any]:
    """The index, its sources, and the state of its file. At first only the header is read."""
    damaged = HowfarError(f"{path} is not an index saved by howfar, or it is cut short or damaged")
    archive = Archive(path, damaged)
    with archive.reading():
        header = archive.text("header")
        if header["format"] != FORMAT:
            raise damaged
        require_version(path, header["version"], VERSION)
        size, is_first_version = operator.index(header["size"]), header["version"] == 1
        measure = registry.measure(read_value(header["measure"], archive))
        removed = read_value(header["removed"], archive)
        if removed is not None and not is_first_version:
            removed = np.bincount(removed, minlength=size) > 0
        sources = Sources.of((), size)  # which versions 1 and 2 did not record
        if "sources" in header:
            sources = Sources.from_fields(path, **read_value(header["sources"], archive))

    def read_items() -> Items:
        with archive.reading():
            items = read_value(archive.text("items"), archive)
            if is_first_version:
                from howfar.index.migration import from_version_1, with_bytes_settled

                items = from_version_1(items, read_value(archive.text("command"), archive), removed)
                items = with_bytes_settled(items, measure)
            if len(items) != len(snapshot):
                raise damaged
            return items

    snapshot = Snapshot.on_demand(measure, size, removed, read_items)
    return snapshot, sources, archive.state


def _tagged(kind: str, /, **fields: Any) -> dict[str, Any]:
    return {"type": kind, **fields}


class Writer:
    """Turns values into what JSON has. Arrays become members of their own."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any] | InPieces] = {}

    def value(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else list(map(self.value, value))
        if isinstance(value, np.ndarray) and value.dtype == object:
            return _tagged("objects", values=self.value(value.tolist()))
        if isinstance(value, np.ndarray | InPieces):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return _tagged("array", member=name)
        if isinstance(value, np.datetime64 | np.timedelta64):
            return _tagged("moment", dtype=value.dtype.str[1:], ticks=int(value.astype(np.int64)))
        if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own marks for a missing value
            return None
        if isinstance(value, np.generic):
            return self.value(value.item())
        if isinstance(value, Mapping):
            return _tagged(
                "dict", keys=self.value(list(value)), values=self.value(list(value.values()))
            )
        if isinstance(value, bytes):
            return _tagged("bytes", text=value.hex())
        if isinstance(value, datetime.timedelta):
            return _tagged("duration", microseconds=value // datetime.timedelta(microseconds=1))
        for kind, collection in _COLLECTIONS.items():
            if isinstance(value, collection):
                return _tagged(kind, values=self.value(list(value)))
        for kind, (text_type, _) in _AS_TEXT.items():
            if isinstance(value, text_type):
                return _tagged(kind, text=str(value))
        if isinstance(value, Measure | Items | Column | Recipe | ReadOptions | ColumnFormat):
            kind, fields = _fields(value)
            return _tagged(kind, **{name: self.value(field) for name, field in fields.items()})
        raise HowfarError(
            f"an index cannot be saved with a {type(value).__name__} in it; use text, numbers or "
            "dates"
        )


def _fields(value: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Measure):
        return "measure", {"name": value.name or None, "options": _options(value)}
    if isinstance(value, Column):
        return "column", value.to_arrays()
    if isinstance(value, Items):
        return value.stored_as, value.to_arrays()
    if isinstance(value, ReadOptions):
        return "read options", value.given()
    fields = vars(value)
    if isinstance(value, ColumnFormat):
        fields = {name: fields[name] for name in ("decimal", "dates")}
        return "format", fields | {"kind": value.kind.value, "order": list(value.order)}
    return "recipe", fields


def _options(measure: Measure) -> dict[str, Any]:
    known = registry.measure(measure.name) if registry.is_measure(measure.name) else UNNAMED
    if getattr(known, "distance", None) is not getattr(measure, "distance", None):
        raise HowfarError(
            f"an index under your own measure {measure.name!r} cannot be saved, since a file "
            "holds no code"
        )
    options = dict(measure.options)
    reference: Any = options.get("reference")
    is_text = isinstance(reference, list) and all(isinstance(entry, str) for entry in reference)
    outcome = [options["outcome"]] if np.isscalar(options.get("outcome")) else []
    if options.get("outcome") is not None and not outcome:
        options["outcome"] = as_column(options["outcome"], "outcome")
    if is_table(reference):
        from howfar.index.tables import StoredDataset

        options["reference"] = StoredDataset.of(reference, False, reference.sheet.found(outcome))
    elif reference is not None and not is_text and not isinstance(reference, Documents):
        options["reference"] = measure.reference_rows
    if "VI" in options:
        options["VI"] = np.asarray(options["VI"])
    return options


def read_value(stored: Any, archive: Archive) -> Any:
    """The value that `Writer.value` made this of."""
    if isinstance(stored, list):
        is_plain = set(map(type, stored)) <= _PLAIN
        return stored if is_plain else [read_value(entry, archive) for entry in stored]
    if not isinstance(stored, dict):
        return stored
    fields = {name: read_value(field, archive) for name, field in stored.items()}
    kind = fields.pop("type")
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](fields["values"])
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][1](fields["text"])
    if kind == "array":
        return archive.array(fields["member"])
    if kind in _READERS:
        return _READERS[kind](**fields)
    module, name = _ITEMS[kind].rsplit(".", 1)
    return getattr(import_module(f"howfar.{module}"), name).from_arrays(
        title=str(archive.path), **fields
    )


def _measure(name: str | None, options: dict[str, Any]) -> Measure:
    if isinstance(options.get("reference"), Items):
        options["reference"] = options["reference"].as_source()
    return registry.measure(name, **options)


_READERS: dict[str, Callable[..., Any]] = {
    "objects": lambda values: as_labels(values),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "bytes": lambda text: bytes.fromhex(text),
    "duration": datetime.timedelta,
    "moment": lambda dtype, ticks: np.int64(ticks).astype(dtype),
    "measure": _measure,
    "column": lambda kind, **fields: Column(kind=Kind(kind), **fields),
    "read options": ReadOptions,
    "format": lambda kind, **fields: ColumnFormat(Kind(kind), **fields),
    "recipe": Recipe,
}
# By name, since an index of arrays should not wait for SciPy or Polars to load.
_ITEMS = {
    "grid": "data.grid.Grid",
    "table": "data.records.Table",
    "sparse": "data.sparse.SparseRows",
    "strings": "data.runs.Strings",
    "runs": "data.runs.Runs",
    "documents": "text.documents.Documents",
    "dataset": "index.tables.StoredDataset",
}
