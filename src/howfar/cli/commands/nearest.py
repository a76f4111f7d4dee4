"""howfar nearest"""

from typing import Annotated, Any

import numpy as np
import typer

from howfar import verbs
from howfar.cli.inputs.deciding import job_for, require_unit
from howfar.cli.inputs.queries import among_own_rows, at_places
from howfar.cli.options import File, Many, Other, Output, Ruling, Show, Subject
from howfar.cli.output.delivery import working
from howfar.cli.output.pairs import check_map, deliver_pairs
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.results.found import Neighbors
from howfar.runtime.arrays import Flags
from howfar.runtime.settings import whole_number


def nearest(
    file: File,
    other: Other = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="How many for each row: 5.")] = None,
    at: Annotated[Many, typer.Option(metavar="LAT,LON", help="The query is this place.")] = None,
    rows: Annotated[Many, typer.Option(metavar="ID", help="The query is this row of FILE.")] = None,
    beyond: Annotated[
        float | None, typer.Option(metavar="D", help="Only rows whose nearest is farther.")
    ] = None,
    *,
    subject: Subject,
    ruling: Ruling,
    output: Output,
    show: Show = None,
) -> None:
    """For each row of FILE, its nearest rows in OTHER, or in FILE itself.

    Example: howfar nearest hospitals.csv --at 46.9,7.4 --where 'beds>=100' -k 3
    """
    if at and (other is not None or rows):
        raise HowfarError("--at is the query, and FILE the side searched; give no other query")
    if beyond is not None and (k not in (None, 1) or not beyond >= 0):
        raise HowfarError(
            "--beyond takes a distance, and lists each row's one nearest; leave out -k"
        )
    k = whole_number("k", (5 if beyond is None else 1) if k is None else k)
    with working(output, [file, other], spreads=True):
        own_rows = None
        if at:
            job = at_places(file, at, subject, ruling)
        elif rows and other is None:
            job, own_rows = among_own_rows(file, rows, subject, ruling)
        elif rows:
            raise HowfarError("--rows searches FILE itself; with two files, give --where-first")
        else:
            job = job_for([file, other], subject, ruling)
        check_map(job, output)
        require_unit(job, subject, "--beyond", beyond)
        carry, k = job.carrier(show), min(k, max(1, len(job.sides[-1])))
        found = verbs.nearest(
            job.x, job.y, job.measure, k=k + (own_rows is not None), **vars(job.rules)
        )
        if own_rows is not None:
            found = _keeping(found, found.indices != own_rows[:, None], k)
        lonely = np.flatnonzero(found.indices[:, 0] < 0)
        if job.y is None and len(job.x) == 1:
            say("one row has no neighbors; give it as FILE, and the rows to search as OTHER")
        elif len(lonely) and (ruling.same or ruling.different):
            names = listing(found._question.name(0, lonely).tolist())
            say(f"the rules leave nothing to find for {counted(len(lonely), 'row')}: {names}")
        if beyond is not None:
            found = _keeping(found, found.distances > beyond, 1)
            count, reach = (found.indices >= 0).sum(), f"{beyond:g} {job.unit or ''}".strip()
            say(f"{count:,} of {counted(len(found), 'row')} with nothing within {reach}")
        deliver_pairs(job, carry, found, output)


def _keeping(found: Neighbors, kept: Flags, k: int) -> Neighbors:
    """Each row's first k neighbors among those kept."""
    order = np.argsort(~kept, axis=1, kind="stable")[:, :k]

    def moved(values: Any, empty: float) -> Any:
        return (
            None if values is None else np.take_along_axis(np.where(kept, values, empty), order, 1)
        )

    return Neighbors(
        moved(found.indices, -1),
        moved(found.distances, np.nan),
        moved(found.similarities, np.nan),
        found._question,
    )
