"""Short strings, such as names, which are compared whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.items.base import Items, Labels, Rows, joined_labels
from howfar.runtime.arrays import Flags, Indices


@dataclass(frozen=True)
class Strings(Items):
    """Strings in NFC. A missing one is None."""

    stored_as = "strings"
    title: str
    labels: Labels
    strings: NDArray[Any]

    def __len__(self) -> int:
        return len(self.strings)

    def take(self, rows: Rows) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, labels=labels, strings=self.strings[rows])

    def join(self, others: Sequence[Any]) -> Self:
        strings = np.concatenate([part.strings for part in (self, *others)])
        return replace(self, labels=joined_labels([self, *others]), strings=strings)

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        return np.asarray(self.strings[first] == self.strings[second])

    def to_arrays(self) -> dict[str, Any]:
        return {"labels": self.labels, "strings": self.strings}
