"""Excel workbooks, in and out."""

import io
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from howfar.errors import HowfarError, listing, suggestion
from howfar.files.sheet import Cells, Sheet, folded, locate_table
from howfar.files.text import require_sane_archive

MOST_CELLS = 100_000_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_576, 16_384


def _require_compact(raw: bytes, title: str) -> None:
    """The reader fills the whole rectangle around the cells, however few they are."""
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            xml = archive.read(name)
            letters = max(
                set(re.findall(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)[^>/]*>', xml)),
                key=lambda s: (len(s), s),
                default=b"A",
            )
            rows = re.findall(
                rb'<(?:\w+:)?row [^>]*?r="(\d{1,9})"[^>]*[^/]>|<(?:\w+:)?row r="(\d{1,9})">', xml
            )
            height = max((int(first or second) for first, second in rows), default=0)
            width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
            if width * height > MOST_CELLS:
                raise HowfarError(
                    f"{title} has cells as far out as column {letters.decode()} and row "
                    f"{height:,}, and the limit is {MOST_CELLS:,} cells; clear the stray ones"
                )


def read_workbook(raw: bytes, title: str, wanted: str | None, header: bool | None) -> Sheet:
    import fastexcel

    try:
        if raw.startswith(b"PK"):
            require_sane_archive(raw, title)
            _require_compact(raw, title)
        book = fastexcel.read_excel(raw)
        names = book.sheet_names
        tried = names
        if wanted is not None:
            numbered = {str(at): name for at, name in enumerate(names, 1)}
            found = (numbered | {folded(name): name for name in names}).get(folded(wanted))
            if found is None:
                raise HowfarError(f"{title} has no sheet {wanted!r}; {suggestion(wanted, names)}")
            tried = [found]
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in tried
        )
        sheet = next(
            (sheet for sheet in sheets if sheet.width and (wanted or sheet.visible == "visible")),
            None,
        )
        if sheet is None:
            raise HowfarError(f"{title} is empty")
        texts = sheet.to_polars()
        numbers = book.load_sheet(
            sheet.name, header_row=None, skip_rows=0, dtypes="float"
        ).to_polars()
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        EOFError,
    ) as error:
        raise HowfarError(
            f"cannot read {title} as a workbook: {str(error).splitlines()[0]}"
        ) from None
    columns = map(_in_full, texts.get_columns(), numbers.get_columns())
    height, width = texts.shape
    flat = pl.concat(list(columns)).gather(
        np.arange(height * width).reshape(width, height).T.ravel()
    )
    table = locate_table(
        Cells(flat, np.full(height, width), np.arange(1, height + 1)), title, header, None
    )
    if wanted is None and len(names) > 1:
        table.notes.append(
            f"{title}: read the sheet {sheet.name!r} of {listing(names)}; --sheet picks another"
        )
    return table


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, the reader rounds numbers to nine decimals, and gives every date a time."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return (
        numbers.cast(pl.String)
        .zip_with(rounded, texts)
        .fill_null("")
        .str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    )


def write_workbook(table: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    if table.height >= _EXCEL_ROWS or table.width > _EXCEL_COLUMNS:
        raise HowfarError(
            f"a sheet cannot hold {table.height:,} rows by {table.width:,} columns; "
            "write .csv or .parquet"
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
                    sheet.write_string(row, column, str(cell))  # never a formula or a link
                elif cell == cell:
                    sheet.write(row, column, cell)
        sheet.autofit()
    path.write_bytes(buffer.getvalue())
