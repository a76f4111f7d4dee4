"""howfar screen"""

from typing import Annotated

import polars as pl
import typer

from howfar.cli.inputs.columns import read_alike, shared_columns
from howfar.cli.inputs.sources import open_sources
from howfar.cli.options import Choosing, File, Other, Output, Reading
from howfar.cli.output.delivery import deliver, working
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.sheet import require_column

_NOISE = 0.05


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
    from howfar.jobs import screen as screening

    if (choosing.by is None) == (other is None):
        raise HowfarError("screen needs the groups: either --by COLUMN, or a second file")
    if choosing.weight is not None:
        raise HowfarError("screen counts every row once; leave out --weight")
    with working(output, [file, other]):
        sources = open_sources([file] if other is None else [file, other], choosing, reading)
        first, keys = sources[0], None
        ids = [] if first.named else [n for n in first.identifiers() if n not in first.offered]
        if choosing.by is not None:
            require_column([first.sheet], choosing.by, "--by")
            keys = first.keys(by := first.own([choosing.by])[0])
            first.offered = [name for name in first.offered if name != by]
        names = shared_columns(sources, numbers_only=False)
        columns = [read_alike(sources, own) for own in zip(*names, strict=True)]
        tables = [s.table([own[at] for own in columns], names[0]) for at, s in enumerate(sources)]
        found = screening.screen(tables[0], keys, other=tables[1] if other else None, bins=bins)
        if ids:
            say(f"left out {listing(list(map(repr, ids)))}: an identifier separates any two groups")
        for note in found.notes:
            say(note)
        table = found.to_polars()
        noise = table.group_by("feature", maintain_order=True).agg(pl.min("p_value"))
        noise = noise.filter(pl.col("p_value") > _NOISE)
        clear = table.filter(pl.col("p_value") <= _NOISE)["feature"]
        verdict = (
            f"the clearest difference is in {clear[0]}" if len(clear) else "no clear difference"
        )
        say(
            f"{counted(len(found._groups), 'group')} ({listing(found._groups)}); {verdict}; "
            f"no more than noise (p > {_NOISE}): " + (listing(noise["feature"].to_list()) or "none")
        )
        deliver(table, output, found)
