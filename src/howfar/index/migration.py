"""Opens the items of an index that was saved in format version 1.

That version kept removed items, and had no recipe. Beside the items, the command kept its options
and the table's other columns as they were typed.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from howfar.catalogue.encoders import look_packed
from howfar.catalogue.measure import Measure
from howfar.core.arrays import Indices
from howfar.data.base import Items
from howfar.data.columns import Kind
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.data.runs import Runs
from howfar.index.tables import StoredDataset
from howfar.io.dataset import Dataset, TableDataset, restored_dataset
from howfar.io.opening import read_one, records_sheet
from howfar.io.options import NAMES, UNKNOWN_CODES, ColumnFormat, ReadOptions, Recipe
from howfar.io.sheet import Sheet
from howfar.text.documents import Documents

_NUMBERS_THEN = tuple(map(str, UNKNOWN_CODES))


def from_version_1(items: Items, command: dict[str, Any] | None, removed: Indices) -> Items:
    if command is not None and not (isinstance(items, Runs) and command["size"] < len(items)):
        items = StoredDataset.of(_from_the_command(items, command), with_carried=True)
    elif isinstance(items, Records) and items.is_table and items.names is not None:
        names = tuple(items.names)
        recipe = Recipe(ReadOptions(columns=names, not_na=_NUMBERS_THEN), None, names)
        items = StoredDataset(restored_dataset(records_sheet(items), recipe))
    left = np.delete(np.arange(len(items)), removed)
    return items.without_the_rest(left) if len(removed) else items


def with_bytes_settled(items: Items, measure: Measure) -> Items:
    """The items with bytes kept as numbers, as version 1 took them even if like packed bits."""
    rows = items.as_source()
    rows = rows.all_features() if isinstance(rows, TableDataset) else rows
    if "packed" in measure.options or not isinstance(rows, Grid):
        return items
    if not look_packed(rows, "packed" in measure.accepted_options()):
        return items
    return replace(rows, array=rows.array.astype(np.uint16))


def _from_the_command(items: Items, command: dict[str, Any]) -> Dataset:
    sheet, label = _sheet(items, command), command["label"]
    groups = command["options"].values()
    settings = {name: value for group in groups for name, value in group.items() if name in NAMES}
    settings |= {"where": command.get("where"), "count_from": 1}
    settings["not_na"] = [
        *(settings.get("not_na") or ()),
        *set(_NUMBERS_THEN) - set(settings.get("na") or ()),
    ]
    if isinstance(items, Documents):
        terms = {name: getattr(items, name) for name in ("ngram", "token", "stem", "weighting")}
        options = ReadOptions.of(**settings | terms | {"model": command.get("model")})
        texts = items.relabelled(items.title, None, model=options.model)
        options = replace(options, text=tuple(sheet.found(_split(options.text, sheet))))
        return restored_dataset(sheet, Recipe(options, label), texts)
    compared, options = tuple(command["compared"]), ReadOptions.of(**settings)
    formats = {}
    if isinstance(items, Records):
        kinds = {name: items.take(slice(0, 1)).column(at).kind for at, name in enumerate(compared)}
        formats = {name: ColumnFormat(kind) for name, kind in kinds.items() if kind is Kind.TEXT}
    unnamed = restored_dataset(sheet, Recipe(ReadOptions(), label, compared, formats))
    dataset = read_one(unnamed, sheet.title, replace(options, where=()))  # its rows meet it already
    return dataset.changed(options=replace(dataset.options, where=options.where))


def _split(listed: tuple[Any, ...], sheet: Sheet) -> list[str]:
    """The columns of an option such as A,B. Of two entries, the first was for the index."""
    return [
        name
        for entry in listed[:1]
        for name in ([entry] if sheet.found([entry]) else entry.split(","))
    ]


def _sheet(items: Items, command: dict[str, Any]) -> Sheet:
    """The command's table. Items that the library added have only labels and compared cells."""
    numbers, added = command["numbers"], len(items) - command["size"]
    numbers = np.append(numbers, numbers.max() + np.arange(1, added + 1))
    columns: dict[Any, Any] = {
        name: pl.Series([*cells, *[""] * added], dtype=pl.String)
        for name, cells in command["columns"].items()
        if not (added and name in command["compared"])
    }
    if added and command["label"] is not None and items.labels is not None:
        columns[command["label"]] = pl.Series(list(map(str, items.labels)), dtype=pl.String)
    if isinstance(items, Documents) and command.get("text"):
        columns[command["text"]] = pl.Series(items.texts, dtype=pl.String)
    if isinstance(items, Records):
        held = records_sheet(replace(items, names=command["compared"])).columns
        columns |= {name: cells for name, cells in held.items() if name not in columns}
    return Sheet(items.title, columns, len(numbers), positions=numbers - 1)
