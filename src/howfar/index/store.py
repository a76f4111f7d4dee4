"""A side that is prepared once, and searched many times."""

import threading
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.errors import counted
from howfar.files.destinations import as_path
from howfar.index.saving import SavedIndex, write_index
from howfar.index.snapshot import Snapshot
from howfar.items.mapped import path_of


class Index:
    """y, checked and copied once. It goes wherever y goes, and brings its measure along.

    It keeps what the measure has learned, and the packed rows, tree or inverted index that the
    first search builds. Results are the same as with y itself. Several threads may search it at
    once, and each sees it as it was before a change, or after. A large file is not copied, and
    must not change while the index is in use.

    Args:
        y: The collection to search.
        measure: A name, or the result of `hf.measure`.

    >>> index = hf.Index([[9], [2]], "manhattan")
    >>> hf.nearest([[0]], index, k=1).distances
    array([[2.]])
    """

    def __init__(self, y: Any, measure: str | Measure = "euclidean") -> None:
        self._hold(Snapshot.of(registry.measure(measure), y), path_of(y))

    def _hold(
        self, snapshot: Snapshot, file: Path | None, command: Callable[[], Any] = dict
    ) -> None:
        """`command` gives what `howfar index` keeps in the file. It is saved again as it is."""
        self._command = command
        self._now, self._file, self._lock = snapshot, file, threading.Lock()

    @classmethod
    def _from(cls, saved: SavedIndex) -> "Index":
        index = cls.__new__(cls)
        index._hold(
            Snapshot.on_demand(saved.measure, saved.size, saved.removed, saved.items),
            saved.path,
            saved.command,
        )
        return index

    @property
    def measure(self) -> Measure:
        return self._now.measure

    def add(self, items: Any) -> None:
        """Append items, which take the next positions. It then answers as a new index would.

        Args:
            items: A collection of the same kind, with the same columns.

        >>> index = hf.Index([[9], [2]])
        >>> index.add([[1]])
        >>> hf.nearest([[0]], index, k=1).indices
        array([[2]])
        """
        with self._lock:
            self._now = self._now.with_added(items)

    def remove(self, positions: Any) -> None:
        """These items are never found again. The others keep their positions.

        Args:
            positions: One position, or several.

        >>> index = hf.Index([[9], [2], [5]])
        >>> index.remove([1])
        >>> hf.nearest([[0]], index, k=1).indices
        array([[2]])
        """
        with self._lock:
            self._now = self._now.without(positions)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it for `hf.load`. An earlier file stays whole until the new one is complete.

        Args:
            path: The file, by custom with the suffix .npz.

        >>> hf.Index([[9], [2]]).save("index.npz")
        >>> hf.load("index.npz")
        Index(2 items, measure('euclidean'))
        """
        now = self._now
        write_index(as_path(path), now.measure, now.items, now.removed, self._command() or None)

    def __reduce__(self) -> Any:
        """What searches have built is left behind, and is built again when it is needed."""
        now = self._now
        return (
            Index,
            (now.items, now.measure),
            None if now.removed is None else np.flatnonzero(now.removed).tolist(),
        )

    def __setstate__(self, removed: list[int]) -> None:
        self.remove(removed)

    def __len__(self) -> int:
        """The number of positions, with those of removed items."""
        return self._now.size

    def __repr__(self) -> str:
        now = self._now
        removed = (
            "" if now.removed is None else f", {np.count_nonzero(now.removed):,} of them removed"
        )
        return f"Index({counted(now.size, 'item')}{removed}, {now.measure!r})"
