"""Rows whose differences are measured against the reference's spread."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from howfar.encoding.aligned import Aligned
from howfar.encoding.base import WEIGHTED, Encoder, Form
from howfar.encoding.numbers import Numbers, require_numbers
from howfar.encoding.pair import Pair
from howfar.engine.scorers.base import all_scores
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide
from howfar.errors import HowfarError, counted
from howfar.items.base import Rows
from howfar.items.records import Records
from howfar.kernels.expr import Expr, Parts, column_constant
from howfar.runtime.arrays import Floats


@dataclass(frozen=True)
class _ScaledPair(Pair):
    """A pair whose difference in each column is multiplied by that column's scale."""

    @property
    def difference(self) -> Expr:
        return super().difference * column_constant("scales", self.dtype)


def _deviations(given: Aligned, position: int, way_out: str) -> tuple[Floats, float]:
    """A reference column less its mean, and its standard deviation, at any offset and scale."""
    reference = given.learn_from("the spread of each column")
    column = reference.column(position)
    values, residues = column.numbers()[~column.missing], column.residues()[~column.missing]
    shifted = (values - values[:1]) + (residues - residues[:1])
    peak = np.abs(shifted).max(initial=0)
    if not peak:
        raise HowfarError(
            f"{given.name} divides by each column's spread, but column "
            f"{reference.column_name(position)!r} of {reference.title} has none; leave it out, or "
            f"{way_out}"
        )
    return shifted - shifted.mean(), float((shifted / peak).std(ddof=1) * peak)


def _learn_whitening(given: Aligned) -> Floats:
    """W, such that the distance is the length of W (x - y)."""
    way_out, count = (
        "give the inverse covariance as VI=",
        len(given.learn_from("the spread of each column")),
    )
    singular = HowfarError(
        f"mahalanobis cannot invert the covariance of {counted(count, 'row')} by {given.width} "
        "columns, since some columns follow from the others; leave those out, add rows, or "
        f"{way_out}"
    )
    if count <= given.width:
        raise singular
    learned = [_deviations(given, position, way_out) for position in range(given.width)]
    standard = np.column_stack([deviations / spread for deviations, spread in learned])
    # The data's own singular values keep twice the digits that its covariance matrix would.
    _, lengths, axes = np.linalg.svd(np.linalg.qr(standard, mode="r"))
    if lengths[-1] < 1e-10 * lengths[0]:
        raise singular
    spreads = np.array([spread for _, spread in learned])
    return np.asarray(axes * (np.sqrt(count - 1) / lengths)[:, None] / spreads)


def _given_whitening(inverse: Any, width: int) -> Floats:
    try:
        inverse = np.asarray_chkfinite(inverse, np.float64).reshape(width, width)
    except (TypeError, ValueError):
        raise HowfarError(f"VI must be a {width} by {width} matrix of finite numbers") from None
    sizes = np.sqrt(np.where(np.diag(inverse) > 0, np.diag(inverse), 1))
    values, axes = np.linalg.eigh((inverse + inverse.T) / 2 / sizes / sizes[:, None])
    if values[0] < -1e-10 * abs(values[-1]):
        raise HowfarError("VI must be positive semi-definite, as an inverse covariance is")
    return np.asarray((axes * np.sqrt(values.clip(0))).T * sizes)


def _products(left: Floats, right: Floats) -> Floats:
    """left @ right.T on our own kernels: a BLAS rounds a row by where it lies in the block."""
    sides = DenseSide.of({"values": left}), DenseSide.of({"values": right})
    pair = Pair("float64")
    return all_scores(FoldScorer(pair.total(pair.a * pair.b), *sides, {}))


def _leading_bits(rows: Floats) -> Floats:
    """Each row rounded to a grid so coarse that products of two such rows add up exactly."""
    bits = (52 - rows.shape[1].bit_length()) // 2
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True, initial=0))[1] - bits
    return np.asarray(np.ldexp(np.rint(np.ldexp(rows, -exponents)), exponents))


@dataclass(frozen=True, eq=False)
class Standardized(Numbers):
    """Numbers, with each column's standard deviation."""

    options: ClassVar[Mapping[str, Any]] = {"V": None, "reference": None, **WEIGHTED}
    spreads: Floats

    @classmethod
    def fit(cls, given: Aligned) -> Encoder:
        require_numbers(given)
        spreads = np.sqrt(given.per_column("V"))
        if len(given.y):
            for position in np.flatnonzero(np.isnan(spreads)).tolist():
                spreads[position] = _deviations(given, position, "give the variances as V=")[1]
        return cls(spreads)

    def form(self, given: Aligned) -> Form:
        plain, scales = super().form(given), (1 / self.spreads).astype(given.dtype)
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
    def fit(cls, given: Aligned) -> Encoder:
        require_numbers(given)
        if given.options["VI"] is not None:
            whitening = _given_whitening(given.options["VI"], given.width)
        else:
            whitening = _learn_whitening(given) if len(given.y) else np.eye(given.width)
        origin = (given.reference or given.y).numbers(slice(0, 1)).sum(axis=0)
        scales = np.ldexp(1.0, np.frexp(np.abs(whitening).max(axis=0, initial=0))[1])
        return cls(whitening / scales, scales, origin)

    @cached_property
    def _coarse(self) -> Floats:
        return _leading_bits(self.balanced)

    def form(self, given: Aligned) -> Form:
        require_numbers(given)
        return Form(Pair("float64", split=True), {}, cells=8 * given.width)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        values = items.numbers(rows)
        moved = values - self.origin
        back = moved - values
        lost = (values - (moved - back)) - (self.origin + back) + items.residues(rows)
        leading = _leading_bits(moved * self.scales)
        rest = (moved * self.scales - leading) + lost * self.scales
        residues = _products(rest, self.balanced) + _products(leading, self.balanced - self._coarse)
        return {"values": _products(leading, self._coarse), "residues": residues}

    def shares(self, given: Aligned) -> Floats:
        whitening = self.balanced * self.scales
        difference = (given.x.numbers(slice(0, 1)) - given.y.numbers(slice(0, 1)))[0]
        return difference * (whitening.T @ (whitening @ difference))
