"""howfar segments"""

from typing import Annotated

import polars as pl
import typer

import howfar as hf
from howfar.cli.keywords import measure_of, read_files
from howfar.cli.options import Choosing, File, Many, Measuring, Output, Reading, Tokenizing, without
from howfar.cli.output.delivery import deliver_summary, is_on_screen, page_table, working
from howfar.cli.terminal import say, transcript

_MOST_COLUMNS = 300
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
    choosing: Choosing,
    measuring: Measuring,
    tokenizing: Tokenizing,
    reading: Reading,
    output: Output,
    show: Annotated[
        Many, typer.Option(metavar="A,B", help="Outcomes: shown, but not compared.")
    ] = None,
) -> None:
    """Splits the rows into segments, each around a typical row, and says what sets each apart.

    Example: howfar segments customers.csv -k 4 --show left --report segments.html
    """
    with working(output, [file]):
        (rows,) = read_files([file], choosing, measuring, tokenizing, reading, show=show)
        found = hf.segments(rows, k, measure_of(measuring, rows))
        summary = found.describe().to_polars().with_columns(pl.col("silhouette").round(2))
        say(found.heading())
        notes = list(transcript.notes)
        if is_on_screen(output):
            say("-o FILE or a pipe gets each row's segment")
        else:
            for row in summary.drop("silhouette").iter_rows(named=True):
                details = "; ".join(f"{name} {value}" for name, value in list(row.items())[1:-1])
                say(f"segment {row['segment']}: {details}; {row['sets_apart']}".rstrip("; "))
        tables = [page_table("The segments", summary)]
        if output.report:
            tables.append(page_table("Their typical rows", _typical_rows(rows, found)))
        content = {
            "paragraphs": _HOW_TO_READ,
            "tables": tables,
            "result_title": "Each row's segment",
            "notes": notes,
        }
        deliver_summary(found.to_polars(), summary, output, found, content)


def _typical_rows(rows: hf.Dataset, found: hf.Segments) -> pl.DataFrame:
    names = list(rows.sheet.columns)[:_MOST_COLUMNS]
    cells = [rows.typed(name, found.medoids) for name in names]
    by_segment = {f"segment {at}": [one[at] for one in cells] for at in range(len(found.medoids))}
    return pl.DataFrame({"column": list(map(str, names)), **by_segment})
