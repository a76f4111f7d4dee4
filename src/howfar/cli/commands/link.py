"""howfar link"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import howfar as hf
from howfar.cli.delivery import deliver, is_on_screen, save_table, with_names
from howfar.cli.keywords import read_files
from howfar.cli.options import Choosing, File, Many, Output, Reading, Show, argument, option
from howfar.cli.terminal import say

_REVIEWED = 100


def link(
    file: File,
    other: Annotated[Path | None, argument("A second table, or its index.", "OTHER")] = None,
    one_to_one: Annotated[
        bool, option("--one-to-one", "One partner for each row at most.")
    ] = False,
    same: Annotated[Many, option("A,B", "Only rows that agree in these columns.")] = None,
    at_least: Annotated[float | None, option("CHANCE", "The least chance of a link [0.5].")] = None,
    merged: Annotated[Path | None, option("FILE", "Write a row for each entity.")] = None,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """Finds the rows of two files that are the same thing, or the duplicates in one.

    Example: howfar link members.csv donors.csv --report review.html
    """
    datasets = read_files([file, other], choosing, reading, show=show)
    links = listed = hf.link(*datasets, one_to_one=one_to_one, same=same, at_least=at_least)
    say(links.heading())
    if merged is not None:
        save_table(links.merged().to_polars(), merged)
    if is_on_screen(output):
        names = with_names(datasets[0])[0], with_names(datasets[-1])[0]
        listed = replace(links, question=replace(links.question, shown=names))

    def page() -> dict[str, Any]:
        return {"template": "links.html", "review": links.for_review(_REVIEWED)}

    deliver(listed.to_polars(), output, links, page)
