"""The default for tables: every column counts alike, whatever its kind and its unit."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add, itemgetter
from typing import Any, ClassVar, Self, cast

import numpy as np

from howfar.catalogue.encoders import (
    WEIGHTED,
    Aligned,
    Form,
    Slots,
    TableEncoder,
    as_numbers,
    readings_of,
    scalar_constants,
)
from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.pair import Pair
from howfar.catalogue.places import EARTH_RADIUS
from howfar.catalogue.terms import Gap, Term, learned_weights, terms_of
from howfar.catalogue.vectors import angle
from howfar.core.arrays import Floats, Rows, Scores
from howfar.core.messages import HowfarError, Option, counted, suggestion
from howfar.data.base import as_labels
from howfar.data.collecting import as_column
from howfar.data.columns import Kind
from howfar.data.records import Records
from howfar.engine.kernels.expr import (
    Expr,
    Parts,
    column_constant,
    constant,
    item,
    minimum,
    parameter,
    patch,
    sqrt,
    where,
)
from howfar.engine.shortcuts import Geometry, Outline

_SINGLE_PARTS = ("numbers", Gap.NUMBER), ("categories", Gap.CATEGORY)
_FARTHEST = 50  # in mean gaps: the outline clips what lies farther from its column's mean
_MOST_KEPT_CELLS = 5_000_000  # a larger reference keeps its values only if some cell is blank
_JOINT_AXES = 3  # of a place or an embedding, in the outline


@dataclass(frozen=True, kw_only=True)
class BalancedPair(Pair):
    """A pair that knows which parts its rows have. The weights are worked into the scales."""

    has_numbers: bool
    has_categories: bool
    joint: tuple[Gap, ...]
    """The kind of each embedding or place. Its part is "joint0", "joint1" and so on."""
    has_blank_joint: bool = False
    needs_shared: bool = False
    """Whether `min_shared` is given."""

    def score(self, formula: Callable[[Self], Expr]) -> Expr:
        return formula(self)  # which itself knows how many terms a pair needs


@dataclass(frozen=True, eq=False)
class Balanced(TableEncoder):
    """The terms of a table, each with its mean gap and its weight.

    The formula reads the parts "numbers", "categories" and one for each embedding or place.
    The part "values" is an outline for the tree and the filter: its Manhattan distance is never
    more than the distance itself.
    """

    options: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys(("outcome", "nominal", "scales")),
        **WEIGHTED,
        "min_shared": 0,
    }
    terms: list[Term]
    outline: Outline
    axes: list[Floats]
    """For each embedding or place, the directions along which the outline has it."""
    blank: Scores
    """The outline of a blank row: the mean of all. No row is farther from it than it is expected to
    be from another."""

    @classmethod
    def fit(cls, aligned: Aligned) -> "Balanced":
        nominal = aligned.flagged("nominal")
        readings = readings_of(aligned, nominal, np.zeros_like(nominal))
        is_category = [False] * aligned.width
        if readings is not None:
            is_category = [coding.kind in (None, Kind.TEXT) for coding in readings]
        reference = as_numbers(aligned.everything[0], readings)
        # One row shows no spread, so the queries have to.
        is_lone = len(reference) == 1 and aligned.options["reference"] is None
        teacher = as_numbers(aligned.x, readings) if is_lone else reference
        terms = _with_means(terms_of(reference, is_category, aligned.joint), teacher, aligned)
        if aligned.weights is not None:
            weights = aligned.weights
            terms = [replace(term, weight=float(weights[term.positions].mean())) for term in terms]
        if aligned.options["outcome"] is not None:
            terms = _with_learned_weights(terms, reference, aligned)
        outline = _outline_of(terms, aligned.width)
        if not aligned.gaps and len(reference) * aligned.width > _MOST_KEPT_CELLS:
            terms = [replace(term, values=None) for term in terms]
        return cls(readings, terms, *outline)

    def covers(self, aligned: Aligned) -> bool:
        lacks_values = aligned.gaps and not self._has_values
        return len(aligned.y) > 1 and not lacks_values and super().covers(aligned)

    @property
    def _has_values(self) -> bool:
        return all(term.values is not None for term in self.terms)

    def _of(self, *gaps: Gap) -> list[Term]:
        return [term for term in self.terms if term.gap in gaps]

    @cached_property
    def _positions(self) -> dict[Gap, list[int]]:
        single = Gap.NUMBER, Gap.CATEGORY
        return {gap: [term.positions[0] for term in self._of(gap)] for gap in single}

    @cached_property
    def _constants(self) -> Parts:
        constants = scalar_constants(total_weight=sum(term.weight for term in self.terms))
        for part, gap in _SINGLE_PARTS:
            constants[f"{part}_scales"] = np.array([term.scale for term in self._of(gap)], float)
            constants[f"{part}_weights"] = np.array([term.weight for term in self._of(gap)], float)
            constants[f"{part}_usual"] = np.array([term.usual for term in self._of(gap)], float)
        for at, term in enumerate(self._of(Gap.VECTOR, Gap.PLACE)):
            scale = term.scale * (EARTH_RADIUS if term.gap is Gap.PLACE else 1)
            named = {"scale": scale, "weight": term.weight, "most": math.inf, "usual": term.usual}
            if not term.mean:  # any difference then counts in full
                named |= {"scale": 1e300, "most": term.weight}
            for key, value in named.items():
                constants[f"joint{at}_{key}"] = np.array([value], float)
        return constants

    def form(self, aligned: Aligned) -> Form:
        numbers, share = self._positions[Gap.NUMBER], aligned.options["min_shared"]
        pair = BalancedPair(
            "float64",
            gaps=aligned.gaps,
            split=bool(numbers) and aligned.has_residues,
            has_numbers=bool(numbers),
            has_blank_joint=aligned.gaps
            and any(
                side.select(term.positions).has_gaps
                for term in self._of(Gap.VECTOR, Gap.PLACE)
                for side in aligned.sides
            ),
            needs_shared=aligned.gaps and share > 0,
            has_categories=bool(self._positions[Gap.CATEGORY]),
            joint=tuple(term.gap for term in self._of(Gap.VECTOR, Gap.PLACE)),
        )
        constants = self._constants | scalar_constants(
            needed=math.ceil(share * aligned.width - 1e-9),
            needed_weight=share * self._constants["total_weight"][0] * (1 - 1e-9),
        )
        cells, rounding = 3 * aligned.width + len(self.blank), self.outline.rounding
        if pair.split or (pair.gaps and not self._has_values):
            return Form(pair, constants, cells)
        return Form(
            pair,
            constants,
            cells,
            Geometry(1, lambda score: score + rounding, outline=itemgetter("values")),
        )

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        pair, cells = cast(BalancedPair, form.pair), items.numbers(rows)
        parts = {
            part: cells[:, self._positions[gap]]
            for part, gap in _SINGLE_PARTS
            if self._positions[gap]
        }
        if pair.split:
            parts["residues"] = items.residues(rows)[:, self._positions[Gap.NUMBER]]
        points = [term.points(items, rows) for term in self._of(Gap.VECTOR, Gap.PLACE)]
        parts |= {f"joint{at}": own for at, own in enumerate(points)}
        with np.errstate(all="ignore"):
            outline = self.outline(
                np.hstack([cells, *map(np.matmul, points, self.axes)]) if points else cells
            )
            if pair.gaps:
                outline = np.where(np.isnan(outline), self.blank, outline)
                parts |= self._expected(parts, pair)
                parts["has_blank"] = np.isnan(cells).any(axis=1, keepdims=True).astype(np.float64)
        return parts | {"values": outline}

    def _expected(self, parts: Parts, pair: BalancedPair) -> Parts:
        """What each known cell adds if the other row has a blank there."""
        expected = {}
        for part, gap in _SINGLE_PARTS:
            if terms := self._of(gap):
                cells = parts[part] - [term.origin for term in terms]
                cells += parts["residues"] if pair.split and gap is Gap.NUMBER else 0
                gaps = [
                    term.expected(column) * term.scale
                    for term, column in zip(terms, cells.T, strict=True)
                ]
                expected[f"{part}_expected"] = np.column_stack(gaps)
        for at, term in enumerate(self._of(Gap.VECTOR, Gap.PLACE) if pair.has_blank_joint else ()):
            gaps = [term.expected(parts[f"joint{at}"])]
            scaled = gaps[0] * term.scale if term.mean else np.sign(gaps[0]) * term.weight
            expected[f"joint{at}_expected"] = scaled[:, None]
        return expected

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells, parts, refresh_all = super().slots(shape, np.dtype(np.float64), form)
        taken = [
            (np.array(self._positions[gap]), parts[part])
            for part, gap in _SINGLE_PARTS
            if part in parts
        ]

        def refresh() -> None:
            for positions, part in taken:
                cells.take(positions, 1, part, "clip")

        return Slots(cells, parts, refresh_all if self._of(Gap.VECTOR, Gap.PLACE) else refresh)

    def evidence(self, aligned: Aligned) -> Parts:
        x, y = (self.recode(side.take(slice(0, 1))) for side in (aligned.x, aligned.y))
        gaps = np.array([term.gaps(x, y)[0, 0] for term in self.terms])
        blank = np.flatnonzero(np.isnan(gaps))
        gaps[blank] = [
            _expected_of(self.terms[at], x) + _expected_of(self.terms[at], y) for at in blank
        ]
        if gaps.any():
            gaps[blank] = [gaps[at] or self.terms[at].mean for at in blank]
        is_constant = np.array([not term.mean for term in self.terms])
        table = {"column": as_labels(term.name for term in self.terms)}
        for heading, side in (("left", aligned.x), ("right", aligned.y)):
            table[heading] = as_labels(_shown(term, side) for term in self.terms)
        if any(term.weight != 1 for term in self.terms):
            table["weight"] = np.array([term.weight for term in self.terms])
        scales = np.array([term.scale for term in self.terms])
        return table | {"share": np.where(is_constant, np.sign(gaps), gaps) * scales}


def _expected_of(term: Term, row: Records) -> float:
    if term.gap in (Gap.VECTOR, Gap.PLACE):
        return float(term.expected(term.points(row, slice(None)))[0])
    column = row.column(term.positions[0])
    return float(term.expected(column.numbers() - term.origin + column.residues())[0])


def _outline_of(terms: list[Term], width: int) -> tuple[Outline, list[Floats], Scores]:
    """The outline, the axes of its embeddings and places, and its mean row.

    Those axes follow the table's own cells. Over n of them, the 1-norm is at most the root of n
    times the 2-norm, and no chord is longer than its arc.
    """
    total, axes = sum(term.weight for term in terms), []
    numbers, categories, shares = [], [], {}
    for term in terms:
        values = (
            np.zeros((0, 3 if term.gap is Gap.PLACE else len(term.positions)))
            if term.values is None
            else term.values
        )
        scale, columns = term.scale / total, [(term.positions[0], values + term.origin)]
        if term.gap is Gap.CATEGORY:
            codes, counts = np.unique(values, return_counts=True)
            categories.append((term.positions[0], scale, codes[np.argsort(-counts, kind="stable")]))
            shares[term.positions[0]] = dict(zip(codes, counts / len(values), strict=True))
            continue
        if term.gap is not Gap.NUMBER:
            moved = (values - values[:1])[::8]
            axes.append(
                np.linalg.svd(moved, full_matrices=False)[2][: _JOINT_AXES * bool(term.mean)].T
            )
            columns = list(enumerate((values @ axes[-1]).T, width))
            width += len(columns)
            scale *= (EARTH_RADIUS if term.gap is Gap.PLACE else 1) / math.sqrt(len(columns) or 1)
        for position, column in columns if len(values) else ():
            centre, reach = (
                float((column / len(column)).sum()),
                _FARTHEST * term.weight / total / scale,
            )
            if abs(centre) < 1e8 * reach < 1e300:  # or its own rounding would move the mean too far
                numbers.append((position, centre - reach, centre + reach, scale))
    outline = Outline.of(numbers, categories)
    blank = outline(np.zeros((1, width)))[0] * 0
    marks = zip(outline.marked, outline.codes, outline.sizes, strict=True)
    blank[len(numbers) : len(numbers) + len(outline.marked)] = [
        shares[at][code] * size for at, code, size in marks
    ]
    return outline, axes, blank


def _shown(term: Term, side: Records) -> Any:
    if term.gap is Gap.VECTOR:
        return counted(len(term.positions), "number")
    cells = [side.column(at).cell(0) for at in term.positions]
    return cells[0] if len(cells) == 1 else tuple(cells)


def _with_means(terms: list[Term], reference: Records, aligned: Aligned) -> list[Term]:
    """The terms with their mean gaps: from `scales=`, and else from the reference."""
    fixed: Mapping[Hashable, float] = aligned.options["scales"] or {}
    names = [term.name for term in terms]
    if not isinstance(fixed, Mapping):
        raise HowfarError(Option("scales"), " takes a dict, with a number for each term's name")
    for name in fixed.keys() - {*names, *(aligned.layout.names or ())}:
        problem = f" names {name!r}, which is no term; {suggestion(name, names)}"
        raise HowfarError(Option("scales"), problem)
    if set(names) - fixed.keys():
        aligned.learn_from("the usual gap in each column")
    return [
        term.with_mean(fixed[term.name]) if term.name in fixed else term.measured_on(reference)
        for term in terms
    ]


def _with_learned_weights(terms: list[Term], reference: Records, aligned: Aligned) -> list[Term]:
    outcome, size = aligned.options["outcome"], len(aligned.learn_from("its weights"))
    if np.isscalar(outcome):
        raise HowfarError(
            Option("outcome"), " names a column, which these items lack; give a value for each row"
        )
    column = as_column(outcome, Option("outcome"))
    if len(column) != size:
        problem = f" has {counted(len(column), 'value')} for the {counted(size, 'row')} searched"
        raise HowfarError(Option("outcome"), problem)
    weights = learned_weights(terms, reference, column).tolist()
    return [
        replace(term, weight=term.weight * weight)
        for term, weight in zip(terms, weights, strict=True)
    ]


def _sums(pair: BalancedPair) -> tuple[Expr, Expr, Expr]:
    """The scaled gaps; what the terms add that both rows lack; and the weight that both have."""
    gaps, unknown, shared = [], [], []
    for part, is_there in (("numbers", pair.has_numbers), ("categories", pair.has_categories)):
        if not is_there:
            continue
        cells = Pair("float64", split=pair.split and part == "numbers", part=part)
        scales, are_known = (
            _by_column(f"{part}_scales"),
            (cells.a == cells.a) & (cells.b == cells.b),
        )
        if not pair.gaps:
            is_number = part == "numbers"
            gaps.append(
                cells.total(abs(cells.difference) * scales)
                if is_number
                else cells.total(scales, cells.a != cells.b)
            )
            continue
        gap = (
            abs(cells.difference) * scales
            if part == "numbers"
            else where(cells.a == cells.b, 0, scales)
        )
        expected = Pair("float64", part=f"{part}_expected")
        gaps.append(cells.total(where(are_known, gap, expected.a + expected.b)))
        unknown.append(
            cells.total(_by_column(f"{part}_usual"), ~(cells.a == cells.a), ~(cells.b == cells.b))
        )
        shared.append(cells.total(_by_column(f"{part}_weights"), are_known))
    for at, kind in enumerate(pair.joint):
        points = Pair("float64", part=f"joint{at}")
        length = angle(points) if kind is Gap.PLACE else sqrt(points.total(points.difference**2))
        gap = minimum(length * _number(f"joint{at}_scale"), _number(f"joint{at}_most"))
        shared.append(where(gap == gap, _number(f"joint{at}_weight"), 0))
        if pair.gaps and pair.has_blank_joint:
            one_sided = item("left", f"joint{at}_expected", np.float64) + item(
                "right", f"joint{at}_expected", np.float64
            )
            unknown.append(where((gap == gap) | (one_sided > 0), 0, _number(f"joint{at}_usual")))
            gap = where(gap == gap, gap, one_sided)
        gaps.append(gap)
    nothing = [constant(0, np.float64)]  # for a list with no rows, and so no columns
    return (
        reduce(add, gaps or nothing),
        reduce(add, unknown or nothing),
        reduce(add, shared or nothing),
    )


def _by_column(name: str) -> Expr:
    return column_constant(name, np.float64)


def _number(name: str) -> Expr:
    return parameter(name, np.float64)


def _distance(pair: BalancedPair) -> Expr:
    complete = _sums(replace(pair, gaps=False))[0] / _number("total_weight")
    if not pair.gaps:
        return complete
    gaps, unknown, shared = _sums(pair)
    mean = where(gaps > 0, gaps + unknown, 0) / _number("total_weight")  # equal rows stay at 0
    if pair.needs_shared:
        mean = where(shared < _number("needed_weight"), math.nan, mean)
    has_blank = item("left", "has_blank", np.float64) + item("right", "has_blank", np.float64) > 0
    return patch(has_blank, mean, complete)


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
