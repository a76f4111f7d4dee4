"""Binds a row measure to sparse rows, where its formula lets them stay sparse."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from howfar.catalogue.bits import BinaryPair, learned_width
from howfar.catalogue.codes import NominalPair
from howfar.catalogue.measure import Comparison
from howfar.catalogue.pair import Formula, NormalizedPair, Pair
from howfar.catalogue.rows import RowComparison, RowMeasure
from howfar.catalogue.setting import Setting, scalar_constants
from howfar.data.records import Records
from howfar.data.sparse import as_sparse
from howfar.engine.merged import Compressed, MergeScorer
from howfar.engine.tiles import Indices, Scorer
from howfar.kernels.expr import Expr, column_constant, item, parameter
from howfar.results import Explanation

_INDEXED = ("jaccard", "dice", "overlap", "cosine")


@dataclass(frozen=True, kw_only=True)
class _SparseBinaryPair(BinaryPair):
    def _tally(self, combine: Any) -> Expr:
        return self.count(combine(self.a != 0, self.b != 0))

    @property
    def neither(self) -> Expr:
        used = (self.a != 0) | (self.b != 0), column_constant("learned", self.dtype) > 0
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
            self.pair = _SparseBinaryPair("float64", weighted, unlearned=True)
            learned = (np.arange(setting.width) < learned_width(setting)).astype(np.float64)
            total = learned.sum() if setting.weights is None else (learned * setting.weights).sum()
            self.constants |= {"learned": learned} | scalar_constants(learned_weight=total)
        kept = {} if setting.y.kept is None or weighted else setting.y.kept
        if self.pair not in kept:
            kept[self.pair] = self._compressed(setting.y)
        self.sinks: Compressed = kept[self.pair]
        self.sources = self.sinks if setting.x is setting.y else self._compressed(setting.x)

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

    def _scorer(self, formula: Formula, negated: bool, from_score: float | None) -> Scorer:
        """`from_score` minus a score is the similarity, if a search may use the index."""
        built = _build(formula, self.pair, self.dtype, negated)
        sides, name = (self.sources, self.sinks), self.measure.name
        sets = isinstance(self.pair, BinaryPair)
        usable = (
            not self.pair.weighted if sets else all(s.extent[0] >= 0 for s in self.setting.sides)
        )
        few = len(self.sources) * len(self.sinks) < 1000  # not worth loading Numba for
        if name not in _INDEXED or not usable or few or (from_score is None and not sets):
            return MergeScorer(built, *sides, self.constants)
        from howfar.postings import index
        from howfar.postings.scorer import IndexScorer, Likeness

        def threshold(score: float) -> float:
            alike = (from_score or 0) - score
            return alike / (2 - min(alike, 1)) if name == "dice" else alike

        kind = {"cosine": index.PRODUCT, "overlap": index.OVERLAP}.get(name, index.JACCARD)
        count = self.pair.both if isinstance(self.pair, BinaryPair) else None
        return IndexScorer(built, *sides, self.constants, Likeness(kind, threshold, count))

    def distances(self) -> Scorer:
        return self._scorer(self.measure.distance, False, 1)

    def similarities(self, negated: bool = False) -> Scorer:
        assert self.measure.similarity is not None
        return self._scorer(self.measure.similarity, negated, 0 if negated else None)

    def searcher(self, by_similarity: bool) -> Scorer:
        return Comparison.searcher(self, by_similarity)

    def undefined_items(self) -> tuple[Indices, Indices]:
        left, right = (
            np.flatnonzero(np.isnan(s.items["mark"])) for s in (self.sources, self.sinks)
        )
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
        used = np.union1d(self.sources.columns, self.sinks.columns)
        found = RowComparison(
            self.measure, self.setting.narrowed(used if len(used) else [0])
        ).explain(distance, similarity)
        if not found.counts:
            return found
        if isinstance(self.pair, BinaryPair):
            first = np.zeros(1, np.int64)
            scorer = MergeScorer(self.pair.neither, self.sources, self.sinks, self.constants)
            neither = type(found.counts["M11"])(scorer.paired(first, first)[0])
            found.counts["M00"] = found._table["count"][0] = neither
        return found
