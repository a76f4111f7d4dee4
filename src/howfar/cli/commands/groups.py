"""howfar screen and howfar segments, which describe groups of rows"""

from typing import Annotated

import polars as pl

import howfar as hf
from howfar.cli import terminal
from howfar.cli.delivery import deliver, is_on_screen, page_table
from howfar.cli.keywords import measure_of, read_files, sides
from howfar.cli.options import Choosing, Comparing, File, Many, Other, Output, Reading, option
from howfar.cli.terminal import say
from howfar.core.messages import counted, listing
from howfar.jobs.groups.results import CLEAR

_HOW_TO_READ_SCREENING = [
    "Separation says how differently a column's values fall in the groups: 0 for the same mix, and "
    "1 for no overlap at all. It is the Hellinger distance.",
    "Any two groups differ a little. A difference is called clear if shuffling the rows between "
    "the groups seldom gives as large a one, allowing for the number of columns tried (q is at "
    "most 0.05). A clear difference can still be small, and it does not show what causes what.",
]
_MOST_COLUMNS = 300
_HOW_TO_READ_SEGMENTS = [
    "Each segment is the rows nearest to one real, typical row. Any table can be cut into "
    "segments, so read the silhouette first: above 0.5 they are well separated, and under 0.25 "
    "they only cut up one cloud, which can still be a handy summary.",
]


def screen(
    file: File,
    other: Other = None,
    bins: Annotated[int, option("N", "How many bins numbers are cut into.")] = 10,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
) -> None:
    """Which columns tell the groups apart; or with two files, which have drifted.

    Example: howfar screen customers.csv --by left
    """
    x, y = sides(read_files([file, other], choosing, reading, by=None))
    screening = hf.screen(x, choosing.by, other=y, bins=bins)
    clear = set(screening.feature[screening.q_value <= CLEAR])
    noise = [name for name in dict.fromkeys(screening.feature) if name not in clear]
    grouping = f" by {choosing.by}" if choosing.by else ""
    say(
        f"{counted(len(screening.groups), 'group')}{grouping} ({listing(screening.groups)}); "
        f"{screening.heading()}"
    )
    if noise and clear:
        say(f"no more than chance (q > {CLEAR}): {listing(noise)}")
    plain = _in_plain_words(table := screening.to_polars())
    content = {
        "paragraphs": _HOW_TO_READ_SCREENING,
        "tables": {"How the groups differ": page_table(plain)},
        "result_title": "All the figures",
    }
    deliver(table, output, screening, lambda: content, plain)


def _in_plain_words(table: pl.DataFrame) -> pl.DataFrame:
    evidence = pl.when(pl.col("q_value") <= CLEAR).then(pl.lit("clear"))
    return table.select(
        pl.col("^group$"),
        "feature",
        pl.col("hellinger").round(2).alias("separation (0 to 1)"),
        evidence.otherwise(pl.lit("could be chance")).alias("evidence"),
        "difference",
    )


def segments(
    file: File,
    k: Annotated[int, option("-k --k", "How many segments.")],
    *,
    comparing: Comparing,
    output: Output,
    show: Annotated[Many, option("A,B", "Outcomes: shown, but not compared.")] = None,
) -> None:
    """Splits the rows into segments, each around a typical row, and says what sets each apart.

    Example: howfar segments customers.csv -k 4 --show left --report segments.html
    """
    (rows,) = read_files([file], comparing, show=show)
    result = hf.segments(rows, k, measure_of(comparing.measuring, rows))
    summary = result.describe().to_polars().with_columns(pl.col("silhouette").round(2))
    say(result.heading())
    notes = list(terminal.notes)
    if is_on_screen(output):
        say("-o FILE or a pipe gets each row's segment")
    else:
        for row in summary.drop("silhouette").iter_rows(named=True):
            details = "; ".join(f"{name} {value}" for name, value in list(row.items())[1:-1])
            say(f"segment {row['segment']}: {details}; {row['sets_apart']}".rstrip("; "))
    tables = {"The segments": page_table(summary)}
    if output.report:
        tables["Their typical rows"] = page_table(_typical_rows(rows, result))
    content = {
        "paragraphs": _HOW_TO_READ_SEGMENTS,
        "tables": tables,
        "result_title": "Each row's segment",
        "notes": notes,
    }
    deliver(result.to_polars(), output, result, lambda: content, summary)


def _typical_rows(rows: hf.Dataset, result: hf.Segments) -> pl.DataFrame:
    names = list(rows.sheet.columns)[:_MOST_COLUMNS]
    cells = [rows.typed(name, result.medoids) for name in names]
    by_segment = {
        f"segment {at}": [column[at] for column in cells] for at in range(len(result.medoids))
    }
    return pl.DataFrame({"column": list(map(str, names)), **by_segment})
