"""How a column of text spells its numbers and dates."""

import re

import polars as pl

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_GROUP_MARKS = " \u00a0\u202f\u2009'\u2019"
MISSING_MARKS = ("", "na", "n/a", "nan", "null", "#n/a")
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


def _number_pattern(point: str, group: str) -> str:
    marks = f"[{group}{_GROUP_MARKS}]"
    grouped = (
        f"[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+|[1-9][0-9]?({marks}[0-9]{{2}})+{marks}[0-9]{{3}}"
    )
    return f"^[-+]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}$"


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def has_leading_zero(cells: pl.Series) -> pl.Series:
    """As codes such as 007 have. Comparing is faster than matching."""
    return (cells >= "00") & (cells < "0:")


def currencies(cells: pl.Series) -> pl.Series:
    """The currency that each cell names, or null."""
    return cells.str.extract(f"({_CURRENCY})").str.strip_chars(". ")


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


def plain_digits(bare: pl.Series, decimal: str) -> pl.Series:
    """The numbers that have this decimal mark, as programs write them. Any other cell is null."""
    digits = bare.str.replace_all(f"[{'.,'.replace(decimal, '')}{_GROUP_MARKS}]", "")
    digits = digits.str.replace(",", ".", literal=True)
    is_number = bare.str.contains(_PATTERNS[decimal]) | bare.str.contains("(?i)^[-+]?inf(inity)?$")
    return pl.select(pl.when(is_number).then(digits)).to_series()
