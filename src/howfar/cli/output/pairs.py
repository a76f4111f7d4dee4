"""Delivers a list of pairs: with the files' own columns, with names for people, or as a map."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howfar.cli.inputs.job import Carrier, Job
from howfar.cli.options import Output
from howfar.cli.output.delivery import deliver, is_map, pictures, write_all
from howfar.cli.output.evidence import evidence_for
from howfar.errors import HowfarError
from howfar.files.geojson import lines_between
from howfar.items.base import as_labels
from howfar.results.found import Neighbors, Pairs


def check_map(job: Job, output: Output) -> None:
    if is_map(output) and not job.measure._on_earth:
        raise HowfarError(f"GeoJSON is for places, and {job.measure.name} does not compare those")


def deliver_pairs(
    job: Job,
    carry: Carrier,
    found: Neighbors | Pairs,
    output: Output,
    paragraphs: Sequence[str] = (),
) -> None:
    if isinstance(found, Pairs):
        ends, distances = {"left": found.left, "right": found.right}, found.distances
    else:
        filled = np.nonzero(found.indices >= 0)
        ends, distances = (
            {"query": filled[0], "match": found.indices[filled]},
            found.distances[filled],
        )
    (left, right), table = ends.values(), carry(found.to_polars(), **ends)
    on_screen = output.output is None and sys.stdout.isatty()
    files = {}
    if on_screen or output.report or output.plot or is_map(output):
        named = carry.with_names(table, **ends)
        page = evidence_for(job, left, right, distances, found, paragraphs)
        files = pictures(named, output, _with_names(found, job), page, job.unit)
        table = named if on_screen or is_map(output) else table
    if output.output is not None and is_map(output):
        starts, stops = job.sides[0].numbers(left), job.sides[-1].numbers(right)
        write_all({output.output: lines_between(starts, stops, table), **files})
        return
    write_all(files)
    deliver(table, replace(output, plot=None, report=None), unit=job.unit)


def _with_names(found: Neighbors | Pairs, job: Job) -> Neighbors | Pairs:
    """The same result, with names in place of bare ids, for its picture."""
    if not job.sources or job.first_rows:
        return found
    labels = list(found._question.labels)
    for side in (0, -1):
        source = job.sources[side]
        if source.large is None and (name := source.name_column()) is not None:
            labels[side] = as_labels(source.typed(name))
    return replace(found, _question=replace(found._question, labels=(labels[0], labels[1])))
