"""Finds the table among a file's cells: below titles and notes, and above totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from howfar.core import resources
from howfar.core.arrays import Flags, Indices
from howfar.core.messages import HowfarError, Option, counted, listing, shortened
from howfar.io.infer import spellings
from howfar.io.options import ReadOptions, as_tuple
from howfar.io.sheet import MOST_CELLS, Sheet, named_sheet, numbered_names, require_width

_TITLE_ROWS, _SAMPLE_ROWS, _SAMPLE_COLUMNS = 60, 240, 60
_CELLS_AT_ONCE = 500_000
_HEADING = re.compile(r"(.*[\W_])?(id|name|key|label|sample|country|region|date|year)s?|")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_COMMENT = r"^#(\s|#|$)"


class SecondHeaderError(HowfarError):
    """Raised when the row under the header may be data, or may be units."""


@dataclass(frozen=True)
class Layout:
    """What the user says of a file, where it cannot be told from the file."""

    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: Sequence[range] = ()
    """Lines to leave out, counted from 1."""
    separator: str | None = None
    all_lines: bool = False
    """Whether no line is to be taken for a title, a note or a total."""

    @classmethod
    def of(cls, options: ReadOptions) -> "Layout":
        separator = _SEPARATOR_NAMES.get((options.separator or "").lower(), options.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
            raise HowfarError(
                f"{Option('separator')} takes one character, or tab or space, not {separator!r}"
            )
        sheet = None if options.sheet is None else str(options.sheet)
        lines, all_lines = _line_ranges(options.skip), bool(options.all_lines)
        return cls(options.header, options.encoding, sheet, lines, separator, all_lines)

    def skips(self, lines: Indices) -> Flags:
        skipped = np.zeros(len(lines), bool)
        for span in self.skip:
            skipped |= (lines >= span.start) & (lines < span.stop)
        return skipped


def _line_ranges(skip: Any) -> tuple[range, ...]:
    spans = []
    for entry in () if skip in (None, "") else ",".join(map(str, as_tuple(skip))).split(","):
        match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:-\s*([0-9]{1,12})\s*)?", entry)
        if match is None or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise HowfarError(
                f"{Option('skip')} takes line numbers from 1, as in 1,3-5, not {entry!r}"
            )
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(spans)


@dataclass(frozen=True)
class RawRows:
    """The text cells of a file. A row that ends early has empty cells after that."""

    cells: pl.Series
    """The columns end to end, so that a step costs as much for a wide table as for a tall one."""
    lengths: Indices
    lines: Indices

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[str]], lines: Any, title: str) -> "RawRows":
        lengths = np.array(list(map(len, rows)), np.int64)
        require_width(width := int(lengths.max(initial=0)), title)
        if len(rows) * width > max(MOST_CELLS, lengths.sum()):
            raise HowfarError(f"the rows of {title} differ too much in length to be a table")
        listed, places = pl.Series([*chain(*rows), ""], dtype=pl.String), np.arange(width)[:, None]
        sources = np.where(places < lengths, lengths.cumsum() - lengths + places, len(listed) - 1)
        return cls(listed.gather(sources.ravel()), lengths, np.asarray(lines, np.int64))

    def at(self, rows: Indices, columns: Indices) -> pl.Series:
        """These rows of the first of these columns, then of the second, and so on."""
        return self.cells.gather((columns[:, None] * len(self.lines) + rows).ravel())

    def row(self, row: int) -> list[str]:
        return self.at(np.array([row]), np.arange(self.lengths[row])).str.strip_chars().to_list()

    def columns(self, rows: Indices, columns: Indices) -> list[pl.Series]:
        size = len(rows)
        if size and rows[-1] - rows[0] + 1 == size:
            cells, starts = self.cells, columns * len(self.lines) + rows[0]
        else:
            cells, starts = self.at(rows, columns), np.arange(len(columns)) * size
        return [cells.slice(start, size) for start in starts.tolist()]


def _is_filled(column: pl.Series) -> Flags:
    """Which cells are not blank. One that starts with printable ASCII needs no closer look."""
    filled = ((column >= "!") & (column < "\x7f")).to_numpy().copy()
    if len(others := np.flatnonzero(~filled)):
        filled[others] = column.gather(others).str.contains(r"\S").to_numpy()
    return filled


def locate_table(cells: RawRows, title: str, layout: Layout, separator: str | None = None) -> Sheet:
    """The table among the cells, without titles, notes, totals, and empty rows and columns."""
    pieces = [cells.cells[span] for span in resources.spans(0, len(cells.cells), _CELLS_AT_ONCE)]
    filled = np.concatenate([np.empty(0, bool), *resources.run(_is_filled, pieces)])
    filled = filled.reshape(len(filled) // max(1, len(cells.lines)), len(cells.lines))
    is_blank = ~filled.any(axis=0)
    rows, notes = np.flatnonzero(~is_blank & ~layout.skips(cells.lines)), []
    if not len(rows):
        skipped = f", but for what {Option('skip')} leaves out" if layout.skip else ""
        raise HowfarError(f"{title} is empty{skipped}")
    if not layout.all_lines:
        blanks_above = np.cumsum(is_blank.astype(np.int64))
        first = _first_row(cells, filled, rows[:_SAMPLE_ROWS], blanks_above)
        if first:
            notes.append(
                f"{title}: passed over {counted(first, 'line')} above the table; "
                f"{Option('all_lines', True)} keeps them"
            )
        rows = rows[first:]
        kept = _without_footer(cells, filled, rows, blanks_above)
        if len(left_out := rows[~np.isin(rows, kept, kind="table")]):
            lines = listing(cells.lines[left_out].tolist(), 4)
            start = shortened(cells.row(left_out[0])[0], 30)
            notes.append(
                f"{title}: left out line {lines} as a note or total ({start!r}); "
                f"{Option('all_lines', True)} keeps it"
            )
        rows = kept

    width = _width(cells, filled, rows, title)
    is_kept = np.zeros(len(cells.lines), bool)
    is_kept[rows] = True
    used = np.flatnonzero((filled[:width] & is_kept).any(axis=1))
    names = cells.at(rows[:1], used).to_list()
    has_header = layout.header is not False
    if layout.header is None:
        _require_names(names, title)
        sample = cells.columns(rows[:_SAMPLE_ROWS], used[:_SAMPLE_COLUMNS])
        has_header = not _starts_with_data(sample, title)
        if not has_header:
            notes.append(
                f"{title} has no header, so its first row is data; {Option('header', True)} takes "
                "it for one"
            )
    if has_header:
        rows = rows[1:]
    else:
        names = numbered_names(len(used))
    columns = cells.columns(rows, used)
    if layout.header is None and has_header and len(rows) > 2:
        _require_one_header(columns, int(cells.lines[rows[0]]), title)
    sheet = named_sheet(title, names, columns, len(rows), lines=cells.lines[rows], notes=notes)
    return replace(sheet, separator=separator, has_header=has_header)


def _width(cells: RawRows, filled: Flags, rows: Indices, title: str) -> int:
    """The number of columns. Raises unless rows differ only in the empty cells at their ends."""
    width, lengths = int(cells.lengths[rows[0]]), cells.lengths[rows]
    named = int(np.flatnonzero(filled[:, rows[0]])[-1]) + 1
    if (ragged := (lengths < named) | filled[width:, rows].any(axis=0)).any():
        row = rows[ragged.argmax()]
        raise HowfarError(
            f"line {cells.lines[row]} of {title} has {counted(cells.lengths[row], 'cell')}, but "
            f"line {cells.lines[rows[0]]} has {width}; look there for a missing or stray "
            f"separator, or give a line that is no part of the table to {Option('skip')}"
        )
    return width


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", cell.strip()))


def could_be_header(row: Sequence[str]) -> bool:
    """Whether the row's numbers, if any, count up as years and question numbers do."""
    numbers = [cell.strip() for cell in row if _is_number(cell)]
    if not numbers:
        return True
    return (
        len(numbers) > 1
        and all(map(str.isdigit, numbers))
        and set(np.diff(list(map(float, numbers)))) == {1}
    )


def _first_row(cells: RawRows, filled: Flags, rows: Indices, blanks_above: Indices) -> int:
    """How many of the rows that hold anything are a title or notes."""
    sample, lengths = filled[:, rows].T, cells.lengths[rows]
    counts, starts = sample.sum(axis=1), sample.argmax(axis=1)
    ends = sample.shape[1] - sample[:, ::-1].argmax(axis=1)
    first = 0
    for at in range(1, min(_TITLE_ROWS, len(rows))):
        above, has_gap = slice(first, at), blanks_above[rows[at]] > blanks_above[rows[at - 1]]
        are_titles = (
            (counts[above] == 1) & (counts.max() > 1) & (starts[above] <= starts[at:].min())
        )
        # Notes are narrower than the header, and than one that lacks a name or two.
        are_notes = (ends[above] < ends[at]) & (
            has_gap | (2 * counts[above] <= counts[at]) | (lengths[above] + 1 < lengths[at])
        )
        if has_gap:
            are_notes |= (counts[above] + 1 < counts[at]) | (
                (lengths[above] != lengths[at])
                & (lengths[at] == np.bincount(lengths[at:]).argmax() > 1)
            )
        if not (are_titles | are_notes).all():
            continue
        if (
            are_titles.all()
            or has_gap
            or (at + 1 < len(rows) and could_be_header(cells.row(rows[at])))
        ):
            first = at
    return first


def _without_footer(cells: RawRows, filled: Flags, rows: Indices, blanks_above: Indices) -> Indices:
    """The rows without comments, notes after an empty line at the end, and a last row of totals."""
    counts = filled.sum(axis=0, dtype=np.int32)[rows]
    if counts[0] > 1:
        is_odd = (cells.lengths[rows] != cells.lengths[rows[0]]) | (counts == 1)
        odd = np.flatnonzero(is_odd)[:10_000]
        starts = cells.at(rows[odd], np.arange(1)).str.strip_chars()
        comments = odd[starts.str.contains(_COMMENT).to_numpy()]
        rows, counts = np.delete(rows, comments), np.delete(counts, comments)
        last = int(np.flatnonzero(counts > 1)[-1])
        below = np.flatnonzero(blanks_above[rows[last:]] > blanks_above[rows[last]])
        if last and len(below):
            rows = rows[: last + below[0]]
    label = next((cell for cell in cells.row(rows[-1]) if cell), "")
    return rows[:-1] if len(rows) > 3 and _TOTAL.fullmatch(label) else rows


def _require_one_header(columns: list[pl.Series], line: int, title: str) -> None:
    """Raise if the first row looks like units or questions.

    Such a row has words wherever the rows below have numbers or a few values.
    """
    odd = []
    for column in columns[:300]:
        first, *below = (cell.strip().casefold() for cell in column.head(_SAMPLE_ROWS))
        present = [cell for cell in below if cell not in spellings.MISSING_MARKS]
        if first in spellings.MISSING_MARKS or len(present) < 2:
            continue
        if sum(map(_is_number, present)) >= 0.9 * len(present):
            if not spellings.could_be_number(first):
                odd.append(first)
                continue
            return
        if 4 * len(set(present)) <= len(present):
            if first in present:
                return
            odd.append(first)
    if len(set(odd)) > 1:
        raise SecondHeaderError(
            f"line {line} of {title} ({listing([shortened(cell, 20) for cell in odd], 3)}) looks "
            f"like a second header or a row of units; give {Option('skip', line)} if so, or "
            f"{Option('header', True)} if it is data"
        )


def _starts_with_data(columns: list[pl.Series], title: str) -> bool:
    """Whether the first row is like the rest: numbers above numbers, or categories that recur."""
    cells = [[cell.strip().casefold() for cell in column] for column in columns]
    top, *rows = zip(*cells, strict=True)
    above_numbers, recurring = [], []
    for first, *below in cells:
        present = [cell for cell in below if cell not in spellings.MISSING_MARKS]
        if not present or (first in spellings.MISSING_MARKS and first not in ("", "none")):
            continue
        if sum(map(_is_number, present)) >= 0.9 * len(present):
            if first and not _is_number(first):
                return False
            above_numbers += [first] if first else []
        elif _HEADING.fullmatch(first) and first not in present:
            return False
        elif 4 * len(set(present)) <= len(present):
            recurring.append(first in present)
    if not above_numbers:
        return len(recurring) > 1 and sum(recurring) > 0.8 * len(recurring) and top not in rows
    if could_be_header(top):
        return False
    values = pl.Series(above_numbers).cast(pl.Float64, strict=False)
    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in above_numbers) and not any(recurring):
        return False
    are_steps = len(values) > 2 and (values.diff().drop_nulls() > 0).all() and (values >= 0).all()
    if are_steps and not any(recurring):  # as doses and wavelengths are
        raise _header_in_doubt(title, "has numbers above numbers")
    return True


def _require_names(top: list[str], title: str) -> None:
    """Raise if the first row is only numbers, unless they count up as questions or years do."""
    cells = pl.Series(top).str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.filter(cells != "").cast(pl.Float64, strict=False)
    if numbers.null_count() == 0 and (len(numbers) < 3 or (numbers.diff().drop_nulls() != 1).any()):
        raise _header_in_doubt(title, "holds only numbers")


def _header_in_doubt(title: str, reason: str) -> HowfarError:
    return HowfarError(
        f"the first row of {title} {reason}; give {Option('header', False)} if it is data, or "
        f"{Option('header', True)} if it names the columns"
    )
