"""Measures between binary and nominal records, and between sets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from howfar.catalogue.bits import BinaryPair, Bits
from howfar.catalogue.codes import Codes, NominalPair, Rarities
from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.numbers import Counts
from howfar.data.columns import Kind
from howfar.data.records import Records
from howfar.engine.kernels.expr import Expr, constant, maximum, minimum, parameter, where
from howfar.engine.shortcuts import JACCARD, OVERLAP, Likeness


def _record(kind: type[RowMeasure] = RowMeasure, **declared: Any) -> RowMeasure:
    return kind(**{"family": "records", "range": (0, 1), **declared})


def _ratio(split: Callable[[Any], tuple[Expr, Expr]], **declared: Any) -> RowMeasure:
    """A measure that splits a whole into (alike, unlike). Each score is then one division."""

    def share(pair: Any, side: int) -> Expr:
        parts = split(pair)
        whole = parts[0] + parts[1]
        return where(whole > 0, parts[side] / whole, 1 - side)

    formulas = {"similarity": partial(share, side=0), "distance": partial(share, side=1)}
    return _record(**{"encoder": Bits, "ignores_zeros": True, **formulas, **declared})


def _jaccard(pair: BinaryPair) -> tuple[Expr, Expr]:
    return pair.both, pair.differ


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

_tanimoto = partial(
    _ratio,
    name="tanimoto",
    formula="similarity: sum min(x, y) / sum max(x, y)",
    suits="counts, as in chemical fingerprints; on bits and sets, it is jaccard",
    triangle=True,
)
_OF_COUNTS = _tanimoto(
    lambda pair: (pair.total(minimum(pair.a, pair.b)), pair.total(abs(pair.difference))),
    encoder=Counts,
    term=lambda pair: pair.term(abs(pair.difference)),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CountsOrBits(RowMeasure):
    """Jaccard's measure, with its speed, until some number is neither 0 nor 1."""

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        is_told_bits = self.options.get("packed") or "present" in self.options
        are_bits = bool(is_told_bits) or not any(map(_holds_counts, (x, x if y is None else y)))
        if fitted is not None and isinstance(fitted.encoder, Bits) != are_bits:
            fitted = None
        if are_bits:
            return super().bind(x, y, fitted, is_pair)
        return replace(_OF_COUNTS, options=self.options).bind(x, y, fitted, is_pair)


def _holds_counts(items: Any) -> bool:
    if not isinstance(items, Records):  # documents, whose terms are counted
        return True
    if not items.is_numeric:
        kinds = enumerate(items.column(at).kind for at in range(items.shape[1]))
        items = items.select([at for at, kind in kinds if kind is Kind.NUMBER])
    if items.is_boolean or not items.shape[1]:
        return False
    if items.is_sparse:
        return not np.isin(cast(Any, items).matrix.data, (0, 1)).all()
    return any(items.survey(lambda block: ((block != 0) & (block != 1) & (block == block)).any()))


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
        _jaccard,
        name="jaccard",
        formula="similarity: M11 / (M11 + M10 + M01)",
        suits="sets, where shared absence means nothing",
        likeness=Likeness(JACCARD),
        triangle=True,
    ),
    _tanimoto(_jaccard, kind=CountsOrBits, likeness=Likeness(JACCARD)),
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
