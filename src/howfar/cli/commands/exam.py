"""howfar exam"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from howfar.cli.inputs.job import Carrier
from howfar.cli.inputs.keys import read_key, take_key_row
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.sources import Source, open_sources
from howfar.cli.options import Choosing, Many, Output, Reading, Show, without
from howfar.cli.output.delivery import deliver, working
from howfar.cli.terminal import say, transcript
from howfar.compare.rules import Asked, Groups
from howfar.errors import HowfarError, counted, listing
from howfar.reader.identifiers import is_unique_text
from howfar.results.copying import STANDS_OUT, Copying


@without(
    "where_first",
    "where_second",
    "by",
    "weight",
    "nominal",
    "numeric",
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
    from howfar.jobs.copying.columns import answer_columns
    from howfar.jobs.copying.job import examine

    with working(output, [file, key]):
        (source,) = open_sources([file], choosing, reading)
        carry, rooms = (
            Carrier([source], show),
            source.own(column_names(same, [source.sheet], "--same")),
        )
        offered = [name for name in source.offered if name not in rooms]
        if not source.named:
            offered = [
                offered[at] for at in answer_columns(list(map(source.reader.categories, offered)))
            ]
        source.offered = offered
        if source.label is None and not source.identifiers():
            spare = (
                name
                for name in source.sheet.columns
                if name not in offered and source.is_text(name)
            )
            source.label = next(
                (name for name in spare if is_unique_text(source.column(name))), None
            )
        source.settle_label([*offered, *rooms])
        others = [name for name in source.sheet.columns if name not in offered]
        right = take_key_row(source)
        if key is not None:
            right = read_key(key, reading, offered, others)
        _describe(source, others, right is not None)
        answers = source.table(list(map(source.reader.categories, offered)), offered)
        asked = Asked(Groups(list(map(source.reader.categories, rooms))) if rooms else None)
        found = examine(answers, right, asked, top)
        for note in found.notes:
            say(note)
        table = carry(found.to_polars(), left=found.left, right=found.right)
        page = partial(exam_page, found, table, list(transcript.notes))
        say(_verdict(found))
        deliver(table, output, found, page=page)


def _describe(source: Source, others: list[str], has_key: bool) -> None:
    names = source.offered
    if not names:
        raise HowfarError(f"found no answers in {source.sheet.title}; name them with --columns")
    span = listing(names) if len(names) < 5 else f"{names[0]}, {names[1]} ... {names[-1]}"
    say(f"{counted(len(source.sheet), 'sheet')} of {counted(len(names), 'question')}: {span}")
    if others:
        say(f"not taken for answers: {listing(others, 20)}; --columns or --exclude changes that")
    if not has_key:
        say("with no --key, each question's commonest answer counts as the right one")


def _verdict(found: Copying) -> str:
    if not found.stands_out.any():
        return f"{found._verdict()}: the pairs listed are no more alike than chance allows"
    return f"{found._verdict()}, with p < {STANDS_OUT}: a lead, not proof"
