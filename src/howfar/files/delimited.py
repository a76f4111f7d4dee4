"""CSV and its relatives, split into cells."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import HowfarError, Message, Option, counted
from howfar.files.lines import (
    Squeezed,
    require_narrow_lines,
    sample_of,
    squeezed,
    with_lines_emptied,
)
from howfar.files.locating import Layout, RawRows, could_be_header, locate_table
from howfar.files.sheet import MOST_CELLS, MOST_COLUMNS, Sheet, end_to_end
from howfar.runtime import pool

_SEPARATORS = "\t;|,"  # on a tie the first wins, since commas also occur inside numbers
_NO_SEPARATOR, _ROW_END = "\x1f", "\x1e"
_UNUSUAL = re.compile(r"""[~^\x01-\x08\x1c-\x1f¦§þ¬¤]|[^\w\s"'.,()\[\]{}<>+%$€£-](?=[^\W\d])""")
_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?")
_LEADING_COMMENTS = re.compile(r'(?:"?#.*\n|\s*\n)++')
_MOST_SAMPLED, _COUNTED_BYTES = 2_000_000, 262_144
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 130_000  # the csv module takes no longer cell


def read_delimited(text: str, title: str, layout: Layout) -> Sheet:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text, separator = with_lines_emptied(text.rstrip("\x1a"), layout.skip), layout.separator
    if declared := re.match(r'"?sep=(.)"?[^\S\n]*\n', text, re.IGNORECASE):
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    comments = None if layout.all_lines else _LEADING_COMMENTS.match(text)
    start = comments.end() if comments and "#" in comments[0] and comments.end() < len(text) else 0
    separator = separator or _separator(sample_of(text, start, _SAMPLE_CHARACTERS))
    require_narrow_lines(text, separator, title)
    count = 0
    if start:
        text, count = _without_comments(text[:start], text[start:], separator)
    if separator == "\t" and _is_aligned(sample_of(text, 0, _SAMPLE_CHARACTERS)):
        text = re.sub(r"\t{2,}", "\t", text)
    lines = squeezed(text, separator)
    cells = _split_regular(lines.text, separator) or _split_irregular(lines, separator, title)
    cells = replace(cells, lines=lines.original(cells.lines))
    sheet = locate_table(cells, title, replace(layout, skip=()), separator)
    if count:
        sheet.notes.insert(
            0,
            Message(
                f"{title}: passed over {counted(count, 'line')} of # comments; ",
                Option("all_lines", True),
                " keeps them",
            ),
        )
    return sheet


def _without_comments(comments: str, rest: str, separator: str) -> tuple[str, int]:
    """The last comment stays if it is the header, as NumPy writes it. Counts those that go."""
    marked = list(re.finditer(r"\S.*", comments))
    header, last = re.sub(r"^#+ +(?=[^\W\d])", "", marked[-1][0]), marked[-1].start()
    names, first = (
        next(_rows(part, separator), [""]) for part in (header, rest[:_SAMPLE_CHARACTERS])
    )
    is_counter = header.lstrip('"#').lstrip('"').startswith(separator) and any(names[1:])
    above, below = "\n" * comments.count("\n", 0, last), "\n" * comments.count("\n", last)
    if len(names) == len(first) and all(names[1:]) and (is_counter or not could_be_header(first)):
        return above + header + below + rest, len(marked) - 1
    if "\n" not in rest.strip() or all(
        re.match(r"#\w", line[0]) and line[0].count(separator) == len(first) - 1 > 0
        for line in marked
    ):
        return comments + rest, 0  # such as colours or ticket numbers in a first column
    return above + below + rest, len(marked)


def _is_aligned(sample: str) -> bool:
    """Whether tabs are doubled to line the columns up: all rows then have equally many cells."""
    rows = [line.split("\t") for line in sample.split("\n")[:_SAMPLE_ROWS][:-1] if "\t" in line]
    patterns = {tuple(bool(cell.strip()) for cell in row) for row in rows}
    return (
        len(patterns) > 1 and len(set(map(sum, patterns))) == 1 and all(row[0] for row in patterns)
    )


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
    # Any other mark will do if the rows agree on it, and the first has it between names.
    unusual = dict.fromkeys(
        _UNUSUAL.findall(sample[:_SAMPLE_CHARACTERS].lstrip().partition("\n")[0])
    )
    if fit(other := max([best, *list(unusual)[:8]], key=fit)) > max(0.9, fit(best)):
        return other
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


def _split_regular(text: str, separator: str) -> RawRows | None:
    """Polars reads the file, if all its quotes stand around whole cells."""
    if separator == " " or not separator.isascii() or _ROW_END in text:
        return None
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}\\n]*)'
    has_quotes = '"' in text
    if has_quotes and not pl.Series([text]).str.contains(f"\\A(?:{cell}[{mark}\\n])*{cell}\\z")[0]:
        return None
    first_lines = text[:_MOST_SAMPLED].split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    width = 1 + max(line.count(separator) for line in first_lines)
    if has_quotes:
        width = max(
            map(len, islice(_rows(text[:_SAMPLE_CHARACTERS], separator), _SAMPLE_ROWS)), default=1
        )
    if width > MOST_COLUMNS or width * text.count("\n") > max(MOST_CELLS, len(text)):
        return None
    rows = text.encode(errors="replace") + (b"" if text.endswith("\n") else b"\n")
    cells = None if has_quotes else _split_full(rows, separator, width)
    cells = cells or _split_marked(rows, separator, width, has_quotes)
    # One search for a character is far quicker than two for a pair.
    if cells and " " in text and (f"{separator} " in text or "\n " in text):
        return replace(cells, cells=cells.cells.str.strip_chars_start(" "))
    return cells


def _parsed(rows: bytes, separator: str, width: int) -> pl.DataFrame | None:
    """A header of our own sets the width, and keeps Polars from taking the text for compressed."""
    header = f"{separator.join(map(str, range(width)))}\n".encode()
    try:
        return pl.read_csv(header + rows, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:  # such as a longer row further down
        return None


def _split_full(rows: bytes, separator: str, width: int) -> RawRows | None:
    """For rows without quotes. None is longer than `width`, so a count shows if all are whole."""
    codes = np.frombuffer(rows, np.uint8)
    blocks = [codes[span] for span in pool.spans(0, len(codes), _COUNTED_BYTES)]
    separators, count = (
        sum(int(np.count_nonzero(block == ord(mark))) for block in blocks)
        for mark in (separator, "\n")
    )
    if width < 2 or separators != count * (width - 1):
        return None
    if (parsed := _parsed(rows, separator, width)) is None:
        return None
    return RawRows(
        end_to_end(parsed.get_columns()).fill_null(""),
        np.full(count, width),
        np.arange(1, count + 1),
    )


def _split_marked(rows: bytes, separator: str, width: int, has_quotes: bool) -> RawRows | None:
    """A mark ends each row, since Polars does not tell an empty cell from one that a row lacks."""
    ending = f"{separator}{_ROW_END}\n"
    if (parsed := _parsed(rows.replace(b"\n", ending.encode()), separator, width + 1)) is None:
        return None
    cells, size = end_to_end(parsed.get_columns()[:width]).fill_null(""), parsed.height
    lengths, heights = np.full(size, width), np.ones(size, np.int64)
    if len(ends := (cells == _ROW_END).arg_true().to_numpy()):
        lengths[ends % size] = ends // size
        cells = cells.scatter(ends, "")
    if has_quotes and size < rows.count(b"\n"):
        breaks = cells.str.count_matches("\n", literal=True).to_numpy()
        heights += breaks.reshape(width, size).sum(axis=0, dtype=np.int64)
        cells = cells.str.replace_all(ending, "\n", literal=True)
    return RawRows(cells, lengths, np.cumsum(heights) - heights + 1)


def _split_irregular(lines: Squeezed, separator: str, title: str) -> RawRows:
    """The csv module takes stray quotes, as in 5" disk, the way that spreadsheets do."""
    text = lines.text
    reader, rows, ends = _rows(text + "\n\0", separator), [], [0]
    try:
        for row in reader:
            if row and row[-1].endswith("\n\0"):  # the mark after the text fell inside a quote
                raise csv.Error
            if row != ["\0"]:
                rows.append(row)
                ends.append(reader.line_num)
    except csv.Error:
        line = lines.original(np.array([ends[-1] + 1]))[0]
        raise HowfarError(
            f"a quote opened on line {line} of {title} is never closed, or not within "
            f"{csv.field_size_limit():,} characters"
        ) from None
    return RawRows.of_rows(rows, np.array(ends[:-1]) + 1, title)
