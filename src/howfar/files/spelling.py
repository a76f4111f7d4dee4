"""How a column of text spells its numbers and dates."""

import re
from collections.abc import Callable

import polars as pl

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
_LONG = 20_000
MISSING_MARKS = ("", "na", "n/a", "nan", "null", "#n/a")

# Only known codes count, since "SKU 100" is no amount.
_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK "
    "JPY "
    "KES KRW MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB TRY TWD "
    "UAH "
    "USD VND ZAR kr Kr zł Kč Ft lei лв \u0440\u0443\u0431 грн Rs Rp RM Fr SFr TL Ksh KSh S/ 円 元 "
    "원"
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|(?:{_CURRENCY_CODES.replace(' ', '|')})\.?|R\s)"


def by_distinct(read: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    """Read each spelling once, in a long column that has few."""
    if len(cells) < _LONG or cells.gather_every(len(cells) // 2000).is_duplicated().mean() < 0.1:  # type: ignore[operator]
        return read(cells)
    distinct = cells.unique()
    return cells.replace_strict(distinct, found := read(distinct), return_dtype=found.dtype)


def _number_pattern(point: str, group: str) -> str:
    marks = f"[{group}{_GROUP_MARKS}]"
    grouped = (
        f"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?({marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    )
    return f"^[-+]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def currencies(cells: pl.Series) -> list[str]:
    return (
        cells.str.extract(f"({_CURRENCY})")
        .drop_nulls()
        .str.strip_chars(". ")
        .unique(maintain_order=True)
        .to_list()
    )


def bare_numbers(cells: pl.Series) -> pl.Series:
    """The cells without currencies, with a plain minus sign in front, and with 5% as 5e-2."""
    bare = cells.str.replace("[\u2212\u2013\u2014]", "-")
    bare = bare.str.replace(rf"^([-+(]?)\s*{_CURRENCY}\s*", "${1}")
    bare = bare.str.replace(rf"\s*{_CURRENCY}(\)?)$", "${1}")
    # Accountants write a dash for 0, brackets or a last dash for minus, and 12,- for 12.
    bare = pl.select(
        pl.when(
            (bare == "-")
            & (bare.str.len_bytes() < cells.str.len_bytes())
            & (cells.str.len_chars() > 1)
        )
        .then(pl.lit("0"))
        .otherwise(bare)
    ).to_series()
    bare = bare.str.replace(r"([0-9])[.,]--?$", "${1}").str.replace(
        r"^([0-9.,]+[.,][0-9]{2})-$", "-${1}"
    )
    bare = bare.str.replace(r"^\(\s*(.*[0-9].*?)\s*\)$", "-${1}")
    return bare.str.replace(r"^([^eE]*[0-9])\s*%$", "${1}e-2")


def could_be_number(cell: str) -> bool:
    """Loosely: it has a digit, and no word but a currency."""
    return bool(re.search("[0-9]", cell)) and not re.search(
        r"[^\W\d]{4}|[^\W\d][0-9]|[(\[]", cell.lstrip("($")
    )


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
    # Comparing is faster than matching: these start with 0 and a digit, or perhaps a space.
    maybe = cells.filter(((cells < "!") | (cells >= "\x7f")) | ((cells >= "00") & (cells < "0:")))
    return bool(maybe.str.contains(r"^\s*0[0-9]+\s*$").any())
