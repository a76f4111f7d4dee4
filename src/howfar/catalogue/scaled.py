"""Preparations that measure differences against the reference's spread."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howfar.arrays import Floats
from howfar.catalogue.numeric import as_given, require_numbers
from howfar.catalogue.pair import Pair
from howfar.catalogue.setting import WEIGHTED, Encoding, Preparation, Setting
from howfar.data.items import Rows
from howfar.data.records import Records
from howfar.engine.reducers import all_scores
from howfar.engine.scorers.folds import Encoded, FoldScorer
from howfar.errors import HowfarError, counted
from howfar.kernels.expr import Expr, Parts, column_constant


@dataclass(frozen=True)
class _ScaledPair(Pair):
    @property
    def difference(self) -> Expr:
        return super().difference * column_constant("scales", self.dtype)


def _deviations(setting: Setting, position: int, way_out: str) -> tuple[Floats, float]:
    """A reference column less its mean, and its standard deviation, at any offset and scale."""
    reference = setting.learn_from("the spread of each column")
    column = reference.column(position)
    values, residues = column.numbers()[~column.missing], column.residues()[~column.missing]
    shifted = (values - values[:1]) + (residues - residues[:1])
    peak = np.abs(shifted).max(initial=0)
    if not peak:
        raise HowfarError(
            f"{setting.name} divides by each column's spread, but column "
            f"{reference.column_name(position)!r} of {reference.title} has none; "
            f"leave it out, or {way_out}"
        )
    return shifted - shifted.mean(), float((shifted / peak).std(ddof=1) * peak)


def _standardized(setting: Setting) -> Encoding:
    encoding = as_given(setting, _ScaledPair)
    spreads = np.sqrt(setting.per_column("V"))
    for position in np.flatnonzero(np.isnan(spreads)).tolist() if len(setting.y) else ():
        spreads[position] = _deviations(setting, position, "give the variances as V=")[1]
    scales = (1 / spreads).astype(setting.dtype)
    return replace(encoding, constants=encoding.constants | {"scales": scales})


def _learn_whitening(setting: Setting) -> Floats:
    """W, such that the distance is the length of W (x - y)."""
    way_out = "give the inverse covariance as VI="
    learned = [_deviations(setting, position, way_out) for position in range(setting.width)]
    standard = np.column_stack([deviations / spread for deviations, spread in learned])
    # The data's own singular values keep twice the digits that its covariance matrix would.
    _, lengths, axes = np.linalg.svd(np.linalg.qr(standard, mode="r"))
    if len(standard) <= setting.width or lengths[-1] < 1e-10 * lengths[0]:
        raise HowfarError(
            f"mahalanobis cannot invert the covariance of {counted(len(standard), 'row')} by "
            f"{setting.width} columns, since some columns follow from the others; "
            f"leave those out, add rows, or {way_out}"
        )
    spreads = np.array([spread for _, spread in learned])
    return np.asarray(axes * (np.sqrt(len(standard) - 1) / lengths)[:, None] / spreads)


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
    sides = Encoded.of({"values": left}), Encoded.of({"values": right})
    pair = Pair("float64")
    return all_scores(FoldScorer(pair.total(pair.a * pair.b), *sides, {}))


def _leading_bits(rows: Floats) -> Floats:
    """Each row rounded to a grid so coarse that products of two such rows add up exactly."""
    bits = (52 - rows.shape[1].bit_length()) // 2
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True, initial=0))[1] - bits
    return np.asarray(np.ldexp(np.rint(np.ldexp(rows, -exponents)), exponents))


def _whitened(setting: Setting) -> Encoding:
    """Rows times W, in two floats each, so that close rows keep the digits of their difference."""
    require_numbers(setting)
    if setting.options["VI"] is not None:
        whitening = _given_whitening(setting.options["VI"], setting.width)
    else:
        whitening = _learn_whitening(setting) if len(setting.y) else np.eye(setting.width)
    anchor = setting.reference or setting.y
    origin = anchor.numbers(slice(0, 1)).sum(axis=0)
    scales = np.ldexp(1.0, np.frexp(np.abs(whitening).max(axis=0, initial=0))[1])
    balanced = whitening / scales
    coarse = _leading_bits(balanced)

    def encode(records: Records, rows: Rows) -> Parts:
        values = records.numbers(rows)
        moved = values - origin
        back = moved - values
        lost = (values - (moved - back)) - (origin + back) + records.residues(rows)
        leading = _leading_bits(moved * scales)
        rest = (moved * scales - leading) + lost * scales
        residues = _products(rest, balanced) + _products(leading, balanced - coarse)
        return {"values": _products(leading, coarse), "residues": residues}

    def shares() -> Floats:
        difference = (setting.x.numbers(slice(0, 1)) - setting.y.numbers(slice(0, 1)))[0]
        return np.asarray(difference * (whitening.T @ (whitening @ difference)))

    pair, cells = Pair("float64", split=True), 8 * setting.width
    return Encoding(pair, setting.x, setting.y, encode, {}, cells, shares=shares)


STANDARDIZED = Preparation(_standardized, {"V": None, "reference": None, **WEIGHTED})
WHITENED = Preparation(_whitened, {"VI": None, "reference": None})
