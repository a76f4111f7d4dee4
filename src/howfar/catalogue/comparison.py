"""A measure bound to two sides, which is what the verbs work with."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from howfar.catalogue.encoders import Aligned, Encoder, Form, each_once, look_packed, spread_option
from howfar.catalogue.pair import Formula, Pair, sum_of_both
from howfar.core.arrays import Floats, Indices, Scores, sorted_unique
from howfar.core.cache import Cache
from howfar.core.messages import HowfarError, Option
from howfar.data.base import Items, as_labels
from howfar.data.collecting import align
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.kernels.expr import Expr, Parts, minimum
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.engine.scorers.bounded import refined
from howfar.engine.scorers.folds import terms_by_column
from howfar.engine.shortcuts import NO_NORM, Geometry, Likeness
from howfar.engine.sides import DenseSide, Side, SparseSide
from howfar.results.explanation import Explanation
from howfar.text.documents import Documents

if TYPE_CHECKING:
    from howfar.catalogue.measure import Measure, RowMeasure


class Goal(Enum):
    """What a scorer gives. A search may pass over pairs that its reducer has no use for."""

    DISTANCE = auto()
    SIMILARITY = auto()
    CLOSEST = auto()
    """A search by distance."""
    MOST_ALIKE = auto()
    """A search by minus the similarity, since reducers keep low scores."""

    @property
    def is_search(self) -> bool:
        return self in (Goal.CLOSEST, Goal.MOST_ALIKE)

    @property
    def is_distance(self) -> bool:
        return self in (Goal.DISTANCE, Goal.CLOSEST)


@dataclass(frozen=True, eq=False)
class Fitted:
    """An encoder and the side searched, which is what an Index keeps."""

    encoder: Encoder
    size: int = 0
    """How many items an Index has fitted it on, or 0 if it is for one call."""
    earlier: "Fitted | None" = None
    """The fit from before the last items were added, if the encoder has learned nothing."""
    buffers: threading.local = field(default_factory=threading.local)
    """Each thread's buffers, for single queries."""
    _sides: Cache = field(default_factory=Cache)

    def side(self, items: Records, form: Form) -> Side:
        """The side searched, encoded once for each form.

        Queries may change the form, as one with a missing cell does. The encoder and the form's
        pair must therefore decide all of the encoding.
        """

        def encode() -> Side:
            side = self.encoder.encode(items, form)
            side.lasting = self.size > 0
            built = None if self.earlier is None else self.earlier.side_if_built(form.pair)
            if built is not None and isinstance(built, type(side)):
                added = side.take(np.arange(len(built), len(side)))
                added.lasting = True
                side.segments = built, added
            return side

        return self._sides.once(form.pair, encode)

    def side_if_built(self, pair: Pair) -> Side | None:
        return self._sides.get(pair)


class Comparison(ABC):
    """A measure that has read both collections, learned from the reference, and encoded them."""

    measure: "Measure"
    x: Items
    y: Items
    dtype: np.dtype[Any] = np.dtype(np.float64)
    encoder: Encoder | None = None
    """None for a measure that learns nothing, and takes its items as they are."""
    left: Side
    right: Side
    """The same object as `left` when x is compared with itself."""
    rules: Rules | None = None
    """Which pairs count. The rules hold for searches, and not for listed pairs."""
    elsewhere: Callable[[Scoring, Side, Side], Scorer] | None = None
    """Makes the scorers while a cluster does the scoring."""

    @abstractmethod
    def scoring(self, goal: Goal) -> Scoring: ...

    def scorer(self, goal: Goal, only: tuple[Indices, Indices] | None = None) -> Scorer:
        chosen = self.rules if only is None and goal.is_search else only
        return choose_scorer(self.scoring(goal), self.left, self.right, chosen, self.elsewhere)

    def distances(self) -> Scorer:
        return self.scorer(Goal.DISTANCE)

    def similarities_of(self, rows: Indices, columns: Indices, distances: Scores) -> Scores:
        """The similarities of pairs whose distances are known."""
        alike, apart = (self.scoring(goal).formula for goal in (Goal.SIMILARITY, Goal.DISTANCE))
        if alike.op == "sub" and (alike.args[0].detail, alike.args[1].key) == (1, apart.key):
            return 1 - distances
        return self.scorer(Goal.SIMILARITY).paired(rows, columns)

    def places(self) -> tuple[Floats, Floats] | None:
        """The latitudes and longitudes of x and y, if their items are places."""
        return None

    def undefined_items(self) -> tuple[Indices, Indices]:
        """The items of x, and of y, that cannot be compared with anything."""
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def why_undefined(self) -> str:
        return self.measure.undefined

    @abstractmethod
    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The evidence for the first item of x against the first of y."""


def shares_by_pair(table: Mapping[str, Any]) -> dict[Hashable, float]:
    """The "share" of each row of an explanation's table, under its "left" and its "right"."""
    pairs = zip(table["left"].tolist(), table["right"].tolist(), strict=True)
    return dict(zip(pairs, table["share"].tolist(), strict=True))


@lru_cache(maxsize=1024)
def _traced(formula: Formula, pair: Pair, dtype: np.dtype[Any], marked: bool) -> Expr:
    """The formula as an expression, plus any sparse rows' marks: 0, or NaN if undefined."""
    score = pair.score(formula).astype(dtype)
    return score + sum_of_both("mark").astype(dtype) if marked else score


def aligned_for(
    measure: "RowMeasure",
    x: Records,
    y: Records,
    reference: Records | None,
    are_texts: bool = False,
) -> Aligned:
    """Align and check both sides. The measure learns from `reference`, unless it has its own."""
    if "reference" in measure.options and not are_texts:  # whose reference is read beforehand
        reference = measure.reference_rows
    options, encoder = measure.all_options, measure.encoder
    # The queries come last, so that they have no say in how y's columns are laid out.
    inputs, missing = [y if reference is None else reference, y, x], options.get("missing")
    skips_by_default = encoder.skips_gaps or any(records.is_table for records in inputs)
    skips = skips_by_default if missing is None else missing == "skip"
    aligned = align(each_once(encoder.select, inputs))
    layout, weights = aligned[0], None
    kept: Sequence[int] = range(layout.shape[1])
    if not kept and len(x) and len(y) and not layout.open_ended:
        raise HowfarError(f"{x.title} has no columns to compare")
    if options.get("weights") is not None and kept:
        weights = spread_option(layout, "weights", options["weights"], 1)
        if not weights.any():
            raise HowfarError("all the weights are 0; give at least one column some weight")
        kept, weights = np.flatnonzero(weights).tolist(), weights[weights > 0]
        aligned = each_once(lambda records: records.select(kept), aligned)
    learned_from, y, x = aligned
    for records in (learned_from, x, y):
        _check_cells(records, skips, "missing" in options)
    return Aligned(
        name=measure.name,
        x=x,
        y=y,
        reference=None if reference is None else learned_from,
        options=options,
        weights=weights,
        gaps=x.has_gaps or y.has_gaps,
        dtype=np.promote_types(x.result_dtype, y.result_dtype),
        layout=layout,
        kept=kept,
        joint=measure.joint,
    )


def _check_cells(records: Records, skips: bool, can_skip: bool) -> None:
    records.require_finite()
    if records.has_gaps and not skips:
        way_out = f", or give the measure {Option('missing', 'skip')}" if can_skip else ""
        records.refuse(np.isnan, f"is missing (NaN); fill it in or drop the row{way_out}")


def _require_known_bytes(measure: "RowMeasure", aligned: Aligned) -> None:
    takes_bits = "packed" in aligned.options
    if "packed" not in measure.options and look_packed(aligned.y, takes_bits):
        raise HowfarError(
            f"the bytes of {aligned.y.title} may be packed bits or small numbers; for "
            f"fingerprints, give the measure {measure.name if takes_bits else 'jaccard'} "
            f"{Option('packed', True)}, and for numbers, give {Option('packed', False)}"
        )


class RowComparison(Comparison):
    """Rows of any kind: numbers, tables, places, sets, or the terms of documents."""

    measure: "RowMeasure"
    encoder: Encoder
    x: Records
    y: Records

    def __init__(
        self, measure: "RowMeasure", aligned: Aligned, fitted: Fitted | None = None
    ) -> None:
        if fitted is None or not fitted.encoder.covers(aligned):
            _require_known_bytes(measure, aligned)
            fitted = Fitted(measure.fit(aligned))
        self.measure, self.given, self.encoder = measure, aligned, fitted.encoder
        self.x, self.y, self.dtype = aligned.x, aligned.y, aligned.dtype
        self.form = self.encoder.form(aligned)
        self.right = fitted.side(aligned.y, self.form)
        self.left = self.right if self.x is self.y else self.encoder.encode(self.x, self.form)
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
        if geometry is None or not (self.form.geometry or self.form.pair.is_plain):
            return None
        if not goal.is_search:
            return geometry if self._is_sparse and goal.is_distance else None
        if goal.is_distance or geometry.norm == NO_NORM:
            return geometry
        if geometry.outline is not None:  # the score is the distance less 1
            return replace(geometry, reach=lambda score: geometry.reach(score + 1) + 1e-6)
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
            return np.flatnonzero(np.isnan(scorer.paired(each, each)))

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
            used = sorted_unique(self.left.columns, self.right.columns)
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
        term = cast(Formula, self.measure.term)(self.form.pair)
        left, right = (cast(DenseSide, side)[0:1] for side in (self.left, self.right))
        terms = terms_by_column(term, self.given.width, left, right, self.form.constants)
        return self.given.first_pair() | {"share": terms[0].astype(np.float64)}

    def _counts(self) -> dict[str, float]:
        first, number = np.zeros(1, np.int64), float if self.form.pair.weighted else int
        counts = {}
        for name, count in self.form.pair.counts().items():
            scorer = choose_scorer(Scoring(count, self.form.constants), self.left, self.right)
            counts[name] = number(scorer.paired(first, first)[0])
        return counts


def _as_vectors(documents: Documents, title: str) -> Grid:
    def build() -> Grid:
        return Grid(title=title, labels=documents.labels, array=documents.vectors)

    return documents.cache.once(("vector rows", title), build)


class DocumentComparison(RowComparison):
    """Both sides, counted over the reference's vocabulary."""

    def __init__(
        self, measure: "RowMeasure", x: Any, y: Any, bare: bool, fitted: Fitted | None = None
    ) -> None:
        first, second = ("a", "b") if bare else ("x", "y")
        sides = {first: x} if y is None else {second: y, first: x}
        model: Documents = x
        if "reference" in measure.options:
            sides = {"the reference": measure.options["reference"], **sides}
        elif bare and model.weighting == "tfidf":
            raise HowfarError(
                "tfidf learns from the corpus, and two documents are too few; give it the whole "
                f"one: hf.measure({measure.name!r}, reference=...)"
            )
        documents = {title: model.like_these(side, title) for title, side in sides.items()}
        rows: Mapping[str, Records]
        if model.model is None:
            from howfar.text.counting import as_rows  # loads Numba

            rows = as_rows(documents, name_terms=bare or "weights" in measure.options)
        else:
            leading = next(iter(documents.values()))
            leading.vectors_by(model.model)
            for side in documents.values():  # all vectors must be from one revision of the model
                if not side.embeddings.vectors:
                    side.embeddings.revisions.update(leading.embeddings.revisions)
            rows = {title: _as_vectors(side, title) for title, side in documents.items()}
        left, right = rows[first], rows.get(second, rows[first])
        if bare and (len(left), len(right)) != (1, 1):
            raise HowfarError("a and b must be one document each, such as documents[3]")
        self.documents = documents[first], documents.get(second, documents[first])
        reference = next(iter(rows.values()))
        aligned = aligned_for(measure, left, right, reference, are_texts=True)
        super().__init__(measure, aligned, fitted)

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The shared passages, and the shared terms by the product of their weights."""
        from howfar.text.evidence import shared_passages

        passages = shared_passages(*self.documents)
        explanation = replace(super().explain(distance, similarity), passages=passages)
        if not self.x.is_sparse:
            return explanation
        a, b = (side.numbers(slice(0, 1))[0] for side in (self.x, self.y))
        shared = np.flatnonzero(a * b)
        shared = shared[np.argsort(-(a * b)[shared], kind="stable")]
        terms = [self.x.column_name(term) for term in shared.tolist()]
        shares = (a * b)[shared] / (a @ b or 1)
        table = {"term": as_labels(terms), "left": a[shared], "right": b[shared], "share": shares}
        by_term = dict(zip(terms, shares.tolist(), strict=True))
        return replace(explanation, _table=table, shares=by_term, _whole="similarity")
