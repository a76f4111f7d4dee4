"""Measures between binary and nominal records, and between sets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.bits import BinaryPair, Bits
from howfar.catalogue.codes import Codes, NominalPair, Rarities
from howfar.catalogue.measure import RowMeasure
from howfar.engine.kernels.expr import Expr, constant, maximum, minimum, parameter, where
from howfar.engine.shortcuts import JACCARD, OVERLAP, Likeness

_record = partial(RowMeasure, family="records", range=(0, 1))


def _ratio(split: Callable[[Any], tuple[Expr, Expr]], **declared: Any) -> RowMeasure:
    """A measure that splits a whole into (alike, unlike). Each score is then one division."""

    def share(pair: Any, side: int) -> Expr:
        parts = split(pair)
        whole = parts[0] + parts[1]
        return where(whole > 0, parts[side] / whole, 1 - side)

    formulas = {"similarity": partial(share, side=0), "distance": partial(share, side=1)}
    return _record(**{"encoder": Bits, "ignores_zeros": True, **formulas, **declared})


def _overlap(pair: BinaryPair) -> tuple[Expr, Expr]:
    unlike = minimum(pair.only_left, pair.only_right)
    # An empty set shares nothing with one that is not.
    return pair.both, where(pair.both > 0, unlike, maximum(pair.only_left, pair.only_right))


def _yule(pair: BinaryPair) -> tuple[Expr, Expr]:
    against = pair.only_left * pair.only_right
    return pair.both * pair.neither - against, 2 * against


def _mismatches(pair: NominalPair) -> Expr:
    return pair.term(constant(1, np.float64), pair.a != pair.b)


def _rare_match(pair: NominalPair) -> Expr:
    return minimum(pair.total(pair.rarity, pair.a == pair.b) / parameter("rarest", np.float64), 1)


_matching = partial(
    _ratio, lambda pair: (pair.agree, pair.differ), encoder=Codes, term=_mismatches, triangle=True
)

MEASURES = (
    _matching(
        name="smc",
        aliases=("simple_matching",),
        formula="similarity: (M11 + M00) / all, or the share of columns that agree",
        suits="answers where every value matters equally",
    ),
    _matching(
        name="hamming",
        formula="the share of columns that differ",
        suits="the same as smc, under SciPy's name",
        same_as="smc",
    ),
    _ratio(
        lambda pair: (pair.both, pair.differ),
        name="jaccard",
        aliases=("tanimoto",),
        formula="similarity: M11 / (M11 + M10 + M01)",
        suits="sets, where shared absence means nothing",
        likeness=Likeness(JACCARD),
        triangle=True,
    ),
    _ratio(
        lambda pair: (2 * pair.both, pair.differ),
        name="dice",
        formula="similarity: 2 M11 / (2 M11 + M10 + M01)",
        suits="bags of words",
        likeness=Likeness(JACCARD, lambda dice: dice / (2 - min(dice, 1))),
    ),
    _ratio(
        _overlap,
        name="overlap",
        formula="similarity: M11 / the size of the smaller set",
        suits="a small set contained in a large one",
        likeness=Likeness(OVERLAP),
    ),
    _record(
        name="rare_match",
        formula="similarity: sum of -ln(share with the value) where they agree / (columns ln n)",
        suits="records where a shared rare value says more than a shared common one",
        encoder=Rarities,
        term_of="similarity",
        similarity=_rare_match,
        distance=lambda pair: 1 - _rare_match(pair),
        term=lambda pair: pair.term(pair.rarity, pair.a == pair.b),
        identity=False,
        undefined="a reference of one row",
    ),
    _ratio(
        lambda pair: (pair.agree, 2 * pair.differ),
        name="rogerstanimoto",
        formula="similarity: (M11 + M00) / (M11 + M00 + 2 (M10 + M01))",
        suits="as smc, with disagreement counted twice",
        triangle=True,
    ),
    _ratio(
        lambda pair: (pair.both, pair.differ + pair.neither),
        name="russellrao",
        formula="similarity: M11 / all",
        suits="how many features both have",
        identity=False,
    ),
    _ratio(
        lambda pair: (pair.both, 2 * pair.differ),
        name="sokalsneath",
        formula="similarity: M11 / (M11 + 2 (M10 + M01))",
        suits="as jaccard, with disagreement counted twice",
        triangle=True,
    ),
    _ratio(
        _yule,
        name="yule",
        formula="similarity: (M11 M00 - M10 M01) / (M11 M00 + M10 M01)",
        suits="association between two yes/no profiles",
        range=(0, 2),
    ),
)
