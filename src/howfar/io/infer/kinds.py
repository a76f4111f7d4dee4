"""Whether a column of text holds numbers, dates or categories, and which spellings are one."""

import datetime
import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NoReturn

import numpy as np
import regex

from howfar.core.arrays import Flags, Indices
from howfar.core.messages import HowfarError, Option, listing
from howfar.data.columns import Column, Kind
from howfar.io.infer.places import is_coordinate
from howfar.io.infer.spellings import SURELY_TIME, Parsed, TextColumn
from howfar.io.options import ColumnFormat, ReadOptions
from howfar.io.sheet import Sheet

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--[\u200d\ufe0f]]", regex.VERSION1)
_FEW = 100
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)
_UNKNOWN = r"(?i)^(\?+|\.|unknown|missing|not (known|available|recorded))$"
_MOST_CLASSES, _FEWEST_CODES = 12, 5
_MINUTES_FIRST, _MASK = "ms", "unused#"

Reading = tuple[Column, ColumnFormat]


def plain(value: Any, keeps_case: bool = False) -> str:
    """The value as it is compared: single-spaced, in one Unicode form, and with no full stop."""
    text = str(value)
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text = " ".join(text.split())
    if text.endswith(".") and text[-2:-1].isalpha():
        text = text[:-1]
    # In lower case, a Turkish capital İ leaves its dot behind.
    return text if keeps_case else text.lower().replace("i\u0307", "i")


_plain_text = lru_cache(maxsize=4096)(plain)  # the columns of a wide table share their spellings


def capitals_matter(spellings: Sequence[str]) -> bool:
    """Whether capitals are the whole difference between some values, and not slips of typing.

    Typing gives basic, Basic and BASIC. It does not give genotypes such as AA, Aa and aa, a column
    of nothing but A and a, or codes such as xKq and xkQ.
    """
    variants = defaultdict(set)
    for spelling in spellings:
        variants[plain(spelling)].add(plain(spelling, keeps_case=True))
    clashes = [same for same in variants.values() if len(same) > 1]
    if not clashes:
        return False
    if all(map(_GENOTYPE.fullmatch, variants)) or [len(key) for key in variants] == [1]:
        return True
    coded = [same for same in clashes if sum(map(_has_odd_capitals, same)) > 1]
    return 2 * len(coded) > len(clashes)


def _has_odd_capitals(text: str) -> bool:
    return text not in (text.lower(), text.upper(), text.capitalize(), text.title())


def merged_categories(
    name: Hashable, spellings: Sequence[str], codes: Indices, marks: Collection[str], cased: bool
) -> Column:
    """A column in which each category is spelled as it is where it first comes.

    `codes` are positions in `spellings`, and `marks` the plain spellings of a missing cell.
    """
    keys = list(map(_plain_text if len(spellings) < _FEW else plain, spellings))
    present = [written for written, key in zip(spellings, keys, strict=True) if key not in marks]
    keeps_case = cased or (len(set(keys)) < len(keys) and capitals_matter(present))
    categories: list[str] = []
    code_of_key: dict[str, int] = {}
    new_codes = np.full(len(spellings), -1)
    for at, (spelling, key) in enumerate(zip(spellings, keys, strict=True)):
        if key not in marks:
            key = plain(spelling, keeps_case=True) if keeps_case else key
            new_codes[at] = code_of_key.setdefault(key, len(categories))
            if new_codes[at] == len(categories):
                categories.append(spelling)
    return Column.from_codes(name, new_codes[codes], categories)


def masked(category: Any) -> str:
    """A stand-in that keeps a category's place in an order, and does not spell it."""
    if str(category).startswith(_MASK):
        return str(category)
    return _MASK + hashlib.sha256(plain(category).encode(errors="replace")).hexdigest()[:16]


class Vocabulary:
    """Known categories, which are found again however a new cell spells them."""

    def __init__(self, categories: Sequence[Any], cased: bool = False) -> None:
        self.categories, self.cased = categories, cased

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.categories)}

    @cached_property
    def _keeps_case(self) -> bool:
        return self.cased or len(set(map(plain, self.categories))) < len(self.categories)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        """The codes by plain text and by number: a frame may hold 2134 where a file has 02134."""
        codes: dict[Any, int] = {}
        for code, value in enumerate(self.categories):
            codes.setdefault(plain(value, self._keeps_case), code)
            codes.setdefault(_as_number(value), code)
        codes.pop(None, None)
        return codes

    def find(self, value: Any) -> int | None:
        """The position of the category that the value stands for."""
        if value in self._exact:
            return self._exact[value]
        code = self._by_key.get(plain(value, self._keeps_case))
        if code is None and (code := self._by_key.get(_as_number(value))) is not None:
            are_both_text = isinstance(value, str) and isinstance(self.categories[code], str)
            return None if are_both_text else code  # as text, 01 and 1 are two codes
        return self._exact.get(masked(value)) if code is None else code

    def respelled(self, column: Column, marks: Collection[str]) -> Column:
        """The column as categories that are spelled as these are, where they are among them."""
        values, codes = column.factorized()
        spelled: dict[Any, int] = {}
        new_codes = np.full(len(values) + 1, -1)
        for at, value in enumerate(values):
            code = self.find(value)
            if code is not None or plain(value) not in marks:
                known = value if code is None else self.categories[code]
                new_codes[at] = spelled.setdefault(known, len(spelled))
        return Column.from_codes(column.name, new_codes[codes], list(spelled))


def _as_number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return number if abs(number := float(value)) < 2**53 else None
    return None


@dataclass(frozen=True)
class KindFinder:
    """Finds what a column of text holds. It has a kind if most cells do, and then all must."""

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
            return self._numbers(required=True)
        if kind is Kind.DATE:
            return self._moments() or self._refuse(spellings.is_present, "date")
        if spellings.are_all_words:
            return None
        if text.is_mostly(spellings.matching("[0-9]")):
            return self._numbers(required=False) or self._moments()
        is_boolean = spellings.matching("(?i)^(true|false)$")
        if text.count(is_boolean) < text.present:
            return None
        booleans = Parsed(spellings.matching("(?i)^true$"), is_boolean)
        return text.read_as(self.name, booleans), ColumnFormat(Kind.BOOLEAN)

    def _cell(self, flags: Flags) -> tuple[str, int]:
        """The first flagged cell as a message names it, and where its spelling is."""
        row, at = self.text.first(flags)
        return f"{self.sheet.place(row, self.name)} holds {self.text.spellings.texts[at]!r}", at

    def _numbers(self, required: bool) -> Reading | None:
        text, spellings = self.text, self.text.spellings
        loosely_numbers = r"^\D{0,6}[0-9][^\p{L}]*\D{0,5}$|[0-9][eE]"
        if not required and not text.is_mostly(spellings.matching(loosely_numbers)):
            return None  # spares the exact readings for text that merely has digits in it
        readings = {mark: spellings.numbers(mark) for mark in ".,"}
        if not required:
            is_mostly_numbers = any(text.is_mostly(parsed.fits) for parsed in readings.values())
            if not is_mostly_numbers or text.count(spellings.matching("^0[0-9]+$")):
                return None  # digits with leading zeros are codes
        known = self.known.decimal if self.known else None
        decimal = self.options.decimal or self._chosen(
            "decimal", readings, known, self._likely_decimal
        )
        numbers = readings[decimal or "."]
        others = self._misfits(numbers)
        if text.count(others):
            if not required and self._are_classes_or_codes(others, numbers):
                return None
            self._refuse(others, "number")
        currencies = list(filter(None, dict.fromkeys(spellings.currencies[text.used])))
        if len(currencies) > 1 and not required:
            raise HowfarError(
                f"column {self.name!r} of {self.sheet.title} has amounts in "
                f"{listing(currencies, 3)}; convert them to one currency, or give the column to "
                f"{Option('numeric')} if they are the same"
            )
        return text.read_as(self.name, numbers), ColumnFormat(Kind.NUMBER, decimal=decimal)

    def _are_classes_or_codes(self, others: Flags, numbers: Parsed) -> bool:
        """Whether the cells that are no numbers belong in the column.

        So does 3+ after 0, 1 and 2, and so do A5 and PC17 among the numbers of tickets. A slip of
        typing or a mark for missing does not, and prices are no classes.
        """
        text, spellings = self.text, self.text.spellings
        distinct = len(text.texts(others))
        is_common = text.count(others) >= max(3 * distinct, 0.02 * text.present)
        is_word = text.count(others & ~spellings.matching(r"\w")) == 0
        is_open_class = text.count(others & ~spellings.matching(r"^\d+\+$|^>=?\d+$")) == 0
        are_whole = not text.count(numbers.fits & ~spellings.matching(r"^-?[0-9]+(\.0+)?$"))
        if (
            len(text.used) <= _MOST_CLASSES
            and are_whole
            and (is_open_class or (is_common and is_word))
        ):
            return True
        codes = text.texts(others & spellings.matching(r"^\p{L}.*[0-9]"))
        return len(codes) >= max(_FEWEST_CODES, distinct / 2)

    def _chosen(
        self,
        option: str,
        readings: Mapping[str, Parsed],
        known: str | None,
        guess: Callable[[Flags], str],
    ) -> str | None:
        """The option's value, from its two readings. None if no cell needs it said.

        The reading that fits more cells holds, but must not overrule the side searched. On a tie,
        that side decides, or else `guess`, which gets the spellings that are read differently.
        """
        first, second = readings.values()
        differ = first.fits & second.fits & (first.values != second.values)
        if self.text.count(first.fits) == self.text.count(second.fits):
            return (known or guess(differ)) if self.text.count(differ) else None
        shown = max(readings, key=lambda value: self.text.count(readings[value].fits))
        if known not in (None, shown) and self.text.count(differ):
            raise HowfarError(
                f"{self._cell(differ)[0]}, which the table searched would read one way, and other "
                f"cells of its column the other; give {Option(option, shown)} for this table"
            )
        return shown

    def _likely_decimal(self, differ: Flags) -> str:
        if decimal := self.decimal_elsewhere():
            return decimal
        spellings, (cell, at) = self.text.spellings, self._cell(differ)
        has_comma = "," in spellings.texts[at]
        if is_coordinate(self.name):  # degrees never run to thousands
            return "," if has_comma else "."
        if has_comma or self.sheet.separator == ";":
            values = " or ".join(f"{spellings.numbers(mark).values[at]:.15g}" for mark in ".,")
            raise HowfarError(
                f"{cell}, which may be {values}; say which mark is decimal with {Option('decimal')}"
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
        if not (self.known or text.count(spellings.matching(SURELY_TIME))):
            return None
        order = self.known.dates if self.known else self._time_order()
        durations = spellings.durations(order == _MINUTES_FIRST)
        if 2 * text.count(durations.fits) <= text.present:
            return None
        self._require_all(durations, "time")
        return text.read_as(self.name, durations), ColumnFormat(Kind.DATE, dates=order)

    def _time_order(self) -> str | None:
        """Players write 59:30 beside 1:00:10, and give the hour only where there is one."""
        short, long = (
            self.text.count(self.text.spellings.matching(pattern))
            for pattern in (r"^[0-5]?[0-9]:[0-9]{2}$", r"^[1-9]:[0-9]{2}:[0-9]{2}$")
        )
        return _MINUTES_FIRST if short and long and short + long == self.text.present else None

    def _dates(self) -> Reading | None:
        text, spellings = self.text, self.text.spellings
        order = self.options.dates or self._date_order()
        dates = spellings.dates(order or "dmy", self.options.latest_year)
        if not text.is_mostly(dates.fits):
            return None
        self._require_all(dates, "date")
        if self.options.latest_year is None:
            self._require_clear_century(dates)
        return text.read_as(self.name, dates), ColumnFormat(Kind.DATE, dates=order)

    def _date_order(self) -> str | None:
        """Whether the day or the month comes first, or None if no cell needs that said."""
        dates, latest_year = self.text.spellings.dates, self.options.latest_year
        readings = {order: dates(order, latest_year) for order in ("dmy", "mdy")}
        known = self.known.dates if self.known and self.known.dates != _MINUTES_FIRST else None
        return self._chosen("dates", readings, known, self._likely_date_order)

    def _likely_date_order(self, differ: Flags) -> str:
        if self.text.count(self.text.spellings.matching(r"^[0-9]+\.")) == self.text.present:
            return "dmy"  # only countries that put the day first write dots
        raise HowfarError(
            f"{self._cell(differ)[0]}, where day and month could be either way round; give "
            f"{Option('dates', 'dmy')} or {Option('dates', 'mdy')}"
        )

    def _require_clear_century(self, dates: Parsed) -> None:
        """Raise if a two-digit year may be in either century.

        By custom, 69 to 99 are in the 1900s. That is doubted where it splits a column.
        """
        is_short = self.text.spellings.has_short_year & dates.fits
        if not self.text.count(is_short):
            return
        years = dates.values.astype("M8[Y]").astype(np.int64) + 1970
        now = datetime.date.today().year
        latest = now + (1 if self.text.count(is_short & (years < 2000)) else 15)
        if self.text.count(is_late := is_short & (years > latest)):
            cell, at = self._cell(is_late)
            raise HowfarError(
                f"{cell}, which may be in {years[at]} or in {years[at] - 100}; give the last year "
                f"that can be meant, as {Option('latest_year', now)}"
            )

    def _misfits(self, parsed: Parsed) -> Flags:
        """The spellings that do not fit this reading, and do not mean missing either."""
        spellings = self.text.spellings
        return spellings.is_present & ~parsed.fits & ~spellings.matching(_UNKNOWN)

    def _require_all(self, parsed: Parsed, kind: str) -> None:
        others = self._misfits(parsed)
        if self.text.count(others):
            self._refuse(others, kind)

    def _refuse(self, others: Flags, kind: str) -> NoReturn:
        row, lines, way_out = self.text.first(others)[0], self.sheet.lines, ""
        if row < 2 and lines is not None:
            way_out = f"; or {Option('skip', int(lines[row]))} if that line is no data"
        raise HowfarError(
            f"{self._cell(others)[0]} among {kind}s; correct it, or give it to {Option('na')} if "
            f"it means missing, or the column to {Option('nominal')}{way_out}"
        )
