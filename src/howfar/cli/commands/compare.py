"""howfar compare"""

from typing import Annotated

import polars as pl
import typer

from howfar.cli.keywords import measure_of, read_files
from howfar.cli.options import Choosing, File, Measuring, Other, Output, Reading, Tokenizing
from howfar.cli.output.delivery import deliver, is_on_screen, working
from howfar.cli.terminal import print_table, say
from howfar.errors import HowfarError
from howfar.results import Explanation
from howfar.results.groups import TwoSample
from howfar.results.screened import CLEAR


def compare(
    file: File,
    other: Other = None,
    rows: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="ID ID", help="Compare the rows with these labels."),
    ] = None,
    clusterings: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="COLUMN COLUMN", help="Compare the clusters in two columns."),
    ] = None,
    shuffles: Annotated[
        int | None, typer.Option(metavar="N", help="Test two tables against chance: 199 will do.")
    ] = None,
    *,
    choosing: Choosing,
    measuring: Measuring,
    tokenizing: Tokenizing,
    reading: Reading,
    output: Output,
) -> None:
    """Two rows, two tables or two clusterings, by every measure that suits them, and why.

    Example: howfar compare patients.csv --rows 01 02
    """
    from howfar.jobs.side_by_side import against_chance, side_by_side

    with working(output, [file, other]):
        is_about_cells = any((rows, clusterings, choosing.columns, shuffles, choosing.by))
        groups = choosing, measuring, tokenizing, reading
        datasets = read_files([file, other], *groups, may_be_text=not is_about_cells)
        measure = measure_of(measuring, datasets[-1])
        if shuffles is None:
            _report(side_by_side(datasets, measure, rows, clusterings), output)
        elif clusterings is None:
            _report_test(against_chance(datasets, measure, rows, shuffles), output)
        else:
            raise HowfarError("--shuffles tests two tables, or two groups of --by")


def _report_test(found: TwoSample, output: Output) -> None:
    say(
        f"{found.heading()}: the similarity distance is {found.similarity_distance:.3g}, and "
        f"random splits of the same rows give {found.expected:.3g}"
    )
    if found.p_value <= CLEAR:
        say("howfar screen says in which columns they differ")
    elif (1 + len(found.shuffled)) * CLEAR < 1:
        say("so few shuffles can never show a difference; give at least 19")
    deliver(found.to_polars(), output, found)


def _report(found: list[Explanation], output: Output) -> None:
    schema = {
        "measure": pl.String,
        "distance": pl.Float64,
        "similarity": pl.Float64,
        "why": pl.String,
    }
    lines = [(one.measure, one.distance, one.similarity, one.summary()) for one in found]
    deliver(pl.DataFrame(lines, schema, orient="row").fill_nan(None), output, found[0])
    if is_on_screen(output):
        print(f"\nBehind {found[0].measure}:")
        print_table(found[0].to_polars().head(30))
        if found[0].passages:
            print()
            print_table(pl.DataFrame({"shared passages": found[0].passages[:20]}))
