"""Chooses the fastest exact way to search dense rows: a tree, a filter, or plain tiles."""

import math
from dataclasses import replace

import numpy as np

from howfar import settings
from howfar.catalogue.setting import Encoding, Setting
from howfar.engine.filtered import filtered
from howfar.engine.folds import Encoded, FoldScorer
from howfar.engine.geometry import Geometry
from howfar.engine.tiles import Scorer
from howfar.engine.trees import TreeScorer, tree_for

_SQUARED = Geometry(2, lambda score: score * score)
_CHORD = Geometry(2, lambda score: 2 * score)
_GEOMETRIES = {
    "euclidean": _SQUARED,
    "sqeuclidean": Geometry(2, lambda score: score),
    "cosine": _CHORD,
    "correlation": _CHORD,
    "angular": _SQUARED,  # no chord is longer than its arc
    "hellinger": Geometry(2, lambda score: 2 * score * score),
    "manhattan": Geometry(1, lambda score: score),
    "total_variation": Geometry(1, lambda score: 2 * score),
    "chebyshev": Geometry(math.inf, lambda score: score),
}
_FLATTENING = 1.0102  # the ellipsoid's greatest radius of curvature over its least

# Where each way starts to pay, as measured by benchmarks/search.py.
_TREE_QUERIES, _TREE_ITEMS_IN_SPACE = 1000, 2000
_FILTER_QUERIES, _FILTER_ITEMS, _FILTER_WIDTH = 96, 3000, 16


def _geometry(setting: Setting, encoding: Encoding, negated: bool) -> Geometry | None:
    pair = encoding.pair
    if "radius" in encoding.constants:
        radius, slack = (float(encoding.constants[name][0]) for name in ("radius", "slack"))
        stretch = 1 if encoding.exact is None else _FLATTENING
        return Geometry(2, lambda score: ((score + slack) / radius + 1e-14) ** 2, stretch)
    weighs_later = pair.weighted and not hasattr(pair, "normalize")
    found = None if pair.gaps or pair.split or weighs_later else _GEOMETRIES.get(setting.name)
    if found is None or not negated:
        return found
    # The score is minus a cosine, which is only right to an absolute error.
    return replace(found, reach=lambda score: 2 * (score + 1) + 4e-5)


def _fits(side: Encoded, width: int) -> bool:
    return 32 * (width + 1) * side.size < settings.current().memory


def _tree_pays(left: Encoded, right: Encoded, width: int) -> bool:
    """A query's cost about doubles with each further dimension."""
    enough_items = right.size >= _TREE_ITEMS_IN_SPACE * 2 ** min(40, max(0, width - 3))
    enough_queries = right.kept is not None or left.size >= _TREE_QUERIES
    return enough_items and enough_queries and _fits(right, width)


def fastest(
    plain: Scorer,
    left: Encoded,
    right: Encoded,
    setting: Setting,
    encoding: Encoding,
    negated: bool,
) -> Scorer:
    geometry = _geometry(setting, encoding, negated)
    if geometry is None or not left.size or not right.size:
        return plain
    width, kept = right.layout["values"].shape[1], right.kept is not None
    if _tree_pays(left, right, width) and (tree := tree_for(right)) is not None:
        if _fits(left, width):
            left.hold()
        return TreeScorer(plain, left, tree, geometry)
    enough = (kept or left.size >= _FILTER_QUERIES) and right.size >= _FILTER_ITEMS
    if (
        enough
        and width >= _FILTER_WIDTH
        and np.isfinite(geometry.norm)
        and isinstance(plain, FoldScorer)
    ):
        return filtered(plain, geometry)
    return plain
