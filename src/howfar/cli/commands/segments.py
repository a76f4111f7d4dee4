"""howfar segments"""

import sys
from typing import Annotated

import numpy as np
import polars as pl
import typer

from howfar.cli.inputs.columns import as_typed
from howfar.cli.inputs.deciding import job_for
from howfar.cli.inputs.job import Carrier, Job
from howfar.cli.inputs.sources import Source
from howfar.cli.options import File, Many, Output, Subject, without
from howfar.cli.output.delivery import deliver_summary, page_table, working
from howfar.cli.terminal import say, transcript
from howfar.files.sheet import Sheet
from howfar.items.columns import Kind
from howfar.items.records import Table
from howfar.results.groups import Segments
from howfar.runtime.arrays import Indices

_HOW_TO_READ = [
    "Each segment is the rows nearest to one real, typical row. Any table can be cut into "
    "segments, "
    "so read the silhouette first: above 0.5 they are well separated, and under 0.25 they only cut "
    "up one cloud, which can still be a handy summary.",
]


@without("where_first", "where_second", "scheduler")
def segments(
    file: File,
    k: Annotated[int, typer.Option("-k", "--k", help="How many segments.")],
    *,
    subject: Subject,
    output: Output,
    show: Annotated[
        Many, typer.Option(metavar="A,B", help="Outcomes: shown, but not compared.")
    ] = None,
) -> None:
    """Splits the rows into segments, each around a typical row, and says what sets each apart.

    Example: howfar segments customers.csv -k 4 --show left --report segments.html
    """
    from howfar.jobs.groups.segments import find_segments

    with working(output, [file]):
        job = job_for([file], subject, outcomes=show)
        transcript.may_accuse = False
        shown = Carrier(job.sources, show).names
        found = find_segments(job.x, k, job.measure, _as_typed(job))
        table, summary = found.to_polars(), found.describe().to_polars()
        summary = summary.with_columns(pl.col("silhouette").round(2))
        for name in job.sources[0].own(shown) if shown else ():
            cells = _cells(job, name, np.arange(len(table)))
            heading = f"label_{name}" if name in (*table.columns, *summary.columns) else name
            table = table.with_columns(cells.alias(heading))
            summary.insert_column(2, pl.Series(heading, _outcomes(job.sources[0], cells, found)))
        say(found._heading())
        if output.output is None and sys.stdout.isatty():
            say("-o FILE or a pipe gets each row's segment")
        else:
            for row in summary.drop("silhouette").iter_rows(named=True):
                details = "; ".join(f"{name} {value}" for name, value in list(row.items())[1:-1])
                say(f"segment {row['segment']}: {details}; {row['sets_apart']}".rstrip("; "))
        tables = [page_table("The segments", summary)]
        if job.sources and output.report:
            tables.append(page_table("Their typical rows", _typical_rows(job, found)))
        said = [note for note in transcript.notes if not note.startswith("segment ")]
        content = {
            "paragraphs": _HOW_TO_READ,
            "tables": tables,
            "result_title": "Each row's segment",
            "notes": said,
        }
        deliver_summary(table, summary, output, found, content)


def _as_typed(job: Job) -> Table | None:
    if not isinstance(job.x, Table):
        return None
    (source,) = job.sources
    return source.table([as_typed([source], [name])[0] for name in source.offered], source.offered)


def _cells(job: Job, name: str, items: Indices) -> pl.Series:
    return job.sources[0].typed(name, items if job.first_rows is None else job.first_rows[0][items])


def _typical_rows(job: Job, found: Segments) -> pl.DataFrame:
    names = list(job.sources[0].sheet.columns)[:300]
    rows = [_cells(job, name, found.medoids).to_list() for name in names]
    by_segment = {f"segment {at}": [row[at] for row in rows] for at in range(len(found.medoids))}
    return pl.DataFrame({"column": names, **by_segment})


def _outcomes(source: Source, cells: pl.Series, found: Segments) -> list[str]:
    """For each segment: a column's median, or the shares of its commonest values."""
    alone = Source(
        Sheet(source.sheet.title, {"": cells}, np.arange(1, len(cells) + 1)), source.reader.spelled
    )
    numbers = None if alone.is_text("") else alone.column("")
    members = [found.labels == segment for segment in range(len(found.medoids))]
    if numbers is not None and numbers.kind is Kind.NUMBER and len(numbers.factorized()[0]) > 2:
        present = [numbers.values[rows & ~numbers.missing] for rows in members]
        return [f"median {np.median(own):,.6g}" if len(own) else "" for own in present]
    keys = alone.keys("")
    commonest = np.argsort(-np.bincount(keys.values[~keys.missing]), kind="stable")[:3]
    return [
        ", ".join(
            f"{keys.categories[code]} {(keys.values[rows] == code).sum() / max(1, rows.sum()):.0%}"
            for code in commonest
        )
        for rows in members
    ]
