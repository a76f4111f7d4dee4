"""Which columns of the files are compared, and which row measure fits them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.catalogue.sets import SetMeasure
from howfar.cli.inputs.sources import Source
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.sheet import folded
from howfar.items.columns import Column, Kind
from howfar.items.records import Table
from howfar.reader.kinds import plain_text
from howfar.reader.names import is_coordinate
from howfar.runtime import pool


def choose_columns(sources: list[Source], asked: Measure | None, as_points: bool) -> Measure:
    """Narrow each file's `offered` to the columns compared, and return the measure for them."""
    names = _coordinates(sources, asked) if asked is None or asked._on_earth else None
    if names is not None:
        asked = asked or registry.measure("great_circle")
    else:
        numbers_only = asked.family != "records" if asked else as_points
        names = shared_columns(sources, numbers_only)
    for source, own in zip(sources, names, strict=True):
        source.offered = own
    return asked or registry.measure(fitting_measure([sources[-1].column(n) for n in names[-1]]))


def tables_for(sources: list[Source], measure: Measure) -> list[Table]:
    by_file = (source.offered for source in sources)
    columns = [read_alike(sources, own) for own in zip(*by_file, strict=True)]
    if measure.family != "records":  # a place in an order is a number
        columns = [
            [
                Column.from_array(one.name, one.numbers()) if one.kind is Kind.ORDERED else one
                for one in own
            ]
            for own in columns
        ]
    headings = ["latitude", "longitude"] if measure._on_earth else sources[-1].offered
    return [
        source.table([own[at] for own in columns], headings) for at, source in enumerate(sources)
    ]


def describe(sources: list[Source], measure: Measure) -> str:
    if measure._on_earth:
        columns = "; ".join(dict.fromkeys(", ".join(source.offered) for source in sources))
        return f"{measure.name} in {unit_of(measure)}, from {columns}"
    by_kind: dict[str, list[Any]] = {}
    for name in sources[-1].offered:
        by_kind.setdefault(sources[-1].column(name).kind.value, []).append(name)
    kinds = "; ".join(f"{kind}: {listing(names, 5)}" for kind, names in by_kind.items())
    return f"{measure.name} on {counted(len(sources[-1].offered), 'column')} ({kinds})"


def unit_of(measure: Measure) -> str | None:
    if isinstance(measure, SetMeasure) and not measure.relative:
        return unit_of(measure.ground)
    return measure._all_options.get("unit")


def _coordinates(sources: list[Source], asked: Measure | None) -> list[list[str]] | None:
    finders = [source.place_finder() for source in sources]
    found = [finder.positions(expected=asked is not None) for finder in finders]
    if asked is None and any(found):  # one file's places make the other's X and Y such too
        found = [
            own or (finder.positions(True) if len(finder.names) > 2 else None)
            for own, finder in zip(found, finders, strict=True)
        ]
    for source, positions in zip(sources, found, strict=True):
        if positions is None and asked is not None:
            raise HowfarError(
                f"{asked.name} needs latitude and longitude, and no columns of "
                f"{source.sheet.title} are named so; give them, in that order, with --columns"
            )
        if positions is None or (
            asked is None and source.named and len(source.offered) > len(positions)
        ):
            return None

    chosen = []
    for source, finder, positions in zip(sources, finders, found, strict=True):
        assert positions is not None
        names = [str(finder.names[at]) for at in positions]
        if len(names) == 1:
            source.carried += names
            names = [f"{names[0]} (latitude)", f"{names[0]} (longitude)"]
        parsed = zip(names, finder.degrees(positions), strict=True)
        source.reader = source.reader.with_numbers(
            {name: own for name, own in parsed if own is not None}
        )
        source.sheet = source.reader.sheet
        chosen.append(names)
    return chosen


def leave_out_incomplete(source: Source, names: Sequence[str]) -> None:
    lacking = np.logical_or.reduce([source.column(name).missing for name in names])
    if lacking.any():
        say_left_out(source, lacking, names, source.sheet.numbers[lacking])
        source.keep(~lacking)


def say_left_out(source: Source, lacking: Any, names: Sequence[str], numbers: Any) -> None:
    if lacking.all():
        raise HowfarError(f"every row of {source.sheet.title} lacks one of {listing(names)}")
    say(
        f"left out {counted(len(numbers), 'row')} of {source.sheet.title} "
        f"with a value missing: {listing(numbers, 5)}"
    )


def shared_columns(sources: list[Source], numbers_only: bool) -> list[list[str]]:
    """For each file, the columns to compare, in matching order."""
    first, searched = sources[0], sources[-1]
    pool.run(searched.is_text, searched.offered)  # reads the columns side by side
    if first.named:
        if len(first.offered) != len(searched.offered) or not first.offered:
            raise HowfarError("--columns must name as many columns for each file, and at least one")
        same = set(first.own(searched.offered)) == set(first.offered)
        return [s.own(searched.offered) if same else s.offered for s in sources]
    kept = [name for name in searched.offered if first.sheet.find(name) in first.offered]
    matched = {first.sheet.find(name) for name in kept}
    lone = [name for name in searched.offered if name not in kept]
    lone += [n for n in first.offered if n not in matched and searched.sheet.find(n) is None]
    if lone and kept:
        say(f"left out the columns that only one file has: {listing(lone)}")
    if numbers_only:
        words = [
            name
            for name in kept
            if searched.is_text(name)
            or searched.column(name).kind is Kind.DATE
            or (
                searched.column(name).kind is Kind.ORDERED
                and folded(name) not in searched.reader.spelled.orders
            )
        ]
        kept = [name for name in kept if name not in words]
        if words and kept:
            say(f"left out the columns that are not numbers: {listing(words)}")
    if not kept:
        titles = " and ".join(source.sheet.title for source in sources)
        what = "columns of numbers" if numbers_only else "columns"
        problem = f"found no {what} to compare in {titles}; name them with --columns"
        if any(map(is_coordinate, searched.offered)):
            problem += " (a place needs two, latitude and longitude)"
        raise HowfarError(problem)
    return [source.own(kept) for source in sources]


def read_alike(sources: list[Source], names: Sequence[str]) -> list[Column]:
    """One column of each file. If it is text in the file searched, it is text in the other."""
    if sources[-1].is_text(names[-1]):
        return [source.reader.categories(name) for source, name in zip(sources, names, strict=True)]
    if (searched := sources[-1].column(names[-1])).kind is Kind.ORDERED:
        order = plain_text(pl.Series(list(map(str, searched.categories)))).to_list()
        return [
            source.reader.ordered(name, order) for source, name in zip(sources, names, strict=True)
        ]
    return [source.column(name) for source, name in zip(sources, names, strict=True)]


def fitting_measure(columns: list[Column]) -> str:
    if all(column.kind is Kind.NUMBER for column in columns):
        return "euclidean"
    return "smc" if all(map(is_nominal, columns)) else "gower"


def is_nominal(column: Column) -> bool:
    if column.kind is Kind.NUMBER:
        return bool(np.isin(column.values[~column.missing], (0, 1)).all())
    return column.kind in (Kind.TEXT, Kind.BOOLEAN)


def as_typed(sources: list[Source], names: Sequence[str]) -> list[Column]:
    """As `read_alike`, with each category spelled as it is where it first comes."""
    columns = read_alike(sources, names)
    spellings: dict[Any, Any] = {}
    for source, name, column in zip(sources, names, columns, strict=True):
        if column.kind is Kind.TEXT:
            spellings = (
                dict(zip(column.categories, source.keys(name).categories, strict=True)) | spellings
            )
    return [
        replace(one, categories=[spellings.get(value) or value for value in one.categories])
        for one in columns
    ]
