"""How a column of text spells its dates, months, times and durations."""

from collections.abc import Collection

import polars as pl

_DATE_SHAPE = (
    r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}"
    r"|[0-9]{1,2}\.?[- ][A-Za-z]{3,9}\.?[- ,]+[0-9]{2,4}|[A-Za-z]{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_CLEAR_DATES = ["%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%B-%d-%Y"]
_ORDERS = {"dmy": ["%d-%m-%y", "%d-%m-%Y"], "mdy": ["%m-%d-%y", "%m-%d-%Y"], "ymd": ["%y-%m-%d"]}


def looks_like_date(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_DATE_SHAPE)


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """The moments, in UTC, with day and month read in this order; null for any other cell."""
    if cells.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}$").all():  # the usual case needs no trials
        return cells.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    day = cells.str.extract(_DATE_SHAPE).str.replace_all(r"[-/., ]+", "-")
    time = cells.str.replace(_DATE_SHAPE, "").str.replace(r"^(T|,?\s+)", " ")
    year_first = day.str.contains("^[0-9]{4}-")
    found = pl.Series([None] * len(cells), dtype=pl.Datetime("us"))
    for date_format in [*_CLEAR_DATES, *_ORDERS[order]]:
        # %Y would also take 1 or 12 for a year.
        fits = year_first == date_format.startswith("%Y")
        if date_format.endswith("%Y"):
            fits &= day.str.contains("-[0-9]{4}$")
        text = pl.select(pl.when(fits & found.is_null()).then(day + time)).to_series()
        for time_format in _TIMES if time.str.len_bytes().sum() else [""]:
            if text.null_count() < len(text):
                read = text.str.to_datetime(date_format + time_format, strict=False, time_unit="us")
                found = found.fill_null(read.dt.replace_time_zone(None))
    return found


def has_short_year(cells: pl.Series) -> pl.Series:
    return ~cells.str.extract(_DATE_SHAPE).str.contains("[0-9]{4}").fill_null(True)


def in_century(dates: pl.Series, short: pl.Series, latest: int) -> pl.Series:
    """Moves the years that had two digits into the hundred that end with `latest`."""
    shift = ((latest - dates.dt.year()) // 100 * 100 * short).fill_null(0)
    return dates.dt.offset_by(shift.cast(pl.String) + "y")


_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NAME = "(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"


def months_as_dates(cells: pl.Series) -> pl.Series:
    """Months and quarters, such as 2026-01, Jan 2026 and Q1 2026, as their first days."""
    year = "((?:1[89]|2[01])[0-9]{2})"
    cells = cells.str.replace(f"(?i)^Q([1-4])[-/ ]?{year}$", "${2}Q${1}")
    for quarter in range(4):
        cells = cells.str.replace(
            f"(?i)^{year}[-/ ]?Q{quarter + 1}$", f"${{1}}-{3 * quarter + 1:02}"
        )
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
# Alone, 5m may be metres or millions, and 3D or 4S a name.
SURELY_TIME = r"(?i)[0-9]:[0-9]|day|[0-9] ?h|min|sec|^PT?[0-9].*[HMS]$|m ?[0-9]+s"


def parse_durations(cells: pl.Series) -> pl.Series:
    """Times of day and durations, such as 8:30 PM, 36:15:00 and 1h 30m; null for any other cell."""

    def number(text: pl.Series) -> pl.Series:
        return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    days, sign, hours, minutes, seconds, fraction, half = cells.str.extract_groups(
        _CLOCK
    ).struct.unnest()
    hours = pl.select(
        pl.when(half.is_null())
        .then(number(hours))
        .otherwise(number(hours) % 12 + 12 * (half.str.to_lowercase() == "p").cast(pl.Int8))
    ).to_series()
    clock = hours * 3600 + number(minutes) * 60 + number(seconds).fill_null(0)
    # With a fraction, as in 4:05.3, the two numbers are minutes and seconds.
    clock = (clock / 60 + number(fraction)).fill_null(clock) * (1 - 2 * (sign == "-").cast(pl.Int8))
    found = clock + number(days).fill_null(0) * 86_400
    parts = cells.str.extract_groups(_SPELLED_OUT).struct.unnest()
    amounts = [number(part) * size for part, size in zip(parts, _UNITS.values(), strict=True)]
    is_spelled_out = pl.any_horizontal(amount.is_not_null() for amount in amounts)
    spelled_out = pl.select(pl.when(is_spelled_out).then(pl.sum_horizontal(amounts)))
    found = found.fill_null(spelled_out.to_series())
    return (found * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))
