"""The file of a saved index, whose values are JSON and arrays. docs/index.md has the format."""

import datetime
import operator
import pkgutil
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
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
from howfar.io.formats.archive import Archive, as_member, write_archive
from howfar.io.options import ColumnFormat, ReadOptions, Recipe
from howfar.text.documents import Documents

FORMAT, VERSION = "howfar index", 3
_Arrays = dict[str, NDArray[Any] | InPieces]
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
    arrays: _Arrays = {}
    removed = np.sort(snapshot.removed) if len(snapshot.removed) else None
    header = {
        "format": FORMAT,
        "version": VERSION,
        "size": snapshot.size,
        "measure": _stored(snapshot.measure, arrays),
        "removed": _stored(removed, arrays),
        "sources": _stored(sources.to_fields(path), arrays),
        "has_default_measure": sources.has_default_measure,
    }
    items = _stored(snapshot.contents.items, arrays)
    write_archive(path, {"header": as_member(header), "items": as_member(items), **arrays})


def open_index(path: Path) -> tuple[Snapshot, Sources, Any]:
    """The index, its sources, and the state of its file. At first only the header is read."""
    damaged = HowfarError(f"{path} is not an index saved by howfar, or it is cut short or damaged")
    archive = Archive(path, damaged)
    with archive.reading():
        header = archive.header(FORMAT, VERSION)
        size, is_first_version = operator.index(header["size"]), header["version"] == 1
        measure = registry.measure(_restored(header["measure"], archive))
        removed = _restored(header["removed"], archive)
        if removed is None or is_first_version:  # that version has a mask
            removed = np.flatnonzero(() if removed is None else removed)
        sources = Sources.of((), size, False)  # which versions 1 and 2 did not record
        if "sources" in header:
            fields = _restored(header["sources"], archive)
            fields["has_default_measure"] = header.get("has_default_measure", False)
            sources = Sources.from_fields(path, **fields)

    def read_items() -> Items:
        with archive.reading():
            items = _restored(archive.text("items"), archive)
            if is_first_version:
                from howfar.index.migration import from_version_1, with_bytes_settled

                items = from_version_1(items, _restored(archive.text("command"), archive), removed)
                items = with_bytes_settled(items, measure)
            if len(items) != len(snapshot):
                raise damaged
            return items

    snapshot = Snapshot.on_demand(measure, size, removed, read_items)
    return snapshot, sources, archive.state


def _stored(value: Any, arrays: _Arrays) -> Any:
    """The value as JSON has it. An array goes into `arrays`, to become a member of its own."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list):
        is_plain = set(map(type, value)) <= _PLAIN
        return value if is_plain else [_stored(entry, arrays) for entry in value]
    if isinstance(value, np.ndarray | InPieces) and value.dtype != object:
        arrays[name := f"array{len(arrays)}"] = value
        return {"type": "array", "member": name}
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' own marks for a missing value
        return None
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        return _stored(value.item(), arrays)
    kind, fields = _fields(value)
    return {"type": kind} | {name: _stored(field, arrays) for name, field in fields.items()}


def _fields(value: Any) -> tuple[str, dict[str, Any]]:
    """The type and the fields of the JSON object that stands for a value."""
    if isinstance(value, np.ndarray):
        return "objects", {"values": value.tolist()}
    if isinstance(value, np.datetime64 | np.timedelta64):
        return "moment", {"dtype": value.dtype.str[1:], "ticks": value.astype(np.int64)}
    if isinstance(value, Mapping):
        return "dict", {"keys": list(value), "values": list(value.values())}
    if isinstance(value, bytes):
        return "bytes", {"text": value.hex()}
    if isinstance(value, datetime.timedelta):
        return "duration", {"microseconds": value // datetime.timedelta(microseconds=1)}
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return kind, {"values": list(value)}
    for kind, (text_type, _) in _AS_TEXT.items():
        if isinstance(value, text_type):
            return kind, {"text": str(value)}
    if isinstance(value, Measure):
        return "measure", {"name": value.name or None, "options": _options(value)}
    if isinstance(value, Column):
        return "column", value.to_arrays()
    if isinstance(value, Items):
        return value.stored_as, value.to_arrays()
    if isinstance(value, ReadOptions):
        return "read options", value.given()
    if isinstance(value, ColumnFormat):
        fields = {"decimal": value.decimal, "dates": value.dates, "kind": value.kind.value}
        return "format", fields | {"order": list(value.order)}
    if isinstance(value, Recipe):
        return "recipe", vars(value)
    raise HowfarError(
        f"an index cannot be saved with a {type(value).__name__} in it; use text, numbers or dates"
    )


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


def _restored(stored: Any, archive: Archive) -> Any:
    """The value that `_stored` made this of."""
    if isinstance(stored, list):
        is_plain = set(map(type, stored)) <= _PLAIN
        return stored if is_plain else [_restored(entry, archive) for entry in stored]
    if not isinstance(stored, dict):
        return stored
    fields = {name: _restored(field, archive) for name, field in stored.items()}
    kind = fields.pop("type")
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](fields["values"])
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][1](fields["text"])
    if kind == "array":
        return archive.array(fields["member"])
    if kind in _READERS:
        return _READERS[kind](**fields)
    collection = pkgutil.resolve_name(f"howfar.{_ITEMS[kind]}")
    return collection.from_arrays(title=str(archive.path), **fields)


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
    "grid": "data.grid:Grid",
    "table": "data.records:Table",
    "sparse": "data.sparse:SparseRows",
    "strings": "data.runs:Strings",
    "runs": "data.runs:Runs",
    "documents": "text.documents:Documents",
    "dataset": "index.tables:StoredDataset",
}
