"""howfar screen"""

from typing import Annotated

import polars as pl
import typer

from howfar.cli.inputs.columns import as_typed, shared_columns
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.sources import open_sources
from howfar.cli.options import Choosing, File, Other, Output, Reading
from howfar.cli.output.delivery import deliver_summary, page_table, working
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.sheet import require_column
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
    bins: Annotated[int, typer.Option(metavar="N", help="For numbers with many values.")] = 10,
    *,
    choosing: Choosing,
    reading: Reading,
    output: Output,
) -> None:
    """Which columns tell the groups apart; or with two files, which have drifted.

    Example: howfar screen customers.csv --by left
    """
    from howfar.jobs.groups.screen import screen_columns

    if (choosing.by is None) == (other is None):
        raise HowfarError("screen needs the groups: either --by COLUMN, or a second file")
    if choosing.weight is not None:
        raise HowfarError("screen counts every row once; leave out --weight")
    with working(output, [file, other]):
        sources = open_sources([file] if other is None else [file, other], choosing, reading)
        first, keys = sources[0], None
        excluded = column_names(choosing.exclude, [source.sheet for source in sources], "--exclude")
        for source in sources:
            if not source.named:  # screening has its own rule for identifiers
                left_out = [source.label, *source.own(excluded)]
                source.offered = [name for name in source.sheet.columns if name not in left_out]
        if choosing.by is not None:
            require_column([first.sheet], choosing.by, "--by")
            keys = first.keys(by := first.own([choosing.by])[0])
            first.offered = [name for name in first.offered if name != by]
        names = shared_columns(sources, numbers_only=False)
        columns = [as_typed(sources, own) for own in zip(*names, strict=True)]
        tables = [s.table([own[at] for own in columns], names[0]) for at, s in enumerate(sources)]
        found = screen_columns(tables[0], keys, tables[1] if other else None, bins, first.named)
        for note in found.notes:
            say(note + ("; --columns keeps one" if "an identifier" in note else ""))
        clear = set(found.feature[found.q_value <= CLEAR])
        noise = [name for name in dict.fromkeys(found.feature) if name not in clear]
        grouping = f" by {choosing.by}" if choosing.by else ""
        say(
            f"{counted(len(found._groups), 'group')}{grouping} ({listing(found._groups)}); "
            f"{found._verdict()}"
        )
        if noise and clear:
            say(f"no more than chance (q > {CLEAR}): {listing(noise)}")
        table, plain = found.to_polars(), _in_plain_words(found)
        content = {
            "heading": found._verdict(),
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
