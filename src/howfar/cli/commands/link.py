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
from howfar.core.messages import counted
from howfar.io.formats.write import TABLE_SUFFIXES, write_table

_REVIEWED = 100


@without("by", "weight", "cased", "ordinal", "scheduler")
def link(
    file: File,
    other: Annotated[
        Path | None, typer.Argument(metavar="OTHER", help="A second table, or its index.")
    ] = None,
    one_to_one: Annotated[
        bool, typer.Option("--one-to-one", help="One partner for each row at most.")
    ] = False,
    same: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only rows that agree in these columns.")
    ] = None,
    at_least: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="The least chance of a link [0.5].")
    ] = None,
    merged: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a row for each entity.")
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
    with working(output, also=[(merged, TABLE_SUFFIXES)]):
        datasets = read_files([file, other], choosing, reading, show=show)
        links = listed = hf.link(*datasets, one_to_one=one_to_one, same=same, at_least=at_least)
        say(links.heading())
        if merged is not None:
            write_table(entities := links.merged().to_polars(), merged)
            say(f"wrote {counted(len(entities), 'row')} to {merged}")
        if is_on_screen(output):
            names = with_names(datasets[0])[0], with_names(datasets[-1])[0]
            listed = replace(links, question=replace(links.question, shown=names))
        table = listed.to_polars()
        deliver(
            table, output, links, lambda: ("links.html", {"review": links.for_review(_REVIEWED)})
        )
