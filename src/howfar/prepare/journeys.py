"""Reads travel costs: rows of from, to and cost, or a matrix with labels on both edges."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import polars as pl

from howfar.catalogue.measure import Measure
from howfar.catalogue.nearby import Routes
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.data.base import is_dataset
from howfar.data.columns import Kind
from howfar.io.dataset import Dataset, TableDataset
from howfar.io.infer.columns import ColumnReader, as_text
from howfar.io.infer.places import axes_named
from howfar.io.names import name_words
from howfar.io.opening import read_one
from howfar.io.options import UNKNOWN_CODES, ReadOptions
from howfar.io.sheet import Sheet
from howfar.prepare import describing
from howfar.prepare.datasets import rule_columns, with_columns_read
from howfar.prepare.plan import Draft
from howfar.prepare.reading import datasets_of

_FROM = {"from", "origin", "source", "start", "src", "input"}
_TO = {"to", "destination", "dest", "target", "end", "dst"}
_ROW_NUMBERS = ("", "Unnamed: 0", "fid", "OBJECTID")
_OF_NO_TRIP = {"departure", "arrival", "wait", "waiting"}
_OF_A_COST = (
    {"time", "duration", "minutes", "mins", "min", "seconds", "secs", "hours"},
    {"total", "agg"},
    {"travel", "drive"},
    {"cost"},
)
"""Of several columns, those with a word of the first kind are kept, and so on."""


class _Listed(NamedTuple):
    """The routes as the user's table has them."""

    starts: pl.Series
    ends: pl.Series
    costs: Floats
    headings: tuple[Hashable, Hashable]
    """Of the columns with the starts and with the ends."""
    cost_columns: Sequence[Hashable]
    """Whose costs lie end to end."""


def settle_costs(draft: Draft) -> None:
    """Read both tables, and the costs between their rows, which take the place of a measure."""
    datasets = draft.datasets = datasets_of(draft.offers, "xy")
    if not all(type(dataset) is TableDataset for dataset in datasets):
        raise HowfarError(f"{Option('costs')} is for the rows of tables")
    source = draft.uses["costs"]
    as_typed = ReadOptions(not_na=tuple(map(str, UNKNOWN_CODES)))
    table = source if is_dataset(source) else read_one(source, "the costs", as_typed)
    sides, notes = (datasets[0], datasets[-1]), draft.notes
    listed = _as_matrix(table, sides) or _as_rows(table, notes)
    draft.nearby = _routes(listed, table.sheet, sides, notes)
    unit = str(listed.cost_columns[0]) if len(listed.cost_columns) == 1 else None
    measure = Measure(name="cost", family="places", formula="", suits="", options={"unit": unit})
    rules = rule_columns(draft.constraints, datasets)
    aside = [name for names in rules.values() for name in names]
    places = [dataset.place(expected=False) or () for dataset in datasets]
    places = places if all(places) else [()] * len(places)
    shown = [side.comparing(place, aside) for side, place in zip(datasets, places, strict=True)]
    tables = [
        side.table_of(side.degrees(place), ("latitude", "longitude"))
        if place
        else side.table_of([], ())
        for side, place in zip(shown, places, strict=True)
    ]
    draft.settle(measure, shown, tables)
    describing.of_labels(shown, notes)
    draft.constraints = with_columns_read(draft, rules)


def _as_ids(cells: pl.Series) -> pl.Series:
    """The cells as text, without the .0 that a whole number gets in a column of floats."""
    return as_text(cells).str.replace(r"^(\d+)\.0$", "$1")


def _names(dataset: Dataset, sheet: Sheet) -> dict[Hashable, pl.Series]:
    """By column, the cells that could name the rows. Under None are the labels without a column."""
    reader = ColumnReader(sheet, dataset.options, {})
    numbers = sheet.positions_of() + (dataset.options.count_from or 0)
    names: dict[Hashable, pl.Series] = {}
    if dataset.label is None:
        labels = numbers if sheet.labels is None else sheet.labels[:]
        names[None] = pl.Series(list(map(str, labels.tolist())), dtype=pl.String)
    for name in sorted(sheet.columns, key=lambda name: name != dataset.label):
        if name == dataset.label or not reader.typed(name).is_duplicated().any():
            names[name] = _as_ids(reader.typed(name))
    return names


def _as_matrix(table: Dataset, sides: Sequence[Dataset]) -> _Listed | None:
    sheet, columns = table.sheet, list(table.sheet.columns)
    has_label_column = table.label is not None or (
        sheet.labels is None and (sheet.is_file or table.reader.kind(columns[0]) is not Kind.NUMBER)
    )
    heading = (table.label or columns[0]) if has_label_column else None
    columns = [name for name in columns if name != heading]
    ends = _as_ids(pl.Series(list(map(str, columns)), dtype=pl.String))
    labels = pl.concat(cells for side in sides for cells in _names(side, side.whole_sheet).values())
    if 2 * ends.is_in(labels.implode()).sum() <= len(ends) or not sheet.has_header:
        return None
    starts = _names(table, sheet)[None] if heading is None else _as_ids(table.reader.typed(heading))
    every = np.arange(len(starts) * len(ends))
    costs = np.concatenate([_costs(table, name) for name in columns])
    return _Listed(
        starts.gather(every % len(starts)),
        ends.gather(every // len(starts)),
        costs,
        (heading, None),
        columns,
    )


def _as_rows(table: Dataset, notes: Notes) -> _Listed:
    names = [name for name in table.sheet.columns if name not in _ROW_NUMBERS]
    if len(names) < 3:
        raise HowfarError(
            f"{table.title} needs the columns from, to and cost, or labels on both edges"
        )

    def named_by(words: set[str], among: Sequence[Hashable]) -> list[Hashable]:
        return [name for name in among if words & set(name_words(name))]

    # Columns such as origin_lat and time_to_site have the word for an end, and hold no label.
    figures = named_by(set().union(*_OF_A_COST), names)
    labels = [name for name in names if name not in figures and not axes_named(name, True)]
    start, end = named_by(_FROM, labels)[:1], named_by(_TO, labels)[:1]
    first, second = (labels if len(labels) > 1 else names)[:2]
    headings = (start[0], end[0]) if start and end and start != end else (first, second)
    others = [name for name in names if name not in headings]
    choices = [name for name in others if name in table.options.columns] or others
    unlikely = named_by(_OF_NO_TRIP, choices) + [name for name in choices if axes_named(name, True)]
    choices = [name for name in choices if name not in unlikely] or choices
    choices = [name for name in choices if table.reader.kind(name) is not Kind.TEXT] or choices
    for words in _OF_A_COST:
        choices = named_by(words, choices) or choices
    if len(choices) > 1:
        raise HowfarError(f"the cost in {table.title} may be {listing(choices)}; keep one of them")
    unused = (
        f"; not used: {listing(rest)}" if (rest := [n for n in others if n not in choices]) else ""
    )
    notes.add(
        f"costs are {choices[0]!r} of {table.title}, from {headings[0]!r} "
        f"to {headings[1]!r}{unused}"
    )
    starts, ends = (_as_ids(table.reader.typed(name)) for name in headings)
    return _Listed(starts, ends, _costs(table, choices[0]), headings, choices)


def _costs(table: Dataset, name: Hashable) -> Floats:
    """A column of costs, with infinity for a blank."""
    options = replace(table.options, numeric=(name,))
    is_number = table.reader.kind(name) is Kind.NUMBER
    costs = (
        (table.reader if is_number else ColumnReader(table.sheet, options, {}))
        .column(name)
        .numbers()
    )
    for row in np.flatnonzero(costs < 0)[:1]:
        raise HowfarError(
            f"{table.sheet.place(row, name)} is {costs[row]:g}, but no cost is negative; leave it "
            "blank if there is no route"
        )
    return np.where(np.isnan(costs), np.inf, costs)


class _Ends(NamedTuple):
    """Where one end of each route is in a table."""

    rows: Indices
    """-1 if it is not among the rows that are compared."""
    is_known: np.ndarray
    """Whether the table had it before any condition left rows out."""
    is_named: bool
    """Whether the column or its file has the name that the costs give it."""


def _ends_in(dataset: Dataset, labels: pl.Series, heading: Hashable) -> _Ends:
    """Look the labels up in the column that is named like theirs, or else knows the most."""
    whole, distinct = _names(dataset, dataset.whole_sheet), labels.unique()
    named_so = dataset.sheet.find(heading)
    counts = {name: int(distinct.is_in(cells.implode()).sum()) for name, cells in whole.items()}
    fits = {
        name: (count > 0 and name == named_so is not None, count) for name, count in counts.items()
    }
    column = max(fits, key=fits.__getitem__)
    ids = _names(dataset, dataset.sheet)[column]
    for label in ids.filter(ids.is_duplicated() & ids.is_in(distinct.implode()))[:1]:
        raise HowfarError(
            f"several rows of {dataset.title} are {label!r}, so its costs fit no one row"
        )
    is_first = ids.is_first_distinct()
    rows = labels.replace_strict(
        ids.filter(is_first), is_first.arg_true(), default=-1, return_dtype=pl.Int64
    )
    in_title = {word.removesuffix("s") for word in name_words(PurePath(dataset.title).stem)}
    is_named = fits[column][0] or bool(counts[column] and in_title & {*name_words(heading or "")})
    is_known = labels.is_in(whole[column].implode()).to_numpy()
    return _Ends(rows.to_numpy(), is_known, is_named)


def _routes(listed: _Listed, sheet: Sheet, sides: Sequence[Dataset], notes: Notes) -> Routes:
    def place(route: int, heading: Hashable = None) -> str:
        return sheet.place(route % len(sheet), heading or listed.cost_columns[route // len(sheet)])

    both_labels = listed.starts, listed.ends
    (start_x, start_y), (end_x, end_y) = (
        [_ends_in(side, labels, heading) for side in sides]
        for labels, heading in zip(both_labels, listed.headings, strict=True)
    )
    for labels, heading, in_x, in_y in zip(
        both_labels, listed.headings, (start_x, end_x), (start_y, end_y), strict=True
    ):
        for route in np.flatnonzero(~(in_x.is_known | in_y.is_known))[:1].tolist():
            problem = f"{place(route, heading)} has {labels[route]!r}, which is in neither table"
            if all(side.measure is None for side in sides):
                raise HowfarError(problem)
            notes.omit(f"{problem}; the index may have left it out, so such routes are passed over")
    forward, back = (start_x, end_y), (end_x, start_y)

    def fit(way: Sequence[_Ends]) -> tuple[int, bool, bool]:
        """How many names agree, and whether all routes, or any, lead this way."""
        leads = way[0].is_known & way[1].is_known
        return way[0].is_named + way[1].is_named, bool(leads.all()), bool(leads.any())

    if fit(back) > fit(forward):
        notes.add(f"the routes lead from {sides[1].title} to {sides[0].title}")
        forward = back
    elif fit(back) == fit(forward) and sides[0] is not sides[1]:
        notes.add(f"took the routes to lead from {sides[0].title} to {sides[1].title}")
    rows, columns = forward[0].rows, forward[1].rows
    used = np.flatnonzero((rows >= 0) & (columns >= 0))
    used = used[np.lexsort((columns[used], rows[used]))]
    is_repeat = np.append(False, (np.diff(rows[used]) == 0) & (np.diff(columns[used]) == 0))[
        : len(used)
    ]
    costs = listed.costs[used]
    for at in np.flatnonzero(is_repeat & (costs != np.roll(costs, 1)))[:1]:
        first, again = used[at - 1 : at + 1].tolist()
        raise HowfarError(
            f"{place(again)} gives {listed.starts[again]!r} to {listed.ends[again]!r} another cost "
            f"than {place(first)} does"
        )
    if others := len(rows) - len(used):
        notes.add(f"passed over {counted(others, 'route')} between other rows than are compared")
    kept = used[~is_repeat & np.isfinite(costs)]
    return Routes(rows[kept], columns[kept], listed.costs[kept], (len(sides[0]), len(sides[1])))
