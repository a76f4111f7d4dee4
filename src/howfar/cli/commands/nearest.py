"""howfar nearest"""

from typing import Annotated

import numpy as np
import typer

from howfar import verbs
from howfar.cli.inputs.deciding import job_for
from howfar.cli.options import File, Other, Output, Show, Subject
from howfar.cli.output.delivery import deliver, working
from howfar.cli.output.evidence import evidence_for
from howfar.cli.terminal import say


def nearest(
    file: File,
    other: Other = None,
    k: Annotated[int, typer.Option("-k", "--k", help="How many for each row.")] = 5,
    *,
    subject: Subject,
    output: Output,
    show: Show = None,
) -> None:
    """For each row of FILE, its nearest rows in OTHER, or in FILE itself.

    Example: howfar nearest towns.csv hospitals.csv --where helipad=yes -k 3
    """
    with working(output, [file, other], spreads=True):
        job = job_for([file, other], subject)
        carry = job.carrier(show)
        found = verbs.nearest(job.x, job.y, job.measure, k=min(k, max(1, len(job.sides[-1]))))
        filled = np.nonzero(found.indices >= 0)
        if job.y is None and len(job.x) == 1:
            say("one row has no neighbors; give it as FILE, and the rows to search as OTHER")
        table = carry(found.to_polars(), query=filled[0], match=found.indices[filled])
        evidence = evidence_for(
            job, filled[0], found.indices[filled], found.distances[filled], found
        )
        deliver(table, output, found, job.unit, evidence)
