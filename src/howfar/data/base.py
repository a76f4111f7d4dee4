"""What every collection has, whatever its items are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Flags, Indices, Rows

Labels: TypeAlias = NDArray[Any] | None


class Items:
    """A collection. `title` is how messages call it: an argument's name, or a file's."""

    stored_as: ClassVar[str]
    """What the file of an index calls this kind."""
    is_dataset: ClassVar[bool] = False
    """Whether it is a `Dataset`. Importing that class to ask would load Polars."""
    title: str
    labels: Labels

    def as_source(self) -> Any:
        """What a verb is given in order to compare these items."""
        return self

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Rows) -> Self:
        """These items, in this order."""
        raise NotImplementedError

    def without_the_rest(self, rows: Indices) -> Self:
        """These items, with no trace of the others, and with no labels if there were none."""
        return self.take(rows)

    def join(self, others: Sequence[Any]) -> "Items":
        """These items, followed by others that have been through `conformed`."""
        raise NotImplementedError

    def conformed(self, added: Any) -> Any:
        """`added` laid out as these items are, or None if it is of another kind."""
        return added if type(added) is type(self) else None

    def labelled(self, labels: Labels) -> Self:
        return replace(self, labels=labels)  # type: ignore[type-var]

    def numbered_from(self, start: int, earlier: "Items") -> Self:
        """These items, to follow the earlier ones. If only those have labels, these get numbers."""
        if self.labels is not None or earlier.labels is None:
            return self
        return self.labelled(np.arange(start, start + len(self)))

    def equals(self, others: Any) -> Flags:
        """For each item, whether the one at its position in `others` has the same values."""
        each = np.arange(len(self))
        return self.join([others]).are_equal(each, each + len(self))

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        """For each pair of positions, whether the two items have the same values."""
        raise NotImplementedError

    def own_copy(self) -> "Items":
        """The same items, in memory that the caller cannot change."""
        return self

    def to_arrays(self) -> dict[str, Any]:
        """The fields that a file keeps. `from_arrays` takes them back."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, **fields: Any) -> "Items":
        return cls(**fields)

    def row_name(self, row: int) -> str:
        return name_of(self.labels, row)


def as_labels(values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, object)  # np.array would unpack tuples, and turn 1 into "1"


def name_of(labels: Labels, row: int) -> str:
    return str(row) if labels is None else repr(labels[row : row + 1].tolist()[0])


def joined_labels(parts: Sequence[Items]) -> Labels:
    """The labels of all the parts. An item without one goes by its position."""
    if all(part.labels is None for part in parts):
        return None
    starts = np.cumsum([0, *map(len, parts)])
    labels = [
        np.arange(start, start + len(part)) if part.labels is None else part.labels[:]
        for start, part in zip(starts, parts, strict=False)
    ]
    return np.concatenate(labels, dtype=object)


def positions_of(rows: Rows, size: int) -> Indices:
    return np.arange(*rows.indices(size)) if isinstance(rows, slice) else rows


def is_dataset(value: Any) -> bool:
    return isinstance(value, Items) and value.is_dataset


def is_frame(value: Any) -> bool:
    """Whether this is a table or a series of a data frame library."""
    if isinstance(value, np.ndarray | str | list | tuple | Mapping | AbstractSet | Items):
        return False  # without the time that importing Narwhals takes
    import narwhals.stable.v2 as nw

    return hasattr(value, "columns") or nw.dependencies.is_into_series(value)


class LazyLabels:
    """Labels that are fetched only for the rows that a result names."""

    def __init__(self, size: int, fetch: Callable[[Indices], NDArray[Any]]) -> None:
        self._size, self._fetch = size, fetch

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: Any) -> Any:
        chosen = np.asarray(positions_of(rows, self._size), np.int64)
        return self._fetch(chosen.ravel()).reshape(chosen.shape)[()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __reduce__(self) -> Any:
        return self[:].__reduce__()
