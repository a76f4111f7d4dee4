"""The file of a saved index. docs/index.md describes the format."""

import operator
from pathlib import Path
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.errors import HowfarError
from howfar.files.archive import Archive, as_member, require_version, write_archive
from howfar.index.snapshot import Snapshot
from howfar.index.values import Writer, read_value
from howfar.items.base import Items

FORMAT, VERSION = "howfar index", 2


def write_index(path: Path, snapshot: Snapshot) -> None:
    """Of a removed item, the file has only that its position is vacant."""
    writer, removed = Writer(), snapshot.removed
    header = {
        "format": FORMAT,
        "version": VERSION,
        "size": snapshot.size,
        "measure": writer.value(snapshot.measure),
        "removed": writer.value(None if removed is None else np.flatnonzero(removed)),
    }
    texts = {"header": header, "items": writer.value(snapshot.contents.items)}
    write_archive(
        path, {**{name: as_member(text) for name, text in texts.items()}, **writer.arrays}
    )


def open_index(path: Path) -> tuple[Snapshot, Any]:
    """The index, and the state of its file. Only the header is read until more is asked for."""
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
    return snapshot, archive.state
