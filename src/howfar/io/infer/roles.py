"""Which columns only name the rows, which gives the labels, and which are compared."""

from collections.abc import Collection, Hashable, Iterable

import numpy as np

from howfar.data.columns import Kind
from howfar.io.infer.columns import ColumnReader, is_text
from howfar.io.infer.places import is_coordinate, parse_angle, parse_point
from howfar.io.names import (
    is_named_like_id,
    is_named_like_numbering,
    name_words,
    numbers_the_rows,
)
from howfar.io.options import OUTLINES, Names

_SAMPLED_ROWS = 1000


def reserved_columns(reader: ColumnReader) -> list[Hashable]:
    """The columns to which an option gives a part of their own, and a map's outlines."""
    options = reader.options
    return reader.sheet.found([options.id, options.by, options.weight, *options.text, OUTLINES])


def identifiers(reader: ColumnReader, by_values: bool) -> list[Hashable]:
    """The columns that only name the rows, best first. A few rows do not tell `by_values`."""
    sheet = reader.sheet
    ids = [*sheet.index, *filter(is_named_like_id, sheet.columns)]
    if by_values and sheet.columns:
        first = next(iter(sheet.columns))
        if first not in ids and _is_unique_text(reader, first):
            ids.insert(len(sheet.index), first)
        ids += [
            name
            for name in filter(is_named_like_numbering, sheet.columns)
            if name not in reader.known
            and reader.kind(name) is Kind.NUMBER
            and numbers_the_rows(reader.column(name))
        ]
    return list(dict.fromkeys(ids))


def _head(reader: ColumnReader) -> ColumnReader:
    is_short = len(reader.sheet) <= _SAMPLED_ROWS
    return reader if is_short else reader.take(np.arange(_SAMPLED_ROWS))


def _is_unique_text(reader: ColumnReader, name: Hashable) -> bool:
    sheet = reader.sheet
    has_labels = sheet.labels is not None and not sheet.labels_are_counts
    if has_labels or name in reader.known or len(sheet.columns) == 1 or not len(sheet):
        return False
    if reader.is_stored_number(name) or not is_text(sheet.cells(name, np.arange(1))):
        return False
    head = _head(reader)
    if head.kind(name) is not Kind.TEXT:
        return False
    column = head.column(name)
    if len(column.categories) < (~column.missing).sum():
        return False
    example = column.categories[0]
    if parse_point(example) or (is_coordinate(name) and parse_angle(example)):
        return False
    cells = reader.typed(name)
    return head is reader or not cells.filter(cells != "").is_duplicated().any()


def features(reader: ColumnReader, ids: Collection[Hashable]) -> Names:
    """The columns to compare: those that `columns` names, or else all that have no other part."""
    sheet, options = reader.sheet, reader.options
    left_out = set(sheet.found([*options.exclude, options.by, options.weight]))
    if options.columns:
        return tuple(name for name in sheet.found(options.columns) if name not in left_out)
    left_out |= {*ids, *reserved_columns(reader), *sheet.found(options.show)}
    return tuple(name for name in sheet.columns if name not in left_out)


def telling_text(reader: ColumnReader, spare: Iterable[Hashable]) -> Hashable | None:
    """The first of the columns whose text mostly differs from row to row, as names do."""
    head, names = _head(reader), list(spare)
    head.read_ahead(names)
    for name in names:
        is_words = head.kind(name) is Kind.TEXT
        if is_words and 2 * len(head.column(name).categories) > len(head.sheet):
            return name
    return None


def name_column(reader: ColumnReader, label: Hashable | None) -> Hashable | None:
    """A column that tells a person more than the labels do, where those are bare ids."""
    if label is not None and "name" in name_words(label):
        return None
    named = [
        name
        for name in reader.sheet.columns
        if name != label and name_words(name)[-1:] in (["name"], ["title"])
    ]
    head = _head(reader) if named else reader
    texts = [name for name in named if head.kind(name) is Kind.TEXT]
    return min(texts, key=lambda name: len(name_words(name)), default=None)
