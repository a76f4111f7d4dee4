"""The default for tables: every column counts alike, whatever its kind and its unit."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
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
from howfar.catalogue.numbers import between_all
from howfar.catalogue.outcome import learned_weights
from howfar.catalogue.pair import Pair, sum_of_both
from howfar.catalogue.places import EARTH_RADIUS, MOST_LONGITUDE, unit_vectors
from howfar.catalogue.vectors import angle
from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Rows, Scores
from howfar.core.messages import HowfarError, Option, counted, suggestion
from howfar.data.base import as_labels
from howfar.data.columns import Kind
from howfar.data.records import JointColumns, Records
from howfar.engine.kernels.expr import (
    Expr,
    Parts,
    column_constant,
    constant,
    minimum,
    parameter,
    patch,
    sqrt,
    where,
)
from howfar.engine.shortcuts import Geometry, Outline

_EXACT_ROWS = 2000
_FARTHEST = 50  # in mean gaps: the outline clips what lies farther from its column's mean
_MOST_KEPT_CELLS = 5_000_000  # a larger reference keeps its values only if some cell is blank
_JOINT_AXES = 3  # of a place or an embedding, in the outline


class Gap(Enum):
    """How two rows differ in a term. Terms of one column lie in the part that the value names."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    VECTOR = "vector"
    PLACE = "place"


@dataclass(frozen=True)
class Term:
    """One column, or the several columns of an embedding or a place."""

    name: Hashable
    gap: Gap
    positions: list[int]
    mean: float = 1
    """Its gap between two rows that are picked at random. For a place, in km."""
    weight: float = 1
    values: Floats | None = field(default=None, repr=False)
    """The reference's values in rising order, or some of its points. None under `scales=`."""
    origin: float = 0
    """What has been taken off those, so that they keep digits beyond float64's."""

    @property
    def is_joint(self) -> bool:
        return self.gap in (Gap.VECTOR, Gap.PLACE)

    @property
    def is_category(self) -> bool:
        return self.gap is Gap.CATEGORY

    def points(self, rows: Records, chosen: Rows) -> Floats:
        """These rows of an embedding, or the unit vectors of these places."""
        numbers = rows.select(self.positions).numbers(chosen)
        return unit_vectors(numbers) if self.gap is Gap.PLACE else numbers

    def gaps(self, left: Records, right: Records) -> Floats:
        """The gap between every left row and every right row, or NaN if either lacks the term."""
        if self.is_joint:
            return self._between(self.points(left, slice(None)), self.points(right, slice(None)))
        a, b = (side.column(self.positions[0]) for side in (left, right))
        apart = a.numbers()[:, None] - b.numbers()
        if a.has_residues or b.has_residues:
            apart += a.residues()[:, None] - b.residues()
        return np.abs(np.sign(apart) if self.is_category else apart)

    def measured_on(self, reference: Records) -> "Term":
        """The term, with its mean over all ordered pairs of the rows that have it."""
        if self.is_joint:
            points = self.points(reference, _typical_rows(reference.select(self.positions)))
            mean = float(self._between(points, points).mean()) if len(points) else 0
            return replace(self, values=points).with_mean(mean)
        column = reference.column(self.positions[0])
        values = np.sort(column.known_numbers(column.origin))
        mean = _mean_mismatch(values) if self.is_category else _mean_gap(values)
        return replace(self, values=values, origin=column.origin).with_mean(mean)

    def expected(self, known: Floats) -> Floats:
        """Each cell's or point's mean gap to those of the reference, or 0 for a blank."""
        values = self.values
        is_blank = np.isnan(known).any(axis=1) if self.is_joint else np.isnan(known)
        if values is None or not len(values):
            return np.where(is_blank, 0, self.mean)
        if self.is_joint:
            steps = resources.spans(0, len(known), _EXACT_ROWS) or [slice(0)]
            means = [self._between(known[rows], values).mean(axis=1) for rows in steps]
            gaps = np.concatenate(means)
        elif self.is_category:
            equal = values.searchsorted(known, "right") - values.searchsorted(known)
            gaps = 1 - equal / len(values)
        else:
            below, middle = values.searchsorted(known), values[len(values) // 2]
            sums = self._sums_from_the_middle
            gaps = (known - middle) * (2 * below / len(values) - 1) + (sums[-1] - 2 * sums[below])
        return np.where(is_blank, 0, gaps)

    @cached_property
    def _sums_from_the_middle(self) -> Floats:
        """For each count of the lowest values, their part in the mean, less the median."""
        assert self.values is not None
        centred = self.values - self.values[len(self.values) // 2]
        return np.append(0, np.cumsum(centred / len(centred), dtype=np.longdouble)).astype(float)

    def _between(self, left: Floats, right: Floats) -> Floats:
        lengths = between_all(_length, left, right)
        if self.gap is Gap.VECTOR:
            return lengths
        return 2 * EARTH_RADIUS * np.arcsin((lengths / 2).clip(max=1))

    def with_mean(self, mean: float) -> "Term":
        """The term with this mean. One that never differs has no unit: any gap counts as 1."""
        gap = Gap.CATEGORY if self.gap is Gap.NUMBER and mean < 1e-300 else self.gap
        return replace(self, gap=gap, mean=0 if mean < 1e-300 else mean)

    @property
    def scale(self) -> float:
        """What its gap is multiplied by."""
        return self.weight / (self.mean or 1)

    @property
    def usual(self) -> float:
        """What it adds between two rows that are picked at random, and so between two blanks."""
        return self.weight if self.mean else 0


def _terms_of(rows: Records, is_category: list[bool], joint: Sequence[JointColumns]) -> list[Term]:
    """The terms in the order of their first columns. `rows` has codes for its categories."""
    names = [rows.column_name(at) for at in range(rows.shape[1])]
    numbers = {name: at for at, name in enumerate(names) if not is_category[at]}
    terms = []
    for name, is_place, members in joint:
        positions = [numbers[member] for member in members if member in numbers]
        term = Term(name, Gap.PLACE if is_place else Gap.VECTOR, positions)
        if len(positions) > 1 and (not is_place or _are_degrees(rows, term)):
            terms.append(term)
    joined = {at for term in terms for at in term.positions}
    terms += [
        Term(name, Gap.CATEGORY if is_category[at] else Gap.NUMBER, [at])
        for at, name in enumerate(names)
        if at not in joined
    ]
    return sorted(terms, key=lambda term: min(term.positions))


def _are_degrees(rows: Records, term: Term) -> bool:
    reaches = [np.nanmax(np.abs(rows.column(at).numbers()), initial=0) for at in term.positions]
    return bool(reaches[0] <= 90 and reaches[1] <= MOST_LONGITUDE)


def _mean_gap(values: Floats) -> float:
    """The mean absolute difference over all ordered pairs of these sorted values.

    Each step between two sorted values is crossed by every pair with one value on each side.
    """
    below = np.arange(1, len(values)) / max(1, len(values))
    crossing = 2 * below * (1 - below)
    return min(2 * float((np.diff(values / 2) * crossing).sum()), math.nextafter(math.inf, 0))


def _mean_mismatch(codes: Floats) -> float:
    counts = np.bincount(codes.astype(np.int64))
    return (len(codes) ** 2 - int(counts @ counts)) / max(1, len(codes)) ** 2


def _typical_rows(rows: Records) -> Indices:
    """Some of the rows that have no blank, chosen by their values and not by where they stand."""
    weights = np.sqrt(np.arange(2, 2 + rows.shape[1]))
    keys = np.concatenate([[], *rows.survey(lambda block: (block * weights).sum(axis=1))])
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(~np.isnan(keys))]
    count = min(_EXACT_ROWS, len(order))
    return order[((np.arange(count) + 0.5) * len(order) / (count or 1)).astype(int)]


@dataclass(frozen=True, kw_only=True)
class BalancedPair(Pair):
    """A pair that knows which parts its rows have. The weights are worked into the scales."""

    single: tuple[Gap, ...]
    """The kinds of term of one column that the rows have: numbers, categories, or both."""
    joint: tuple[Gap, ...]
    """The kind of each embedding or place. Its part is "joint0", "joint1" and so on."""
    has_blank_joint: bool
    needs_shared: bool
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
        terms = _with_means(_terms_of(reference, is_category, aligned.joint), teacher, aligned)
        if aligned.weights is not None:
            weights = aligned.weights
            terms = [replace(term, weight=float(weights[term.positions].mean())) for term in terms]
        if aligned.options["outcome"] is not None:
            learned = zip(terms, learned_weights(terms, reference, aligned).tolist(), strict=True)
            terms = [replace(term, weight=term.weight * weight) for term, weight in learned]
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

    @cached_property
    def _single(self) -> dict[Gap, list[Term]]:
        """The terms of one column, for each kind of which there are any."""
        kinds = Gap.NUMBER, Gap.CATEGORY
        by_kind = {kind: [term for term in self.terms if term.gap is kind] for kind in kinds}
        return {kind: terms for kind, terms in by_kind.items() if terms}

    @cached_property
    def _positions(self) -> dict[Gap, Indices]:
        by_kind = self._single.items()
        return {kind: np.array([term.positions[0] for term in terms]) for kind, terms in by_kind}

    @cached_property
    def _joint(self) -> list[Term]:
        return [term for term in self.terms if term.is_joint]

    @cached_property
    def _constants(self) -> Parts:
        constants = scalar_constants(total_weight=sum(term.weight for term in self.terms))
        for kind, terms in self._single.items():
            constants[f"{kind.value}_scales"] = np.array([term.scale for term in terms], float)
            constants[f"{kind.value}_weights"] = np.array([term.weight for term in terms], float)
            constants[f"{kind.value}_usual"] = np.array([term.usual for term in terms], float)
        for at, term in enumerate(self._joint):
            scale = term.scale * (EARTH_RADIUS if term.gap is Gap.PLACE else 1)
            named = {"scale": scale, "weight": term.weight, "most": math.inf, "usual": term.usual}
            if not term.mean:  # any difference then counts in full
                named |= {"scale": 1e300, "most": term.weight}
            for key, value in named.items():
                constants[f"joint{at}_{key}"] = np.array([value], float)
        return constants

    def form(self, aligned: Aligned) -> Form:
        share = aligned.options["min_shared"]
        joint = (side.select(term.positions) for term in self._joint for side in aligned.sides)
        pair = BalancedPair(
            "float64",
            gaps=aligned.gaps,
            split=Gap.NUMBER in self._single and aligned.has_residues,
            single=tuple(self._single),
            joint=tuple(term.gap for term in self._joint),
            has_blank_joint=aligned.gaps and any(cells.has_gaps for cells in joint),
            needs_shared=aligned.gaps and share > 0,
        )
        constants = self._constants | scalar_constants(
            needed=math.ceil(share * aligned.width - 1e-9),
            needed_weight=share * self._constants["total_weight"][0] * (1 - 1e-9),
        )
        cells, rounding = 3 * aligned.width + len(self.blank), self.outline.rounding
        if pair.split or (pair.gaps and not self._has_values):
            return Form(pair, constants, cells)
        geometry = Geometry(1, lambda score: score + rounding, outline=itemgetter("values"))
        return Form(pair, constants, cells, geometry)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        pair, cells = cast(BalancedPair, form.pair), items.numbers(rows)
        parts = {kind.value: cells[:, positions] for kind, positions in self._positions.items()}
        if pair.split:
            parts["residues"] = items.residues(rows)[:, self._positions[Gap.NUMBER]]
        points = [term.points(items, rows) for term in self._joint]
        parts |= {f"joint{at}": part for at, part in enumerate(points)}
        with np.errstate(all="ignore"):
            along_axes = map(np.matmul, points, self.axes)
            outline = self.outline(np.hstack([cells, *along_axes]) if points else cells)
            if pair.gaps:
                outline = np.where(np.isnan(outline), self.blank, outline)
                parts |= self._expected(parts, pair)
                parts["has_blank"] = np.isnan(cells).any(axis=1, keepdims=True).astype(np.float64)
        return parts | {"values": outline}

    def _expected(self, parts: Parts, pair: BalancedPair) -> Parts:
        """What each known cell adds if the other row has a blank there."""
        expected = {}
        for kind, terms in self._single.items():
            cells = parts[kind.value] - [term.origin for term in terms]
            cells += parts["residues"] if pair.split and kind is Gap.NUMBER else 0
            gaps = [term.expected(cells[:, at]) * term.scale for at, term in enumerate(terms)]
            expected[f"{kind.value}_expected"] = np.column_stack(gaps)
        for at, term in enumerate(self._joint if pair.has_blank_joint else ()):
            gap = term.expected(parts[f"joint{at}"])
            scaled = gap * term.scale if term.mean else np.sign(gap) * term.weight
            expected[f"joint{at}_expected"] = scaled[:, None]
        return expected

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells, parts, refresh_all = super().slots(shape, np.dtype(np.float64), form)
        taken = [(positions, parts[kind.value]) for kind, positions in self._positions.items()]

        def refresh() -> None:
            for positions, part in taken:
                cells.take(positions, 1, part, "clip")

        return Slots(cells, parts, refresh_all if self._joint else refresh)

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
    if term.is_joint:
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
        no_values = np.zeros((0, 3 if term.gap is Gap.PLACE else len(term.positions)))
        values = no_values if term.values is None else term.values
        scale, columns = term.scale / total, [(term.positions[0], values + term.origin)]
        if term.is_category:
            codes, counts = np.unique(values, return_counts=True)
            categories.append((term.positions[0], scale, codes[np.argsort(-counts, kind="stable")]))
            shares[term.positions[0]] = dict(zip(codes, counts / len(values), strict=True))
            continue
        if term.is_joint:
            directions = np.linalg.svd((values - values[:1])[::8], full_matrices=False)[2]
            axes.append(directions[: _JOINT_AXES if term.mean else 0].T)
            columns = list(enumerate((values @ axes[-1]).T, width))
            width += len(columns)
            scale *= (EARTH_RADIUS if term.gap is Gap.PLACE else 1) / math.sqrt(len(columns) or 1)
        for position, column in columns if len(values) else ():
            centre = float((column / len(column)).sum())
            reach = _FARTHEST * term.weight / total / scale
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
        raise HowfarError(f"{Option('scales')} takes a dict, with a number for each term's name")
    for name in fixed.keys() - {*names, *(aligned.layout.names or ())}:
        raise HowfarError(
            f"{Option('scales')} names {name!r}, which is no term; {suggestion(name, names)}"
        )
    if set(names) - fixed.keys():
        aligned.learn_from("the usual gap in each column")
    return [
        term.with_mean(fixed[term.name]) if term.name in fixed else term.measured_on(reference)
        for term in terms
    ]


def _sums(pair: BalancedPair) -> list[Expr]:
    """The scaled gaps; what the terms add that both rows lack; and the weight that both have."""
    gaps, unknown, shared = [], [], []
    for kind in pair.single:
        part, is_number = kind.value, kind is Gap.NUMBER
        cells = Pair("float64", split=pair.split and is_number, part=part)
        scales = _by_column(f"{part}_scales")
        gap = abs(cells.difference) * scales if is_number else where(cells.a == cells.b, 0, scales)
        if not pair.gaps:
            gaps.append(cells.total(gap) if is_number else cells.total(scales, cells.a != cells.b))
            continue
        expected = Pair("float64", part=f"{part}_expected")
        both_blank = ~(cells.a == cells.a), ~(cells.b == cells.b)
        gaps.append(cells.total(where(cells.both_have(), gap, expected.a + expected.b)))
        unknown.append(cells.total(_by_column(f"{part}_usual"), *both_blank))
        shared.append(cells.total(_by_column(f"{part}_weights"), cells.both_have()))
    for at, kind in enumerate(pair.joint):
        points = Pair("float64", part=f"joint{at}")
        length = angle(points) if kind is Gap.PLACE else _length(points)
        gap = minimum(length * _number(f"joint{at}_scale"), _number(f"joint{at}_most"))
        shared.append(where(gap == gap, _number(f"joint{at}_weight"), 0))
        if pair.gaps and pair.has_blank_joint:
            one_sided = sum_of_both(f"joint{at}_expected")
            unknown.append(where((gap == gap) | (one_sided > 0), 0, _number(f"joint{at}_usual")))
            gap = where(gap == gap, gap, one_sided)
        gaps.append(gap)
    nothing = [constant(0, np.float64)]  # for a list with no rows, and so no columns
    return [reduce(add, addends or nothing) for addends in (gaps, unknown, shared)]


def _length(pair: Pair) -> Expr:
    return sqrt(pair.total(pair.difference**2))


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
    return patch(sum_of_both("has_blank") > 0, mean, complete)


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
