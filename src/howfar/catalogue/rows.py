"""Measures between rows: a preparation of the rows, and a formula over a pair of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from howfar.arrays import Indices, Scores
from howfar.catalogue.measure import Comparison, Goal, Measure
from howfar.catalogue.pair import Formula, Pair, pack_bits
from howfar.catalogue.setting import Preparation, Setting
from howfar.catalogue.shortcuts import DenseBuild, geometry_of
from howfar.data.chunked import Chunked
from howfar.data.items import Rows, as_labels
from howfar.data.records import Records
from howfar.engine.blocks import Build
from howfar.engine.geometry import Geometry
from howfar.engine.scorers.folds import Encoded, terms_by_column
from howfar.kernels.expr import Expr, Parts
from howfar.results import Explanation


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowMeasure(Measure):
    rows: Preparation
    distance: Formula
    similarity: Formula | None = None
    term: Formula | None = None
    """Each column's part in the distance, in any unit, for `explain`."""
    undefined: str = ""
    """What makes a row undefined, if anything does."""
    geometry: Geometry | None = None
    """Set if the distance rises with a norm between the prepared rows. Searches then skip pairs."""

    @property
    def has_similarity(self) -> bool:
        return self.similarity is not None

    def _formula_for(self, goal: Goal) -> Formula:
        formula = self.distance if goal.is_distance else self.similarity
        assert formula is not None
        return formula

    def _accepted(self) -> Mapping[str, Any]:
        return {**self.rows.options, **self.defaults}

    def _compare(self, x: Any, y: Any | None, bare: bool = False) -> "RowComparison":
        from howfar.catalogue.binding import bind  # which builds on this module

        return bind(self, x, y, bare)

    def _compare_items(self, a: Any, b: Any) -> "RowComparison":
        return self._compare(a, b, bare=True)


@lru_cache(maxsize=1024)
def _build(formula: Formula, pair: Pair, dtype: np.dtype[Any], negated: bool) -> Expr:
    score = pair.score(formula).astype(dtype)
    return -score if negated else score


def _encode(
    encode: Callable[[Records, Rows], Parts],
    gaps: bool,
    recoded: Records,
    original: Records,
    rows: Rows,
) -> Parts:
    parts = encode(recoded, rows)
    return parts | {"known": pack_bits(original.known(rows))} if gaps else parts


def _encode_chunk(encode: Callable[..., Parts], raw_bytes: int, chunk: Records) -> Encoded:
    return Encoded(len(chunk), partial(encode, chunk, chunk), raw_bytes).block(slice(0, len(chunk)))


class RowComparison(Comparison):
    x: Records
    y: Records
    left: Any
    right: Any
    """`Encoded`, or for sparse rows, `Compressed`."""

    def __init__(self, measure: RowMeasure, setting: Setting) -> None:
        self.measure, self.setting = measure, setting
        self.encoding = encoding = measure.rows.encode(setting)
        self.x, self.y, self.dtype = setting.x, setting.y, setting.dtype
        self.left = self._encoded(encoding.x, setting.x)
        self.right = self.left if setting.y is setting.x else self._encoded(encoding.y, setting.y)

    def _encoded(self, recoded: Records, original: Records) -> Encoded:
        cells = self.encoding.cells or self.setting.width
        kept = None
        if recoded.kept is not None and self.encoding.key is not None:
            kept = recoded.kept.setdefault((self.encoding.key, self.encoding.pair), {})
        encode = partial(_encode, self.encoding.encode, self.encoding.pair.gaps)
        encoded = Encoded(len(recoded), partial(encode, recoded, original), 8 * cells, kept)
        if isinstance(recoded, Chunked):
            encoded.remote = recoded, partial(_encode_chunk, encode, 8 * cells)
        return encoded

    def formula(self, formula: Formula, negated: bool = False) -> Expr:
        return _build(formula, self.encoding.pair, self.dtype, negated)

    def build(self, goal: Goal) -> Build:
        measure, encoding, negated = self.measure, self.encoding, goal is Goal.MOST_ALIKE
        geometry = geometry_of(measure.geometry, encoding, negated) if goal.is_search else None
        formula = self.formula(measure._formula_for(goal), negated)
        return DenseBuild(formula, encoding.constants, measure.symmetric, encoding.exact, geometry)

    def undefined_items(self) -> tuple[Indices, Indices]:
        def against_themselves(side: Encoded) -> Indices:
            each = np.arange(side.size)
            scores = self.executor(self.build(Goal.DISTANCE), side, side).paired(each, each)
            return np.flatnonzero(np.isnan(scores))

        return against_themselves(self.left), against_themselves(self.right)

    @property
    def is_on_earth(self) -> bool:  # type: ignore[override]
        return self.measure.family == "places"

    def coordinates(self) -> tuple[Scores, Scores]:
        return self.x.numbers(slice(None)), self.y.numbers(slice(None))

    def why_undefined(self) -> str:
        reasons = [self.measure.undefined] if self.measure.undefined else []
        if self.encoding.pair.gaps:
            needed = int(self.encoding.constants["needed"][0])
            reasons.append(f"fewer than {needed} of the {self.setting.width} columns to compare")
        return ", or ".join(reasons) or "the formula gives NaN"

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        pair, width = self.encoding.pair, self.setting.width
        parts = (self.left[0:1], self.right[0:1], self.encoding.constants)
        explanation = partial(Explanation, self.measure.name, distance, similarity)
        if hasattr(pair, "counts"):
            counts = {
                name: terms_by_column(count, 1, *parts).item()
                for name, count in pair.counts().items()
            }
            if not pair.weighted:
                counts = {name: int(count) for name, count in counts.items()}
            table = {"cell": as_labels(counts), "count": np.array(list(counts.values()))}
            return explanation(table, counts=counts)
        if self.encoding.shares is not None:
            terms = self.encoding.shares()
        else:
            assert self.measure.term is not None
            terms = terms_by_column(self.measure.term(pair), width, *parts)[0].astype(np.float64)
        with np.errstate(all="ignore"):
            shares = terms / terms.sum() if terms.any() else terms
        names = [self.x.column_name(position) for position in range(width)]
        table = {"column": as_labels(names)}
        for heading, side in (("left", self.x), ("right", self.y)):
            table[heading] = as_labels(side.column(position).cell(0) for position in range(width))
        order = np.argsort(-shares, kind="stable")
        table = {heading: values[order] for heading, values in (table | {"share": shares}).items()}
        return explanation(table, shares=dict(zip(names, shares.tolist(), strict=True)))
