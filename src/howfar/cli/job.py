"""Decides what a command compares and by which measure, and says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.measuring import configure
from howfar.cli.options import Subject
from howfar.cli.sources import Source, column_names, open_sources
from howfar.cli.terminal import say
from howfar.data.columns import Column, Kind
from howfar.data.names import find_coordinates
from howfar.data.records import Table
from howfar.errors import HowfarError, counted, listing
from howfar.results import Indices


@dataclass
class Job:
    sources: list[Source]
    sides: list[Any]
    """What the verbs are given: one collection for each file."""
    measure: Measure

    @property
    def x(self) -> Any:
        return self.sides[0]

    @property
    def y(self) -> Any:
        return self.sides[1] if len(self.sides) > 1 else None

    @property
    def unit(self) -> str | None:
        return {**self.measure.defaults, **self.measure.options}.get("unit")

    def carried(self, show: Sequence[str] | None) -> list[str]:
        return column_names(show, [source.sheet for source in self.sources], "--show")

    def carry(self, table: pl.DataFrame, names: list[str], **ends: Indices) -> pl.DataFrame:
        """Add the files' own columns to a result, such as match_address beside match."""
        for (end, rows), source in zip(
            ends.items(), (self.sources[0], self.sources[-1]), strict=True
        ):
            for name in reversed(list(dict.fromkeys(source.own(names)))):
                shown = source.typed(name).gather(rows).alias(f"{end}_{name}")
                table.insert_column(table.get_column_index(end) + 1, shown)
        return table


def plan(paths: Sequence[Path | None], subject: Subject) -> Job:
    given = subject.measuring.measure
    asked = None if given is None else registry.measure(given)
    files = [path for path in paths if path is not None]
    sources = open_sources(files, subject.choosing, subject.reading)
    tables, measure = row_tables(sources, asked, subject)
    job = Job(sources, list(tables), measure)
    _announce(job, tables, chosen=asked is None)
    return job


def row_tables(
    sources: list[Source], asked: Measure | None, subject: Subject
) -> tuple[list[Table], Measure]:
    """The columns that the measure compares, and the measure with its options."""
    names = _coordinates(sources, asked) if asked is None or asked.family == "places" else None
    if names is not None:
        asked = asked or registry.measure("great_circle")
        if subject.measuring.missing != "error":
            for source, own in zip(sources, names, strict=True):
                leave_out_incomplete(source, own)
    else:
        names = shared_columns(
            sources, numbers_only=asked is not None and asked.family != "records"
        )
    columns = [read_alike(sources, own) for own in zip(*names, strict=True)]
    asked = asked or registry.measure(_fitting_measure([own[-1] for own in columns]))
    tables = []
    for at, source in enumerate(sources):
        source.settle_label(names[at])
        headings = ["latitude", "longitude"] if asked.family == "places" else names[-1]
        tables.append(source.table([own[at] for own in columns], headings))
        source.offered = names[at]
    return tables, configure(asked, subject.measuring, sources[-1], names[-1])


def _coordinates(sources: list[Source], asked: Measure | None) -> list[list[str]] | None:
    chosen = []
    for source in sources:
        found = find_coordinates(source.offered, source.sheet.title)
        if found is None and asked is not None and len(source.offered) == 2:
            found = (0, 1)
        if found is None and asked is not None:
            raise HowfarError(
                f"{asked.name} needs latitude and longitude, and no columns of "
                f"{source.sheet.title} are named so; give them, in that order, with --columns"
            )
        if found is None or (asked is None and source.named and len(source.offered) > 2):
            return None
        chosen.append([source.offered[at] for at in found])
    return chosen


def leave_out_incomplete(source: Source, names: Sequence[str]) -> None:
    lacking = np.logical_or.reduce([source.column(name).missing for name in names])
    if lacking.any():
        rows = listing(source.sheet.numbers[lacking].tolist(), 5)
        say(
            f"left out {counted(lacking.sum(), 'row')} of {source.sheet.title} "
            f"with a value missing: {rows}"
        )
        source.keep(~lacking)


def shared_columns(sources: list[Source], numbers_only: bool) -> list[list[str]]:
    """For each file, the columns to compare, in matching order."""
    first, searched = sources[0], sources[-1]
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
            if searched.is_text(name) or searched.column(name).kind is Kind.DATE
        ]
        kept = [name for name in kept if name not in words]
        if words and kept:
            say(f"left out the columns that are not numbers: {listing(words)}")
    if not kept:
        titles = " and ".join(source.sheet.title for source in sources)
        what = "columns of numbers" if numbers_only else "columns"
        raise HowfarError(f"found no {what} to compare in {titles}; name them with --columns")
    return [source.own(kept) for source in sources]


def read_alike(sources: list[Source], names: Sequence[str]) -> list[Column]:
    """One column of each file. If it is text in the file searched, it is text in the other."""
    if sources[-1].is_text(names[-1]):
        return [source.reader.categories(name) for source, name in zip(sources, names, strict=True)]
    return [source.column(name) for source, name in zip(sources, names, strict=True)]


def _fitting_measure(columns: list[Column]) -> str:
    if all(column.kind is Kind.NUMBER for column in columns):
        return "euclidean"
    return "smc" if all(map(is_nominal, columns)) else "gower"


def is_nominal(column: Column) -> bool:
    if column.kind is Kind.NUMBER:
        return bool(np.isin(column.values[~column.missing], (0, 1)).all())
    return column.kind in (Kind.TEXT, Kind.BOOLEAN)


def _announce(job: Job, tables: list[Table], chosen: bool) -> None:
    if job.measure.family == "places":
        what = "; ".join(dict.fromkeys(", ".join(source.offered) for source in job.sources))
        what = f"in {job.unit}, from {what}"
    else:
        by_kind: dict[str, list[Any]] = {}
        for column in tables[-1].columns:
            by_kind.setdefault(column.kind.value, []).append(column.name)
        kinds = "; ".join(f"{kind}: {listing(names, 5)}" for kind, names in by_kind.items())
        what = f"on {counted(tables[-1].shape[1], 'column')} ({kinds})"
    say(f"{job.measure.name} {what}" + ("; --measure picks another" if chosen else ""))
    labels = " and ".join(
        dict.fromkeys(
            "row numbers" if source.label is None else f"column {source.label!r}"
            for source in job.sources
        )
    )
    gaps = sum(int(column.missing.sum()) for table in tables for column in table.columns)
    skipped = gaps and job.measure.options.get("missing") == "skip"
    say(f"labels are {labels}" + (f"; skipping {counted(gaps, 'missing cell')}" if skipped else ""))
