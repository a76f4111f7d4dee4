"""How a column of text spells its numbers and dates."""

import polars as pl

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
_CURRENCY = "[$€£¥₹]"


def _number_pattern(point: str, group: str) -> str:
    marks = f"[{group}{_GROUP_MARKS}]"
    grouped = (
        f"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?({marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    )
    return f"^[-+]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def bare_numbers(cells: pl.Series) -> pl.Series:
    """The cells without currency signs, with plain minus signs, and with 5% as 5e-2."""
    cells = cells.str.replace("^[\u2212\u2013]", "-").str.replace(r"^\((.*[0-9].*)\)$", "-${1}")
    cells = cells.str.replace(rf"^([-+]?){_CURRENCY}\s*", "${1}").str.replace(
        rf"\s*{_CURRENCY}$", ""
    )
    return cells.str.replace(r"^([^eE]*[0-9])\s*%$", "${1}e-2")


def parse_numbers(bare: pl.Series, decimal: str) -> pl.Series:
    """The numbers as read with this decimal mark, and null for any other cell."""
    digits = bare.str.replace_all(f"[{'.,'.replace(decimal, '')}{_GROUP_MARKS}]", "")
    digits = digits.str.replace(",", ".", literal=True)
    valid = bare.str.contains(_PATTERNS[decimal])
    return plain_numbers(pl.select(pl.when(valid).then(digits)).to_series())


def plain_numbers(cells: pl.Series) -> pl.Series:
    """Numbers as programs write them. Whole ones stay integers, to keep all their digits."""
    floats = cells.cast(pl.Float64, strict=False)
    if not (floats.head(99) % 1 == 0).all():
        return floats
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == floats.null_count() else floats


def is_zero_padded(cells: pl.Series) -> bool:
    return bool(cells.str.contains(r"^\s*0[0-9]+\s*$").any())


_DATE_SHAPE = (
    r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}"
    r"|[0-9]{1,2}\.?[- ][A-Za-z]{3,9}\.?[- ,]+[0-9]{2,4}|[A-Za-z]{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)
_TIMES = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z", " %H:%M%#z"]
_CLEAR_DATES = ["%Y-%m-%d", "%d-%B-%y", "%d-%B-%Y", "%B-%d-%Y"]
_ORDERS = {"dmy": ["%d-%m-%y", "%d-%m-%Y"], "mdy": ["%m-%d-%y", "%m-%d-%Y"]}


def looks_like_date(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_DATE_SHAPE)


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """The moments, in UTC, with day and month read in this order; null for any other cell."""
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
