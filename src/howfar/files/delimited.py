"""CSV and its relatives, split into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.files.sheet import Cells, Sheet, locate_table
from howfar.files.text import MOST_BYTES

_SEPARATORS = "\t;|,"  # on a tie the first wins, since commas also occur inside numbers
_NO_SEPARATOR = "\x1f"
_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?")
_SAMPLE_ROWS = 200
_BATCH_ROWS = 20_000

csv.field_size_limit(MOST_BYTES)


def read_delimited(text: str, title: str, header: bool | None) -> Sheet:
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if declared := re.match(r'"?sep=(.)"?[^\S\n]*\n', text, re.IGNORECASE):
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _separator(text[:1_000_000])
    plain = '"' not in text and separator != " "
    cells = _split_plain(text, separator) if plain else _split_quoted(text, separator, title)
    return locate_table(cells, title, header, separator)


def _rows(text: str, separator: str) -> Any:
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _separator(sample: str) -> str:
    """The one that cuts the most rows into equally many cells.

    csv.Sniffer is misled by titles and by decimal commas, so each is tried on the parser itself.
    """

    def rows(separator: str) -> list[list[str]]:
        return [row for row in islice(_rows(sample, separator), _SAMPLE_ROWS) if row]

    def fit(separator: str) -> float:
        widths = [len(row) for row in rows(separator)]
        tally = Counter(width for width in widths if width > 1)
        return max(tally.values(), default=0) / max(1, len(widths))

    best = max(_SEPARATORS, key=fit)
    if fit(best) < 0.5 and fit(" ") > fit(best):
        # A list of full names is one column. Spaces separate cells only where some are numbers.
        numeric = any(_NUMBER.fullmatch(cell) for row in rows(" ")[1:] for cell in row)
        if numeric and fit(" ") > 0.5:
            return " "
    if not fit(best):
        return _NO_SEPARATOR
    heading, *below = rows(best)
    decimals = best == "," and all(_NUMBER.fullmatch(",".join(row)) for row in below)
    return _NO_SEPARATOR if len(heading) == 1 and decimals else best


def _split_plain(text: str, separator: str) -> Cells:
    """Without quotes, splitting is all there is to do, and Polars does it many times faster."""
    rows = pl.Series(text.split("\n")).str.split(separator)
    lengths = rows.list.len().to_numpy().astype(np.int64)
    return Cells(rows.explode().str.strip_chars_start(" "), lengths, np.arange(1, len(rows) + 1))


def _split_quoted(text: str, separator: str, title: str) -> Cells:
    reader, lengths, ends = _rows(text + "\n\0", separator), [], [0]

    def rows() -> Iterator[list[str]]:
        for row in reader:
            if row and row[-1].endswith("\n\0"):  # the mark after the text fell inside a quote
                raise HowfarError(
                    f"a quote opened on line {ends[-1] + 1} of {title} is never closed"
                )
            if row != ["\0"]:
                lengths.append(len(row))
                ends.append(reader.line_num)
                yield row

    remaining, batches = rows(), [pl.Series(dtype=pl.String)]
    while batch := list(islice(remaining, _BATCH_ROWS)):
        batches.append(pl.Series(list(chain.from_iterable(batch)), dtype=pl.String))
    return Cells(
        pl.concat(batches, rechunk=True), np.array(lengths, np.int64), np.array(ends[:-1]) + 1
    )
