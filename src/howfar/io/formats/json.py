"""JSON and JSON Lines, with nested values as columns."""

import json
from collections import Counter
from typing import Any

import polars as pl

from howfar.core.messages import HowfarError
from howfar.io.formats.locating import Layout, RawRows, locate_table
from howfar.io.formats.maps import feature_record, is_feature, require_degrees
from howfar.io.sheet import (
    MOST_CELLS,
    Sheet,
    named_sheet,
    require_width,
)

MOST_NESTING = 20


def _object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(entries)
    if len(record) < len(entries):
        repeated = Counter(name for name, _ in entries).most_common(1)[0][0]
        raise ValueError(f"the name {repeated!r} is repeated")
    return record


def _flattened(record: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """The record with nested objects and lists as columns, such as address.city and scores.0."""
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
    if whole.get("type") == "FeatureCollection" and isinstance(whole.get("features"), list):
        require_degrees(whole)
        return whole["features"]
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


def read_json(text: str, title: str, layout: Layout) -> Sheet:
    try:
        records = _records(text, title)
        if records and all(isinstance(record, list) for record in records):
            cells = [list(map(_text, record)) for record in records]
            raw_rows = RawRows.of_rows(cells, range(1, len(cells) + 1), title)
            return locate_table(raw_rows, title, layout)
        if records and all(map(is_feature, records)):
            records = [
                feature_record(feature, number, title) for number, feature in enumerate(records, 1)
            ]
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
    return named_sheet(title, list(map(_text, names)), columns, len(rows))
