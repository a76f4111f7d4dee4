"""Formats that carry their own structure: Parquet, JSON, JSON Lines and NumPy's."""

import json
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import HowfarError
from howfar.files.sheet import Cells, Sheet, locate_table, named_sheet, require_width
from howfar.files.stored import reading_parquet
from howfar.files.workbooks import MOST_CELLS

MOST_NESTING = 20


def frame_sheet(frame: pl.LazyFrame, title: str) -> Sheet:
    with reading_parquet(title):
        table = frame.collect()
    return named_sheet(title, table.columns, table.get_columns())


def array_sheet(array: np.ndarray, title: str) -> Sheet:
    if array.dtype.names:
        names, columns = list(array.dtype.names), [array[name] for name in array.dtype.names]
    else:
        columns = list(array.T) if array.ndim == 2 else [array]
        names = [f"column {at + 1}" for at in range(len(columns))]
    require_width(len(names), title)
    native = (np.ascontiguousarray(column, column.dtype.newbyteorder("=")) for column in columns)
    return named_sheet(
        title,
        names,
        [pl.Series(c.astype(np.float32) if c.dtype == np.float16 else c) for c in native],
    )


def _object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(entries)
    if len(made) < len(entries):
        raise ValueError(
            f"the name {Counter(name for name, _ in entries).most_common(1)[0][0]!r} is repeated"
        )
    return made


def _flattened(record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """Nested objects and lists become columns such as address.city and scores.0."""
    if depth > MOST_NESTING:
        raise RecursionError
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict | list):
            inner = value if isinstance(value, dict) else {str(at): v for at, v in enumerate(value)}
            flat |= {f"{name}.{key}": cell for key, cell in _flattened(inner, depth + 1).items()}
        else:
            flat[name] = value
    return flat


def _text(cell: Any) -> str:
    text = cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _records(text: str, title: str) -> list[Any]:
    # Numbers stay as typed, and are then read as those of any other file are.
    decoder = json.JSONDecoder(
        object_pairs_hook=_object, parse_float=str, parse_int=str, parse_constant=str
    )
    values, at = [], 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        value, at = decoder.raw_decode(text, at)
        values.append(value)
    if len(values) != 1 or not isinstance(values[0], dict | list):
        return values
    if isinstance(whole := values[0], list):
        return whole
    lists = [value for value in whole.values() if isinstance(value, list)]
    if len(lists) == 1 and lists[0] and isinstance(lists[0][0], dict):  # records inside a wrapper
        return lists[0]
    if len(lists) == len(whole) and len(set(map(len, lists))) == 1:  # a list for each column
        return [dict(zip(whole, row, strict=True)) for row in zip(*lists, strict=True)]
    if whole and all(isinstance(value, dict) for value in whole.values()):
        raise HowfarError(
            f"the keys of {title} could be rows or columns; save it as a list of records"
        )
    return values


def read_json(text: str, title: str, header: bool | None) -> Sheet:
    try:
        records = _records(text, title)
        if records and all(isinstance(record, list) for record in records):
            flat = pl.Series(
                [_text(cell) for record in records for cell in record], dtype=pl.String
            )
            cells = Cells(flat, np.array(list(map(len, records))), np.arange(1, len(records) + 1))
            return locate_table(cells, title, header, None)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise HowfarError(f"record {number} of {title} is not an object with named values")
        rows = list(map(_flattened, records))
    except HowfarError:
        raise
    except RecursionError:
        raise HowfarError(f"{title} is nested more than {MOST_NESTING} levels deep") from None
    except ValueError as error:
        raise HowfarError(f"cannot read {title} as JSON: {error}") from None
    names = list(dict.fromkeys(name for row in rows for name in row))
    require_width(len(names), title)
    if len(names) * len(rows) > MOST_CELLS:
        raise HowfarError(f"{title} makes a table of over {MOST_CELLS:,} cells, which is the limit")
    columns = [pl.Series([_text(row.get(name)) for row in rows], dtype=pl.String) for name in names]
    return named_sheet(title, list(map(_text, names)), columns)
