"""What every collection has, whatever its items are."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = slice | NDArray[np.int64]
Labels: TypeAlias = NDArray[Any] | None


class Items:
    """A collection. `title` is how messages call it: an argument's name, or a file's."""

    title: str
    labels: Labels

    def __len__(self) -> int:
        raise NotImplementedError

    def row_name(self, row: int) -> str:
        return name_of(self.labels, row)


def as_labels(values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, object)  # np.array would unpack tuples, and turn 1 into "1"


def name_of(labels: Labels, row: int) -> str:
    return str(row) if labels is None else repr(labels[row : row + 1].tolist()[0])
