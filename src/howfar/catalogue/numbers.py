"""Encoders for rows of numbers: as they are, rescaled, or against the reference's spread."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.encoders import (
    SKIPPING,
    WEIGHTED,
    Aligned,
    Encoder,
    Form,
    Slots,
    scalar_constants,
)
from howfar.catalogue.pair import Formula, NormalizedPair, Pair
from howfar.core.arrays import Floats, Rows
from howfar.core.messages import HowfarError, counted
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.engine.kernels.expr import Expr, Parts, cell, column_constant, sqrt
from howfar.engine.scorers.base import all_scores
from howfar.engine.scorers.folds import FoldScorer, terms_by_column, terms_call
from howfar.engine.sides import DenseSide, Side


def require_numbers(aligned: Aligned) -> None:
    way_out = "correct it, leave the column out, or use balanced, which takes mixed columns"
    for records in (*aligned.sides, aligned.everything[0]):
        records.require_numbers(aligned.name, way_out)


class Numbers(Encoder):
    """Numbers as they are."""

    def form(self, aligned: Aligned) -> Form:
        require_numbers(aligned)
        pair = Pair(aligned.dtype.name, aligned.weighted, aligned.gaps, aligned.has_residues)
        return Form(pair, aligned.constants(aligned.dtype))

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells = np.zeros(shape, form.pair.dtype)
        return Slots(cells, {"values": cells}, None)


class UnweightedNumbers(Numbers):
    """Numbers for a maximum over the columns, where weights would mean nothing."""

    options = SKIPPING


@dataclass(frozen=True, kw_only=True)
class OrderedPair(Pair):
    """A pair under a norm of order p."""

    order: float | None
    """p, if it is whole and small or infinite, and so gets a kernel of its own."""


class NumbersWithOrder(Numbers):
    """Numbers, and the option p."""

    options: ClassVar[Mapping[str, Any]] = {"p": 2, **WEIGHTED}

    def form(self, aligned: Aligned) -> Form:
        plain, p = super().form(aligned), aligned.options["p"]
        own_kernel = p == math.inf or (p == int(p) and p <= 8)
        pair = OrderedPair(**vars(plain.pair), order=float(p) if own_kernel else None)
        return Form(pair, plain.constants | scalar_constants(aligned.dtype, p=p))


def _unit_length(value: Expr, row: Pair) -> Expr:
    value = value / row.max(abs(value))
    unit = value * (1 / sqrt(row.total(value * value)))
    return unit * sqrt(row.weight) if row.weighted else unit


def _centred(value: Expr, row: Pair) -> Expr:
    shifted = value * 0.5 - row.max(value) * 0.5  # exactly 0 throughout a constant row
    shifted = shifted / row.max(abs(shifted))
    return _unit_length(shifted - row.total(shifted) / row.shared_weight, row)


def _shares(value: Expr, row: Pair) -> Expr:
    value = value / row.max(value)
    return (value * row.weight if row.weighted else value) / row.total(value)


def _root_shares(value: Expr, row: Pair) -> Expr:
    return sqrt(_shares(value, row))


class Directions(Numbers):
    """Rows at unit length. Subclasses rescale them in other ways."""

    rescale = staticmethod(_unit_length)

    def form(self, aligned: Aligned) -> Form:
        require_numbers(aligned)
        pair = NormalizedPair(
            aligned.dtype.name, aligned.weighted, aligned.gaps, normalize=self.rescale
        )
        return Form(pair, aligned.constants())

    def encode(self, items: Records, form: Form) -> Side:
        side = cast(DenseSide, super().encode(items, form))
        if self.rescale is _unit_length and not (form.pair.weighted or form.pair.gaps):
            side.unscaled = partial(items.numbers, dtype=form.pair.dtype)
        return side

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        dtype = "float64" if form.pair.gaps else form.pair.dtype
        raw = {"raw": items.numbers(rows, dtype)}
        rescaled = _rescaled(form.pair, dtype)
        values = terms_by_column(rescaled, items.shape[1], raw, {}, form.constants)
        return {"values": values, **raw} if form.pair.gaps else {"values": values}

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells, values = np.zeros((2, *shape), form.pair.dtype)
        rescaled = _rescaled(form.pair, form.pair.dtype)
        rescale = terms_call(rescaled, {"raw": cells}, {}, form.constants, values)
        return Slots(cells, {"values": values}, rescale)


@cache
def _rescaled(pair: NormalizedPair, dtype: str) -> Expr:
    """A raw cell's rescaled value. The kernel widens the cells itself, which spares a copy."""
    raw = replace(pair.raw, gaps=False)
    return pair.normalize(cell("left", raw.part, dtype).astype(raw.dtype), raw).astype(pair.dtype)


class Profiles(Directions):
    """Rows less their mean, at unit length."""

    rescale = staticmethod(_centred)


class Ranks(Profiles):
    """Each row's ranks, with ties averaged. A blank would change them, and is refused."""

    options: ClassVar[Mapping[str, Any]] = {"reference": None}
    slots = Encoder.slots

    def form(self, aligned: Aligned) -> Form:
        for records in aligned.sides if aligned.gaps else ():
            records.refuse(np.isnan, "is missing, and spearman ranks whole rows; fill it in")
        return super().form(aligned)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        from scipy.stats import rankdata

        values = items.numbers(rows)
        ranks = Grid(title=items.title, array=rankdata(values, axis=1) if len(values) else values)
        return super().parts(ranks, slice(None), form)


class Counts(Numbers):
    """Numbers of which none is negative."""

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool(cells.min() >= 0)

    def form(self, aligned: Aligned) -> Form:
        form = super().form(aligned)
        problem = f"is {{value}}, but {aligned.name} compares counts or probabilities"
        for records in aligned.sides:
            records.refuse_negatives(f"{problem}; none may be negative")
        return form


class Shares(Counts, Directions):
    """Rows scaled to sum 1."""

    rescale = staticmethod(_shares)


class RootShares(Shares):
    """The square roots of the shares."""

    rescale = staticmethod(_root_shares)


@dataclass(frozen=True)
class _ScaledPair(Pair):
    """A pair whose difference in each column is multiplied by that column's scale."""

    @property
    def difference(self) -> Expr:
        return super().difference * column_constant("scales", self.dtype)


def _deviations(aligned: Aligned, position: int, way_out: str) -> tuple[Floats, float]:
    """A reference column less its mean, and its standard deviation, at any offset and scale."""
    reference = aligned.learn_from("the spread of each column")
    column = reference.column(position)
    values, residues = column.numbers()[~column.missing], column.residues()[~column.missing]
    shifted = (values - values[:1]) + (residues - residues[:1])
    peak = np.abs(shifted).max(initial=0)
    if not peak:
        raise HowfarError(
            f"{aligned.name} divides by each column's spread, but column "
            f"{reference.column_name(position)!r} of {reference.title} has none; leave it out, or "
            f"{way_out}"
        )
    return shifted - shifted.mean(), float((shifted / peak).std(ddof=1) * peak)


def _learn_whitening(aligned: Aligned) -> Floats:
    """W, such that the distance is the length of W (x - y)."""
    way_out = "give the inverse covariance as VI="
    reference = aligned.learn_from("the spread of each column")
    problem = "is missing, and mahalanobis learns from whole rows; fill it in or drop the row"
    reference.refuse(np.isnan, problem)
    count = len(reference)
    singular = HowfarError(
        f"mahalanobis cannot invert the covariance of {counted(count, 'row')} by {aligned.width} "
        "columns, since some columns follow from the others; leave those out, add rows, or "
        f"{way_out}"
    )
    if count <= aligned.width:
        raise singular
    learned = [_deviations(aligned, position, way_out) for position in range(aligned.width)]
    standard = np.column_stack([deviations / spread for deviations, spread in learned])
    # The data's own singular values keep twice the digits that its covariance matrix would.
    _, lengths, axes = np.linalg.svd(np.linalg.qr(standard, mode="r"))
    if lengths[-1] < 1e-10 * lengths[0]:
        raise singular
    spreads = np.array([spread for _, spread in learned])
    return axes * (np.sqrt(count - 1) / lengths)[:, None] / spreads


def _given_whitening(inverse: Any, width: int) -> Floats:
    try:
        inverse = np.asarray_chkfinite(inverse, np.float64).reshape(width, width)
    except (TypeError, ValueError):
        raise HowfarError(f"VI must be a {width} by {width} matrix of finite numbers") from None
    sizes = np.sqrt(np.where(np.diag(inverse) > 0, np.diag(inverse), 1))
    values, axes = np.linalg.eigh((inverse + inverse.T) / 2 / sizes / sizes[:, None])
    if values[0] < -1e-10 * abs(values[-1]):
        raise HowfarError("VI must be positive semi-definite, as an inverse covariance is")
    return (axes * np.sqrt(values.clip(0))).T * sizes


def between_all(formula: Formula, left: Floats, right: Floats) -> Floats:
    """The score of every left row against every right row."""
    sides = DenseSide.of({"values": left}), DenseSide.of({"values": right})
    return all_scores(FoldScorer(formula(Pair("float64")), *sides, {}))


def _products(left: Floats, right: Floats) -> Floats:
    """left @ right.T on our own kernels: a BLAS rounds a row by where it lies in the block."""
    return between_all(lambda pair: pair.total(pair.a * pair.b), left, right)


def _leading_bits(rows: Floats) -> Floats:
    """Each row rounded to a grid so coarse that products of two such rows add up exactly."""
    bits = (52 - rows.shape[1].bit_length()) // 2
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True, initial=0))[1] - bits
    return np.ldexp(np.rint(np.ldexp(rows, -exponents)), exponents)


@dataclass(frozen=True, eq=False)
class Standardized(Numbers):
    """Numbers, with each column's standard deviation."""

    options: ClassVar[Mapping[str, Any]] = {"V": None, "reference": None, **WEIGHTED}
    spreads: Floats

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        require_numbers(aligned)
        spreads = np.sqrt(aligned.per_column("V"))
        if len(aligned.y):
            for position in np.flatnonzero(np.isnan(spreads)).tolist():
                spreads[position] = _deviations(aligned, position, "give the variances as V=")[1]
        return cls(spreads)

    def form(self, aligned: Aligned) -> Form:
        plain, scales = super().form(aligned), (1 / self.spreads).astype(aligned.dtype)
        return Form(_ScaledPair(**vars(plain.pair)), plain.constants | {"scales": scales})


@dataclass(frozen=True, eq=False)
class Whitened(Encoder):
    """Rows times W, in two floats each, so that close rows keep the digits of their difference."""

    options: ClassVar[Mapping[str, Any]] = {"VI": None, "reference": None}
    balanced: Floats
    """W, with each column divided by its scale, which is a power of two."""
    scales: Floats
    origin: Floats

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        require_numbers(aligned)
        if aligned.options["VI"] is not None:
            whitening = _given_whitening(aligned.options["VI"], aligned.width)
        else:
            whitening = _learn_whitening(aligned) if len(aligned.y) else np.eye(aligned.width)
        origin = (aligned.reference or aligned.y).numbers(slice(0, 1)).sum(axis=0)
        scales = np.ldexp(1.0, np.frexp(np.abs(whitening).max(axis=0, initial=0))[1])
        return cls(whitening / scales, scales, origin)

    @cached_property
    def _coarse(self) -> Floats:
        return _leading_bits(self.balanced)

    def form(self, aligned: Aligned) -> Form:
        require_numbers(aligned)
        return Form(Pair("float64", split=True), {}, cells=8 * aligned.width)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        values = items.numbers(rows)
        moved = values - self.origin
        back = moved - values
        lost = (values - (moved - back)) - (self.origin + back) + items.residues(rows)
        leading = _leading_bits(moved * self.scales)
        tail = (moved * self.scales - leading) + lost * self.scales
        residues = _products(tail, self.balanced) + _products(leading, self.balanced - self._coarse)
        return {"values": _products(leading, self._coarse), "residues": residues}

    def evidence(self, aligned: Aligned) -> Parts:
        whitening = self.balanced * self.scales
        difference = (aligned.x.numbers(slice(0, 1)) - aligned.y.numbers(slice(0, 1)))[0]
        shares = difference * (whitening.T @ (whitening @ difference))
        return aligned.first_pair() | {"share": shares}
