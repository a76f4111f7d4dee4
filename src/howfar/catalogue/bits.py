"""Rows as present and absent features, and the four counts between two of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.encoders import WEIGHTED, Aligned, Encoder, Form, scalar_constants
from howfar.catalogue.pair import Pair, as_words, count_bits, pack_bits
from howfar.core.arrays import Flags, Indices, Rows
from howfar.core.messages import HowfarError, Option
from howfar.data.columns import ABSENT, MISSING, Features
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import Expr, Parts, cell, column_constant, item, parameter

_MOST_BITS = 256


@dataclass(frozen=True, kw_only=True)
class BinaryPair(Pair):
    """Two rows of features: packed 64 to a word, or with weights, as floats."""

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
    def _from_sizes(self) -> bool:
        """Whether one count and the sizes of the rows give all four."""
        return not (self.weighted or self.gaps)

    @property
    def both(self) -> Expr:
        return self._tally(lambda a, b: a & b)

    @property
    def only_left(self) -> Expr:
        size = item("left", "size", np.float64)
        return size - self.both if self._from_sizes else self._tally(lambda a, b: a & ~b)

    @property
    def only_right(self) -> Expr:
        size = item("right", "size", np.float64)
        return size - self.both if self._from_sizes else self._tally(lambda a, b: ~a & b)

    @property
    def neither(self) -> Expr:
        if self._from_sizes and not self.unlearned:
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


@dataclass(frozen=True, kw_only=True)
class _CodedPair(BinaryPair):
    """A pair in which a column with very many features holds the number of the row's one."""

    @property
    def _bits(self) -> BinaryPair:
        return BinaryPair(**vars(self))

    @property
    def _codes(self) -> tuple[Expr, Expr]:
        """The codes of the two rows. NaN stands for a missing cell."""
        return cell("left", "codes", np.float64), cell("right", "codes", np.float64)

    @property
    def _unequal(self) -> Expr:
        a, b = self._codes
        return expr.total(expr.constant(1, np.float64), "codes", (a < b) | (b < a))

    @property
    def both(self) -> Expr:
        a, b = self._codes
        return self._bits.both + expr.total(expr.constant(1, np.float64), "codes", a == b)

    @property
    def only_left(self) -> Expr:
        return self._bits.only_left + self._unequal

    @property
    def only_right(self) -> Expr:
        return self._bits.only_right + self._unequal

    @property
    def neither(self) -> Expr:
        (a, b), learned = self._codes, column_constant("learned_codes", np.float64)
        unused = learned - (a < learned) - ((b < learned) & (a != b))
        return self._bits.neither + expr.total(unused, "codes", a == a, b == b)


def learned_width(aligned: Aligned) -> int:
    """How many columns the reference has. In sets, members that only queries have come after."""
    if aligned.reference is None or not aligned.reference.open_ended:
        return aligned.width
    return int(cast(Any, aligned.reference).matrix.indices.max(initial=-1)) + 1


class Bits(Encoder):
    """Features from columns of numbers. Each is present where it is not 0."""

    options: ClassVar[Mapping[str, Any]] = {
        "present": None,
        "packed": False,
        "reference": None,
        **WEIGHTED,
    }

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        if aligned.options.get("packed"):
            return PackedBits()
        are_numbers = all(side.is_numeric for side in aligned.everything)
        if are_numbers and aligned.options["present"] is None:
            return cls()
        return FeatureBits.fit(aligned)

    def covers(self, aligned: Aligned) -> bool:
        return super().covers(aligned) and aligned.x.is_numeric

    def _sources(self, width: int) -> Indices:
        """The column that each feature comes from."""
        return np.arange(width)

    def learned(self, aligned: Aligned) -> Flags:
        return np.arange(aligned.width) < learned_width(aligned)

    def _present(self, items: Records, rows: Rows) -> Flags:
        return items.nonzero(rows)

    def form(self, aligned: Aligned) -> Form:
        sources, learned = self._sources(aligned.width), self.learned(aligned)
        constants = aligned.constants() | scalar_constants(features=len(sources))
        if aligned.weights is None:
            constants["learned"] = pack_bits(learned[None])[0]
        else:
            constants["learned"] = learned.astype(np.float64)
            constants["weights"] = aligned.weights[sources]
        dtype = "float64" if aligned.weighted else "uint64"
        pair = BinaryPair(dtype, aligned.weighted, aligned.gaps, unlearned=not learned.all())
        from_flags = not aligned.weighted and all(side.is_boolean for side in aligned.sides)
        return Form(pair, constants, cells=1 + len(sources) // (8 if from_flags else 1))

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        present, valid = self._present(items, rows), None
        if form.pair.gaps:
            valid = items.known(rows)[:, self._sources(items.shape[1])]
        if form.pair.weighted:
            values = present.astype(np.float64)
            return {"values": values if valid is None else np.where(valid, values, np.nan)}
        words = pack_bits(present)
        if valid is not None:
            return {"values": words, "valid": pack_bits(valid)}
        return _with_sizes(words)


class PackedBits(Bits):
    """Features at eight to a byte, as `numpy.packbits` writes them. They are never unpacked."""

    def admits(self, cells: NDArray[Any]) -> bool:
        return bool((cells.round().clip(0, 255) == cells).all())

    def form(self, aligned: Aligned) -> Form:
        if aligned.weighted or aligned.gaps or aligned.options.get("present") is not None:
            raise HowfarError(
                f"{Option('packed', True)} takes no {Option('weights')}, no {Option('present')} "
                "and no missing cells"
            )
        for side in aligned.sides:
            side.require_numbers("packed=True", "give bytes, as numpy.packbits makes them")
            if np.dtype(bool) in side.dtypes:
                raise HowfarError(
                    f"{side.title} holds booleans, not bytes; leave out {Option('packed', True)}"
                )
            if side.dtypes != {np.dtype(np.uint8)}:
                problem = "is {value}, and packed=True takes bytes, from 0 to 255"
                side.refuse(lambda block: ~np.isin(block, range(256)), problem)
        bits = 8 * aligned.width
        constants = aligned.constants() | scalar_constants(features=bits, total_weight=bits)
        return Form(BinaryPair("uint64", unlearned=False), constants, cells=1 + aligned.width // 4)

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        return _with_sizes(as_words(items.numbers(rows, np.uint8)))


def _with_sizes(words: NDArray[np.uint64]) -> Parts:
    sizes = np.bitwise_count(words).sum(axis=1, dtype=np.float64, keepdims=True)
    return {"values": words, "size": sizes}


@dataclass(frozen=True, eq=False)
class FeatureBits(Bits):
    """A table whose text columns each give one feature or several."""

    columns: list[Features]
    coded: list[int]
    """The columns with too many features for a bit each."""

    @classmethod
    def fit(cls, aligned: Aligned) -> Encoder:
        present, has_reference = aligned.options["present"], aligned.reference is not None
        if isinstance(present, Mapping):
            for name in present:
                aligned.layout.position(name, Option("present"))
        columns = [aligned.features_at(at) for at in range(aligned.width)]
        if has_reference and present is not None and not isinstance(present, Mapping):
            names = {str(name).partition("=")[2] for column in columns for name in column.names}
            for value in present if isinstance(present, list | tuple | set) else [present]:
                if str(value) not in names:
                    raise HowfarError(
                        f"{Option('present')} gives {value!r}, which no text column holds"
                    )
        coded = [at for at, column in enumerate(columns) if column.learned > _MOST_BITS]
        return cls(columns, [] if aligned.weighted else coded)

    def covers(self, aligned: Aligned) -> bool:
        known = (column.cover(aligned.x.column(at)) for at, column in enumerate(self.columns))
        return not aligned.is_sparse and all(known)

    def cell_codes(self, aligned: Aligned) -> list[dict[Any, int]] | None:
        if aligned.reference is None:
            return None
        return [column.of_value or {0: ABSENT, 1: 0} for column in self.columns]

    @cached_property
    def _starts(self) -> Indices:
        sizes = (
            0 if at in self.coded else len(column.names) for at, column in enumerate(self.columns)
        )
        return np.cumsum([0, *sizes])

    def _sources(self, width: int) -> Indices:
        return np.arange(width).repeat(np.diff(self._starts))

    def learned(self, aligned: Aligned) -> Flags:
        sizes = zip(np.diff(self._starts), self.columns, strict=True)
        return np.concatenate([np.arange(size) < column.learned for size, column in sizes])

    def form(self, aligned: Aligned) -> Form:
        form = super().form(aligned)
        if not self.coded:
            return form
        learned = np.array([self.columns[at].learned for at in self.coded], np.float64)
        return replace(
            form,
            pair=_CodedPair(**vars(form.pair)),
            constants=form.constants | {"learned_codes": learned},
            cells=form.cells + aligned.width,
        )

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        parts = super().parts(items, rows, form)
        if self.coded:
            parts["codes"] = items.numbers(rows)[:, self.coded]
        return parts

    def recode(self, items: Records) -> Records:
        columns = [column.cells(items.column(at)) for at, column in enumerate(self.columns)]
        cells = np.column_stack(columns)
        return Grid(title="", array=np.where(cells == MISSING, np.nan, cells))

    def _present(self, items: Records, rows: Rows) -> Flags:
        cells = items.numbers(rows)
        block = np.zeros((len(cells), self._starts[-1]), bool)
        row, column = np.nonzero((cells >= 0) & (np.diff(self._starts) > 0))
        block[row, self._starts[column] + cells[row, column].astype(np.int64)] = True
        return block
