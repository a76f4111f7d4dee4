"""howfar exam"""

from pathlib import Path
from typing import Annotated

import typer

import howfar as hf
from howfar.cli.delivery import working
from howfar.cli.keywords import read_files
from howfar.cli.options import Cases, Choosing, Many, Output, Reading, Show, option, without
from howfar.cli.verdicts import check_folder, deliver_verdict


@without(
    "where_first",
    "where_second",
    "by",
    "weight",
    "nominal",
    "numeric",
    "cased",
    "ordinal",
    "decimal",
    "dates",
    "latest_year",
    "point_order",
    "scheduler",
)
def exam(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The answers, as they were exported.")
    ],
    key: Annotated[
        list[Path] | None, option("FILE", "The right answers, for each version.")
    ] = None,
    version: Annotated[
        str | None, option("COLUMN", "Which version of the test each sheet is.")
    ] = None,
    no_version: Annotated[
        bool, typer.Option("--no-version", help="All sat the same test.")
    ] = False,
    cases: Cases = None,
    same: Annotated[Many, option("COLUMN", "Only pairs of one room.")] = None,
    top: Annotated[
        int, typer.Option(metavar="N", help="How many to list; all that stand out are.")
    ] = 20,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """Pairs of answer sheets that are too alike to be chance, if there are any.

    Example: howfar exam answers.csv --key key.csv --same room --report copied.html
    """
    from howfar.prepare.answers.layouts import with_row_of_points

    with working(output):
        check_folder(cases)
        answers = with_row_of_points(
            lambda **options: read_files([file], choosing, reading, show=show, **options)[0]
        )
        verdict = hf.copying(
            answers, key or None, same, top, version=False if no_version else version
        )
        deliver_verdict(verdict, output, cases)
