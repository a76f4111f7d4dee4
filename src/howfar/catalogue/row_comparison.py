"""A row measure, bound to dense or sparse rows."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from howfar.catalogue.comparison import Comparison, Fitted, Goal
from howfar.encoding.aligned import Aligned, align_sides
from howfar.encoding.base import Encoder
from howfar.encoding.bits import look_packed
from howfar.encoding.pair import Formula, Pair
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.scorers.bounded import refined
from howfar.engine.scorers.folds import terms_by_column
from howfar.engine.shortcuts import NO_NORM, Geometry, Likeness
from howfar.engine.sides import DenseSide, Side, SparseSide
from howfar.errors import HowfarError, Option
from howfar.items.base import as_labels
from howfar.items.records import Records
from howfar.kernels.expr import Expr, Parts, item, minimum
from howfar.results.explanation import Explanation
from howfar.runtime.arrays import Floats, Indices

if TYPE_CHECKING:
    from howfar.catalogue.measure import RowMeasure


@lru_cache(maxsize=1024)
def _traced(formula: Formula, pair: Pair, dtype: np.dtype[Any], marked: bool) -> Expr:
    """A sparse row's mark is 0, or NaN if the row is undefined."""
    score = pair.score(formula).astype(dtype)
    if not marked:
        return score
    return score + (item("left", "mark", np.float64) + item("right", "mark", np.float64)).astype(
        dtype
    )


def aligned_for(
    measure: "RowMeasure",
    x: Records,
    y: Records,
    reference: Records | None,
    are_texts: bool = False,
) -> Aligned:
    """`reference` is learned from, unless the measure has its own."""
    if "reference" in measure.options and not are_texts:  # whose reference is read beforehand
        reference = measure.reference_rows
    kind = measure.encoder
    aligned = align_sides(
        measure.name, measure.all_options, x, y, reference, kind.select, kind.skips_gaps
    )
    return replace(aligned, joint=measure.joint) if measure.joint else aligned


def _require_known_bytes(measure: "RowMeasure", given: Aligned) -> None:
    takes_bits = "packed" in given.options
    if "packed" not in measure.options and look_packed(given.y, takes_bits):
        raise HowfarError(
            f"the bytes of {given.y.title} may be packed bits or small numbers; for fingerprints, "
            f"give the measure {measure.name if takes_bits else 'jaccard'} ",
            Option("packed", True),
            ", and for numbers, give ",
            Option("packed", False),
        )


class RowComparison(Comparison):
    """Rows of any kind: numbers, tables, places, sets, or the terms of documents."""

    measure: "RowMeasure"
    encoder: Encoder
    x: Records
    y: Records

    def __init__(self, measure: "RowMeasure", given: Aligned, fitted: Fitted | None = None) -> None:
        if fitted is None or not fitted.encoder.covers(given):
            _require_known_bytes(measure, given)
            fitted = Fitted(measure.fit(given))
        self.measure, self.given, self.encoder = measure, given, fitted.encoder
        self.x, self.y, self.dtype = given.x, given.y, given.dtype
        self.form = self.encoder.form(given)
        self.right = fitted.side(given.y, self.form)
        self.left = self.right if given.x is given.y else self.encoder.encode(given.x, self.form)
        self._is_sparse = isinstance(self.right, SparseSide)

    def scoring(self, goal: Goal) -> Scoring:
        measure, form = self.measure, self.form
        formula = measure.distance if goal.is_distance else measure.similarity
        score = _traced(formula, form.pair, self.dtype, self._is_sparse)
        return Scoring(
            -score if goal is Goal.MOST_ALIKE else score,
            form.constants,
            measure.symmetric,
            None if form.exact is None else partial(refined, form.exact),
            geometry=self._geometry(goal),
            likeness=self._likeness(goal),
            is_search=goal.is_search,
        )

    def _geometry(self, goal: Goal) -> Geometry | None:
        geometry = self.form.geometry or self.measure.geometry
        if geometry is None or not self.form.pair.is_plain:
            return None
        if not goal.is_search:
            return geometry if self._is_sparse and goal.is_distance else None
        if goal.is_distance or geometry.norm == NO_NORM:
            return geometry
        # The score is minus a cosine, which is only right to an absolute error.
        from_sums = geometry.from_sums and (lambda _, product: minimum(-product, 1))
        return Geometry(geometry.norm, lambda score: 2 * (score + 1) + 4e-5, from_sums)

    def _likeness(self, goal: Goal) -> Likeness | None:
        declared, pair = self.measure.likeness, self.form.pair
        if declared is None or not self._is_sparse:
            return None
        count = pair.counts().get("M11")
        if count is None:
            usable = goal is not Goal.SIMILARITY and min(self.x.extent[0], self.y.extent[0]) >= 0
        else:
            usable = not pair.weighted
        if not usable:
            return None
        best = 1 if goal.is_distance else 0  # a score is this less the similarity
        return Likeness(declared.kind, lambda score: declared.threshold(best - score), count)

    def undefined_items(self) -> tuple[Indices, Indices]:
        def against_themselves(side: Side) -> Indices:
            each = np.arange(len(side))
            scorer = choose_scorer(self.scoring(Goal.DISTANCE), side, side, None, self.elsewhere)
            scores = scorer.paired(each, each)
            return np.flatnonzero(np.isnan(scores))

        return against_themselves(self.left), against_themselves(self.right)

    def places(self) -> tuple[Floats, Floats] | None:
        if not self.measure.on_earth:
            return None
        return self.x.numbers(slice(None)), self.y.numbers(slice(None))

    def why_undefined(self) -> str:
        if self.x.empty_is_undefined:
            return "no words"
        reasons = [self.measure.undefined] if self.measure.undefined else []
        if self.form.pair.gaps:
            needed = int(self.form.constants["needed"][0])
            reasons.append(f"fewer than {needed} of the {self.given.width} columns to compare")
        return ", or ".join(reasons) or "the formula gives NaN"

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        explanation = partial(Explanation, self.measure.name, distance, similarity)
        if counts := self._counts():
            table = {"cell": as_labels(counts), "count": np.array(list(counts.values()))}
            return explanation(table, counts=counts)
        if isinstance(self.left, SparseSide) and isinstance(self.right, SparseSide):
            if not self.given.width:
                return explanation({"column": np.empty(0)})
            used = np.union1d(self.left.columns, self.right.columns)
            narrowed = self.given.narrowed(used if len(used) else [0])
            return RowComparison(self.measure, narrowed).explain(distance, similarity)
        table = self.encoder.evidence(self.given) or self._evidence_by_column()
        terms = table["share"]
        with np.errstate(all="ignore"):
            shares = terms / terms.sum() if terms.any() else terms
        by_name = dict(zip(table["column"].tolist(), shares.tolist(), strict=True))
        order = np.argsort(-shares, kind="stable")
        table = {heading: values[order] for heading, values in (table | {"share": shares}).items()}
        return explanation(table, shares=by_name, _whole=self.measure.term_of)

    def _evidence_by_column(self) -> Parts:
        positions = range(self.given.width)
        table = {"column": as_labels(map(self.x.column_name, positions))}
        for heading, side in (("left", self.x), ("right", self.y)):
            table[heading] = as_labels(side.column(position).cell(0) for position in positions)
        return table | {"share": self._terms()}

    def _counts(self) -> dict[str, float]:
        first, number = np.zeros(1, np.int64), float if self.form.pair.weighted else int
        counts = {}
        for name, count in self.form.pair.counts().items():
            scorer = choose_scorer(Scoring(count, self.form.constants), self.left, self.right)
            counts[name] = number(scorer.paired(first, first)[0])
        return counts

    def _terms(self) -> Floats:
        if (shares := self.encoder.shares(self.given)) is not None:
            return shares
        term = cast(Formula, self.measure.term)(self.form.pair)
        left, right = (cast(DenseSide, side)[0:1] for side in (self.left, self.right))
        terms = terms_by_column(term, self.given.width, left, right, self.form.constants)
        return terms[0].astype(np.float64)
