"""Measures between distributions over the same categories."""

import math
from functools import partial

import numpy as np

from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.numbers import RootShares, Shares
from howfar.catalogue.pair import Pair
from howfar.catalogue.vectors import absolute_term, squares_term
from howfar.engine.kernels.expr import Expr, maximum, minimum, sqrt, where
from howfar.engine.kernels.functions import log, polynomial
from howfar.engine.shortcuts import Geometry


def _divergence(pair: Pair) -> Expr:
    """p ln(p / m) + q ln(q / m), where m is their mean."""
    high, low, both = maximum(pair.a, pair.b), minimum(pair.a, pair.b), pair.a + pair.b
    inverse = 1 / maximum(both, float(np.finfo(pair.dtype).tiny))
    logs = high * log(2 * high * inverse) + where(low > 0, low * log(2 * low * inverse), 0)
    # For close p and q those two terms cancel, so there it is a series in their relative gap.
    square = ((high - low) * inverse) ** 2
    orders = range(1, 7 if pair.dtype == "float32" else 14)
    series = both * square * polynomial(square, [0.5 / (k * (2 * k - 1)) for k in orders])
    return where(square > 1 / 16, logs, series)


_distribution = partial(
    RowMeasure,
    family="distributions",
    encoder=Shares,
    ignores_zeros=True,
    range=(0, 1),
    triangle=True,
    undefined="all zeros",
)

MEASURES = (
    _distribution(
        name="hellinger",
        formula="norm(sqrt P - sqrt Q) / sqrt 2",
        suits="counts or probabilities over the same categories",
        encoder=RootShares,
        distance=lambda pair: minimum(sqrt(pair.total(pair.difference**2) * 0.5), 1),
        term=squares_term,
        geometry=Geometry(2, lambda score: 2 * score * score),
    ),
    _distribution(
        name="total_variation",
        formula="sum abs(P - Q) / 2",
        suits="the share that must change category",
        distance=lambda pair: minimum(pair.total(abs(pair.difference)) * 0.5, 1),
        term=absolute_term,
        geometry=Geometry(1, lambda score: 2 * score),
    ),
    _distribution(
        name="jensenshannon",
        formula="sqrt((KL(P, M) + KL(Q, M)) / 2), where M = (P + Q) / 2",
        suits="distributions, in terms of information",
        distance=lambda pair: sqrt(minimum(pair.total(_divergence(pair)) * 0.5, math.log(2))),
        term=lambda pair: pair.term(_divergence(pair)),
        range=(0, math.sqrt(math.log(2))),
    ),
)
