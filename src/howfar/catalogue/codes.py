"""Rows as nominal codes: only whether two values are equal matters. Code 0 is a missing cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.bits import Bits, PackedBits
from howfar.catalogue.encoders import WEIGHTED, Aligned, Encoder, Form, scalar_constants
from howfar.catalogue.pair import Pair
from howfar.core.arrays import Floats, Indices, Rows
from howfar.data.columns import EXACT_INTEGERS, vocabulary
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.engine.kernels.expr import Expr, Parts, cell


@dataclass(frozen=True)
class NominalPair(Pair):
    """Two rows of codes, and the weight of the columns in which they agree or differ."""

    def both_have(self) -> Expr:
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


def _is_binary(records: Records) -> bool:
    if records.is_boolean:
        return True
    whole = records.is_numeric and all(dtype.kind in "biu" for dtype in records.dtypes)
    return whole and records.extent[0] >= 0 and records.extent[1] <= 1


def _are_whole_numbers(items: Records, least: float, greatest: float) -> bool:
    if not items.is_numeric or items.extent[0] < least or items.extent[1] > greatest:
        return False
    may_have_fractions = any(dtype.kind == "f" for dtype in items.dtypes)
    return not (may_have_fractions and any(items.survey(lambda block: (block % 1 > 0).any())))


@dataclass(frozen=True, eq=False)
class Codes(Encoder):
    """A code for each value of each column. A query's unknown values get one that y never has."""

    options: ClassVar[Mapping[str, Any]] = {"packed": False, "reference": None, **WEIGHTED}
    vocabularies: list[dict[Any, int]]

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        if aligned.options["packed"]:
            return PackedBits()
        if all(map(_is_binary, aligned.sides)):
            return _BinaryCodes()
        if all(side.is_numeric for side in aligned.sides):
            least = min(side.extent[0] for side in aligned.sides)
            greatest = max(side.extent[1] for side in aligned.sides)
            few = -EXACT_INTEGERS < least <= greatest < min(EXACT_INTEGERS, least + 2**16 - 1)
            if few and all(_are_whole_numbers(side, least, greatest) for side in aligned.sides):
                return _WholeNumbers(least, greatest)
        return cls(_vocabularies(aligned))

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.min_scalar_type(max(map(len, self.vocabularies), default=0) + 1)

    def form(self, aligned: Aligned) -> Form:
        pair = NominalPair(self.dtype.name, aligned.weighted, aligned.gaps)
        return Form(pair, aligned.constants())

    def cell_codes(self, aligned: Aligned) -> list[dict[Any, int]]:
        return [{value: at + 1 for value, at in known.items()} for known in self.vocabularies]

    def recode(self, items: Records) -> Grid:
        codes = np.zeros(items.shape, self.dtype)
        for at, known in enumerate(self.vocabularies):
            codes[:, at] = items.column(at).codes_in(known, len(known)) + 1
        return Grid(title="", array=codes)


def _vocabularies(aligned: Aligned) -> list[dict[Any, int]]:
    return [vocabulary(aligned.columns_at(at)) for at in range(aligned.width)]


class _BinaryCodes(Bits):
    """Zeros and ones, which are compared 64 at a time."""

    def covers(self, aligned: Aligned) -> bool:
        return super().covers(aligned) and _is_binary(aligned.x)

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool((cells * cells == cells).all())


@dataclass(frozen=True, eq=False)
class _WholeNumbers(Encoder):
    """Numbers in a narrow range, as their own codes, so that they can be read block by block."""

    least: float
    greatest: float

    def covers(self, aligned: Aligned) -> bool:
        return super().covers(aligned) and _are_whole_numbers(aligned.x, self.least, self.greatest)

    def cell_codes(self, aligned: Aligned) -> list[None]:
        return [None] * aligned.width

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool((cells.round().clip(self.least, self.greatest) == cells).all())

    def form(self, aligned: Aligned) -> Form:
        dtype = np.min_scalar_type(int(self.greatest - self.least) + 1)
        return Form(NominalPair(dtype.name, aligned.weighted, aligned.gaps), aligned.constants())

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        codes = np.fmax(items.numbers(rows) - (self.least - 1), 0)
        return {"values": codes.astype(form.pair.dtype)}


@dataclass(frozen=True, eq=False)
class Rarities(Codes):
    """Codes, with how rare each one is in the reference."""

    # Nothing is scaled up for missing cells here, so no pair has too few columns by default.
    options: ClassVar[Mapping[str, Any]] = {"reference": None, **WEIGHTED, "min_shared": 0}
    rarity: Floats
    """The rarity of every column's codes, end to end."""
    starts: Indices
    rarest: float

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        size = max(1, len(aligned.learn_from("how common each value is")))
        codes = Codes(_vocabularies(aligned))
        reference = codes.recode(aligned.everything[0])
        starts = np.cumsum([0, *(len(known) + 2 for known in codes.vocabularies)])
        tally = np.zeros(starts[-1], np.int64)
        for rows in reference.blocks():
            tally += np.bincount((reference.array[rows] + starts[:-1]).ravel(), None, len(tally))
        # A value that the reference lacks counts as seen once.
        return cls(codes.vocabularies, np.log(size / tally.clip(1)), starts[:-1], math.log(size))

    def form(self, aligned: Aligned) -> Form:
        constants = aligned.constants(fewest_shared=0)
        constants |= scalar_constants(rarest=constants["total_weight"][0] * self.rarest)
        return Form(super().form(aligned).pair, constants, cells=3 * aligned.width)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        codes = items.numbers(rows, self.dtype)
        return {"values": codes, "rarity": self.rarity[codes + self.starts]}
