"""howfar link"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import howfar as hf
from howfar.cli.delivery import deliver, is_on_screen, with_names, working
from howfar.cli.keywords import read_files
from howfar.cli.options import Choosing, File, Output, Reading, Show, without
from howfar.cli.terminal import say

_REVIEWED = 100


@without("by", "weight", "cased", "ordinal", "scheduler")
def link(
    file: File,
    other: Annotated[
        Path | None, typer.Argument(metavar="OTHER", help="A second table, or its index.")
    ] = None,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """Finds the rows of two files that are the same thing, or the duplicates in one.

    Example: howfar link members.csv donors.csv --report review.html
    """
    with working(output):
        datasets = read_files([file, other], choosing, reading, show=show)
        links = listed = hf.link(*datasets)
        say(links.heading())
        if is_on_screen(output):
            names = with_names(datasets[0])[0], with_names(datasets[-1])[0]
            listed = replace(links, question=replace(links.question, shown=names))
        table = listed.to_polars()
        deliver(
            table, output, links, lambda: ("links.html", {"review": links.for_review(_REVIEWED)})
        )
