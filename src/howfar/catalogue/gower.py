"""Gower's distance, for tables whose columns are of different kinds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.encoders import WEIGHTED, Aligned, Form, Slots, TableEncoder, readings_of
from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.pair import Pair, sum_of_both
from howfar.core.arrays import Floats, Rows
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
from howfar.engine.kernels.expr import (
    Expr,
    Parts,
    cell,
    column_constant,
    maximum,
    minimum,
    patch,
    where,
)
from howfar.engine.shortcuts import Geometry, Outline

_FEWEST_OUTLINED = 1000  # rows: fewer are never searched through a tree
_HUGE, _TINY = 1e280, 1e-300  # beyond these, a range or its inverse could overflow


@dataclass(frozen=True, kw_only=True)
class MixedPair(Pair):
    """Two rows of mixed columns. Nominal ones hold codes of range 1, so one term serves all."""

    asymmetric: bool
    may_leave_range: bool

    def _beyond(self, end: str, sign: int) -> Expr:
        """How far the pair reaches past the "low" or the "high" end of the reference's range."""
        reaches = []
        for side in ("left", "right"):
            reach = cell(side, "values", self.dtype) - column_constant(end, self.dtype)
            if self.split:
                lost = column_constant(f"{end}_residue", self.dtype)
                reach = reach + (cell(side, "residues", self.dtype) - lost)
            reaches.append(reach * sign)
        return maximum(maximum(*reaches), 0)

    @property
    def gap(self) -> Expr:
        """The difference, over the range of the reference together with both values."""
        share = abs(self.difference) * column_constant("scales", self.dtype)
        if self.may_leave_range:
            beyond = self._beyond("high", 1) + self._beyond("low", -1)
            widened = column_constant("ranges", self.dtype) + beyond
            share = where(beyond > 0, abs(self.difference) / widened, share)
        return minimum(share, 1)

    @property
    def total_gap(self) -> Expr:
        inside = self.total(replace(self, may_leave_range=False).gap)
        if not self.may_leave_range:
            return inside
        return patch(sum_of_both("outside") > 0, self.total(self.gap), inside)

    @property
    def counted(self) -> Expr:
        if not self.asymmetric:
            return self.shared_weight
        return self.count((self.a + self.b > 0) | (column_constant("symmetric", self.dtype) > 0))


def _is_huge(items: Records) -> bool:
    return max(-items.extent[0], items.extent[1]) > _HUGE


def _column_ends(numbers: Records) -> Floats:
    """Each column's least value, and in a second row its greatest. NaN if it has none."""

    def ends_of(block: NDArray[Any]) -> Floats:
        return np.array([np.fmin.reduce(block), np.fmax.reduce(block)], np.float64)

    by_block = numbers.survey(ends_of) if numbers.shape[1] else []
    return ends_of(np.vstack([np.full(numbers.shape[1], np.nan), *by_block]))


def _exact_ends(column: Column) -> Floats:
    """The least and the greatest value, or NaN; and then what float64 loses of each."""
    present = np.flatnonzero(~column.missing)
    if not len(present):
        return np.array([np.nan, np.nan, 0, 0])
    rows = present[[column.values[present].argmin(), column.values[present].argmax()]]
    return np.append(column.numbers(rows), column.residues(rows))


@dataclass(frozen=True, eq=False)
class Mixed(TableEncoder):
    """Each column's kind and codes, and its range in the reference."""

    options: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys(("nominal", "asymmetric", "present", "ranges", "reference")),
        **WEIGHTED,
    }
    factors: Floats | None
    """Powers of two that bring extreme columns to a size at which nothing overflows."""
    constants: Parts

    @classmethod
    def fit(cls, aligned: Aligned) -> "Mixed":
        nominal, asymmetric = aligned.flagged("nominal"), aligned.flagged("asymmetric")
        ranges, readings = aligned.per_column("ranges"), readings_of(aligned, nominal, asymmetric)
        if readings is not None:
            ranges[[coding.kind in (None, Kind.TEXT, Kind.BOOLEAN) for coding in readings]] = 1
        learned = np.isnan(ranges)  # where neither ranges= nor the column's kind gives one
        ends = np.zeros((4, aligned.width))  # as `_exact_ends` gives them
        if learned.any():
            reference = aligned.learn_from("the range of each column")
            if readings is None:
                ends[:2] = _column_ends(reference)
            else:
                for at in np.flatnonzero(learned).tolist():
                    ends[:, at] = _exact_ends(readings[at].numbers(reference.column(at)))
        factors = np.ones(aligned.width)
        if any(map(_is_huge, aligned.everything)):
            factors[:] = 2.0**-8
        else:
            factors[(ends[1] > ends[0]) & (ends[1] - ends[0] < _TINY)] = 2.0**64
        constants = _range_constants(ranges * factors, ends * factors)
        rescaling = None if (factors == 1).all() else factors
        return cls(readings, rescaling, constants | {"symmetric": np.where(asymmetric, 0.0, 1.0)})

    def covers(self, aligned: Aligned) -> bool:
        return super().covers(aligned) and not _is_huge(aligned.x)

    def form(self, aligned: Aligned) -> Form:
        is_alone = aligned.x is aligned.y is aligned.reference
        pair = MixedPair(
            "float64",
            aligned.weighted,
            aligned.gaps,
            split=aligned.has_residues or self._ends_have_residues,
            asymmetric=not self.constants["symmetric"].all(),
            may_leave_range=not is_alone and bool(np.isfinite(self.constants["low"]).any()),
        )
        constants = aligned.constants() | self.constants
        if pair.split or self.factors is not None or len(aligned.y) < _FEWEST_OUTLINED:
            return Form(pair, constants)
        outline = self._outline(aligned)
        rounding = outline.rounding
        geometry = Geometry(
            1, lambda score: score + rounding, outline=lambda parts: outline(parts["values"])
        )
        return Form(pair, constants, geometry=geometry)

    def _outline(self, aligned: Aligned) -> Outline:
        """The outline, as a mean over all columns. A blank only raises the mean over the rest."""
        weights = np.ones(aligned.width) if aligned.weights is None else aligned.weights
        numbers, categories = [], []
        for at, share in enumerate((weights / weights.sum()).tolist()):
            coding = None if self.readings is None else self.readings[at]
            low, span = self.constants["low"][at], self.constants["ranges"][at]
            if coding is not None and coding.codes and coding.kind is not Kind.ORDERED:
                categories.append((at, share, np.arange(len(coding.codes), dtype=float)))
            elif span > _TINY:  # a range that was not learned has no place of its own
                low = low if np.isfinite(low) else 0
                numbers.append((at, low, low + span, share / span))
        return Outline.of(numbers, categories)

    @property
    def _ends_have_residues(self) -> bool:
        return bool(self.constants["low_residue"].any() or self.constants["high_residue"].any())

    def cell_codes(self, aligned: Aligned) -> list[dict[Any, int] | None] | None:
        return super().cell_codes(aligned) if self.factors is None else None

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        # The formula for rows outside the reference's range is right for those inside it too.
        cells = np.zeros(shape)
        return Slots(cells, {"values": cells, "outside": np.ones((len(cells), 1))}, None)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        parts = super().parts(items, rows, form)
        if self.factors is not None:
            parts = {name: part * self.factors for name, part in parts.items()}
        if cast(MixedPair, form.pair).may_leave_range:
            # A residue may carry a value just past the end that it seems to lie on.
            below = np.less_equal if form.pair.split else np.less
            values, low, high = parts["values"], self.constants["low"], self.constants["high"]
            outside = (below(values, low) | below(high, values)).any(axis=1, keepdims=True)
            parts["outside"] = np.asarray(outside, np.float64)
        return parts


def _range_constants(fixed: Floats, ends: Floats) -> Parts:
    """The constants that `MixedPair` reads. `fixed` has the ranges not learned, and else NaN."""
    low, high, low_residue, high_residue = ends
    learned = np.isnan(fixed)
    ranges = np.where(learned, np.nan_to_num((high - low) + (high_residue - low_residue)), fixed)
    # Where the reference has no spread, any difference is the whole range.
    steepest = np.finfo(np.float64).max
    scales = np.divide(1, ranges, out=learned * steepest, where=ranges > 2 / steepest)
    # Rounded up where needed, so that a whole range gives exactly 1.
    short = (ranges > 2 / steepest) & (scales * ranges < 1)
    scales[short] = np.nextafter(scales[short], np.inf)
    bounded = learned & ~np.isnan(low)
    return {
        "scales": scales,
        "ranges": ranges,
        "low": np.where(bounded, low, -np.inf),
        "high": np.where(bounded, high, np.inf),
        "low_residue": low_residue,
        "high_residue": high_residue,
    }


def _distance(pair: MixedPair) -> Expr:
    return where(pair.counted > 0, minimum(pair.total_gap / pair.counted, 1), 0)


def _similarity(pair: MixedPair) -> Expr:
    alike = pair.counted - minimum(pair.total_gap, pair.counted)
    return where(pair.counted > 0, alike / pair.counted, 1)


MEASURES = (
    RowMeasure(
        name="gower",
        family="records",
        formula="the mean over columns of abs(x - y) / range, or of 0 or 1 for categories",
        suits="tables that mix numbers, dates and categories",
        encoder=Mixed,
        distance=_distance,
        similarity=_similarity,
        term=lambda pair: pair.term(pair.gap),
        range=(0, 1),
        triangle=True,
    ),
)
