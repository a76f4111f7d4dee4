"""howfar matrix"""

from typing import Annotated

import polars as pl
import typer

from howfar import verbs
from howfar.cli.inputs.deciding import job_for
from howfar.cli.options import File, Other, Output, Subject
from howfar.cli.output.delivery import deliver, pictures, working, write_all
from howfar.cli.terminal import say


def matrix(
    file: File,
    other: Other = None,
    similarity: Annotated[bool, typer.Option("--similarity", help="Similarities instead.")] = False,
    *,
    subject: Subject,
    output: Output,
) -> None:
    """The distance from every row to every other. A .npy file may be larger than memory.

    Example: howfar matrix cities.csv --unit mi -o miles.csv
    """
    with working(output, [file, other], spreads=True):
        job = job_for([file, other], subject)
        path = output.output
        out = path if path is not None and path.suffix.lower() == ".npy" else None
        found = verbs.pairwise(
            job.x, job.y, job.measure, similarity=similarity, out=out, labeled=True
        )
        if out is None:
            deliver(found.to_polars(), output, found)
            return
        say("wrote {:,} by {:,} values to {}, in the files' order".format(*found.values.shape, out))
        if output.plot or output.report:
            write_all(
                pictures(found.to_polars() if output.report else pl.DataFrame(), output, found)
            )
