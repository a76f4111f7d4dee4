"""howfar pairs"""

from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from howfar import verbs
from howfar.cli.inputs.deciding import job_for, require_unit
from howfar.cli.options import File, Other, Output, Ruling, Show, Subject
from howfar.cli.output.delivery import deliver, working
from howfar.cli.output.evidence import evidence_for
from howfar.cli.output.pairs import check_map, deliver_pairs
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted
from howfar.files.write import BATCH_SUFFIXES, write_batches
from howfar.verbs.joins import pair_batches

_DEFAULT_TOP = 20


def pairs(
    file: File,
    other: Other = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="The N closest pairs.")] = None,
    at_least: Annotated[float | None, typer.Option(metavar="S", help="A similarity.")] = None,
    within: Annotated[float | None, typer.Option(metavar="D", help="A distance.")] = None,
    groups: Annotated[bool, typer.Option("--groups", help="List linked families.")] = False,
    archive: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Earlier work, which is not compared with itself."),
    ] = None,
    *,
    subject: Subject,
    ruling: Ruling,
    output: Output,
    show: Show = None,
) -> None:
    """The pairs of rows that are most alike, closest first.

    Example: howfar pairs essays/ --ignore assignment.txt --report copied.html
    """
    if groups and other is not None:
        raise HowfarError("--groups finds families within one file or folder; leave out the second")
    with working(output, [file, other], spreads=True):
        if archive and other is not None:
            raise HowfarError("--archive adds to one folder; leave out the second")
        job = job_for([file, other], subject, ruling, archive or ())
        check_map(job, output)
        carry = job.carrier(show)
        require_unit(job, subject, "--within", within)
        if (top, at_least, within) == (None, None, None):
            top = _DEFAULT_TOP
            say(f"listing the top {top}; --top, --at-least or --within picks others")
        path, is_plain = output.output, not (groups or output.plot or output.report)
        if path is not None and path.suffix.lower() in BATCH_SUFFIXES and is_plain:
            asked = job.x, job.y, job.measure, within, at_least, top, job.rules
            batches = pair_batches(*asked, scratch=path.absolute().parent)
            tables = (carry(b.to_polars(), left=b.left, right=b.right) for b in batches)
            say(f"wrote {counted(write_batches(tables, path), 'row')} to {path}")
            return
        found = verbs.pairs(
            job.x, job.y, job.measure, within=within, at_least=at_least, top=top, **vars(job.rules)
        )
        if not len(found):
            say("no pair qualifies")
        if not groups:
            deliver_pairs(job, carry, found, output)
            return
        members = [(number, item) for number, own in enumerate(found.groups(), 1) for item in own]
        numbers, items = np.array(members, np.int64).reshape(-1, 2).T
        labels = pl.Series("member", found._question.name(0, items).tolist(), pl.String)
        table = carry(pl.DataFrame([pl.Series("group", numbers), labels]), member=items)
        page = evidence_for(job, found.left, found.right, found.distances, found)
        deliver(table, output, found, job.unit, page)
