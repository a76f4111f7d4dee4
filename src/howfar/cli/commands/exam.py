"""howfar exam"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import howfar as hf
from howfar.cli.keywords import read_files
from howfar.cli.options import (
    Choosing,
    Many,
    Output,
    Reading,
    Show,
    without,
)
from howfar.cli.output.delivery import (
    deliver,
    working,
)
from howfar.cli.terminal import say, transcript
from howfar.results.copying import STANDS_OUT, Copying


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
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A row for each person.")],
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The right answers.")] = None,
    same: Annotated[Many, typer.Option(metavar="COLUMN", help="Only pairs of one room.")] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many pairs to list.")] = 20,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """Pairs of answer sheets that are too alike to be chance, if there are any.

    Example: howfar exam answers.csv --key key.csv --same room --report copied.html
    """
    from howfar.cli.output.exam import exam_page

    with working(output, [file, key]):
        (answers,) = read_files([file], choosing, reading, show=show)
        found = hf.copying(answers, key, same, top)
        table = found.to_polars()
        page = partial(exam_page, found, table, list(transcript.notes))
        say(_verdict(found))
        deliver(table, output, found, page=page)


def _verdict(found: Copying) -> str:
    if not found.stands_out.any():
        return f"{found._verdict()}: the pairs listed are no more alike than chance allows"
    return f"{found._verdict()}, with p < {STANDS_OUT}: a lead, not proof"
