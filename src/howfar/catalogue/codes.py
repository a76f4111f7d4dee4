"""Rows as nominal codes: only whether two values are equal matters. Code 0 is a missing cell."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.bits import as_bits
from howfar.catalogue.pair import Pair
from howfar.catalogue.setting import (
    WEIGHTED,
    Encoding,
    Preparation,
    Setting,
    is_table,
    scalar_constants,
)
from howfar.data.columns import EXACT_INTEGERS, joint_codes
from howfar.data.items import Rows
from howfar.data.records import Grid, Records
from howfar.kernels.expr import Expr, Parts, cell


@dataclass(frozen=True)
class NominalPair(Pair):
    def _both_have(self) -> Expr:
        return (self.a != 0) & (self.b != 0)

    @property
    def agree(self) -> Expr:
        return self.count(self.a == self.b)

    @property
    def differ(self) -> Expr:
        return self.count(self.a != self.b) if self.weighted else self.shared_weight - self.agree

    @property
    def rarity(self) -> Expr:
        return cell("left", "rarity", np.float64)


def _recoded(setting: Setting) -> list[Grid]:
    """The reference, x and y as codes, in the narrowest type that holds them."""
    sides = (setting.reference or setting.y, setting.x, setting.y)
    distinct = list({id(records): records for records in sides}.values())
    arrays = [np.zeros(records.shape, np.uint8) for records in distinct]
    for position in range(setting.width):
        values, codes = joint_codes([records.column(position) for records in distinct])
        dtype = np.promote_types(arrays[0].dtype, np.min_scalar_type(len(values)))
        arrays = [array.astype(dtype, copy=False) for array in arrays]
        for array, own in zip(arrays, codes, strict=True):
            array[:, position] = own + 1
    grids = {id(r): Grid(title="", array=array) for r, array in zip(distinct, arrays, strict=True)}
    return [grids[id(records)] for records in sides]


def _small_whole_numbers(setting: Setting) -> Callable[[Records, Rows], NDArray[Any]] | None:
    """A way to code rows block by block, if their numbers can serve as codes."""
    if not all(side.is_numeric for side in setting.sides):
        return None
    least = min(side.extent[0] for side in setting.sides)
    greatest = max(side.extent[1] for side in setting.sides)
    if not -EXACT_INTEGERS < least <= greatest < min(EXACT_INTEGERS, least + 2**16 - 1):
        return None
    for side in setting.sides:
        may_have_fractions = any(dtype.kind == "f" for dtype in side.dtypes)
        if may_have_fractions and any(side.survey(lambda block: (block % 1 > 0).any())):
            return None
    dtype = np.min_scalar_type(int(greatest - least) + 1)
    return lambda side, rows: np.fmax(side.numbers(rows) - (least - 1), 0).astype(dtype)


def _is_binary(records: Records) -> bool:
    if records.dtypes == {np.dtype(bool)}:
        return True
    whole = records.is_numeric and all(dtype.kind in "biu" for dtype in records.dtypes)
    return whole and records.extent[0] >= 0 and records.extent[1] <= 1


def _as_codes(setting: Setting) -> Encoding:
    if all(map(_is_binary, setting.sides)):
        return as_bits(setting)
    x, y, code = setting.x, setting.y, _small_whole_numbers(setting)
    if code is None:
        _, x, y = _recoded(setting)
        dtype = x.array.dtype

        def code(records: Records, rows: Rows) -> NDArray[Any]:
            return records.numbers(rows, dtype)

    pair = NominalPair(code(x, slice(0)).dtype.name, setting.weights is not None, setting.gaps)
    return Encoding(pair, x, y, lambda *block: {"values": code(*block)}, setting.constants())


def _with_rarity(setting: Setting) -> Encoding:
    size = len(setting.learn_from("how common each value is"))
    reference, x, y = _recoded(setting)
    dtype = x.array.dtype
    most = np.maximum.reduce([side.array.max(axis=0, initial=0) for side in (reference, x, y)])
    starts = np.cumsum([0, *(most.astype(np.int64) + 1)])
    tally = np.zeros(starts[-1], np.int64)
    for rows in reference.blocks():
        tally += np.bincount((reference.array[rows] + starts[:-1]).ravel(), minlength=len(tally))
    # A value that the reference lacks counts as seen once.
    rarity = np.log(max(size, 1) / tally.clip(1))

    def encode(records: Records, rows: Rows) -> Parts:
        codes = records.numbers(rows, dtype)
        return {"values": codes, "rarity": rarity[codes + starts[:-1]]}

    constants = setting.constants(fewest_shared=0)
    constants |= scalar_constants(rarest=constants["total_weight"][0] * math.log(max(size, 1)))
    pair = NominalPair(dtype.name, setting.weights is not None, setting.gaps)
    return Encoding(pair, x, y, encode, constants, 3 * setting.width)


CODES = Preparation(_as_codes, {"reference": None, **WEIGHTED}, skips=is_table)
# Nothing is scaled up for missing cells here, so no pair has too few columns by default.
RARITIES = Preparation(_with_rarity, {**CODES.options, "min_shared": 0}, skips=is_table)
