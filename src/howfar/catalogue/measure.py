"""What a measure declares, and what the verbs ask of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from typing import Any, Self, SupportsIndex

import numpy as np

from howfar.arrays import Indices, Scores
from howfar.catalogue.options import check_option
from howfar.data.items import Items
from howfar.engine.blocks import Build, Executor, Side, here
from howfar.engine.reducers import Best
from howfar.engine.tiles import Scorer, Skip
from howfar.errors import HowfarError, suggestion
from howfar.results import Explanation

_QUICK_WORK = 2e11  # a few seconds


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


class Comparison(ABC):
    """A measure that has read both sides, and learned what it needs from the reference."""

    x: Items
    y: Items
    dtype: np.dtype[Any]
    with_evidence: Callable[[Explanation], Explanation] | None = None
    """Adds to an explanation what only the original items can tell."""

    left: Side
    right: Side
    """The same object as `left` when x is compared with itself."""
    executor: Executor = staticmethod(here)

    @abstractmethod
    def build(self, goal: Goal) -> Build: ...

    def scorer(self, goal: Goal) -> Scorer:
        return self.executor(self.build(goal), self.left, self.right)

    def distances(self) -> Scorer:
        return self.scorer(Goal.DISTANCE)

    def similarities_of(self, rows: Indices, columns: Indices, distances: Scores) -> Scores:
        """For pairs whose distances are known."""
        return self.scorer(Goal.SIMILARITY).paired(rows, columns)

    is_on_earth = False
    """Whether the items, or the points of a single pair of sets, are places."""

    def coordinates(self) -> tuple[Scores, Scores]:
        raise NotImplementedError

    def sample_pairs(self, alone: bool, most: int) -> tuple[Indices, Indices, int]:
        """All pairs, or a seeded sample of them; and how many there are in all."""
        n, m = len(self.x), len(self.y)
        total = n * (n - 1) // 2 if alone else n * m
        if total <= most:
            rows, columns = np.triu_indices(n, 1) if alone else np.divmod(np.arange(total), m or 1)
            return rows, columns, total
        generator = np.random.default_rng(0)
        rows, columns = generator.integers(n, size=most), generator.integers(m - alone, size=most)
        return rows, columns + (alone & (columns >= rows)), total

    def distribution(self, alone: bool, closest: Scores) -> tuple[Scores, Scores, int]:
        """Distances, how many pairs each stands for, and the number of all pairs.

        A sample misses the few closest pairs, so those are found exactly where that is quick.
        `closest` has the ones known already.
        """
        scorer = self.distances()
        most = scorer.sample_size(100_000)
        rows, columns, total = self.sample_pairs(alone, most)
        sample = scorer.paired(rows, columns)
        if total <= most:
            return sample, np.ones(total), total
        if total * scorer.pair_work < _QUICK_WORK:
            size = len(closest) + min(most // 2, 20 * total // most)
            best = Best(scorer.shape, size, self.dtype, overall=True)
            self.scorer(Goal.CLOSEST).run(best, Skip.LOWER if alone else Skip.NOTHING)
            closest = best.found()[2]
        sample = sample[sample >= closest.max(initial=-np.inf)]
        weights = np.repeat([1, total / most], [len(closest), len(sample)])
        return np.append(closest, sample), weights, total

    @abstractmethod
    def undefined_items(self) -> tuple[Indices, Indices]:
        """The items of x, and of y, that cannot be compared with anything."""

    @abstractmethod
    def why_undefined(self) -> str: ...

    @abstractmethod
    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The evidence for the first item of x against the first of y."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Measure(ABC):
    """A way to compare items, with its options set. `hf.measure` makes one."""

    name: str
    family: str
    formula: str
    suits: str
    aliases: tuple[str, ...] = ()
    range: tuple[float, float] = (0, math.inf)
    """The bounds of the distance."""
    symmetric: bool = True
    identity: bool = True
    """Whether equal items are at exactly 0."""
    triangle: bool = False
    """Whether the triangle inequality holds, with default options and no missing values."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    @abstractmethod
    def has_similarity(self) -> bool: ...

    @abstractmethod
    def _compare(self, x: Any, y: Any | None) -> Comparison:
        """Bind to two collections, or to one and itself."""

    @abstractmethod
    def _compare_items(self, a: Any, b: Any) -> Comparison: ...

    def _accepted(self) -> Mapping[str, Any]:
        return self.defaults

    def _configured(self, options: Mapping[str, Any]) -> Self:
        accepted, checked = self._accepted(), dict(self.options)
        for option, value in options.items():
            if option not in accepted:
                reason = "it has no sum over columns" if option == "weights" else None
                raise HowfarError(
                    f"{self.name} has no option {option!r}; "
                    + (reason or suggestion(option, accepted))
                )
            if value is not None:
                checked[option] = check_option(option, value)
        configured = replace(self, options=checked)
        configured._validate()
        return configured

    def _validate(self) -> None:  # noqa: B027 - most options are checked one by one
        """Raise if the options do not suit this measure."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Formulas are lambdas, so a built-in measure is pickled as its name and options."""
        if self.family == "custom":
            return super().__reduce_ex__(protocol)
        from howfar.catalogue.registry import measure

        return partial(measure, self.name, **self.options), ()

    def __repr__(self) -> str:
        shown = [repr(self.name)]
        for option, value in self.options.items():
            short = isinstance(value, str | float | int | list) and len(repr(value)) < 60
            shown.append(
                f"{option}={repr(value) if short or isinstance(value, Measure) else '...'}"
            )
        return f"measure({', '.join(shown)})"
