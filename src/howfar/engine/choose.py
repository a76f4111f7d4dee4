"""Chooses the fastest exact way to score two sides, from a measure's traits and their shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.kernels.expr import Expr, Parts, item
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.engine.scorers.bounded import (
    BoundedScorer,
    Costly,
    Nearby,
    NearbyScorer,
    Outside,
    OutsideScorer,
)
from howfar.engine.scorers.filtered import FilteredScorer
from howfar.engine.scorers.filters import fit_filters, for_one_query
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.scorers.parts import GrownScorer, ListedScorer, RuledScorer, ThinnedScorer
from howfar.engine.scorers.sparse import MergeScorer, OverlapScorer, SummedScorer, can_bound
from howfar.engine.scorers.trees import TriedTreeScorer, has_room_for_tree, through_tree
from howfar.engine.shortcuts import NO_NORM, Geometry, Likeness
from howfar.engine.sides import DenseSide, Side, SparseSide

# About where each way starts to pay.
_TREE_QUERIES, _TREE_ITEMS_IN_SPACE = 1000, 2000
_TRIED_QUERIES, _TRIED_ITEMS, _TRIED_WIDTH = 2000, 4000, 200
_FILTER_QUERIES, _FILTER_ITEMS, _FILTER_WIDTH = 96, 3000, 16
_FILTER_CELLS, _THINNED_PAIRS = 4_000_000, 10_000_000
_OVERLAP_QUERIES, _OVERLAP_PAIRS = 3, 5000
_SUMMED_PAIRS = 250_000
_INDEXED_PAIRS = 1000  # fewer are not worth loading Numba for


@dataclass(frozen=True)
class Scoring:
    """All that the engine knows of a measure. It holds no items, so every worker can get it."""

    formula: Expr
    constants: Parts
    symmetric: bool = False
    costly: Costly | None = None
    """If set, it gives the scores, and the formula is only a lower bound of them."""
    outside: Outside | None = None
    """If set, it gives the scores, and the formula only their type."""
    nearby: Nearby | None = None
    """The same, for a source that lists the pairs worth scoring. It stays on this machine."""
    geometry: Geometry | None = None
    """Set for a search, or for the distances of sparse rows, if the measure has one."""
    likeness: Likeness | None = None
    """Set for sparse rows, if the inverted index serves the measure."""
    is_search: bool = False
    """Whether the reducer may keep only some of the scores."""


Only = Rules | tuple[Indices, Indices] | None
"""The pairs to score: those that rules allow, or the listed rows and columns, or all."""


def choose_scorer(
    scoring: Scoring,
    left: Side,
    right: Side,
    only: Only = None,
    elsewhere: Callable[[Scoring, Side, Side], Scorer] | None = None,
) -> Scorer:
    """A cluster passes itself as `elsewhere`, and gets every whole block of pairs to score."""
    for_block = partial(choose_scorer, scoring, elsewhere=elsewhere)

    def listing() -> Scorer:
        """Listed pairs need nothing built."""
        bare = replace(scoring, geometry=None, likeness=None, is_search=False)
        return choose_scorer(bare, left, right, None, elsewhere)

    if scoring.nearby is not None and not isinstance(only, tuple):
        return NearbyScorer(scoring.nearby, left, right, only)
    if isinstance(only, Rules):
        return RuledScorer(listing(), for_block, left, right, only)
    if only is not None:
        return ListedScorer(listing(), *only)
    if elsewhere is not None:
        return elsewhere(scoring, left, right)
    if right.segments is not None and scoring.is_search and left is not right and len(left):
        return GrownScorer(listing(), for_block, left, right, right.segments)
    if scoring.is_search and isinstance(right, DenseSide) and _may_repeat(left, right):
        for_block = partial(choose_scorer, replace(scoring, is_search=False))
        return ThinnedScorer(listing(), for_block, left, right, scoring.symmetric)
    if scoring.outside is not None:
        scorer: Scorer = OutsideScorer(scoring.outside, left, right)
    elif isinstance(left, SparseSide) and isinstance(right, SparseSide):
        scorer = _for_sparse(scoring, left, right)
    else:
        return _for_dense(scoring, left, right)
    scorer.mirrors = scoring.symmetric and left is right
    return scorer


def _for_sparse(scoring: Scoring, left: SparseSide, right: SparseSide) -> Scorer:
    bound, geometry = (scoring.formula, left, right, scoring.constants), scoring.geometry
    pairs = len(left) * len(right)
    is_large_matrix = not scoring.is_search and pairs >= _SUMMED_PAIRS
    if is_large_matrix and geometry and geometry.from_sums and can_bound(left, right):
        return SummedScorer(*bound, geometry)
    if scoring.likeness is not None and pairs >= _INDEXED_PAIRS:
        from howfar.engine.scorers.postings.scorer import IndexScorer

        return IndexScorer(*bound, scoring.likeness)
    enough = pairs >= _OVERLAP_PAIRS and (right.lasting or len(left) >= _OVERLAP_QUERIES)
    if geometry and geometry.norm <= 2 and scoring.is_search and enough and can_bound(left, right):
        return OverlapScorer(*bound, geometry)
    return MergeScorer(*bound)


def _for_dense(scoring: Scoring, left: Side, right: Side) -> Scorer:
    formula, constants, geometry = scoring.formula, scoring.constants, scoring.geometry
    bound = None if scoring.costly is None else scoring.costly(left, right)
    sides = cast(tuple[DenseSide, DenseSide], (left, right) if bound is None else bound[:2])
    fold, walker = FoldScorer(formula, *sides, constants), None
    if not len(left) or not len(right):
        geometry = None
    if geometry is not None and geometry.is_plain and _tree_pays(*sides):
        walker = through_tree(fold, geometry)
    plain = fold if bound is None else BoundedScorer(fold, bound.exact, bound.exact_work, walker)
    plain.mirrors = scoring.symmetric and left is right
    if bound is not None:
        return plain
    if walker is not None:
        return walker
    if geometry is None:
        return plain
    untried = _filtered(fold, geometry) or plain
    return TriedTreeScorer(fold, geometry, untried) if _tree_may_pay(*sides, geometry) else untried


def _filtered(fold: FoldScorer, geometry: Geometry) -> Scorer | None:
    left, right, norm = fold.left, fold.right, geometry.norm
    if norm > 2 or not _filter_pays(left, right, norm):
        return None
    # An outline with many marks takes longer to compare than the table itself.
    if (outline := geometry.outline) and (
        outline(right.layout) is not right.layout["values"] or fold.pair_work < right.width
    ):
        return None
    if len(left) == 1 and norm == 2 and not right.lasting:
        return FilteredScorer(fold, geometry, [for_one_query(left[:1]["values"][0])])
    fit = partial(fit_filters, right, norm)
    return FilteredScorer(fold, geometry, right.cache.once(("filters", norm), fit))


def _tree_may_pay(left: DenseSide, right: DenseSide, geometry: Geometry) -> bool:
    """Real tables, and rows of a few columns, often lie in clumps. Only a trial can tell."""
    widest = _FILTER_WIDTH - 1 if geometry.outline is None else _TRIED_WIDTH
    is_large = len(right) >= _TRIED_ITEMS and (right.lasting or len(left) >= _TRIED_QUERIES)
    can_be_boxed = geometry.norm != NO_NORM and right.width <= widest
    return is_large and can_be_boxed and has_room_for_tree(right)


def _may_repeat(left: Side, right: DenseSide) -> bool:
    """Whether a search is large enough for a look at its repeats, and has room for it."""
    is_large = len(left) >= _FILTER_QUERIES and len(left) * len(right) >= _THINNED_PAIRS
    return is_large and right.item_bytes > 0 and 64 * len(right) < resources.current().memory


def _tree_pays(left: DenseSide, right: DenseSide) -> bool:
    """A query's cost about doubles with each further dimension."""
    enough_items = len(right) >= _TREE_ITEMS_IN_SPACE * 2 ** min(40, max(0, right.width - 3))
    enough_queries = right.lasting or len(left) >= _TREE_QUERIES
    return enough_items and enough_queries and has_room_for_tree(right)


def _filter_pays(left: DenseSide, right: DenseSide, norm: float) -> bool:
    """Rounding for the 2-norm is faster than packing, so it pays even for one query."""
    is_large = norm != 1 and len(right) * right.width >= _FILTER_CELLS
    enough_queries = right.lasting or is_large or len(left) >= _FILTER_QUERIES
    return enough_queries and len(right) >= _FILTER_ITEMS and right.width >= _FILTER_WIDTH


def priced(scoring: Scoring, left: Side, right: Side, prices: Floats) -> tuple[Scoring, Side, Side]:
    """For a table with an outline: scores plus a price, not below 0, for each item of the right.

    The price is one more column of the outline, so the tree skips dear items as it does far ones.
    """
    geometry = cast(Geometry, scoring.geometry)
    outline = partial(_with_price, cast(Any, geometry.outline))
    formula = scoring.formula + item("right", "price", np.float64)

    def with_prices(side: Any, own: Floats) -> DenseSide:
        return DenseSide.of(side.whole | {"price": own[:, None]})

    geometry = replace(geometry, outline=outline)
    scoring = replace(scoring, formula=formula, geometry=geometry, symmetric=False)
    return scoring, with_prices(left, np.zeros(len(left))), with_prices(right, prices)


def _with_price(outline: Callable[[Parts], Scores], parts: Parts) -> Scores:
    return np.hstack([outline(parts), parts["price"].clip(max=1e30)], dtype=np.float32)
