"""The likelihood ratio of copying to working alone, as a formula for the engine."""

import math
from functools import cache, reduce

import numpy as np

from howfar.encoding.pair import Pair, pack_bits
from howfar.engine.choose import Scoring
from howfar.engine.sides import DenseSide
from howfar.kernels.expr import End, Expr, Parts, cell, guarded, limit, maximum, total
from howfar.kernels.functions import exp, log
from howfar.runtime.arrays import Floats, Indices

_SHARES_COPIED = (0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.98)


def sheets_side(answers: Indices, chances: Floats) -> DenseSide:
    """`chances` are those of each person's own answers."""

    def encode(people: slice | Indices) -> Parts:
        answered = answers[people] >= 0
        parts = {
            "values": np.where(answered, answers[people], np.nan),
            "known": pack_bits(answered),
        }
        for at, share in enumerate(_SHARES_COPIED):
            parts[f"gain{at}"] = np.log1p(share / (1 - share) / chances[people])
        return parts

    return DenseSide(len(answers), encode, 8 * answers.shape[1] * (2 + len(_SHARES_COPIED)))


def _log_ratios(copier: End) -> list[Expr]:
    """For each share copied. A question adds log(1 - share), and its gain too if the two agree."""
    pair = Pair("float64")
    return [
        total(cell(copier, f"gain{at}", np.float64), "values", pair.a == pair.b)
        + pair.shared_columns * math.log1p(-share)
        for at, share in enumerate(_SHARES_COPIED)
    ]


def _ceiling(log_ratios: list[Expr]) -> Expr:
    """The log ratio is concave in the share, so the line through the first two bounds the rest."""
    (low, high), (first, second) = _SHARES_COPIED[:2], log_ratios[:2]
    return maximum(first, second + (second - first) * ((_SHARES_COPIED[-1] - high) / (high - low)))


@cache
def scoring() -> Scoring:
    """Minus the natural log of the mean ratio. Tiles that cannot reach the top skip most sums."""
    ways = _log_ratios("left"), _log_ratios("right")
    peak = reduce(maximum, ways[0] + ways[1])
    ratios = [exp(one - peak) for one in ways[0] + ways[1]]
    score = -(peak + log(sum(ratios[1:], ratios[0]) / len(ratios)))
    ceiling = maximum(_ceiling(ways[0]), _ceiling(ways[1])) + 1e-6
    return Scoring(guarded(-ceiling <= limit(np.float64), score), {})
