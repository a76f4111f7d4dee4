"""Binds a row measure to sparse rows, where its formula lets them stay sparse."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from howfar.arrays import Indices
from howfar.catalogue.bits import BinaryPair, learned_width
from howfar.catalogue.codes import NominalPair
from howfar.catalogue.measure import Goal
from howfar.catalogue.pair import Formula, NormalizedPair, Pair
from howfar.catalogue.rows import RowComparison, RowMeasure
from howfar.catalogue.setting import Setting, scalar_constants
from howfar.data.records import Records
from howfar.data.sparse import as_sparse
from howfar.engine.blocks import Build
from howfar.engine.scorers.merged import Compressed, MergeScorer
from howfar.engine.tiles import Scorer
from howfar.kernels.expr import Expr, Parts, column_constant, item, parameter
from howfar.results import Explanation

_INDEXED = ("jaccard", "dice", "overlap", "cosine")


@dataclass(frozen=True, kw_only=True)
class _SparseBinaryPair(BinaryPair):
    def _tally(self, combine: Any) -> Expr:
        return self.count(combine(self.a != 0, self.b != 0))

    @property
    def neither(self) -> Expr:
        used = [(self.a != 0) | (self.b != 0)]
        used += [column_constant("learned", self.dtype) > 0] * self.unlearned
        return parameter("learned_weight", np.float64) - self.count(*used)


class _SparseNominalPair(NominalPair):
    @property
    def agree(self) -> Expr:
        return self.shared_weight - self.differ

    @property
    def differ(self) -> Expr:
        return self.count(self.a != self.b)


@lru_cache(maxsize=256)
def _build(formula: Formula, pair: Pair, dtype: np.dtype[Any], negated: bool) -> Expr:
    """A row's mark is 0, or NaN if the row is undefined."""
    marks = item("left", "mark", np.float64) + item("right", "mark", np.float64)
    score = formula(pair).astype(dtype) + marks.astype(dtype)
    return -score if negated else score


def stays_sparse(measure: RowMeasure, setting: Setting) -> bool:
    """Whether a column where both rows are 0 can be passed over."""
    dense_by_nature = ("correlation", "mahalanobis", "gower", "rare_match")
    built_in = measure.family in ("records", "vectors", "distributions")
    plain = not setting.gaps and setting.options.get("present") is None
    plain &= all(side.is_numeric and not side.has_residues for side in setting.sides)
    return built_in and plain and measure.name not in dense_by_nature


@dataclass(frozen=True)
class _SparseBuild:
    formula: Expr
    constants: Parts
    indexed: str | None
    """The measure's name, if the inverted index serves it."""
    is_distance: bool
    count: Expr | None

    def _threshold(self, score: float) -> float:
        alike = self.is_distance - score
        return alike / (2 - min(alike, 1)) if self.indexed == "dice" else alike

    def __call__(self, left: Compressed, right: Compressed) -> Scorer:
        if self.indexed is None or len(left) * len(right) < 1000:  # not worth loading Numba for
            return MergeScorer(self.formula, left, right, self.constants)
        from howfar.engine.scorers.postings import index
        from howfar.engine.scorers.postings.scorer import IndexScorer, Likeness

        kind = {"cosine": index.PRODUCT, "overlap": index.OVERLAP}.get(self.indexed, index.JACCARD)
        likeness = Likeness(kind, self._threshold, self.count)
        return IndexScorer(self.formula, left, right, self.constants, likeness)


class SparseComparison(RowComparison):
    """Of a vector measure's dense encoding it uses only the pair and the constants."""

    def __init__(self, measure: RowMeasure, setting: Setting) -> None:
        self.measure, self.setting = measure, setting
        self.x, self.y, self.dtype = setting.x, setting.y, setting.dtype
        weighted, binary = (
            setting.weights is not None,
            all(s.dtypes == {np.dtype(bool)} for s in setting.sides),
        )
        self.constants = setting.constants()
        self.pair: Pair
        if measure.family != "records":
            encoding = measure.rows.encode(setting)
            self.pair, self.constants = encoding.pair, encoding.constants
        elif measure.name in ("smc", "hamming") and not binary:
            self.pair = _SparseNominalPair("float64", weighted)
        else:
            learned = learned_width(setting)
            self.pair = _SparseBinaryPair("float64", weighted, unlearned=learned < setting.width)
            total = learned if setting.weights is None else setting.weights[:learned].sum()
            self.constants |= scalar_constants(learned_weight=total)
            if learned < setting.width:  # only sets and documents, which use all their columns
                self.constants["learned"] = (np.arange(setting.width) < learned).astype(np.float64)
        kept = {} if setting.y.kept is None or weighted else setting.y.kept
        if self.pair not in kept:
            kept[self.pair] = self._compressed(setting.y)
        self.right = kept[self.pair]
        self.left = self.right if setting.x is setting.y else self._compressed(setting.x)

    def _compressed(self, records: Records) -> Compressed:
        rows, normalized = as_sparse(records), isinstance(self.pair, NormalizedPair)
        matrix, sizes = rows.matrix, np.diff(rows.matrix.indptr)
        undefined = (sizes == 0) & (rows.empty_is_undefined or normalized)
        items = {"size": sizes.astype(np.float64), "mark": np.where(undefined, np.nan, 0)}
        if isinstance(self.pair, BinaryPair):
            values = np.ones(matrix.nnz)
        else:
            values = np.ascontiguousarray(
                matrix.data, np.float64 if normalized else self.pair.dtype
            )
        starts, columns = (
            matrix.indptr.astype(np.int64),
            np.ascontiguousarray(matrix.indices, np.int32),
        )
        made = Compressed(starts, columns, values, self.setting.width, items)
        if not isinstance(self.pair, NormalizedPair):
            return made
        raw = Pair("float64", self.pair.weighted)
        rescaled = self.pair.normalize(raw.a, raw).astype(self.pair.dtype)
        return replace(made, values=made.map_entries(rescaled, self.constants))

    def build(self, goal: Goal) -> Build:
        negated, name = goal is Goal.MOST_ALIKE, self.measure.name
        formula = _build(self.measure._formula_for(goal), self.pair, self.dtype, negated)
        count = self.pair.both if isinstance(self.pair, BinaryPair) else None
        if count is None:
            usable = (
                goal is not Goal.SIMILARITY and min(s.extent[0] for s in self.setting.sides) >= 0
            )
        else:
            usable = not self.pair.weighted
        indexed = name if usable and name in _INDEXED else None
        return _SparseBuild(formula, self.constants, indexed, goal.is_distance, count)

    def undefined_items(self) -> tuple[Indices, Indices]:
        left, right = (np.flatnonzero(np.isnan(s.items["mark"])) for s in (self.left, self.right))
        return left, right

    def why_undefined(self) -> str:
        texts = getattr(self.x, "empty_is_undefined", False)
        return "no words" if texts else self.measure.undefined or "the formula gives NaN"

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """As for dense rows, on the columns that either row uses."""
        if not self.setting.width:
            counts: dict[str, float] = dict.fromkeys(("M00", "M01", "M10", "M11"), 0)
            return Explanation(
                self.measure.name, distance, similarity, {"cell": np.empty(0)}, counts
            )
        used = np.union1d(self.left.columns, self.right.columns)
        found = RowComparison(
            self.measure, self.setting.narrowed(used if len(used) else [0])
        ).explain(distance, similarity)
        if not found.counts:
            return found
        if isinstance(self.pair, BinaryPair):
            first = np.zeros(1, np.int64)
            scorer = MergeScorer(self.pair.neither, self.left, self.right, self.constants)
            neither = type(found.counts["M11"])(scorer.paired(first, first)[0])
            found.counts["M00"] = found._table["count"][0] = neither
        return found
