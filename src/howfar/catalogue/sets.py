"""Measures between point sets, and between clusterings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.measure import UNNAMED, Measure, RowMeasure, Unnamed
from howfar.core.messages import HowfarError, Option
from howfar.data.base import Items
from howfar.io.point_sets import as_runs


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SetMeasure(Measure):
    """Optimal transport between sets, over a ground measure between their points."""

    nested: bool = False
    """Whether the items are clusterings: sets whose members are point sets."""
    relative: bool = False
    """Whether the optimal cost is divided by the naive cost."""
    is_energy: bool = False
    """Whether only naive costs are taken: across the two sets, less those within each."""
    is_ordered: bool = False
    """Whether the sets are series. A table's rows are then one each, unless they are grouped."""

    @property
    def has_similarity(self) -> bool:
        return self.relative

    @property
    def ground(self) -> RowMeasure:
        """The measure between points. It may be unnamed until the points have been seen."""
        return self.options.get("ground", UNNAMED)

    @property
    def unit(self) -> str | None:
        return None if self.relative or self.is_energy else self.ground.unit

    @property
    def order(self) -> float:
        return self.options.get("p", 1.0)

    def collect(self, source: Any, title: str) -> Items:
        return as_runs(source, title, self.nested)

    def collect_one(self, item: Any, title: str) -> Items:
        return self.collect([item], title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        from howfar.catalogue.set_comparison import SetComparison  # loads Numba, unlike rows

        return SetComparison(self, x, x if y is None else y, fitted, is_pair)

    def configured(self, options: Mapping[str, Any]) -> Self:
        measure = super().configured(options)
        if not isinstance(ground := measure.ground, RowMeasure | Unnamed) or ground.range[0] < 0:
            raise HowfarError(f"{Option('ground')} must be a distance between rows, not {ground!r}")
        if measure.order == float("inf"):
            raise HowfarError(f"the order p of {self.name} must be finite")
        return measure


_of_point_sets = partial(SetMeasure, family="point sets", defaults={"ground": None, "bins": None})

MEASURES = (
    _of_point_sets(
        name="wasserstein",
        aliases=("emd",),
        formula="(the least sum of flow * distance^p)^(1/p)",
        suits="how far mass must move, in the data's units: the earth mover's distance",
        defaults={"ground": None, "p": 1, "bins": None},
        triangle=True,
    ),
    _of_point_sets(
        name="similarity_distance",
        formula="optimal transport cost / naive transport cost",
        suits="how much two sets overlap in space, from 0 to 1; two_sample says what chance gives",
        range=(0, 1),
        relative=True,
    ),
    _of_point_sets(
        name="energy",
        formula="sqrt(2 E d(X, Y) - E d(X, X') - E d(Y, Y'))",
        suits="how far two samples' distributions differ, even in many columns",
        is_energy=True,
        triangle=True,
    ),
    SetMeasure(
        name="cdistance",
        family="clusterings",
        nested=True,
        formula="the similarity distance between sets of clusters, with wasserstein as the ground",
        suits="two clusterings, even of different points",
        defaults={"ground": None},
        range=(0, 1),
        relative=True,
    ),
)
