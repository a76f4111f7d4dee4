"""Columns of text, read many at a time.

A step costs Polars as much for ten cells as for a thousand, so the columns of a wide table are laid
end to end. What is not a plain number is then read once for each distinct spelling.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.files import spelling, times
from howfar.files.sheet import end_to_end
from howfar.items.columns import Column
from howfar.runtime.arrays import Flags, Indices
from howfar.runtime.cache import Cache


def _flags(condition: pl.Series) -> Flags:
    return condition.fill_null(False).to_numpy()


@dataclass(frozen=True)
class Parsed:
    """Texts under one reading, such as numbers with a decimal comma."""

    values: NDArray[Any]
    fits: Flags
    whole: "Parsed | None" = None
    """The same as integers, which keep all their digits."""

    @classmethod
    def of(cls, parsed: pl.Series) -> "Parsed":
        fits = parsed.is_not_null().to_numpy()
        return cls((parsed.fill_null(0) if parsed.dtype.is_numeric() else parsed).to_numpy(), fits)

    @classmethod
    def of_numbers(cls, digits: pl.Series, may_be_whole: bool = True) -> "Parsed":
        floats = cls.of(digits.cast(pl.Float64, strict=False))
        whole = cls.of(digits.cast(pl.Int64, strict=False)) if may_be_whole else None
        return cls(floats.values, floats.fits, whole)

    def column(self, name: Hashable, rows: slice | Indices) -> Column:
        fits = self.fits[rows]
        is_whole = self.whole is not None and np.array_equal(self.whole.fits[rows], fits)
        values = (self.whole if is_whole and self.whole else self).values[rows]
        return Column.from_array(name, values, ~fits)


def plain_numbers(
    names: Sequence[Hashable], columns: Sequence[pl.Series]
) -> dict[Hashable, Column]:
    """Those of the columns that hold only blanks and numbers as programs write them."""
    count, size = len(columns), len(columns[0])

    def by_column(flags: Flags) -> Flags:
        return flags.reshape(count, -1)

    cells, telling = end_to_end(columns), np.arange(min(size, spelling.TELLING_ROWS))
    heads = cells.gather((np.arange(count)[:, None] * size + telling).ravel())
    head_numbers = heads.cast(pl.Float64, strict=False)
    is_plain = by_column(_flags(head_numbers.is_not_null() | (heads == ""))).all(axis=1)
    if not is_plain.any():
        return {}
    has_point = by_column(_flags(heads.str.contains(spelling.SURELY_DECIMAL))).any(axis=1)
    numbers = Parsed.of_numbers(cells, may_be_whole=not has_point.all())
    has_leading_zero = spelling.has_leading_zero(cells)
    is_plain &= by_column((numbers.fits | _flags(cells == "")) & ~_flags(has_leading_zero)).all(1)
    if not has_point.all():  # 1.234 may be over a thousand
        is_plain &= has_point | ~by_column(_flags(cells.str.contains(".", literal=True))).any(1)
    return {
        names[at]: numbers.column(names[at], slice(at * size, (at + 1) * size))
        for at in np.flatnonzero(is_plain).tolist()
    }


class Spellings:
    """Distinct texts. Each reading of them is made when a column first asks for it."""

    def __init__(self, distinct: pl.Series, marks: Collection[str]) -> None:
        self._trimmed, self._marks = distinct.str.strip_chars(), list(marks)
        self.cache = Cache()

    @cached_property
    def texts(self) -> NDArray[Any]:
        return self._trimmed.to_numpy()

    @cached_property
    def is_present(self) -> Flags:
        return ~_flags(self._trimmed.str.to_lowercase().is_in(self._marks))

    @cached_property
    def _present(self) -> pl.Series:
        return self._trimmed.clone().scatter(np.flatnonzero(~self.is_present), None)

    @cached_property
    def are_all_words(self) -> bool:
        """Whether none has a digit or is a truth value, so that their columns are categories."""
        return not self.matching("(?i)[0-9]|^(true|false)$").any()

    def matching(self, pattern: str) -> Flags:
        return self.cache.once(pattern, lambda: _flags(self._present.str.contains(pattern)))

    @cached_property
    def _bare(self) -> pl.Series:
        return spelling.bare_numbers(self._present)

    def numbers(self, decimal: str) -> Parsed:
        def read() -> Parsed:
            return Parsed.of_numbers(spelling.plain_digits(self._bare, decimal))

        return self.cache.once(("numbers", decimal), read)

    @cached_property
    def currencies(self) -> NDArray[Any]:
        return spelling.currencies(self._present).fill_null("").to_numpy()

    @cached_property
    def _days(self) -> pl.Series:
        """With months and quarters as their first days."""
        return times.months_as_dates(self._present)

    @cached_property
    def is_month(self) -> Flags:
        return _flags(self._days != self._present)

    @cached_property
    def is_like_date(self) -> Flags:
        return _flags(times.looks_like_date(self._present))

    @cached_property
    def has_short_year(self) -> Flags:
        return _flags(times.has_short_year(self._days))

    def dates(self, order: str, latest_year: int | None) -> Parsed:
        def read() -> Parsed:
            dates = times.parse_dates(self._days, order)
            if latest_year is not None:
                dates = times.in_century(dates, pl.Series(self.has_short_year), latest_year)
            return Parsed.of(dates)

        return self.cache.once(("dates", order, latest_year), read)

    @cached_property
    def durations(self) -> Parsed:
        return Parsed.of(times.parse_durations(self._present))


@dataclass(frozen=True)
class TextColumn:
    """A column as positions among its own distinct spellings, which are in order of appearance."""

    spellings: Spellings
    used: Indices
    """Where its own spellings are among all."""
    codes: Indices

    @cached_property
    def _counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.used))

    @cached_property
    def present(self) -> int:
        return self.count(self.spellings.is_present)

    def count(self, flags: Flags) -> int:
        """How many cells have a spelling that is flagged."""
        return int(self._counts @ flags[self.used])

    def is_mostly(self, flags: Flags) -> bool:
        return 2 * self.count(flags) >= self.present

    def texts(self, flags: Flags | None = None) -> list[str]:
        """Its distinct spellings: all, or those that are flagged."""
        return self.spellings.texts[self.used[... if flags is None else flags[self.used]]].tolist()

    def first(self, flags: Flags) -> tuple[int, int]:
        """The first row whose spelling is flagged, and where that spelling is among all."""
        row = int(flags[self.used][self.codes].argmax())
        return row, int(self.used[self.codes[row]])

    def read_as(self, name: Hashable, parsed: Parsed) -> Column:
        return parsed.column(name, self.used).take(self.codes)


def text_columns(columns: Sequence[pl.Series], marks: Collection[str]) -> list[TextColumn]:
    """The columns, which are equally long, over one list of spellings."""
    cells = end_to_end(columns).fill_null("")
    distinct = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    spellings = Spellings(distinct, marks)
    if len(columns) == 1:
        return [TextColumn(spellings, np.arange(len(distinct)), codes)]
    # A key stands for one spelling in one column. They go in order of appearance.
    count, size = len(columns), len(columns[0])
    keys = pl.Series(codes + np.arange(count).repeat(size) * len(distinct))
    owners, used = np.divmod((own := keys.unique(maintain_order=True)).to_numpy(), len(distinct))
    starts = owners.searchsorted(np.arange(count + 1))
    places = keys.replace_strict(own, np.arange(len(own)) - starts[owners], return_dtype=pl.Int64)
    return [
        TextColumn(spellings, used[starts[at] : starts[at + 1]], own_codes)
        for at, own_codes in enumerate(places.to_numpy().reshape(count, size))
    ]
