"""Rows of numbers: as they are, or rescaled once so that formulas stay short."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from howfar.encoding.aligned import Aligned, scalar_constants
from howfar.encoding.base import SKIPPING, WEIGHTED, Encoder, Form, Slots
from howfar.encoding.pair import NormalizedPair, Pair
from howfar.engine.scorers.folds import terms_by_column, terms_call
from howfar.engine.sides import DenseSide, Side
from howfar.items.base import Rows
from howfar.items.records import Records
from howfar.kernels.expr import Expr, Parts, cell, sqrt


def require_numbers(given: Aligned) -> None:
    way_out = "correct it, leave the column out, or use balanced, which takes mixed columns"
    for records in (*given.sides, given.everything[0]):
        records.require_numbers(given.name, way_out)


class Numbers(Encoder):
    """Numbers as they are."""

    def form(self, given: Aligned) -> Form:
        require_numbers(given)
        split = any(records.has_residues for records in given.sides)
        pair = Pair(given.dtype.name, given.weighted, given.gaps, split)
        return Form(pair, given.constants(given.dtype))

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells = np.zeros(shape, form.pair.dtype)
        return Slots(cells, {"values": cells}, None)


class UnweightedNumbers(Numbers):
    """For a maximum over the columns, where weights would mean nothing."""

    options = SKIPPING


@dataclass(frozen=True, kw_only=True)
class OrderedPair(Pair):
    """A pair under a norm of order p."""

    order: float | None
    """p, if it is whole and small or infinite, and so gets a kernel of its own."""


class NumbersWithOrder(Numbers):
    """Numbers, and the option p."""

    options: ClassVar[Mapping[str, Any]] = {"p": 2, **WEIGHTED}

    def form(self, given: Aligned) -> Form:
        plain, p = super().form(given), given.options["p"]
        own_kernel = p == math.inf or (p == int(p) and p <= 8)
        pair = OrderedPair(**vars(plain.pair), order=float(p) if own_kernel else None)
        return Form(pair, plain.constants | scalar_constants(given.dtype, p=p))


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


class Directions(Encoder):
    """Rows at unit length. Subclasses rescale them in other ways."""

    rescale = staticmethod(_unit_length)

    def form(self, given: Aligned) -> Form:
        require_numbers(given)
        pair = NormalizedPair(given.dtype.name, given.weighted, given.gaps, normalize=self.rescale)
        return Form(pair, given.constants())

    def encode(self, items: Records, form: Form) -> Side:
        side = cast(DenseSide, super().encode(items, form))
        if self.rescale is _unit_length and not (form.pair.weighted or form.pair.gaps):
            side.unscaled = partial(items.numbers, dtype=form.pair.dtype)
        return side

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        dtype = "float64" if form.pair.gaps else form.pair.dtype
        raw = {"raw": items.numbers(rows, dtype)}
        values = terms_by_column(
            _rescaled(form.pair, dtype), items.shape[1], raw, {}, form.constants
        )
        return {"values": values, **raw} if form.pair.gaps else {"values": values}

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        cells, values = np.zeros((2, *shape), form.pair.dtype)
        rescaled = _rescaled(form.pair, form.pair.dtype)
        rescale = terms_call(rescaled, {"raw": cells}, {}, form.constants, values)
        return Slots(cells, {"values": values}, rescale)


@cache
def _rescaled(pair: NormalizedPair, given: str) -> Expr:
    """The kernel widens the cells itself, which spares a copy."""
    raw = replace(pair.raw, gaps=False)
    return pair.normalize(cell("left", raw.part, given).astype(raw.dtype), raw).astype(pair.dtype)


class Profiles(Directions):
    """Rows less their mean, at unit length."""

    rescale = staticmethod(_centred)


class Shares(Directions):
    """Rows scaled to sum 1."""

    rescale = staticmethod(_shares)

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool(cells.min() >= 0)

    def form(self, given: Aligned) -> Form:
        form = super().form(given)
        problem = f"is {{value}}, but {given.name} compares counts or probabilities"
        for records in given.sides:
            if records.extent[0] < 0:
                records.refuse(lambda block: block < 0, f"{problem}; none may be negative")
        return form


class RootShares(Shares):
    """The square roots of the shares."""

    rescale = staticmethod(_root_shares)
