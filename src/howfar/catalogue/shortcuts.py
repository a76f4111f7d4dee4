"""Chooses the fastest exact way to score dense rows: a tree, a filter, or plain tiles."""

from dataclasses import dataclass, replace

from howfar import settings
from howfar.catalogue.setting import Encoding
from howfar.engine.geometry import Geometry
from howfar.engine.scorers.bounded import BoundedScorer, PartsFunction
from howfar.engine.scorers.filtered import filtered
from howfar.engine.scorers.folds import Encoded, FoldScorer
from howfar.engine.scorers.trees import TreeScorer, tree_for
from howfar.engine.tiles import Scorer, TileScorer
from howfar.kernels.expr import Expr, Parts

_FLATTENING = 1.0102  # the ellipsoid's greatest radius of curvature over its least

# About where each way starts to pay.
_TREE_QUERIES, _TREE_ITEMS_IN_SPACE = 1000, 2000
_FILTER_QUERIES, _FILTER_ITEMS, _FILTER_WIDTH = 96, 3000, 16


def geometry_of(declared: Geometry | None, encoding: Encoding, negated: bool) -> Geometry | None:
    pair = encoding.pair
    if "radius" in encoding.constants:
        radius, slack = (float(encoding.constants[name][0]) for name in ("radius", "slack"))
        stretch = 1 if encoding.exact is None else _FLATTENING
        return Geometry(2, lambda score: ((score + slack) / radius + 1e-14) ** 2, stretch)
    weighs_later = pair.weighted and not hasattr(pair, "normalize")
    found = None if pair.gaps or pair.split or weighs_later else declared
    if found is None or not negated:
        return found
    # The score is minus a cosine, which is only right to an absolute error.
    return replace(found, reach=lambda score: 2 * (score + 1) + 4e-5)


@dataclass(frozen=True)
class DenseBuild:
    formula: Expr
    constants: Parts
    symmetric: bool
    exact: PartsFunction | None
    geometry: Geometry | None
    """Set for a search, if the measure has one."""

    def __call__(self, left: Encoded, right: Encoded) -> Scorer:
        fold = FoldScorer(self.formula, left, right, self.constants)
        fold.symmetric = self.symmetric
        scorer: TileScorer = fold
        if (exact := self.exact) is not None:
            scorer = BoundedScorer(fold, lambda rows, columns, _: exact(left[rows], right[columns]))
        if self.geometry is None or not left.size or not right.size:
            return scorer
        width = right.layout["values"].shape[1]
        if _tree_pays(left, right, width) and (tree := tree_for(right)) is not None:
            if _fits(left, width):
                left.hold()
            return TreeScorer(scorer, left, tree, self.geometry)
        if _filter_pays(left, right, width) and self.geometry.norm <= 2 and exact is None:
            return filtered(fold, self.geometry)
        return scorer


def _fits(side: Encoded, width: int) -> bool:
    return 32 * (width + 1) * side.size < settings.current().memory


def _tree_pays(left: Encoded, right: Encoded, width: int) -> bool:
    """A query's cost about doubles with each further dimension."""
    enough_items = right.size >= _TREE_ITEMS_IN_SPACE * 2 ** min(40, max(0, width - 3))
    enough_queries = right.kept is not None or left.size >= _TREE_QUERIES
    return enough_items and enough_queries and _fits(right, width)


def _filter_pays(left: Encoded, right: Encoded, width: int) -> bool:
    enough_queries = right.kept is not None or left.size >= _FILTER_QUERIES
    return enough_queries and right.size >= _FILTER_ITEMS and width >= _FILTER_WIDTH
