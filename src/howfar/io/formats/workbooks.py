"""Excel workbooks, in and out."""

import datetime
import fnmatch
import io
import math
import zipfile
import zlib
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl

from howfar.core.messages import HowfarError, Option, listing, shortened, suggestion
from howfar.core.reading import require_sane_archive
from howfar.io.formats.locating import Layout, RawRows, locate_table
from howfar.io.sheet import MOST_CELLS, Sheet, end_to_end, folded

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_MOST_EMPTY_CELLS = 500_000


def _require_compact(raw: bytes, title: str) -> None:
    """Raise if the cells lie too far apart.

    The reader fills the whole rectangle around the cells, however few they are.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            # A cell takes some 30 bytes, so a larger rectangle is nearly all empty.
            most = min(MOST_CELLS, _MOST_EMPTY_CELLS + archive.getinfo(name).file_size)
            lowest = widest = (0, "")
            for _, element in ElementTree.iterparse(archive.open(name)):
                tag = element.tag.rpartition("}")[2]
                if tag == "dimension" and ":" in (span := element.get("ref", "")):
                    corner = xl_cell_to_rowcol(span.partition(":")[2])
                    if math.prod(at + 1 for at in corner) <= most:
                        break  # a larger one may only be formatted, so then the cells are counted
                elif tag == "c" and len(element):
                    row, column = xl_cell_to_rowcol(cell := element.get("r", ""))
                    lowest, widest = max(lowest, (row + 1, cell)), max(widest, (column + 1, cell))
                elif tag == "row":
                    element.clear()
            if lowest[0] * widest[0] > most:
                far = " and ".join(dict.fromkeys([lowest[1], widest[1]]))
                raise HowfarError(
                    f"{title} has cells as far out as {far}, and the limit for its sheet is "
                    f"{most:,} cells; clear the stray ones"
                )


def read_workbook(raw: bytes, title: str, layout: Layout) -> Sheet:
    import fastexcel

    wanted = layout.sheet
    try:
        if raw.startswith(b"PK"):
            require_sane_archive(raw, title)
            _require_compact(raw, title)
        book = fastexcel.read_excel(raw)
        names = book.sheet_names
        tried = names if wanted is None else [_sheet_named(wanted, names, title)]
        load = partial(book.load_sheet, header_row=None, skip_rows=0)
        sheets = (load(name, dtypes="string") for name in tried)
        usable = (tab for tab in sheets if tab.width and (wanted or tab.visible == "visible"))
        sheet = next(usable, None)
        if sheet is None:
            raise HowfarError(f"{title} is empty")
        texts = sheet.to_polars()
        numbers = load(sheet.name, dtypes="float").to_polars()
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        AttributeError,
        RuntimeError,
        EOFError,
    ) as error:
        reason = str(error).splitlines()[0]
        raise HowfarError(f"cannot read {title} as a workbook: {reason}") from None
    columns = list(map(_with_durations, map(_in_full, texts.get_columns(), numbers.get_columns())))
    cells = RawRows(
        end_to_end(columns or [pl.Series(dtype=pl.String)]),
        np.full(len(texts), len(columns)),
        np.arange(1, len(texts) + 1),
    )
    table = locate_table(cells, title, layout)
    if wanted is None and len(names) > 1:
        table.notes.append(
            f"{title}: read the sheet {sheet.name!r} of {listing(names)}; {Option('sheet')} picks "
            "another"
        )
    return table


def _sheet_named(wanted: str, names: list[str], title: str) -> str:
    """The name of the sheet that has this name, or else this number."""
    numbered = {str(at): name for at, name in enumerate(names, 1)}
    known = numbered | {folded(name): name for name in names}
    if folded(wanted) not in known:
        raise HowfarError(f"{title} has no sheet {wanted!r}; {suggestion(wanted, names)}")
    return known[folded(wanted)]


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The cells as text, in full.

    The reader's own text rounds numbers to nine decimals, and gives every date a time.
    """
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return (
        numbers.cast(pl.String)
        .zip_with(rounded, texts)
        .fill_null("")
        .str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    )


def _with_durations(cells: pl.Series) -> pl.Series:
    """The cells with times and durations as h:mm:ss.

    A workbook holds those as dates that count from the last day of 1899.
    """
    if not cells.str.contains(r"^(1899-12-31|1900-0[12]-\d\d \d)").any():
        return cells
    padded = cells.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00:00")
    moments = padded.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False, time_unit="ms")
    if not moments.count() or (moments.dt.year() > 1910).any():
        return cells
    spelled = cells.to_list()
    for row, moment in enumerate(moments):
        if moment is not None:
            # Workbooks count a 29 February 1900, which never was.
            last_day = 30 if moment >= datetime.datetime(1900, 3, 1) else 31
            hours = (moment - datetime.datetime(1899, 12, last_day)).days * 24 + moment.hour
            spelled[row] = f"{hours}:{moment:%M:%S.%f}".removesuffix(".000000")
    return pl.Series(spelled, dtype=pl.String)


def _require_short(text: str, row: int, name: str) -> None:
    """Raise if the text is too long for a cell.

    The writer would cut it without a word. Excel counts an emoji as two characters.
    """
    if 2 * len(text) > _EXCEL_CHARACTERS and len(text.encode("utf-16-le")) > 2 * _EXCEL_CHARACTERS:
        raise HowfarError(
            f"row {row + 1}, column {shortened(name, 40)!r} has {len(text):,} characters, and a "
            f"workbook's cell holds {_EXCEL_CHARACTERS:,}; write .csv or .parquet"
        )


def write_workbook(table: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    if table.height >= _EXCEL_ROWS or table.width > _EXCEL_COLUMNS:
        raise HowfarError(
            f"a sheet cannot hold {table.height:,} rows by {table.width:,} columns; write .csv or "
            ".parquet"
        )
    buffer = io.BytesIO()
    options = {
        "in_memory": True,
        "nan_inf_to_errors": False,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm",
    }
    with xlsxwriter.Workbook(buffer, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for column, cells in enumerate(table.iter_columns()):
            for row, cell in enumerate([cells.name, *cells.to_list()]):
                if isinstance(cell, str | list | dict | bytes) or cell in (np.inf, -np.inf):
                    _require_short(text := str(cell), row, cells.name)
                    sheet.write_string(row, column, text)  # never a formula or a link
                elif cell == cell:
                    sheet.write(row, column, cell)
        sheet.autofit()
    path.write_bytes(buffer.getvalue())
