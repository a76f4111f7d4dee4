"""What lets a comparison run anywhere: sides that cut into blocks, and a way to score two."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from howfar.engine.tiles import Scorer


class Side(Protocol):
    """Items in the form that a scorer reads."""

    @property
    def item_bytes(self) -> float: ...

    def __len__(self) -> int: ...

    def block(self, rows: slice) -> Self:
        """Some of the items, on their own: it can be pickled, and holds nothing of the rest."""


Build = Callable[[Any, Any], Scorer]
"""Makes the scorer for two sides, or for any blocks of them. It holds all that the measure has
learned and none of the items, so it is small enough to send to every worker."""

Executor = Callable[[Build, Side, Side], Scorer]


def here(build: Build, left: Side, right: Side) -> Scorer:
    return build(left, right)
