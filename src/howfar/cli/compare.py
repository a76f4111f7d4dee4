import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from howfar import verbs
from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.job import Job, is_nominal, plan
from howfar.cli.options import File, Other, Output, Subject
from howfar.cli.terminal import deliver, print_table, working
from howfar.data.records import Table
from howfar.errors import HowfarError, suggestion
from howfar.results import Explanation


def compare(
    file: File,
    other: Other = None,
    rows: Annotated[
        tuple[str, str] | None, typer.Option(metavar="ID ID", help="The labels of two rows.")
    ] = None,
    *,
    subject: Subject,
    output: Output,
) -> None:
    """Two rows, by every measure that suits them, and why.

    Example: howfar compare patients.csv --rows 01 02
    """
    with working(output, [file, other]):
        job = plan([file, other], subject)
        if rows is None and (job.y is None or len(job.x) != 1 or len(job.y) != 1):
            raise HowfarError("say which two rows to compare, with --rows ID ID")
        reference = job.sides[-1]
        a, b = (job.x, job.y) if rows is None else map(_row, (job.x, reference), rows)
        found = [verbs.explain(a, b, _learning_from(job.measure, reference))]
        for measure in _also_suited(job) if subject.measuring.measure is None else ():
            with suppress(HowfarError), warnings.catch_warnings(action="ignore"):
                explained = verbs.explain(a, b, _learning_from(measure, reference))
                found += [] if np.isnan(explained.distance) else [explained]
        _report(found, output)


def _report(found: list[Explanation], output: Output) -> None:
    schema = {
        "measure": pl.String,
        "distance": pl.Float64,
        "similarity": pl.Float64,
        "why": pl.String,
    }
    lines = [(one.measure, one.distance, one.similarity, one._summary()) for one in found]
    deliver(pl.DataFrame(lines, schema, orient="row").fill_nan(None), output)
    if output.output is None and sys.stdout.isatty():
        print(f"\nBehind {found[0].measure}:")
        print_table(found[0].to_polars())


def _row(table: Table, label: str) -> Table:
    assert table.labels is not None
    found = np.flatnonzero(table.labels == label)
    if len(found) > 1:
        raise HowfarError(
            f"{len(found)} rows of {table.title} are labelled {label!r}; use another --id"
        )
    if not len(found):
        near = suggestion(label, table.labels[:10_000])
        raise HowfarError(f"no row of {table.title} is labelled {label!r}; {near}")
    return table.take(found)


def _learning_from(measure: Measure, reference: Any) -> Measure:
    learns = "reference" in measure._accepted()
    return registry.measure(measure, reference=reference) if learns else measure


def _also_suited(job: Job) -> Iterator[Measure]:
    table, options = job.sides[-1], job.measure.options
    families = {"places"}
    if job.measure.family != "places":
        families = {"records"} if all(map(is_nominal, table.columns)) else set()
        families |= {"vectors", "distributions"} if table.is_numeric else set()
    for measure in registry.measures():
        suited = measure.family in families or (measure.name == "gower" and families != {"places"})
        repeats = measure.name in (job.measure.name, "hamming", "minkowski")
        if suited and not repeats and options.keys() - {"missing"} <= measure._accepted().keys():
            yield registry.measure(
                measure, **{k: v for k, v in options.items() if k in measure._accepted()}
            )
