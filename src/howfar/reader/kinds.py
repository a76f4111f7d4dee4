"""Decides whether a column of text holds numbers, dates or categories, and reads it so."""

import datetime
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from howfar.errors import HowfarError, Message, Option, listing
from howfar.files import times
from howfar.files.sheet import Sheet
from howfar.items.columns import Column, Kind
from howfar.reader.names import is_coordinate
from howfar.reader.options import ReadOptions
from howfar.reader.recipe import ColumnFormat
from howfar.reader.spellings import Parsed, TextColumn
from howfar.runtime.arrays import Flags

_UNKNOWN = r"(?i)^(\?+|\.|unknown|missing|not (known|available|recorded))$"
_MOST_CLASSES, _FEWEST_CODES = 12, 5

Reading = tuple[Column, ColumnFormat]


@dataclass(frozen=True)
class KindFinder:
    """A column has a kind if most of its cells do, and then all must."""

    sheet: Sheet
    options: ReadOptions
    name: Hashable
    text: TextColumn
    known: ColumnFormat | None
    """What the column is known to hold, from an option or from the side searched."""
    decimal_elsewhere: Callable[[], str | None]

    def read(self) -> Reading | None:
        """The column as numbers, booleans or dates. None if it holds categories."""
        text, spellings = self.text, self.text.spellings
        kind = self.known and self.known.kind
        if kind is Kind.NUMBER or not text.present:
            return self.stored_numbers(must=True)
        if kind is Kind.DATE:
            return self._moments() or self._refuse(spellings.is_present, "date")
        if spellings.are_all_words:
            return None
        if text.is_mostly(spellings.matching("[0-9]")):
            return self.stored_numbers(must=False) or self._moments()
        is_boolean = spellings.matching("(?i)^(true|false)$")
        if text.count(is_boolean) < text.present:
            return None
        booleans = Parsed(spellings.matching("(?i)^true$"), is_boolean)
        return text.read_as(self.name, booleans), ColumnFormat(Kind.BOOLEAN)

    def _cell(self, flags: Flags) -> tuple[str, int]:
        """The first flagged cell as a message names it, and where its spelling is."""
        row, at = self.text.first(flags)
        return f"{self.sheet.place(row, self.name)} holds {self.text.spellings.texts[at]!r}", at

    def stored_numbers(self, must: bool) -> Reading | None:
        text, spellings = self.text, self.text.spellings
        if not must and not text.is_mostly(
            spellings.matching(r"^\D{0,6}[0-9][^\p{L}]*\D{0,5}$|[0-9][eE]")
        ):
            return None  # spares the exact readings for text that merely has digits in it
        point, comma = spellings.numbers("."), spellings.numbers(",")
        if not must:
            is_mostly_numbers = text.is_mostly(point.fits) or text.is_mostly(comma.fits)
            if not is_mostly_numbers or text.count(spellings.matching("^0[0-9]+$")):
                return None  # digits with leading zeros are codes
        decimal = self._decimal(point, comma)
        numbers = comma if decimal == "," else point
        others = spellings.is_present & ~numbers.fits & ~spellings.matching(_UNKNOWN)
        if text.count(others):
            if not must and self._are_classes_or_codes(others):
                return None
            self._refuse(others, "number")
        currencies = list(filter(None, dict.fromkeys(spellings.currencies[text.used])))
        if len(currencies) > 1 and not must:
            raise HowfarError(
                f"column {self.name!r} of {self.sheet.title} has amounts in "
                f"{listing(currencies, 3)}; convert them to one currency, or give the column to ",
                Option("numeric"),
                " if they are the same",
            )
        return text.read_as(self.name, numbers), ColumnFormat(Kind.NUMBER, decimal=decimal)

    def _are_classes_or_codes(self, others: Flags) -> bool:
        """Whether the cells that are no numbers belong: as 3+ does after 0, 1 and 2, or as A5 and
        PC17 do among the numbers of tickets. A slip of typing or a mark for missing does not."""
        text, spellings = self.text, self.text.spellings
        distinct = len(text.texts(others))
        is_common = text.count(others) >= max(3 * distinct, 0.02 * text.present)
        is_word = text.count(others & ~spellings.matching(r"\w")) == 0
        is_open_class = text.count(others & ~spellings.matching(r"^\d+\+$|^>=?\d+$")) == 0
        if len(text.used) <= _MOST_CLASSES and (is_open_class or (is_common and is_word)):
            return True
        codes = text.texts(others & spellings.matching(r"^\p{L}.*[0-9]"))
        return len(codes) >= max(_FEWEST_CODES, distinct / 2)

    def _decimal(self, point: Parsed, comma: Parsed) -> str | None:
        """The decimal mark, or None if no cell needs one."""
        if self.options.decimal is not None:
            return self.options.decimal
        with_point, with_comma = self.text.count(point.fits), self.text.count(comma.fits)
        if with_point != with_comma:
            return "." if with_point > with_comma else ","
        differ = point.fits & comma.fits & (point.values != comma.values)
        if not self.text.count(differ):
            return None
        if decimal := (self.known and self.known.decimal) or self.decimal_elsewhere():
            return decimal
        cell, at = self._cell(differ)
        has_comma = "," in self.text.spellings.texts[at]
        if is_coordinate(self.name):  # degrees never run to thousands
            return "," if has_comma else "."
        if has_comma or self.sheet.separator == ";":
            raise HowfarError(
                f"{cell}, which may be {point.values[at]:.15g} or {comma.values[at]:.15g}; say "
                "which mark is decimal with ",
                Option("decimal"),
            )
        return "."

    def _moments(self) -> Reading | None:
        text, spellings = self.text, self.text.spellings
        if not text.is_mostly(spellings.matching(r"[0-9][^0-9]|[^0-9]{2}[0-9]|^[Qq]")):
            return None
        # Seasons such as 2019-20 look like months only in some years.
        are_months = text.count(spellings.is_month) > 0.9 * text.present
        if (are_months or text.is_mostly(spellings.is_like_date)) and (dates := self._dates()):
            return dates
        if not (self.known or text.count(spellings.matching(times.SURELY_TIME))):
            return None
        if 2 * text.count(spellings.durations.fits) <= text.present:
            return None
        self._require_all(spellings.durations, "time")
        return text.read_as(self.name, spellings.durations), ColumnFormat(Kind.DATE)

    def _dates(self) -> Reading | None:
        text, spellings, order = self.text, self.text.spellings, self.options.dates
        if order is None:
            order = self._date_order()
        dates = spellings.dates(order or "dmy", self.options.latest_year)
        if not text.is_mostly(dates.fits):
            return None
        self._require_all(dates, "date")
        if self.options.latest_year is None:
            self._require_clear_century(dates)
        return text.read_as(self.name, dates), ColumnFormat(Kind.DATE, dates=order)

    def _date_order(self) -> str | None:
        """Whether the day or the month comes first, or None if no cell needs that said."""
        text, spellings = self.text, self.text.spellings
        day_first, month_first = (
            spellings.dates(order, self.options.latest_year) for order in ("dmy", "mdy")
        )
        counts = text.count(day_first.fits), text.count(month_first.fits)
        if counts[0] != counts[1]:
            return "dmy" if counts[0] > counts[1] else "mdy"
        differ = day_first.fits & month_first.fits & (day_first.values != month_first.values)
        if not text.count(differ):
            return None
        if self.known and self.known.dates:
            return self.known.dates
        if text.count(spellings.matching(r"^[0-9]+\.")) == text.present:
            return "dmy"  # only countries that put the day first write dots
        raise HowfarError(
            f"{self._cell(differ)[0]}, where day and month could be either way round; give ",
            Option("dates", "dmy"),
            " or ",
            Option("dates", "mdy"),
        )

    def _require_clear_century(self, dates: Parsed) -> None:
        """By custom, 69 to 99 are in the 1900s. That is doubted where it splits a column."""
        is_short = self.text.spellings.has_short_year & dates.fits
        if not self.text.count(is_short):
            return
        years, now = (
            dates.values.astype("M8[Y]").astype(np.int64) + 1970,
            datetime.date.today().year,
        )
        latest = now + (1 if self.text.count(is_short & (years < 2000)) else 15)
        if self.text.count(is_late := is_short & (years > latest)):
            cell, at = self._cell(is_late)
            raise HowfarError(
                f"{cell}, which may be in {years[at]} or in {years[at] - 100}; give the last year "
                "that can be meant, as ",
                Option("latest_year", now),
            )

    def _require_all(self, parsed: Parsed, kind: str) -> None:
        spellings = self.text.spellings
        others = spellings.is_present & ~parsed.fits & ~spellings.matching(_UNKNOWN)
        if self.text.count(others):
            self._refuse(others, kind)

    def _refuse(self, others: Flags, kind: str) -> NoReturn:
        row, lines, way_out = self.text.first(others)[0], self.sheet.lines, Message()
        if row < 2 and lines is not None:
            way_out = Message("; or ", Option("skip", int(lines[row])), " if that line is no data")
        raise HowfarError(
            f"{self._cell(others)[0]} among {kind}s; correct it, or give it to ",
            Option("na"),
            " if it means missing, or the column to ",
            Option("nominal"),
            way_out,
        )
