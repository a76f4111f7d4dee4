"""The columns that are screened, and each row's group."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.data.collecting import as_columns, column_for, has_named_columns
from howfar.data.columns import Column, Kind, join_columns, without_noise
from howfar.data.records import Records, Table
from howfar.io.names import is_named_like_id, names_rows
from howfar.prepare.plan import Draft


def settle_screening(draft: Draft) -> None:
    """Make one table of the columns to screen, with each row's group as the column of `by`."""
    sources, by, notes = draft.sides, draft.uses["by"], draft.notes
    if (by is None) == (len(sources) == 1):
        raise HowfarError(
            f"screen needs the groups: either a column in {Option('by')}, or a second table"
        )
    titles, keeps_ids = ("the table", "the other table"), False
    left_out: list[Hashable] = []
    if all(map(has_named_columns, sources)):
        sides, by, left_out, keeps_ids = _read(sources, titles, by, notes)
    else:
        sides = list(map(as_columns, sources, titles))
    columns, keys = _split_by(sides[0], by, notes) if len(sides) == 1 else _stacked(sides, notes)
    ids = [column.name for column in columns if not keeps_ids and names_rows(column)]
    if left_out or ids:
        notes.add(
            f"left out {listing(list(map(repr, left_out + ids)))}: an identifier separates any two "
            f"groups; {Option('columns')} keeps one"
        )
    screened = (without_noise(column) for column in columns if column.name not in ids)
    columns = list(map(_codes_as_categories, screened))
    if not columns:
        raise HowfarError("there is no column left to screen")
    draft.columns["by"] = keys
    draft.regroup([Table(title=titles[0], columns=columns, size=len(keys.values))])


def _read(
    sources: list[Any], titles: tuple[str, str], by: Any, notes: Notes
) -> tuple[list[Records], Any, list[Hashable], bool]:
    """The tables, the groups, the id that is left out, and whether the user chose the columns."""
    from howfar.io.opening import read_query, read_rows
    from howfar.prepare.tables import tables_of

    model = read_rows(sources[-1], titles[len(sources) - 1])
    if model.options.weight is not None:
        raise HowfarError(f"screen counts every row once; leave out {Option('weight')}")
    grouping = None
    if isinstance(by, str) or (isinstance(by, int) and by in model.sheet.columns):
        by = model.reader.categories(grouping := model.named_column(by, "by"))
    is_id = model.label is not None and not model.options.columns and not model.repeated_labels()
    left_out = [model.label] if is_id and model.label != grouping else []
    model = model.comparing(_offered(model, [grouping, *left_out]))
    queries: list[Any] = [read_query(side, titles[0], model) for side in sources[:-1]]
    datasets = [*(query.comparing(_offered(query, left_out)) for query in queries), model]
    notes.add_all(note for dataset in datasets for note in dataset.log)
    return tables_of(datasets, notes), by, left_out, bool(model.options.columns)


def _offered(dataset: Any, taken: list[Hashable]) -> list[Hashable]:
    """The columns to screen. One that is only named like an id, as ward_id is, stays."""
    options, sheet = dataset.options, dataset.sheet
    apart = set(sheet.found([*taken, options.id, *options.exclude, *options.show]))
    names = dataset.features if options.columns else sheet.columns
    return [name for name in names if name not in apart]


def _codes_as_categories(column: Column) -> Column:
    """The column as categories if it is named like an id: ward 8 is not more than ward 7."""
    if column.kind is not Kind.NUMBER or not is_named_like_id(column.name):
        return column
    values, codes = column.factorized()
    return Column.from_codes(column.name, codes, values)


def _split_by(records: Records, by: Any, notes: Notes) -> tuple[list[Column], Column]:
    """The columns to screen, and a column with each row's group."""
    keys, position = column_for(records, by, Option("by"))
    columns = [records.column(at) for at in range(records.shape[1]) if at != position]
    if keys.has_gaps:
        notes.add(f"left out {counted(keys.missing.sum(), 'row')} with no group")
        kept = np.flatnonzero(~keys.missing)
        keys, columns = keys.take(kept), [column.take(kept) for column in columns]
    values, codes = keys.factorized()
    used = np.bincount(codes, minlength=len(values)) > 0
    labels = [values[at] for at in np.flatnonzero(used).tolist()]
    return columns, Column.from_codes(keys.name or None, (np.cumsum(used) - 1)[codes], labels)


def _stacked(tables: list[Records], notes: Notes) -> tuple[list[Column], Column]:
    """The columns that both tables have, end to end, and a column with each row's table."""
    first, second = (
        {column.name: column for column in map(side.column, range(side.shape[1]))}
        for side in tables
    )
    if lone := [name for name in first | second if name not in first or name not in second]:
        notes.add(f"left out the columns that only one side has: {listing(lone)}")
    columns = [join_columns([first[name], second[name]]) for name in first if name in second]
    for side in tables:
        if not len(side):
            raise HowfarError(f"{side.title} has no rows")
    titles = [side.title for side in tables]
    labels = [titles[0], titles[1] + " (second)" * (titles[0] == titles[1])]
    return columns, Column.from_codes(None, np.repeat([0, 1], list(map(len, tables))), labels)
