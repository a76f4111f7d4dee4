"""CSV and its relatives, split into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.cache import Cache
from howfar.core.messages import HowfarError, Option, counted
from howfar.data.columns import Column
from howfar.io.formats.locating import Layout, RawRows, could_be_header, locate_table
from howfar.io.infer import spellings
from howfar.io.sheet import (
    MOST_CELLS,
    MOST_COLUMNS,
    Block,
    Cells,
    InBlock,
    Sheet,
    end_to_end,
    require_width,
)

_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_SEPARATORS = "\t;|,"  # on a tie the first wins, since commas also occur inside numbers
_NO_SEPARATOR, _ROW_END = "\x1f", "\x1e"
_UNUSUAL = re.compile(r"""[~^\x01-\x08\x1c-\x1f¦§þ¬¤]|[^\w\s"'.,()\[\]{}<>+%$€£-](?=[^\W\d])""")
_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)?([eE][-+]?\d+)?")
_LONGEST_PRICE = 24
_LEADING_COMMENTS = re.compile(r'(?:"?#.*\n|\s*\n)++')
_MOST_SAMPLED, _COUNTED_BYTES = 2_000_000, 262_144
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 130_000  # the csv module takes no longer cell
_FEWEST_BYTES, _HEAD_LINES, _TAIL_LINES = 4_000_000, 300, 3
_SCANNED_BYTES = 400_000  # they stay in the cache for all the counts
_COLUMNS_READ_ALONE, _MOST_COLUMNS = 2, 2000


class Squeezed(NamedTuple):
    """Text in which each run of blank lines is one empty line."""

    text: str
    runs: Indices
    """The number of each such line."""
    dropped: Indices
    """How many lines are gone before the first run, the second, and so on, and in all."""

    def original(self, lines: Indices) -> Indices:
        """The numbers that these lines had before."""
        return lines + self.dropped[self.runs.searchsorted(lines)] if len(self.runs) else lines


def squeezed(text: str, separator: str) -> Squeezed:
    """A line of nothing but separators is blank too. Quoted cells stay as they are."""
    mark = re.escape(separator)
    pattern = re.compile(rf"\n[\s{mark}]+\n")
    if '"' in text and pattern.search(text):
        pattern = re.compile(rf"{pattern.pattern}|(?<![^{mark}\n]) *{_QUOTED}")
    pieces, runs, dropped, line, done = [], [], [0], 1, 0
    for match in pattern.finditer(text):
        if text[match.start()] == "\n":
            pieces.append(text[done : match.start()])
            runs.append(line := line + pieces[-1].count("\n") + 1)
            dropped.append(dropped[-1] + text.count("\n", *match.span()) - 2)
            line, done = line + 1, match.end()
    return Squeezed("\n\n".join([*pieces, text[done:]]), np.array(runs), np.array(dropped))


def _sample_of(text: str, start: int) -> str:
    """A sample from `start` on, without runs of blank lines."""
    sample, size = "", _SAMPLE_CHARACTERS
    while len(sample) < size and start < len(text):
        sample = re.sub(r"\n\s+\n", "\n\n", sample + text[start : start + size])
        start += size
    return sample[:size]


def with_lines_emptied(text: str, skipped: Sequence[range]) -> str:
    """The other lines keep their numbers, which count from 1."""

    def start_of(line: int) -> int:
        before = re.match(rf"(?:.*\n){{{line - 1}}}+", text) if line <= len(text) else None
        return len(text) if before is None else before.end()

    for span in skipped:
        start, stop = start_of(span.start), start_of(span.stop)
        text = text[:start] + "\n" * text.count("\n", start, stop) + text[stop:]
    return text


def require_narrow_lines(text: str, separator: str, title: str) -> None:
    """Only a line with more characters than the limit on columns needs a closer look."""
    mark, start = re.escape(separator), 0
    too_wide = re.compile(rf"(?: *+(?:{_QUOTED})?+[^{mark}\n]*+{mark}){{{MOST_COLUMNS}}}+")
    while start + MOST_COLUMNS <= len(text):
        if (end := text.rfind("\n", start, start + MOST_COLUMNS)) < 0:
            end = text.find("\n", start) % (len(text) + 1)
            if too_wide.match(text, start) and text.count('"', 0, start) % 2 == 0:
                require_width(text.count(separator, start, end) + 1, title)
        start = end + 1


def read_delimited(text: str, title: str, layout: Layout) -> Sheet:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text, separator = with_lines_emptied(text.rstrip("\x1a"), layout.skip), layout.separator
    if declared := re.match(r'"?sep=(.)"?[^\S\n]*\n', text, re.IGNORECASE):
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    comments = None if layout.all_lines else _LEADING_COMMENTS.match(text)
    start = comments.end() if comments and "#" in comments[0] and comments.end() < len(text) else 0
    separator = separator or _separator(_sample_of(text, start))
    require_narrow_lines(text, separator, title)
    count = 0
    if start:
        text, count = _without_comments(text[:start], text[start:], separator)
    if separator == "\t" and _is_aligned(_sample_of(text, 0)):
        text = re.sub(r"\t{2,}", "\t", text)
    lines = squeezed(text, separator)
    cells = _split_regular(lines.text, separator) or _split_irregular(lines, separator, title)
    cells = replace(cells, lines=lines.original(cells.lines))
    sheet = locate_table(cells, title, replace(layout, skip=()), separator)
    if count:
        sheet.notes.insert(
            0,
            f"{title}: passed over {counted(count, 'line')} of # comments; "
            f"{Option('all_lines', True)} keeps them",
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

    first, *lines = map(str.strip, sample.strip().split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS])
    if max(map(len, lines), default=_LONGEST_PRICE) < _LONGEST_PRICE:
        is_heading = not any(separator in first for separator in _SEPARATORS)
        if spellings.are_prices(pl.Series(lines if is_heading else [first, *lines])):
            return _NO_SEPARATOR  # the space of $ 0.99 and the comma of 0,99 € part no columns
    best = max(_SEPARATORS, key=fit)
    # Any other mark will do if the rows agree on it, and the first has it between names.
    unusual = dict.fromkeys(_UNUSUAL.findall(sample.lstrip().partition("\n")[0]))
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
    blocks = [codes[span] for span in resources.spans(0, len(codes), _COUNTED_BYTES)]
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


# A large CSV file as programs write it, whose numbers Polars reads without making text of them.
#
# The usual reader settles the layout on the first and last lines. Counts over the bytes then show
# that the lines between hold nothing that it would have treated otherwise.


@dataclass(frozen=True, eq=False)
class _Numbers(Block):
    """The columns of numbers. How they were typed is read again from the bytes, if it is needed."""

    is_text = True
    raw: bytes
    separator: str
    columns: dict[int, pl.Series]
    texts: Cache
    rows: Indices | None = None

    def cells(self, position: int, rows: Indices | None) -> pl.Series:
        if self.rows is not None:
            rows = self.rows if rows is None else self.rows[rows]
        cells = self._texts_with(position)[position]
        return cells if rows is None else cells.gather(rows)

    def _texts_with(self, position: int) -> dict[int, pl.Series]:
        """Read a column as text. After two such reads, load all of them."""
        known: dict[int, pl.Series] = self.texts.once("columns", dict)
        if position not in known:
            wanted = [position] if len(known) < _COLUMNS_READ_ALONE else list(self.columns)
            table = pl.read_csv(
                self.raw, separator=self.separator, columns=wanted, infer_schema=False
            )
            known |= zip(wanted, table.fill_null("").get_columns(), strict=True)
        return known

    def numbers(self, position: int) -> Column:
        cells = self.columns[position]
        cells = cells if self.rows is None else cells.gather(self.rows)
        missing = cells.is_null().to_numpy() if cells.null_count() else None
        # NumPy gets fresh memory several times faster than Polars, by asking for large pages.
        pieces = (cells.fill_null(0) if cells.null_count() else cells).get_chunks()
        return Column.from_array(position, np.concatenate([p.to_numpy() for p in pieces]), missing)

    def take(self, rows: Indices) -> Block:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])


def read_plain(raw: bytes, title: str, layout: Layout) -> Sheet | None:
    """None for a small file, or one that is not plain."""
    if len(raw) < _FEWEST_BYTES or layout != Layout() or not raw.endswith(b"\n"):
        return None
    if (sample := _sample(raw, title)) is None or (separator := sample.separator) is None:
        return None
    head = np.arange(spellings.TELLING_ROWS)
    kinds = [_kind(cast(pl.Series, sample.cells(name, head))) for name in sample.columns]
    if separator not in ",;|\t" or set(kinds) == {pl.String}:
        return None
    try:
        schema = {str(at): kind for at, kind in enumerate(kinds)}
        table = pl.read_csv(raw, separator=separator, has_header=False, skip_rows=1, schema=schema)
    except pl.exceptions.PolarsError:  # such as a word among the numbers
        return None
    texts = table.select(pl.col(pl.String)).fill_null("").get_columns()
    if not _is_plain(raw, separator, table, texts):
        return None
    numbers = {at: table[:, at] for at, kind in enumerate(kinds) if kind != pl.String}
    block, each_text = _Numbers(raw, separator, numbers, Cache()), iter(texts)
    columns: list[Cells] = [
        InBlock(block, at) if at in numbers else next(each_text) for at in range(table.width)
    ]
    named = dict(zip(sample.columns, columns, strict=True))
    return replace(sample, columns=named, size=table.height, lines=np.arange(2, table.height + 2))


def _sample(raw: bytes, title: str) -> Sheet | None:
    """The first and the last lines, if they are a header and rows with nothing to remark on."""
    head, tail = 0, len(raw) - 1
    for _ in range(_HEAD_LINES):
        head = raw.find(b"\n", head) + 1 or len(raw)
    for _ in range(_TAIL_LINES):
        tail = raw.rfind(b"\n", 0, max(0, tail))
    if 4 * head > len(raw) or raw[:1] in (b"#", b"{", b"["):
        return None
    try:
        sheet = read_delimited((raw[:head] + raw[tail + 1 :]).decode("utf-8-sig"), title, Layout())
    except (HowfarError, UnicodeError):  # the usual reader will say where
        return None
    is_whole = len(sheet) == _HEAD_LINES + _TAIL_LINES - 1 and sheet.has_header
    return (
        sheet if is_whole and not sheet.notes and 1 < len(sheet.columns) <= _MOST_COLUMNS else None
    )


def _kind(head: pl.Series) -> type[pl.DataType]:
    """As the reader takes plain numbers. Without a telling cell, 1.234 may be over a thousand."""
    cells = head.filter(head != "")
    if not len(cells) or spellings.has_leading_zero(cells).any():
        return pl.String
    if not cells.cast(pl.Int64, strict=False).null_count():
        return pl.Int64
    is_decimal = cells.str.contains(spellings.SURELY_DECIMAL).any()
    are_numbers = not cells.cast(pl.Float64, strict=False).null_count()
    return pl.Float64 if is_decimal and are_numbers else pl.String


def _is_plain(raw: bytes, separator: str, table: pl.DataFrame, texts: list[pl.Series]) -> bool:
    """Whether each row is one whole line, with no stray quote, leading space or 007."""
    start, count = raw.index(b"\n"), partial(_counts, np.frombuffer(raw, np.uint8), ord(separator))
    counts = np.sum(resources.run(count, resources.spans(start, len(raw) - 1, _SCANNED_BYTES)), 0)
    lines, separators, zeros, spaces, controls, quotes, opening, closing = counts.tolist()

    def in_texts(mark: str) -> int:
        return sum(int(cells.str.count_matches(mark, literal=True).sum()) for cells in texts)

    if controls or lines != table.height or not quotes == 2 * opening == 2 * closing:
        return False
    spare = separators - lines * (table.width - 1)
    if (spare and spare != in_texts(separator)) or (spaces and spaces != in_texts(separator + " ")):
        return False
    if zeros and zeros != sum(spellings.has_leading_zero(cells).sum() for cells in texts):
        return False
    # A row with one cell or none may be a note, or a gap above one.
    if sum(not cells.null_count() for cells in table.iter_columns()) > 1:
        return True
    return bool(table.select((pl.sum_horizontal(pl.all().is_not_null()) > 1).all()).item())


def _counts(codes: np.ndarray, separator: int, span: slice) -> Any:
    """Of line breaks; separators; cells that start with a zero or a space; control characters;
    and all quotes, those that open a cell, and those that close one."""
    byte, first, second = (codes[span.start + at : span.stop + at] for at in range(3))
    is_break, is_separator, is_quote = byte == 10, byte == separator, byte == 34
    after_cell = is_break | is_separator
    before_text = after_cell | is_quote
    marks = [
        is_break,
        is_separator,
        (before_text & (first == 48))[: len(second)] & (second - np.uint8(48) < 10),
        before_text & (first == 32),
        (byte < 32) & ~after_cell & ~((byte == 13) & (first == 10)),
        is_quote,
        after_cell & (first == 34),
        is_quote & ((first == separator) | (first == 10) | (first == 13)),
    ]
    return np.array(list(map(np.count_nonzero, marks)))
