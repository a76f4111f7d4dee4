"""Rows as present and absent features, and the four counts between two of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from howfar.arrays import Flags
from howfar.catalogue.pair import Pair, count_bits, pack_bits
from howfar.catalogue.setting import (
    WEIGHTED,
    Encoding,
    Preparation,
    Setting,
    is_table,
    scalar_constants,
)
from howfar.data.features import MISSING, features
from howfar.data.items import Rows
from howfar.data.records import Grid, Records
from howfar.errors import HowfarError
from howfar.kernels.expr import Expr, Parts, cell, column_constant, item, parameter


@dataclass(frozen=True, kw_only=True)
class BinaryPair(Pair):
    """Packed 64 to a word, or with weights, as floats."""

    unlearned: bool
    """Whether some features stand for values that the reference lacks. They are no part of M00,
    or else one query would change the answer to another."""

    def _tally(self, combine: Callable[[Expr, Expr], Expr]) -> Expr:
        if self.weighted:
            return self.count(combine(self.a > 0, self.b > 0))
        words = combine(self.a, self.b)
        if self.gaps:
            words = words & cell("left", "valid", self.dtype) & cell("right", "valid", self.dtype)
        return count_bits(words, self.part)

    @property
    def _plain(self) -> bool:
        """Whether one count and the sizes of the rows give all four."""
        return not (self.weighted or self.gaps)

    @property
    def both(self) -> Expr:
        return self._tally(lambda a, b: a & b)

    @property
    def only_left(self) -> Expr:
        size = item("left", "size", np.float64)
        return size - self.both if self._plain else self._tally(lambda a, b: a & ~b)

    @property
    def only_right(self) -> Expr:
        size = item("right", "size", np.float64)
        return size - self.both if self._plain else self._tally(lambda a, b: ~a & b)

    @property
    def neither(self) -> Expr:
        if self._plain and not self.unlearned:
            return parameter("features", np.float64) - self.both - self.differ
        learned = column_constant("learned", self.dtype)
        return self._tally(lambda a, b: ~(a | b) & (learned > 0 if self.weighted else learned))

    @property
    def differ(self) -> Expr:
        return self.only_left + self.only_right

    @property
    def agree(self) -> Expr:
        return self.both + self.neither

    def counts(self) -> dict[str, Expr]:
        return {
            "M00": self.neither,
            "M01": self.only_right,
            "M10": self.only_left,
            "M11": self.both,
        }


def as_bits(setting: Setting) -> Encoding:
    present = setting.options.get("present")
    for name in present if isinstance(present, Mapping) else ():
        setting.layout.position(name, "present=")
    sides = (setting.reference or setting.y, setting.x, setting.y)
    if all(records.is_numeric for records in sides) and present is None:
        learned = np.arange(setting.width) < learned_width(setting)
        return _encoding(setting, setting.x, setting.y, np.arange(setting.width), learned, _flags)
    return _from_columns(setting, sides)


def learned_width(setting: Setting) -> int:
    """Sets have the reference's members first, and after them those that only queries have."""
    matrix = getattr(setting.reference, "matrix", None)
    if matrix is None or not getattr(setting.reference, "open_ended", False):
        return setting.width
    return int(matrix.indices.max(initial=-1)) + 1


def _flags(records: Records, rows: Rows) -> Flags:
    return records.nonzero(rows)


def _from_columns(setting: Setting, sides: tuple[Records, ...]) -> Encoding:
    present, has_reference = setting.options.get("present"), setting.reference is not None
    found = [
        features(setting.x.column_name(at), [s.column(at) for s in sides], present, has_reference)
        for at in range(setting.width)
    ]
    if present is not None and not isinstance(present, Mapping):
        names = {str(name).partition("=")[2] for column in found for name in column.names}
        for value in present if isinstance(present, list | tuple | set) else [present]:
            if has_reference and str(value) not in names:
                raise HowfarError(f"present= gives {value!r}, which no text column holds")
    sizes = [len(column.names) for column in found]
    starts = np.cumsum([0, *sizes])
    learned = np.concatenate([np.arange(len(column.names)) < column.learned for column in found])
    x, y = (
        Grid(title="", array=np.column_stack([column.cells[side] for column in found]))
        for side in (1, 2)
    )

    def flags(records: Records, rows: Rows) -> Flags:
        cells = records.numbers(rows, np.int64)
        block = np.zeros((len(cells), starts[-1]), bool)
        row, column = np.nonzero(cells >= 0)
        block[row, starts[column] + cells[row, column]] = True
        return block

    def known(records: Records, rows: Rows) -> Flags:
        return np.asarray(records.numbers(rows, np.int64) != MISSING)

    sources = np.arange(setting.width).repeat(sizes)
    return _encoding(setting, x, y, sources, learned, flags, known)


def _encoding(
    setting: Setting,
    x: Records,
    y: Records,
    sources: NDArray[np.int64],
    learned: Flags,
    flags: Callable[[Records, Rows], Flags],
    known: Callable[[Records, Rows], Flags] = lambda records, rows: records.known(rows),
) -> Encoding:
    """`sources` gives the column that each feature comes from."""
    weighted, gaps = setting.weights is not None, setting.gaps
    constants = setting.constants() | scalar_constants(features=len(sources))
    constants["learned"] = learned.astype(np.float64) if weighted else pack_bits(learned[None])[0]
    if setting.weights is not None:
        constants["weights"] = setting.weights[sources]

    def encode(records: Records, rows: Rows) -> Parts:
        present = flags(records, rows)
        valid = known(records, rows)[:, sources] if gaps else None
        if weighted:
            values = present.astype(np.float64)
            return {"values": values if valid is None else np.where(valid, values, np.nan)}
        words = pack_bits(present)
        if valid is not None:
            return {"values": words, "valid": pack_bits(valid)}
        sizes = np.bitwise_count(words).sum(axis=1, dtype=np.float64, keepdims=True)
        return {"values": words, "size": sizes}

    dtype = "float64" if weighted else "uint64"
    pair = BinaryPair(dtype, weighted, setting.gaps, unlearned=not learned.all())
    from_flags = not weighted and x.dtypes | y.dtypes == {np.dtype(bool)}
    return Encoding(
        pair, x, y, encode, constants, 1 + len(sources) // (8 if from_flags else 1), "bits"
    )


BITS = Preparation(as_bits, {"present": None, "reference": None, **WEIGHTED}, skips=is_table)
