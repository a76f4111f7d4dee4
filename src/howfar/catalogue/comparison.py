"""A measure bound to two sides, which is what the verbs work with."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.encoding.base import Encoder, Form
from howfar.encoding.pair import Pair
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.engine.sides import Side
from howfar.items.base import Items
from howfar.items.records import Records
from howfar.results.explanation import Explanation
from howfar.runtime.arrays import Floats, Indices, Scores
from howfar.runtime.cache import Cache

if TYPE_CHECKING:
    from howfar.catalogue.measure import Measure


class Goal(Enum):
    """What a scorer gives. A search may pass over pairs that its reducer has no use for."""

    DISTANCE = auto()
    SIMILARITY = auto()
    CLOSEST = auto()
    """A search by distance."""
    MOST_ALIKE = auto()
    """A search by minus the similarity, since reducers keep low scores."""

    @property
    def is_search(self) -> bool:
        return self in (Goal.CLOSEST, Goal.MOST_ALIKE)

    @property
    def is_distance(self) -> bool:
        return self in (Goal.DISTANCE, Goal.CLOSEST)


@dataclass(frozen=True, eq=False)
class Fitted:
    """An encoder and the side searched, which is what an Index keeps."""

    encoder: Encoder
    size: int = 0
    """How many items an Index has fitted it on, or 0 if it is for one call."""
    earlier: "Fitted | None" = None
    """From before the last items were added, if the encoder has learned nothing from any."""
    buffers: threading.local = field(default_factory=threading.local)
    """Each thread's own, for single queries."""
    _sides: Cache = field(default_factory=Cache)

    def side(self, items: Records, form: Form) -> Side:
        """Queries may change the form, as one with a missing cell does, so each has its own.

        The encoder and the form's pair must therefore decide all of the encoding.
        """

        def encode() -> Side:
            side = self.encoder.encode(items, form)
            side.lasting = self.size > 0
            built = None if self.earlier is None else self.earlier.side_if_built(form.pair)
            if built is not None and isinstance(built, type(side)):
                added = side.take(np.arange(len(built), len(side)))
                added.lasting = True
                side.segments = built, added
            return side

        return self._sides.once(form.pair, encode)

    def side_if_built(self, pair: Pair) -> Side | None:
        return self._sides.get(pair)


class Comparison(ABC):
    """A measure that has read both collections, learned from the reference, and encoded them."""

    measure: "Measure"
    x: Items
    y: Items
    dtype: np.dtype[Any]
    encoder: Encoder | None = None
    """None for a measure that learns nothing, and takes its items as they are."""
    left: Side
    right: Side
    """The same object as `left` when x is compared with itself."""
    rules: Rules | None = None
    """They hold for searches, and not for listed pairs."""
    elsewhere: Callable[[Scoring, Side, Side], Scorer] | None = None
    """Set while a cluster does the scoring."""

    @abstractmethod
    def scoring(self, goal: Goal) -> Scoring: ...

    def scorer(self, goal: Goal, only: tuple[Indices, Indices] | None = None) -> Scorer:
        chosen = self.rules if only is None and goal.is_search else only
        return choose_scorer(self.scoring(goal), self.left, self.right, chosen, self.elsewhere)

    def distances(self) -> Scorer:
        return self.scorer(Goal.DISTANCE)

    def similarities_of(self, rows: Indices, columns: Indices, distances: Scores) -> Scores:
        """For pairs whose distances are known."""
        return self.scorer(Goal.SIMILARITY).paired(rows, columns)

    def places(self) -> tuple[Floats, Floats] | None:
        """The latitudes and longitudes of x and y, if their items are places."""
        return None

    @abstractmethod
    def undefined_items(self) -> tuple[Indices, Indices]:
        """The items of x, and of y, that cannot be compared with anything."""

    @abstractmethod
    def why_undefined(self) -> str: ...

    @abstractmethod
    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The evidence for the first item of x against the first of y."""
