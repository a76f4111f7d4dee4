"""The default for tables: every column counts alike, whatever its kind and its unit."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, ClassVar, Self

import numpy as np

from howfar.catalogue.encoders import (
    WEIGHTED,
    Aligned,
    Form,
    Slots,
    TableEncoder,
    as_numbers,
    column_ends,
    readings_of,
    scalar_constants,
)
from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.pair import Pair
from howfar.catalogue.places import EARTH_RADIUS
from howfar.catalogue.terms import Gap, Term, learned_weights, terms_of
from howfar.catalogue.vectors import angle
from howfar.core.arrays import Floats, Rows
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
from howfar.engine.shortcuts import Geometry

_SINGLE_PARTS = ("numbers", Gap.NUMBER), ("categories", Gap.CATEGORY)
_MOST_INDICATORS = 6
# Rounding moves a value of the outline by 3e-16 of its size at most, which this slack covers.
_LARGEST_OUTLINE, _SLACK = 1e6, 2e-9
_WITHIN_OUTLINE = Geometry(1, lambda score: score + _SLACK)


@dataclass(frozen=True, kw_only=True)
class BalancedPair(Pair):
    """A pair that knows which parts its rows have. The weights are worked into the scales."""

    has_numbers: bool
    has_categories: bool
    joint: tuple[Gap, ...]
    """The kind of each embedding or place. Its part is "joint0", "joint1" and so on."""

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
        "min_shared": 0.5,
    }
    terms: list[Term]
    centres: Floats
    """A value of each column of numbers, from which its outline is counted."""
    reach: float
    """How far from those the side searched reaches, in the outline."""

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
        numbers = [term for term in terms if term.gap is Gap.NUMBER]
        searched = (
            reference if aligned.y is aligned.everything[0] else as_numbers(aligned.y, readings)
        )
        positions = [term.positions[0] for term in numbers]
        low, high = np.nan_to_num(column_ends(searched.select(positions)))
        scales = np.array([term.scale for term in numbers]) / sum(term.weight for term in terms)
        with np.errstate(over="ignore"):
            return cls(readings, terms, low, float((high - low) @ scales))

    def covers(self, aligned: Aligned) -> bool:
        return len(aligned.y) > 1 and super().covers(aligned)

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
        for at, term in enumerate(self._of(Gap.VECTOR, Gap.PLACE)):
            scale = term.scale * (EARTH_RADIUS if term.gap is Gap.PLACE else 1)
            named = {"scale": scale, "weight": term.weight, "most": math.inf}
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
            has_categories=bool(self._positions[Gap.CATEGORY]),
            joint=tuple(term.gap for term in self._of(Gap.VECTOR, Gap.PLACE)),
        )
        constants = self._constants | scalar_constants(
            needed=math.ceil(share * aligned.width - 1e-9),
            needed_weight=share * self._constants["total_weight"][0] * (1 - 1e-9),
        )
        # With many categories, the outline takes longer to compare than the rows themselves.
        is_narrow = len(numbers) + len(self._indicators[0]) <= 2.5 * aligned.width + 1
        has_outline = is_narrow and self.reach < _LARGEST_OUTLINE and not pair.joint
        cells = 3 * aligned.width + len(self._indicators[0])
        return Form(pair, constants, cells, _WITHIN_OUTLINE if has_outline else None)

    @cached_property
    def _indicators(self) -> tuple[list[int], Floats, Floats]:
        """The position, code and size of each column of the outline that marks one category.

        Two rows differ in at most two of a column's marks, so each has half of the scale.
        """
        marks = []
        for term in self._of(Gap.CATEGORY):
            codes = self.readings and self.readings[term.positions[0]].codes
            count = len(codes or ())
            size = term.scale if count <= 2 else term.scale / 2
            shown = range(min(count, 1 if count <= 2 else _MOST_INDICATORS))
            marks += [(term.positions[0], code, size) for code in shown]
        positions, codes_marked, sizes = np.array(marks).reshape(-1, 3).T
        return positions.astype(int).tolist(), codes_marked, sizes

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        cells, numbers = items.numbers(rows), self._positions[Gap.NUMBER]
        parts = {"values": self._outline(cells)}
        for part, gap in _SINGLE_PARTS:
            if self._positions[gap]:
                parts[part] = cells[:, self._positions[gap]]
        if form.pair.split:
            parts["residues"] = items.residues(rows)[:, numbers]
        for at, term in enumerate(self._of(Gap.VECTOR, Gap.PLACE)):
            parts[f"joint{at}"] = term.points(items, rows)
        if form.pair.gaps:
            parts["has_blank"] = np.isnan(cells).any(axis=1, keepdims=True).astype(np.float64)
        return parts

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

    def _outline(self, cells: Floats) -> Floats:
        positions, codes, sizes = self._indicators
        with np.errstate(over="ignore"):
            centred = cells[:, self._positions[Gap.NUMBER]] - self.centres
            scaled = centred * self._constants["numbers_scales"]
        outline = np.hstack([scaled, (cells[:, positions] == codes) * sizes])
        if not outline.shape[1]:
            return np.zeros((len(cells), 1))
        outline /= self._constants["total_weight"][0]
        return np.nan_to_num(outline, copy=False, posinf=1e100, neginf=-1e100)

    def evidence(self, aligned: Aligned) -> Parts:
        x, y = (self.recode(side.take(slice(0, 1))) for side in (aligned.x, aligned.y))
        gaps = np.nan_to_num([term.gaps(x, y)[0, 0] for term in self.terms])
        is_constant = np.array([not term.mean for term in self.terms])
        table = {"column": as_labels(term.name for term in self.terms)}
        for heading, side in (("left", aligned.x), ("right", aligned.y)):
            table[heading] = as_labels(_shown(term, side) for term in self.terms)
        if any(term.weight != 1 for term in self.terms):
            table["weight"] = np.array([term.weight for term in self.terms])
        scales = np.array([term.scale for term in self.terms])
        return table | {"share": np.where(is_constant, np.sign(gaps), gaps) * scales}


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


def _sums(pair: BalancedPair) -> tuple[Expr, Expr]:
    """The sums of the scaled gaps, and of the weights, over the terms that both rows have."""
    gaps, weights = [], []
    if pair.has_numbers:
        numbers = Pair("float64", gaps=pair.gaps, split=pair.split, part="numbers")
        gaps.append(numbers.total(abs(numbers.difference) * _by_column("numbers_scales")))
        weights.append(numbers.total(_by_column("numbers_weights")))
    if pair.has_categories:
        codes = Pair("float64", gaps=pair.gaps, part="categories")
        gaps.append(codes.total(_by_column("categories_scales"), codes.a != codes.b))
        weights.append(codes.total(_by_column("categories_weights")))
    for at, kind in enumerate(pair.joint):
        points = Pair("float64", part=f"joint{at}")
        length = angle(points) if kind is Gap.PLACE else sqrt(points.total(points.difference**2))
        gap = minimum(length * _number(f"joint{at}_scale"), _number(f"joint{at}_most"))
        gaps.append(where(gap == gap, gap, 0) if pair.gaps else gap)
        weights.append(where(gap == gap, _number(f"joint{at}_weight"), 0))
    nothing = [constant(0, np.float64)]  # for a list with no rows, and so no columns
    return reduce(add, gaps or nothing), reduce(add, weights or nothing)


def _by_column(name: str) -> Expr:
    return column_constant(name, np.float64)


def _number(name: str) -> Expr:
    return parameter(name, np.float64)


def _distance(pair: BalancedPair) -> Expr:
    complete = _sums(replace(pair, gaps=False))[0] / _number("total_weight")
    if not pair.gaps:
        return complete
    gaps, weight = _sums(pair)
    # With nothing to go by, two rows are as far as any two that are picked at random.
    mean = where(weight > 0, gaps / weight, 1)
    has_blank = item("left", "has_blank", np.float64) + item("right", "has_blank", np.float64) > 0
    return patch(has_blank, where(weight < _number("needed_weight"), math.nan, mean), complete)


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
