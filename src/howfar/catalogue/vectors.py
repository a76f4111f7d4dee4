"""Measures between vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howfar.catalogue import scaled
from howfar.catalogue.numeric import NUMBERS, as_given, normalized
from howfar.catalogue.pair import Pair
from howfar.catalogue.rows import RowMeasure
from howfar.catalogue.setting import (
    SKIPPING,
    WEIGHTED,
    Encoding,
    Preparation,
    Setting,
    scalar_constants,
)
from howfar.engine.geometry import Geometry
from howfar.kernels.expr import Expr, maximum, minimum, parameter, patch, sqrt, where
from howfar.kernels.functions import arcsine_of_root, power

_NEARLY_PARALLEL = 0.99


def _relative(pair: Pair) -> Expr:
    """Each difference over the largest, so that no power of it overflows or vanishes."""
    peak = pair.max(abs(pair.difference))
    return abs(pair.difference) / where(peak > 0, peak, 1)


def _norm(pair: Pair, raised: Expr, root: Callable[[Expr], Expr]) -> Expr:
    peak = pair.max(abs(pair.difference))
    return where(peak < math.inf, peak * root(pair.sum(raised)), peak)


def euclidean(pair: Pair) -> Expr:
    squares = pair.sum(pair.difference**2)
    info = np.finfo(squares.dtype)
    unsafe = (squares < float(info.tiny / info.eps)) | (squares == math.inf)
    return patch(unsafe, _norm(pair, _relative(pair) ** 2, sqrt), sqrt(squares))


def manhattan(pair: Pair) -> Expr:
    return pair.sum(abs(pair.difference))


def chebyshev(pair: Pair) -> Expr:
    return maximum(pair.max(abs(pair.difference)), 0)


@dataclass(frozen=True, kw_only=True)
class _OrderedPair(Pair):
    order: float | None
    """p, if it is whole and small or infinite, and so gets a kernel of its own."""

    def raised(self) -> Expr:
        if self.order is None:
            return power(_relative(self), parameter("p", self.dtype))
        if self.order == math.inf:
            return where(_relative(self) == 1, _relative(self), 0)
        return _relative(self) ** int(self.order)


def _with_order(setting: Setting) -> Encoding:
    p = setting.options["p"]
    own_kernel = p == math.inf or (p == int(p) and p <= 8)
    encoding = as_given(setting, _OrderedPair, order=float(p) if own_kernel else None)
    return replace(encoding, constants=encoding.constants | scalar_constants(setting.dtype, p=p))


def minkowski(pair: _OrderedPair) -> Expr:
    if named := {1: manhattan, 2: euclidean, math.inf: chebyshev}.get(pair.order or 0):
        return named(pair)
    return _norm(pair, pair.raised(), lambda total: power(total, 1 / parameter("p", pair.dtype)))


def _canberra_term(pair: Pair) -> Expr:
    shrink = where(abs(pair.a) + abs(pair.b) == math.inf, 0.5, 1).astype(pair.dtype)
    size = abs(pair.a) * shrink + abs(pair.b) * shrink
    gap = where(shrink < 1, abs(pair.a * shrink - pair.b * shrink), abs(pair.difference))
    return where(size > 0, gap / size, 0)


def braycurtis(pair: Pair) -> Expr:
    gap, size = pair.total(abs(pair.difference)), pair.total(abs(pair.a + pair.b))
    small_a, small_b = pair.a * 2.0**-40, pair.b * 2.0**-40
    shrunk = pair.total(abs(small_a - small_b)) / pair.total(abs(small_a + small_b))
    return patch(gap + size == math.inf, shrunk, where(gap > 0, gap / size, 0))


def _unit_length(value: Expr, row: Pair) -> Expr:
    value = value / row.max(abs(value))
    unit = value * (1 / sqrt(row.total(value * value)))
    return unit * sqrt(row.weight) if row.weighted else unit


def _centred(value: Expr, row: Pair) -> Expr:
    shifted = value * 0.5 - row.max(value) * 0.5  # exactly 0 throughout a constant row
    shifted = shifted / row.max(abs(shifted))
    return _unit_length(shifted - row.total(shifted) / row.shared_weight, row)


def cosine_distance(pair: Pair) -> Expr:
    """Near 0 the dot product has lost its digits, so the chord takes over."""
    dot = pair.total(pair.a * pair.b)
    return patch(dot > _NEARLY_PARALLEL, pair.total(pair.difference**2) * 0.5, minimum(1 - dot, 2))


def cosine_similarity(pair: Pair) -> Expr:
    dot = pair.total(pair.a * pair.b)
    return patch(dot > _NEARLY_PARALLEL, 1 - pair.total(pair.difference**2) * 0.5, maximum(dot, -1))


def angle(pair: Pair) -> Expr:
    """Between unit vectors: from the chord to b, or past a right angle, the chord to -b."""
    near = pair.total(pair.difference**2)
    far = patch(near > 3, pair.total((pair.a + pair.b) ** 2), 4 - near)
    smaller = 2 * arcsine_of_root(minimum(near, far) * 0.25)
    return where(near > far, math.pi - smaller, smaller)


def squares_term(pair: Pair) -> Expr:
    return pair.term(_relative(pair) ** 2)


def absolute_term(pair: Pair) -> Expr:
    return pair.term(_relative(pair))


_vector = partial(RowMeasure, family="vectors", rows=NUMBERS, term=squares_term)
_LENGTH, _CHORD = Geometry(2, lambda score: score * score), Geometry(2, lambda score: 2 * score)
_directions = normalized(_unit_length)

MEASURES = (
    _vector(
        name="euclidean",
        aliases=("l2",),
        formula="sqrt(sum (x - y)^2)",
        suits="straight-line distance between numbers on one scale",
        distance=euclidean,
        triangle=True,
        geometry=_LENGTH,
    ),
    _vector(
        name="sqeuclidean",
        formula="sum (x - y)^2",
        suits="least squares, k-means",
        distance=lambda pair: pair.sum(pair.difference**2),
        geometry=Geometry(2, lambda score: score),
    ),
    _vector(
        name="manhattan",
        aliases=("cityblock", "l1"),
        formula="sum abs(x - y)",
        suits="numbers with outliers; city blocks",
        distance=manhattan,
        term=absolute_term,
        triangle=True,
        geometry=Geometry(1, lambda score: score),
    ),
    _vector(
        name="chebyshev",
        formula="max abs(x - y)",
        suits="tolerances: only the worst column counts",
        rows=Preparation(as_given, SKIPPING),
        distance=chebyshev,
        term=lambda pair: pair.term(_relative(pair), _relative(pair) == 1),
        triangle=True,
        geometry=Geometry(math.inf, lambda score: score),
    ),
    _vector(
        name="minkowski",
        formula="(sum abs(x - y)^p)^(1/p)",
        suits="anything from manhattan (p = 1) to chebyshev (p = inf)",
        rows=Preparation(_with_order, {"p": 2, **WEIGHTED}),
        distance=minkowski,
        term=lambda pair: pair.term(pair.raised()),
        triangle=True,
    ),
    _vector(
        name="cosine",
        formula="1 - x.y / (norm x * norm y)",
        suits="direction, whatever the length: embeddings, word counts",
        rows=_directions,
        distance=cosine_distance,
        similarity=cosine_similarity,
        range=(0, 2),
        undefined="all zeros",
        geometry=_CHORD,
    ),
    _vector(
        name="angular",
        formula="arccos(x.y / (norm x * norm y)), in radians",
        suits="as cosine, where a true metric is needed",
        rows=_directions,
        distance=angle,
        range=(0, math.pi),
        triangle=True,
        undefined="all zeros",
        geometry=_LENGTH,  # no chord is longer than its arc
    ),
    _vector(
        name="correlation",
        formula="1 - Pearson's r",
        suits="the shape of a profile, whatever its level and scale",
        rows=normalized(_centred),
        distance=cosine_distance,
        similarity=cosine_similarity,
        range=(0, 2),
        undefined="all values equal",
        geometry=_CHORD,
    ),
    _vector(
        name="canberra",
        formula="sum abs(x - y) / (abs x + abs y)",
        suits="relative differences, on columns of very different size",
        distance=lambda pair: pair.sum(_canberra_term(pair)),
        term=lambda pair: pair.term(_canberra_term(pair)),
        triangle=True,
    ),
    _vector(
        name="braycurtis",
        formula="sum abs(x - y) / sum abs(x + y)",
        suits="abundances, such as species counts",
        distance=braycurtis,
        term=absolute_term,
    ),
    _vector(
        name="seuclidean",
        formula="sqrt(sum (x - y)^2 / variance)",
        suits="numbers in different units",
        rows=scaled.STANDARDIZED,
        distance=euclidean,
        triangle=True,
    ),
    _vector(
        name="mahalanobis",
        formula="sqrt((x - y)' inverse(covariance) (x - y))",
        suits="numbers in different units that vary together",
        rows=scaled.WHITENED,
        distance=euclidean,
        triangle=True,
    ),
)
