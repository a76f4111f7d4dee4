"""Collections whose items are no rows: point sets, clusterings and strings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Flags, Floats, Indices, Rows
from howfar.data.base import Items, Labels, joined_labels, positions_of
from howfar.data.records import Records


@dataclass(frozen=True)
class Runs(Items):
    """A collection whose items are runs of weighted members: points, or point sets."""

    stored_as = "runs"
    title: str
    labels: Labels
    members: Items
    weights: Floats
    starts: Indices
    """Where each run starts, and where the last one ends."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def points(self) -> Records:
        """The rows of all the sets, end to end."""
        members = self.members
        return members.points if isinstance(members, Runs) else cast(Records, members)

    def with_points(self, points: Records) -> Self:
        """The same sets, with other columns."""
        members = self.members.with_points(points) if isinstance(self.members, Runs) else points
        return self if points is self.points else replace(self, members=members)

    def take(self, rows: Rows) -> Self:
        chosen = positions_of(rows, len(self))
        sizes = np.diff(self.starts)[chosen]
        starts = np.append(0, np.cumsum(sizes))
        members = np.arange(starts[-1]) + (self.starts[chosen] - starts[:-1]).repeat(sizes)
        return replace(
            self,
            labels=None if self.labels is None else self.labels[chosen],
            members=self.members.take(members),
            weights=self.weights[members],
            starts=starts,
        )

    def without_the_rest(self, rows: Indices) -> Self:
        kept = self.take(rows)
        return replace(kept, members=kept.members.without_the_rest(np.arange(len(kept.members))))

    def conformed(self, added: Any) -> Any:
        if not isinstance(added, Runs):
            return None
        members = self.members.conformed(added.members)
        return None if members is None else replace(added, members=members)

    def join(self, others: Sequence[Any]) -> "Runs":
        parts = [self, *others]
        members = self.members.join([part.members for part in others])
        if isinstance(members, Records):
            members = replace(members, namer=None, labels=None)
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        return Runs(self.title, joined_labels(parts), members, weights, np.cumsum([0, *sizes]))

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        def are_same(run: int, other: int) -> bool:
            ours, theirs = (np.arange(*self.starts[at : at + 2]) for at in (run, other))
            return np.array_equal(self.weights[ours], self.weights[theirs]) and bool(
                self.members.are_equal(ours, theirs).all()
            )

        return np.array(list(map(are_same, first, second)), bool)

    def to_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("labels", "members", "weights", "starts")}

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        fields |= {name: np.array(fields[name]) for name in ("weights", "starts")}
        runs = cls(**fields)
        fits_points = runs.starts[-1] == len(runs.members) == len(runs.weights)
        if runs.starts[0] or (np.diff(runs.starts) < 1).any() or not fits_points:
            raise ValueError("the sets do not fit their points")
        return runs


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
