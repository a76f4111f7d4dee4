"""The file of a saved index. docs/index.md describes the format."""

import datetime
import operator
import uuid
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.errors import HowfarError
from howfar.files.archive import Archive, InPieces, as_member, require_version, write_archive
from howfar.files.documents import Stretch
from howfar.items.base import Items, Labels, as_labels
from howfar.items.columns import Column, Kind
from howfar.items.records import Grid, Records, Table
from howfar.reader.pointsets import Runs
from howfar.runtime.arrays import Flags
from howfar.text.documents import Documents

FORMAT, VERSION = "howfar index", 1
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


def _tagged(kind: str, /, **fields: Any) -> dict[str, Any]:
    return {"type": kind, **fields}


class _Writer:
    """Turns values into what JSON has. Arrays become members of their own."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any] | InPieces] = {}

    def value(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= _PLAIN else [self.value(one) for one in value]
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
        for kind, (own, _) in _AS_TEXT.items():
            if isinstance(value, own):
                return _tagged(kind, text=str(value))
        if isinstance(value, Measure | Items | Column):
            kind, fields = _fields(value)
            return _tagged(kind, **{name: self.value(own) for name, own in fields.items()})
        raise HowfarError(
            f"an index cannot be saved with a {type(value).__name__} in it; use text, numbers or "
            "dates"
        )


def _fields(value: Measure | Items | Column) -> tuple[str, dict[str, Any]]:
    if isinstance(value, Measure):
        return "measure", {"name": value.name, "options": _options(value)}
    if isinstance(value, Column):
        cells = {
            "values": value.values,
            "missing": value.missing,
            "categories": list(value.categories),
        }
        return "column", {"name": value.name, "kind": value.kind.value, **cells}
    labels = None if value.labels is None else value.labels[:]
    if isinstance(value, Documents):
        files = None if value._files is None else [list(map(list, own)) for own in value._files]
        return "documents", {
            "labels": labels,
            "texts": value.texts,
            "options": value._options,
            "files": files,
            "vectors": value._embedded,
        }
    if isinstance(value, Runs):
        return "runs", {
            "labels": labels,
            "members": value.members,
            "weights": value.weights,
            "starts": value.starts,
        }
    if not isinstance(value, Records):
        return "strings", {"labels": labels, "strings": cast(Any, value).strings}
    named = {"labels": labels, "names": None if value.names is None else list(value.names)}
    if isinstance(value, Grid):
        rows = InPieces(value.shape, value.array.dtype, map(value.block, value.blocks()))
        return "grid", {**named, "array": rows, "from_table": value.from_table}
    if isinstance(value, Table):
        return "table", {**named, "columns": list(value.columns), "size": value.size}
    matrix = cast(Any, value).matrix
    entries = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return "sparse", {**named, **entries, "width": value.shape[1], "are_sets": value.open_ended}


def _options(measure: Measure) -> dict[str, Any]:
    known = registry.measure(measure.name) if registry.is_measure(measure.name) else None
    if known is None or getattr(known, "distance", None) is not getattr(measure, "distance", None):
        raise HowfarError(
            f"an index under your own measure {measure.name!r} cannot be saved, since a file holds "
            "no code"
        )
    options = dict(measure.options)
    if "reference" in options and not isinstance(options["reference"], Documents):
        is_text = isinstance(options["reference"], list) and all(
            isinstance(one, str) for one in options["reference"]
        )
        options["reference"] = (
            options["reference"] if is_text else cast(RowMeasure, measure)._reference
        )
    if "VI" in options:
        options["VI"] = np.asarray(options["VI"])
    return options


def write_index(
    path: Path, measure: Measure, items: Items, removed: Flags | None, command: Any = None
) -> None:
    """`command` is what `howfar index` needs besides. The library passes over it."""
    writer = _Writer()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "size": len(items),
        "measure": writer.value(measure),
        "removed": writer.value(removed),
    }
    texts = {"header": header, "items": writer.value(items), "command": writer.value(command)}
    write_archive(path, {**{name: as_member(own) for name, own in texts.items()}, **writer.arrays})


class SavedIndex:
    """An open file. Only its header is read until more is asked for."""

    def __init__(self, path: Path) -> None:
        damaged = HowfarError(
            f"{path} is not an index saved by howfar, or it is cut short or damaged"
        )
        self.path, self._archive = path, Archive(path, damaged)
        with self._archive.reading():
            header = self._archive.text("header")
            if header["format"] != FORMAT:
                raise damaged
            require_version(path, header["version"], VERSION)
            self.size: int = operator.index(header["size"])
            self.measure: Measure = registry.measure(self._value(header["measure"]))
            self.removed: Flags | None = self._value(header["removed"])

    def items(self) -> Items:
        with self._archive.reading():
            items = self._value(self._archive.text("items"))
            if len(items) != self.size:
                raise self._archive.damaged
            return items

    def command(self) -> Any:
        with self._archive.reading():
            return self._value(self._archive.text("command"))

    def _value(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return (
                stored if set(map(type, stored)) <= _PLAIN else [self._value(one) for one in stored]
            )
        if not isinstance(stored, dict):
            return stored
        own = {name: self._value(field) for name, field in stored.items()}
        kind = own.pop("type")
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](own["values"])
        if kind in _AS_TEXT:
            return _AS_TEXT[kind][1](own["text"])
        if kind == "array":
            return self._archive.array(own["member"])
        return (
            _READERS[kind](**own)
            if kind in _READERS
            else _ITEM_READERS[kind](title=str(self.path), **own)
        )


def _documents(
    title: str,
    labels: Labels,
    texts: list[str],
    options: dict[str, Any],
    files: Any,
    vectors: dict[str, Any],
) -> Documents:
    documents = Documents(texts, labels, **options)
    documents._files = files and [[Stretch(*file) for file in own] for own in files]
    documents._embedded = vectors
    return documents


def _strings(**fields: Any) -> Items:
    from howfar.compare.strings import Strings

    return Strings(**fields)


def _sparse(
    values: Any, columns: Any, starts: Any, width: int, are_sets: bool, **fields: Any
) -> Records:
    from scipy import sparse

    from howfar.items.sparse import SparseRows

    matrix = sparse.csr_array(
        (np.array(values), np.array(columns), np.array(starts)), shape=(len(starts) - 1, width)
    )
    matrix.check_format()  # kernels trust the positions
    return SparseRows(matrix=matrix, open_ended=are_sets, **fields)


def _runs(**fields: Any) -> Runs:
    runs = Runs(
        **{**fields, "weights": np.array(fields["weights"]), "starts": np.array(fields["starts"])}
    )
    if (
        runs.starts[0]
        or (np.diff(runs.starts) < 1).any()
        or not runs.starts[-1] == len(runs.members) == len(runs.weights)
    ):
        raise ValueError("the sets do not fit their points")
    return runs


_READERS: dict[str, Callable[..., Any]] = {
    "objects": lambda values: as_labels(values),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "bytes": lambda text: bytes.fromhex(text),
    "duration": datetime.timedelta,
    "moment": lambda dtype, ticks: np.int64(ticks).astype(dtype),
    "measure": lambda name, options: registry.measure(name, **options),
    "column": lambda kind, **fields: Column(kind=Kind(kind), **fields),
}
_ITEM_READERS: dict[str, Callable[..., Items]] = {
    "grid": Grid,
    "table": Table,
    "sparse": _sparse,
    "strings": _strings,
    "documents": _documents,
    "runs": _runs,
}
