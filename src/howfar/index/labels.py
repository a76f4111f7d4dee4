"""Finds the items of an index by their ids."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from howfar.errors import HowfarError, listing
from howfar.index.snapshot import Snapshot
from howfar.items.base import Items, is_dataset
from howfar.runtime.arrays import Indices


class Directory:
    """The positions of the items that are left, by label. An id may be given as text, too."""

    def __init__(self, snapshot: Snapshot) -> None:
        items, positions = snapshot.contents.items, snapshot.contents.positions
        self._positions: dict[str, list[int]] = {}
        self.has_labels, self.has_ids = items.labels is not None, _has_ids(items)
        if self.has_labels:
            self.enter(items, range(len(items)) if positions is None else positions.tolist())
            self.has_ids &= len(self._positions) == len(items)

    def enter(self, items: Items, positions: Iterable[int]) -> None:
        if items.labels is not None:
            for label, position in zip(items.labels[:].tolist(), positions, strict=True):
                self._positions.setdefault(str(label), []).append(position)

    def strike(self, ids: Iterable[Hashable]) -> None:
        for label in ids:
            self._positions.pop(str(label), None)

    def known(self, items: Items) -> tuple[Indices, Indices]:
        """Which of the items have an id that is there already, and where those are."""
        labels = items.labels[:].tolist() if self.has_ids and items.labels is not None else []
        found = [(at, self._positions.get(str(label))) for at, label in enumerate(labels)]
        pairs = [(at, positions[0]) for at, positions in found if positions]
        new, old = np.array(pairs, np.int64).reshape(-1, 2).T
        return new, old

    def positions_of(self, ids: list[Any]) -> Indices:
        if unknown := [repr(label) for label in ids if str(label) not in self._positions]:
            raise HowfarError(f"the index has no item with the id {listing(unknown)}")
        return np.array([at for label in ids for at in self._positions[str(label)]], np.int64)

    def is_label(self, value: Any) -> bool:
        return str(value) in self._positions


def _has_ids(items: Items) -> bool:
    """A name that stands in for an id does not count, since two items may well share it."""
    source = items.as_source()
    return items.labels is not None and (not is_dataset(source) or source.label_is_id)


def listed_ids(ids: Any, directory: Directory) -> list[Any]:
    """One id, or several. A tuple may be either."""
    is_one = isinstance(ids, str | bytes) or not isinstance(ids, Iterable)
    if (
        is_one
        or (isinstance(ids, tuple) and directory.is_label(ids))
        or getattr(ids, "ndim", 1) == 0
    ):
        return [ids]
    return ids.tolist() if isinstance(ids, np.ndarray) else list(ids)


def checked_positions(ids: list[Any], snapshot: Snapshot) -> Indices:
    """For an index without labels, whose items go by their positions."""
    if not all(isinstance(one, int | np.integer) and not isinstance(one, bool) for one in ids):
        raise HowfarError(
            "this index has no labels, so remove takes positions, as whole numbers; "
            "numpy.flatnonzero gives those of a mask"
        )
    removed = () if snapshot.removed is None else snapshot.removed
    vacant = [
        at for at in ids if not 0 <= at < snapshot.size or (at < len(removed) and removed[at])
    ]
    if vacant:
        raise HowfarError(f"the index has no item at position {listing(vacant)}")
    return np.array(ids, np.int64)
