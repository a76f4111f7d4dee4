"""The default for tables: every column counts alike, whatever its kind and its unit."""

import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.vectors import angle
from howfar.encoding.balanced import Balanced, BalancedPair
from howfar.encoding.pair import Pair
from howfar.encoding.terms import Gap
from howfar.kernels.expr import (
    Expr,
    column_constant,
    constant,
    item,
    minimum,
    parameter,
    patch,
    sqrt,
    where,
)


def _sums(pair: BalancedPair) -> tuple[Expr, Expr]:
    """Of the scaled gaps, and of the weights, over the terms that both rows have."""
    gaps, weights = [], []
    if pair.has_numbers:
        numbers = Pair("float64", gaps=pair.gaps, split=pair.split, part="numbers")
        gaps.append(numbers.total(abs(numbers.difference) * _by_column("numbers_scales")))
        weights.append(numbers.total(_by_column("numbers_weights")))
    if pair.has_categories:
        codes = Pair("float64", gaps=pair.gaps, part="categories")
        gaps.append(codes.total(_by_column("categories_scales"), codes.a != codes.b))
        weights.append(codes.total(_by_column("categories_weights")))
    for at, kind in enumerate(pair.joint):
        points = Pair("float64", part=f"joint{at}")
        length = angle(points) if kind is Gap.PLACE else sqrt(points.total(points.difference**2))
        gap = minimum(length * _number(f"joint{at}_scale"), _number(f"joint{at}_most"))
        gaps.append(where(gap == gap, gap, 0) if pair.gaps else gap)
        weights.append(where(gap == gap, _number(f"joint{at}_weight"), 0))
    nothing = [constant(0, np.float64)]  # for a list with no rows, and so no columns
    return reduce(add, gaps or nothing), reduce(add, weights or nothing)


def _by_column(name: str) -> Expr:
    return column_constant(name, np.float64)


def _number(name: str) -> Expr:
    return parameter(name, np.float64)


def _distance(pair: BalancedPair) -> Expr:
    complete = _sums(replace(pair, gaps=False))[0] / _number("total_weight")
    if not pair.gaps:
        return complete
    gaps, weight = _sums(pair)
    # With nothing to go by, two rows are as far as any two that are picked at random.
    mean = where(weight > 0, gaps / weight, 1)
    has_blank = item("left", "has_blank", np.float64) + item("right", "has_blank", np.float64) > 0
    return patch(has_blank, where(weight < _number("needed_weight"), math.nan, mean), complete)


MEASURES = (
    RowMeasure(
        name="balanced",
        family="records",
        formula="the mean over columns of gap / its mean over all pairs; similarity: 1 - that",
        suits="any table: no unit matters, and 1 is as far as two rows picked at random",
        encoder=Balanced,
        distance=_distance,
        similarity=lambda pair: 1 - _distance(pair),
        triangle=True,
        by_terms=True,
    ),
)
