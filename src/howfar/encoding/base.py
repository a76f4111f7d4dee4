"""What every encoder of rows does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from howfar.encoding.aligned import Aligned
from howfar.encoding.pair import Pair, pack_bits
from howfar.engine.scorers.bounded import PartsFunction
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import DenseSide, Side
from howfar.items.base import Rows
from howfar.items.chunked import Chunked
from howfar.items.grid import Grid
from howfar.items.records import Records
from howfar.kernels.expr import Parts
from howfar.runtime.arrays import Floats

SKIPPING: Mapping[str, Any] = {"missing": None, "min_shared": 0.5, "reference": None}
WEIGHTED: Mapping[str, Any] = {"weights": None, **SKIPPING}


@dataclass(frozen=True)
class Form:
    """How two particular sides are laid out for a formula. Missing cells, for one, change it."""

    pair: Pair
    constants: Parts
    cells: int = 0
    """The room that a row takes while it is encoded, in float64s, if not one for each column."""
    geometry: Geometry | None = None
    """Set where it depends on the options, in place of the measure's own."""
    exact: PartsFunction | None = None
    """If set, the measure's formula is only a lower bound of this function."""


class Slots(NamedTuple):
    """Buffers in which a few rows are encoded again and again, without allocating."""

    cells: NDArray[Any]
    """The rows go here, with codes for their categories."""
    parts: Parts
    """What the formula reads."""
    refresh: Callable[[], object] | None
    """Brings the parts up to date with the cells. None if they are the same memory."""


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """What a measure has learned, as plain arrays and dicts. It turns rows into a side."""

    options: ClassVar[Mapping[str, Any]] = WEIGHTED
    """Those that a measure with this encoder takes, and their defaults."""

    @staticmethod
    def select(items: Records) -> Records:
        """The columns to compare, picked from each side before the sides are aligned."""
        return items

    @staticmethod
    def skips_gaps(items: Records) -> bool:
        """Whether missing cells in this collection are skipped by default."""
        return items.is_table

    @classmethod
    def fit(cls, given: Aligned) -> "Encoder":
        """Learn from the reference. The sides only add to the values that get a code."""
        return cls()

    def covers(self, given: Aligned) -> bool:
        """Whether new queries for the same y would leave the fit as it is."""
        return not given.is_sparse

    @property
    def has_learned(self) -> bool:
        """Whether the encoding of an item depends on the others."""
        return bool(fields(self))

    @abstractmethod
    def form(self, given: Aligned) -> Form:
        """Raises if the sides hold what the measure cannot compare."""

    def recode(self, items: Records) -> Records:
        """Whatever must be done to whole columns, before `parts` takes a block at a time."""
        return items

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        """The arrays that the formula reads, for some rows of the recoded items."""
        parts = {"values": items.numbers(rows, form.pair.dtype)}
        if form.pair.split:
            parts["residues"] = items.residues(rows)
        return parts

    def encode(self, items: Records, form: Form) -> Side:
        recoded, raw_bytes = self.recode(items), 8 * (form.cells or items.shape[1])
        side = DenseSide(len(items), partial(self._block, form, items, recoded), raw_bytes)
        if isinstance(recoded, Chunked):
            side.remote = recoded, partial(self._chunk, form, raw_bytes)
        return side

    def cell_codes(self, given: Aligned) -> Sequence[Mapping[Any, int] | None] | None:
        """For each column, the code of each value, or None for numbers, which stay as they are.

        The result is None if a new pair of rows takes more than that to encode.
        """
        return None if self.has_learned and given.reference is None else [None] * given.width

    def admits(self, cells: NDArray[Any]) -> bool:
        """Whether these finite cells can be encoded with no new fit, and with no error."""
        return True

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        rows = Grid(title="", array=np.zeros(shape, dtype))
        parts = {
            name: np.array(part, order="C")
            for name, part in self.parts(rows, slice(None), form).items()
        }

        def refresh() -> None:
            for name, part in self.parts(rows, slice(None), form).items():
                parts[name][:] = part

        return Slots(rows.array, parts, refresh)

    def shares(self, given: Aligned) -> Floats | None:
        """Each column's part in the first pair's distance, for measures with no term by column."""
        return None

    def evidence(self, given: Aligned) -> Parts | None:
        """The table that explains the first pair, where its rows are not just the columns."""
        return None

    def _block(self, form: Form, items: Records, recoded: Records, rows: Rows) -> Parts:
        parts = self.parts(recoded, rows, form)
        if form.pair.gaps:
            parts["known"] = pack_bits(items.known(rows))
        return parts

    def _chunk(self, form: Form, raw_bytes: int, chunk: Records) -> Side:
        side = DenseSide(len(chunk), partial(self._block, form, chunk, chunk), raw_bytes)
        return side.block(slice(0, len(chunk)))
