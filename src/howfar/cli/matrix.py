from typing import Annotated

import typer

from howfar import verbs
from howfar.cli.delivery import deliver, working
from howfar.cli.options import File, Other, Output, Subject
from howfar.cli.plan import plan


def matrix(
    file: File,
    other: Other = None,
    similarity: Annotated[bool, typer.Option("--similarity", help="Similarities instead.")] = False,
    *,
    subject: Subject,
    output: Output,
) -> None:
    """The distance from every row to every other.

    Example: howfar matrix cities.csv --unit mi -o miles.csv
    """
    with working(output, [file, other]):
        job = plan([file, other], subject)
        found = verbs.pairwise(job.x, job.y, job.measure, similarity=similarity, labeled=True)
        deliver(found.to_polars(), output, found)
