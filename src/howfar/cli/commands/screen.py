"""howfar screen"""

from typing import Annotated

import polars as pl
import typer

import howfar as hf
from howfar.cli.keywords import read_files, sides
from howfar.cli.options import Choosing, File, Other, Output, Reading
from howfar.cli.output.delivery import deliver_summary, page_table, working
from howfar.cli.terminal import say
from howfar.errors import counted, listing
from howfar.results.screened import CLEAR, Screening

_HOW_TO_READ = [
    "Separation says how differently a column's values fall in the groups: 0 for the same mix, and "
    "1 for no overlap at all. It is the Hellinger distance.",
    "Any two groups differ a little. A difference is called clear if shuffling the rows between "
    "the "
    "groups seldom gives as large a one, allowing for the number of columns tried (q is at most "
    "0.05). A clear difference can still be small, and it does not show what causes what.",
]


def screen(
    file: File,
    other: Other = None,
    bins: Annotated[
        int, typer.Option(metavar="N", help="How many bins numbers are cut into.")
    ] = 10,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
) -> None:
    """Which columns tell the groups apart; or with two files, which have drifted.

    Example: howfar screen customers.csv --by left
    """
    with working(output, [file, other]):
        x, y = sides(read_files([file, other], choosing, reading, by=None))
        found = hf.screen(x, choosing.by, other=y, bins=bins)
        clear = set(found.feature[found.q_value <= CLEAR])
        noise = [name for name in dict.fromkeys(found.feature) if name not in clear]
        grouping = f" by {choosing.by}" if choosing.by else ""
        say(
            f"{counted(len(found.groups), 'group')}{grouping} ({listing(found.groups)}); "
            f"{found.verdict()}"
        )
        if noise and clear:
            say(f"no more than chance (q > {CLEAR}): {listing(noise)}")
        table, plain = found.to_polars(), _in_plain_words(found)
        content = {
            "heading": found.verdict(),
            "paragraphs": _HOW_TO_READ,
            "tables": [page_table("How the groups differ", plain)],
            "result_title": "All the figures",
        }
        deliver_summary(table, plain, output, found, content)


def _in_plain_words(found: Screening) -> pl.DataFrame:
    clear = (
        pl.when(pl.col("q_value") <= CLEAR)
        .then(pl.lit("clear"))
        .otherwise(pl.lit("could be chance"))
    )
    return found.to_polars().select(
        pl.col("^group$"),
        "feature",
        pl.col("hellinger").round(2).alias("separation (0 to 1)"),
        clear.alias("evidence"),
        "difference",
    )
