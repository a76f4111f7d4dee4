"""A large CSV file as programs write it, whose numbers Polars reads without making text of them.

The usual reader settles the layout on the first and last lines. Counts over the bytes then show
that the lines between hold nothing that it would have treated otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.files import spelling
from howfar.files.delimited import read_delimited
from howfar.files.locating import Layout
from howfar.files.sheet import Block, Cells, InBlock, Sheet
from howfar.items.columns import Column
from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.runtime.cache import Cache

_FEWEST_BYTES, _HEAD_LINES, _TAIL_LINES = 4_000_000, 300, 3
_COUNTED_BYTES = 400_000  # they stay in the cache for all the counts
_COLUMNS_READ_ALONE, _MOST_COLUMNS = 2, 2000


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
        """Whoever asks for a third column will ask for all."""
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

    def holds_numbers(self, position: int) -> bool:
        return False  # they are not in one array

    def grid(self, positions: Sequence[int]) -> None:
        return None

    def take(self, rows: Indices) -> Block:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])


def read_plain(raw: bytes, title: str, layout: Layout) -> Sheet | None:
    """None for a small file, or one that is not plain."""
    if len(raw) < _FEWEST_BYTES or layout != Layout() or not raw.endswith(b"\n"):
        return None
    if (sample := _sample(raw, title)) is None or (separator := sample.separator) is None:
        return None
    head = np.arange(spelling.TELLING_ROWS)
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
    has_quoted_rows = b'"' in raw[:head].partition(b"\n")[2]
    if 4 * head > len(raw) or has_quoted_rows or raw[:1] in (b"#", b"{", b"["):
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
    if not len(cells) or spelling.has_leading_zero(cells).any():
        return pl.String
    if not cells.cast(pl.Int64, strict=False).null_count():
        return pl.Int64
    is_decimal = cells.str.contains(spelling.SURELY_DECIMAL).any()
    are_numbers = not cells.cast(pl.Float64, strict=False).null_count()
    return pl.Float64 if is_decimal and are_numbers else pl.String


def _is_plain(raw: bytes, separator: str, table: pl.DataFrame, texts: list[pl.Series]) -> bool:
    """Whether every row is whole, with no quotes, no spaces in front and no number like 007."""
    start, count = raw.index(b"\n"), partial(_counts, np.frombuffer(raw, np.uint8), ord(separator))
    counts = sum(pool.run(count, pool.spans(start, len(raw) - 1, _COUNTED_BYTES)), np.zeros(4, int))
    lines, separators, zeros, oddities = counts.tolist()
    if oddities or lines != table.height or separators != lines * (table.width - 1):
        return False
    if zeros and zeros != sum(spelling.has_leading_zero(cells).sum() for cells in texts):
        return False
    # A row with one cell or none may be a note, or a gap above one.
    if sum(not cells.null_count() for cells in table.iter_columns()) > 1:
        return True
    return bool(table.select((pl.sum_horizontal(pl.all().is_not_null()) > 1).all()).item())


def _counts(codes: np.ndarray, separator: int, span: slice) -> Indices:
    """Of line breaks, separators, cells with a leading zero, and what a plain file never has."""
    own, first, second = (codes[span.start + at : span.stop + at] for at in range(3))
    is_break, is_separator = own == 10, own == separator
    before_cell = is_break | is_separator
    zeros = (before_cell & (first == 48))[: len(second)] & (second - np.uint8(48) < 10)
    oddities = 0
    if np.count_nonzero(own <= 34) > np.count_nonzero(before_cell if separator <= 34 else is_break):
        is_control = (own < 32) & ~before_cell & ~((own == 13) & (first == 10))
        oddities = int((is_control | (own == 34) | (before_cell & (first == 32))).any())
    return np.array([*map(np.count_nonzero, (is_break, is_separator, zeros)), oddities])
