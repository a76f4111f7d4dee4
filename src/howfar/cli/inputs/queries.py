"""Queries that need no file of their own: a typed place, or some rows of the file searched."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.cli.inputs.conditions import meeting, parse
from howfar.cli.inputs.deciding import job_for
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.sources import Source
from howfar.cli.options import Ruling, Subject
from howfar.compare.rules import Asked, Groups
from howfar.errors import HowfarError, suggestion
from howfar.files.sheet import named_sheet
from howfar.items.base import as_labels
from howfar.reader.kinds import Spelling
from howfar.reader.places import parse_point
from howfar.runtime.arrays import Indices
from howfar.text.documents import Documents


def at_places(file: Path, typed: Sequence[str], subject: Subject, ruling: Ruling) -> Job:
    if ruling.same or ruling.different or subject.choosing.by:
        raise HowfarError("a place in --at is in no group; choose the rows to search with --where")
    measuring = replace(subject.measuring, measure=subject.measuring.measure or "great_circle")
    if not registry.measure(str(measuring.measure))._on_earth:
        raise HowfarError(f"--at is a place, which {measuring.measure} does not compare")
    cells = [_coordinates(text) for text in typed]
    columns = [pl.Series(list(typed)), *map(pl.Series, zip(*cells, strict=True))]
    source = Source(named_sheet("--at", ["place", "latitude", "longitude"], columns), Spelling())
    source.label, source.offered = "place", ["latitude", "longitude"]
    queries = source.table([source.column(name) for name in source.offered], source.offered)
    job = job_for([file], replace(subject, measuring=measuring))
    return replace(job, sources=[source, *job.sources], sides=[queries, job.x])


def _coordinates(text: str) -> tuple[float, float]:
    if (point := parse_point(text)) is None:
        raise HowfarError(
            f"--at takes LATITUDE,LONGITUDE in degrees, such as 46.9,7.4, not {text!r}"
        )
    return point


def among_own_rows(
    file: Path, labels: Sequence[str], subject: Subject, ruling: Ruling
) -> tuple[Job, Indices]:
    """The job, and where each query is in the side searched. --where narrows only that side."""
    where = None if subject.choosing.by else subject.choosing.where
    choosing = replace(subject.choosing, where=None) if where else subject.choosing
    job = job_for([file], replace(subject, choosing=choosing), ruling, whole=True)
    side = job.x
    known = as_labels(side) if isinstance(side, dict) else side.labels
    listed = ([given] if given in known else given.split(",") for given in labels)
    names = list(dict.fromkeys(one.strip() for own in listed for one in own))
    rows = np.array([position_of(known, name, str(file)) for name in names])
    rules = {
        rule: (Groups([column.take(rows) for column in groups[0].columns]), groups[1])
        for rule, groups in vars(job.rules).items()
        if groups
    }
    if where and not job.sources:
        raise HowfarError("--where names columns, which a folder of documents lacks")
    among = (
        meeting(job.sources[0], [parse(text, "--where", [job.sources[0].sheet]) for text in where])
        if where
        else None
    )
    if isinstance(side, dict):
        queries: Any = {name: side[name] for name in names}
    else:
        queries = side[rows] if isinstance(side, Documents) else side.take(rows)
    sources, first_rows = job.sources * 2, job.first_rows
    if first_rows is not None:
        first_rows = [first_rows[0][rows], first_rows[0]]
    elif sources:
        sources[0] = sources[0].only(rows)
    return Job(sources, [queries, side], job.measure, first_rows, Asked(**rules, among=among)), rows


def position_of(labels: NDArray[Any], label: str, title: str) -> int:
    found = np.flatnonzero(labels == label)
    if len(found) > 1:
        raise HowfarError(f"{len(found)} rows of {title} are labelled {label!r}; use another --id")
    if not len(found):
        raise HowfarError(
            f"nothing in {title} is labelled {label!r}; {suggestion(label, labels[:10_000])}"
        )
    return int(found[0])
