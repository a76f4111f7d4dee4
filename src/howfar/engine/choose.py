"""Chooses the fastest exact way to score two sides, from a measure's traits and their shapes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from howfar import settings
from howfar.arrays import Indices
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer, TileScorer
from howfar.engine.scorers.bounded import BoundedScorer, Costly
from howfar.engine.scorers.filtered import FilteredScorer
from howfar.engine.scorers.filters import fit_filter
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.scorers.listed import ListedScorer
from howfar.engine.scorers.merged import MergeScorer
from howfar.engine.scorers.outside import Outside, OutsideScorer
from howfar.engine.scorers.ruled import RuledScorer
from howfar.engine.scorers.trees import TreeScorer, tree_for
from howfar.engine.shortcuts import Geometry, Likeness
from howfar.engine.sides import DenseSide, Side, SparseSide
from howfar.kernels.expr import Expr, Parts

# About where each way starts to pay.
_TREE_QUERIES, _TREE_ITEMS_IN_SPACE = 1000, 2000
_FILTER_QUERIES, _FILTER_ITEMS, _FILTER_WIDTH = 96, 3000, 16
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
    geometry: Geometry | None = None
    """Set for a search of dense rows, if the measure has one."""
    likeness: Likeness | None = None
    """Set for sparse rows, if the inverted index serves the measure."""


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
    if only is not None:
        unaided = replace(scoring, geometry=None, likeness=None)
        listing = choose_scorer(unaided, left, right, None, elsewhere)
        if isinstance(only, Rules):
            for_block = partial(choose_scorer, scoring, elsewhere=elsewhere)
            return RuledScorer(listing, for_block, left, right, only)
        return ListedScorer(listing, *only)
    if elsewhere is not None:
        return elsewhere(scoring, left, right)
    mirrors = scoring.symmetric and left is right
    formula, constants, geometry = scoring.formula, scoring.constants, scoring.geometry
    plain: TileScorer
    if scoring.outside is not None:
        plain = OutsideScorer(scoring.outside, left, right)
        plain.mirrors = mirrors
        return plain
    if isinstance(left, SparseSide) and isinstance(right, SparseSide):
        if scoring.likeness is None or len(left) * len(right) < _INDEXED_PAIRS:
            plain = MergeScorer(formula, left, right, constants)
        else:
            from howfar.engine.scorers.postings.scorer import IndexScorer

            plain = IndexScorer(formula, left, right, constants, scoring.likeness)
        plain.mirrors = mirrors
        return plain
    if scoring.costly is None:
        plain = fold = FoldScorer(formula, cast(DenseSide, left), cast(DenseSide, right), constants)
    else:
        bound = scoring.costly(left, right)
        fold = FoldScorer(formula, bound.left, bound.right, constants)
        plain = BoundedScorer(fold, bound.exact, bound.exact_work)
    plain.mirrors = mirrors
    if geometry is None or not len(left) or not len(right):
        return plain
    if _tree_pays(fold.left, fold.right) and (tree := tree_for(fold.right)) is not None:
        if _fits(fold.left):
            fold.left.hold()
        return TreeScorer(plain, fold.left, tree, geometry)
    if plain is fold and geometry.norm <= 2 and _filter_pays(fold.left, fold.right):
        fit = partial(fit_filter, fold.right, geometry.norm)
        if (cheap := right._cache.once(("filter", geometry.norm), fit)) is not None:
            return FilteredScorer(fold, geometry, cheap)
    return plain


def _width(side: DenseSide) -> int:
    return side.layout["values"].shape[1]


def _fits(side: DenseSide) -> bool:
    return 32 * (_width(side) + 1) * len(side) < settings.current().memory


def _tree_pays(left: DenseSide, right: DenseSide) -> bool:
    """A query's cost about doubles with each further dimension."""
    enough_items = len(right) >= _TREE_ITEMS_IN_SPACE * 2 ** min(40, max(0, _width(right) - 3))
    enough_queries = right.lasting or len(left) >= _TREE_QUERIES
    return enough_items and enough_queries and _fits(right)


def _filter_pays(left: DenseSide, right: DenseSide) -> bool:
    enough_queries = right.lasting or len(left) >= _FILTER_QUERIES
    return enough_queries and len(right) >= _FILTER_ITEMS and _width(right) >= _FILTER_WIDTH
