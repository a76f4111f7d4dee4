"""How columns of text spell their numbers, dates and durations.

A step costs Polars as much for ten cells as for a thousand, so the columns of a wide table are laid
end to end. What is not a plain number is then read once for each distinct spelling.
"""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.core.arrays import Flags, Indices
from howfar.core.cache import Cache
from howfar.data.columns import Column
from howfar.io.sheet import end_to_end

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
_OF_A_SPREADSHEET = "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!"
MISSING_MARKS = ("", "na", "n/a", "nan", "null", "\\n", *_OF_A_SPREADSHEET)
TELLING_ROWS = 50  # the first so many of a column show whether its numbers may be plain
# No point that marks thousands stands in one of these ways.
SURELY_DECIMAL = r"\.([0-9]{4}|[0-9]{0,2}($|[eE]))|^[-+]?(0?|[0-9]{4,})\."

# Only known codes count, since "SKU 100" is no amount.
_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK "
    "JPY KES KRW MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB TRY "
    "TWD UAH USD VND ZAR kr Kr zł Kč Ft lei лв \u0440\u0443\u0431 грн Rs Rp RM Fr SFr TL Ksh KSh "
    "S/ 円 元 원"
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|(?:{_CURRENCY_CODES.replace(' ', '|')})\.?|R\s)"
_DATE_SHAPE = (
    r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}"
    r"|[0-9]{1,2}\.?[- ][A-Za-z]{3,9}\.?[- ,]+[0-9]{2,4}|[A-Za-z]{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_CLEAR_DATES = ["%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%B-%d-%Y"]
_ORDERS = {"dmy": ["%d-%m-%y", "%d-%m-%Y"], "mdy": ["%m-%d-%y", "%m-%d-%Y"], "ymd": ["%y-%m-%d"]}
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NAME = "(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?)"
_CLOCK = (
    r"(?i)^(?:(-?[0-9]+)(?: days?,? \+?|\.|d ))?(-?)([0-9]+)[:h]([0-5][0-9])"
    r"(?::([0-5][0-9](?:[.,][0-9]+)?)|(\.[0-9]+))? ?(?:([ap])\.?m\.?)?$"
)
_UNITS = {
    "d(?:ays?)?": 86_400,
    "h(?:rs?|ours?)?": 3600,
    "m(?:ins?|inutes?)?": 60,
    "s(?:ecs?|econds?)?": 1,
}
_SPELLED_OUT = "(?i)^P?" + "".join(f"T?(?:{_AMOUNT} ?{unit},? ?)?" for unit in _UNITS) + "$"
# Two numbers in brackets may be a place.
_LIST, _FIRST_ROWS = re.compile(r"\s*\[\s*(?:[-+.0-9eE]+[,\s]+){2,}[-+.0-9eE]+\s*\]\s*"), 5
# Alone, 5m may be metres or millions, and 3D or 4S a name.
SURELY_TIME = r"(?i)[0-9]:[0-9]|day|[0-9] ?h|min|sec|^PT?[0-9].*[HMS]$|m ?[0-9]+s"


def _number_pattern(point: str, group: str) -> str:
    marks = f"[{group}{_GROUP_MARKS}]"
    grouped = (
        f"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?({marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    )
    return f"^[-+]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def has_leading_zero(cells: pl.Series) -> pl.Series:
    """Which cells start as codes such as 007 do. Comparing is faster than matching."""
    return (cells >= "00") & (cells < "0:")


def bare_numbers(cells: pl.Series) -> pl.Series:
    """The cells without currencies, with a plain minus sign in front, and with 5% as 5e-2."""
    bare = cells.str.replace("[\u2212\u2013\u2014]", "-")
    bare = bare.str.replace(rf"^([-+(]?)\s*{_CURRENCY}\s*", "${1}")
    bare = bare.str.replace(rf"\s*{_CURRENCY}(\)?)$", "${1}")
    # Accountants write a dash for 0, brackets or a last dash for minus, and 12,- for 12.
    was_cut = (bare.str.len_bytes() < cells.str.len_bytes()) & (cells.str.len_chars() > 1)
    bare = pl.select(pl.when((bare == "-") & was_cut).then(pl.lit("0")).otherwise(bare)).to_series()
    bare = bare.str.replace(r"([0-9])[.,]--?$", "${1}")
    bare = bare.str.replace(r"^([0-9.,]+[.,][0-9]{2})-$", "-${1}")
    bare = bare.str.replace(r"^\(\s*(.*[0-9].*?)\s*\)$", "-${1}")
    return bare.str.replace(r"^([^eE]*[0-9])\s*%$", "${1}e-2")


def are_prices(cells: pl.Series) -> bool:
    """Whether each cell is missing or an amount with a currency, and some are such amounts."""
    cells = cells.filter(~cells.str.to_lowercase().is_in(MISSING_MARKS))
    if not (len(cells) and cells.str.contains(_CURRENCY).all()):
        return False
    bare = bare_numbers(cells)
    return (bare.str.contains(_PATTERNS["."]) | bare.str.contains(_PATTERNS[","])).all()


def could_be_number(cell: str) -> bool:
    """Whether the cell is loosely a number: it has a digit, and no word but a currency."""
    return bool(re.search("[0-9]", cell)) and not re.search(
        r"[^\W\d]{4}|[^\W\d][0-9]|[(\[]", cell.lstrip("($")
    )


def plain_digits(bare: pl.Series, decimal: str) -> pl.Series:
    """The numbers that have this decimal mark, as programs write them. Any other cell is null."""
    digits = bare.str.replace_all(f"[{'.,'.replace(decimal, '')}{_GROUP_MARKS}]", "")
    digits = digits.str.replace(",", ".", literal=True)
    is_number = bare.str.contains(_PATTERNS[decimal]) | bare.str.contains("(?i)^[-+]?inf(inity)?$")
    return pl.select(pl.when(is_number).then(digits)).to_series()


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """The moments, in UTC, with day and month read in this order; null for any other cell."""
    cells = pl.select(pl.when(cells.str.contains(_DATE_SHAPE)).then(cells)).to_series()
    if cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():  # the usual case needs no trials
        return cells.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    day = cells.str.extract(_DATE_SHAPE).str.replace_all(r"[-/., ]+", "-")
    time = cells.str.replace(_DATE_SHAPE, "").str.replace(r"^(T|,?\s+)", " ")
    year_first = day.str.contains("^[0-9]{4}-")
    moments = pl.Series([None] * len(cells), dtype=pl.Datetime("us"))
    for date_format in [*_CLEAR_DATES, *_ORDERS[order]]:
        # %Y would also take 1 or 12 for a year.
        fits = year_first == date_format.startswith("%Y")
        if date_format.endswith("%Y"):
            fits &= day.str.contains("-[0-9]{4}$")
        text = pl.select(pl.when(fits & moments.is_null()).then(day + time)).to_series()
        for time_format in _TIMES if time.str.len_bytes().sum() else [""]:
            if text.null_count() < len(text):
                read = text.str.to_datetime(date_format + time_format, strict=False, time_unit="us")
                moments = moments.fill_null(read.dt.replace_time_zone(None))
    return moments


def months_as_dates(cells: pl.Series) -> pl.Series:
    """Months and quarters, such as 2026-01, Jan 2026 and Q1 2026, as their first days."""
    year = "((?:1[89]|2[01])[0-9]{2})"
    cells = cells.str.replace(f"(?i)^Q([1-4])[-/ ]?{year}$", "${2}Q${1}")
    for quarter in range(4):
        month = 3 * quarter + 1
        cells = cells.str.replace(f"(?i)^{year}[-/ ]?Q{quarter + 1}$", f"${{1}}-{month:02}")
    return (
        cells.str.replace(f"^{year}[-/M](0?[1-9]|1[0-2])$", "${1}-${2}-01")
        .str.replace(f"^(0?[1-9]|1[0-2])[-/]{year}$", "${2}-${1}-01")
        .str.replace(f"^{_MONTH_NAME}[-/ ,']+([0-9]{{2}}|[0-9]{{4}})$", "01-${1}-${2}")
        .str.replace(f"^{year}[-/ ]{_MONTH_NAME}$", "01-${2}-${1}")
    )


def calendar_order(values: Collection[str]) -> list[str] | None:
    """The names of the months or weekdays, if all these lower-case values are such."""
    for names in (_MONTHS.split(), _DAYS.split()):
        for spelled in (names, [name[:3] for name in names]):
            if len(values) > 2 and set(values) <= set(spelled):
                return spelled
    return None


def parse_durations(cells: pl.Series) -> pl.Series:
    """Times of day and durations, such as 8:30 PM, 36:15:00 and 1h 30m; null for any other cell."""

    def number(text: pl.Series) -> pl.Series:
        return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    clock_parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    days, sign, hours, minutes, seconds, fraction, half = clock_parts
    hours = pl.select(
        pl.when(half.is_null())
        .then(number(hours))
        .otherwise(number(hours) % 12 + 12 * (half.str.to_lowercase() == "p").cast(pl.Int8))
    ).to_series()
    clock = hours * 3600 + number(minutes) * 60 + number(seconds).fill_null(0)
    # With a fraction, as in 4:05.3, the two numbers are minutes and seconds.
    clock = (clock / 60 + number(fraction)).fill_null(clock) * (1 - 2 * (sign == "-").cast(pl.Int8))
    total = clock + number(days).fill_null(0) * 86_400
    parts = cells.str.extract_groups(_SPELLED_OUT).struct.unnest()
    amounts = [number(part) * size for part, size in zip(parts, _UNITS.values(), strict=True)]
    is_spelled_out = pl.any_horizontal(amount.is_not_null() for amount in amounts)
    spelled_out = pl.select(pl.when(is_spelled_out).then(pl.sum_horizontal(amounts)))
    total = total.fill_null(spelled_out.to_series())
    return (total * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def parse_vectors(cells: pl.Series) -> NDArray[Any] | None:
    """Lists such as [0.1, 0.2, 0.3] as rows, with NaN for a blank. None unless all are alike."""
    first = next(filter(None, cells.head(_FIRST_ROWS).to_list()), "")
    if not _LIST.fullmatch(first):
        return None
    cells = cells.str.strip_chars().replace("", None)
    lists = cells.str.strip_chars("[] ").str.extract_all(r"[^,\s]+")
    if (
        not cells.str.contains(r"(?s)^\[.*\]$").all()
        or lists.list.len().drop_nulls().n_unique() > 1
    ):
        return None
    numbers = lists.drop_nulls().explode().cast(pl.Float64, strict=False)
    if numbers.null_count():
        return None
    vectors = np.full((len(cells), len(numbers) // lists.count()), np.nan)
    vectors[lists.is_not_null().to_numpy()] = numbers.to_numpy().reshape(lists.count(), -1)
    return vectors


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

    cells, telling = end_to_end(columns), np.arange(min(size, TELLING_ROWS))
    heads = cells.gather((np.arange(count)[:, None] * size + telling).ravel())
    head_numbers = heads.cast(pl.Float64, strict=False)
    is_plain = by_column(_flags(head_numbers.is_not_null() | (heads == ""))).all(axis=1)
    if not is_plain.any():
        return {}
    has_point = by_column(_flags(heads.str.contains(SURELY_DECIMAL))).any(axis=1)
    numbers = Parsed.of_numbers(cells, may_be_whole=not has_point.all())
    is_code = has_leading_zero(cells)
    is_plain &= by_column((numbers.fits | _flags(cells == "")) & ~_flags(is_code)).all(1)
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
        return bare_numbers(self._present)

    def numbers(self, decimal: str) -> Parsed:
        def read() -> Parsed:
            return Parsed.of_numbers(plain_digits(self._bare, decimal))

        return self.cache.once(("numbers", decimal), read)

    @cached_property
    def currencies(self) -> NDArray[Any]:
        """The currency that each text names, or the empty string."""
        named = self._present.str.extract(f"({_CURRENCY})").str.strip_chars(". ")
        return named.fill_null("").to_numpy()

    @cached_property
    def _days(self) -> pl.Series:
        """The texts, with months and quarters as their first days."""
        return months_as_dates(self._present)

    @cached_property
    def is_month(self) -> Flags:
        return _flags(self._days != self._present)

    @cached_property
    def is_like_date(self) -> Flags:
        return self.matching(_DATE_SHAPE)

    @cached_property
    def has_short_year(self) -> Flags:
        return _flags(~self._days.str.extract(_DATE_SHAPE).str.contains("[0-9]{4}"))

    def dates(self, order: str, latest_year: int | None) -> Parsed:
        def read() -> Parsed:
            dates = parse_dates(self._days, order)
            if latest_year is not None:
                # Years of two digits move into the hundred that end with the latest.
                shift = (latest_year - dates.dt.year()) // 100 * 100
                shift = (shift * pl.Series(self.has_short_year)).fill_null(0)
                dates = dates.dt.offset_by(shift.cast(pl.String) + "y")
            return Parsed.of(dates)

        return self.cache.once(("dates", order, latest_year), read)

    def durations(self, has_minutes_first: bool) -> Parsed:
        """With `has_minutes_first`, 4:05 is minutes and seconds."""
        texts = self._present
        if has_minutes_first:
            texts = texts.str.replace(r"^([0-9]+:[0-9]{2})$", "${1}.0")
        return self.cache.once(
            ("durations", has_minutes_first), lambda: Parsed.of(parse_durations(texts))
        )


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
    owners, used = np.divmod(
        (distinct_keys := keys.unique(maintain_order=True)).to_numpy(), len(distinct)
    )
    starts = owners.searchsorted(np.arange(count + 1))
    places = keys.replace_strict(
        distinct_keys, np.arange(len(distinct_keys)) - starts[owners], return_dtype=pl.Int64
    )
    return [
        TextColumn(spellings, used[starts[at] : starts[at + 1]], column_codes)
        for at, column_codes in enumerate(places.to_numpy().reshape(count, size))
    ]
