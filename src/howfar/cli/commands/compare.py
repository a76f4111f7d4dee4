"""howfar compare"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import polars as pl
import typer

from howfar import verbs
from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.inputs.columns import is_nominal
from howfar.cli.inputs.deciding import asked_measure, row_job
from howfar.cli.inputs.groups import clusterings_job, group_job, whole_files_job
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.queries import position_of
from howfar.cli.inputs.sources import open_sources
from howfar.cli.inputs.texts import are_documents, documents_job
from howfar.cli.options import File, Other, Output, Subject, note_unused
from howfar.cli.output.delivery import deliver, working
from howfar.cli.terminal import print_table, say
from howfar.errors import HowfarError, suggestion
from howfar.items.base import Items
from howfar.items.records import Table
from howfar.reader.pointsets import PointSet
from howfar.results import Explanation
from howfar.results.screened import CLEAR


def compare(
    file: File,
    other: Other = None,
    rows: Annotated[
        tuple[str, str] | None, typer.Option(metavar="ID ID", help="The labels of two rows.")
    ] = None,
    clusterings: Annotated[
        tuple[str, str] | None, typer.Option(metavar="COLUMN COLUMN", help="Two labelings.")
    ] = None,
    shuffles: Annotated[
        int | None, typer.Option(metavar="N", help="Test two tables against chance: 199 will do.")
    ] = None,
    *,
    subject: Subject,
    output: Output,
) -> None:
    """Two rows, two tables or two clusterings, by every measure that suits them, and why.

    Example: howfar compare patients.csv --rows 01 02
    """
    with working(output, [file, other]):
        if clusterings is not None:
            note_unused(subject.measuring, "with --clusterings; see --ground", "measure")
        files, asked = [file] if other is None else [file, other], asked_measure(subject)
        if shuffles is not None:
            if clusterings is not None or are_documents(files, subject.tokenizing):
                raise HowfarError("--shuffles tests two tables, or two groups of --by")
            _two_samples(files, rows, shuffles, subject, output)
            return
        if are_documents(
            files,
            subject.tokenizing,
            plain_text=not any((rows, clusterings, subject.choosing.columns)),
        ):
            _report(_documents(documents_job(files, asked, subject), rows, asked), output)
            return
        note_unused(subject.tokenizing, "on a table without --text")
        sources = open_sources(files, subject.choosing, subject.reading)
        two_rows = [len(source.sheet) for source in sources] == [1, 1]
        if clusterings is not None:
            job = clusterings_job(sources, clusterings, subject)
            found = [verbs.explain(job.x, job.y, job.measure)]
        elif rows is not None and subject.choosing.by is not None:
            job = group_job(sources, asked, subject)
            found = _sets(_group(job.x, rows[0]), _group(job.sides[-1], rows[1]), job, asked)
        elif rows is not None or (two_rows and subject.measuring.ground is None):
            found = _rows(row_job(sources, asked, subject), rows, asked)
        elif other is not None and subject.choosing.by is None:
            job = whole_files_job(sources, asked, subject)
            found = _sets(job.x, job.y, job, asked)
        else:
            raise HowfarError("say what to compare: a second file, --rows or --clusterings")
        _report(found, output)


def _two_samples(
    files: list[Path],
    labels: tuple[str, str] | None,
    shuffles: int,
    subject: Subject,
    output: Output,
) -> None:
    from howfar.jobs.groups.two_sample import two_sample

    asked, measuring = asked_measure(subject), subject.measuring
    if asked is not None and "ground" not in asked._accepted():
        subject = replace(
            subject, measuring=replace(measuring, ground=measuring.ground or asked.name)
        )
    sources = open_sources(files, subject.choosing, subject.reading)
    measure = registry.measure("similarity_distance")
    if subject.choosing.by is not None:
        job = group_job(sources, measure, subject, all_kinds=True)
        if labels is None and (job.y is not None or len(job.x) != 2):
            raise HowfarError("say which two groups to test, with --rows NAME NAME")
        first, second = labels or job.x
        sets = _group(job.x, first), _group(job.sides[-1], second)
    elif len(files) == 2 and labels is None:
        job = whole_files_job(sources, measure, subject, all_kinds=True)
        sets = job.x, job.y
    else:
        raise HowfarError("--shuffles tests two tables, or two groups of --by")
    found = two_sample(*sets, job.measure.options["ground"], shuffles)
    reading = (
        f"the similarity distance is {found.similarity_distance:.3g}, and random splits of the "
        "same "
        f"rows give {found.expected:.3g}"
    )
    say(f"{found._heading()}: {reading}")
    if found.p_value <= CLEAR:
        say("howfar screen says in which columns they differ")
    elif (1 + shuffles) * CLEAR < 1:
        say("so few shuffles can never show a difference; give at least 19")
    deliver(found.to_polars(), output, found)


def _documents(
    job: Job, labels: tuple[str, str] | None, asked: Measure | None
) -> list[Explanation]:
    corpus = job.sides[-1]
    if labels is None and (job.y is None or len(job.x) != 1 or len(job.y) != 1):
        raise HowfarError("say which two documents to compare, with --rows ID ID")
    a, b = (
        (side[_position(side, label)] for side, label in zip((job.x, corpus), labels, strict=True))
        if labels
        else job.sides
    )
    others = [] if asked else [registry.measure(name) for name in ("dice", "overlap", "cosine")]
    return [
        verbs.explain(a, b, _learning_from(measure, corpus)) for measure in (job.measure, *others)
    ]


def _sets(a: PointSet, b: PointSet, job: Job, asked: Measure | None) -> list[Explanation]:
    if asked is not None:
        return [verbs.explain(a, b, job.measure)]
    options = job.measure.options
    moved = verbs.explain(a, b, registry.measure("wasserstein", **options))
    overlap = verbs.distance(
        a, b, registry.measure("similarity_distance", ground=options["ground"])
    )
    return [
        moved,
        replace(moved, measure="similarity_distance", distance=overlap, similarity=1 - overlap),
    ]


def _group(groups: dict[str, PointSet], label: str) -> PointSet:
    if label not in groups:
        raise HowfarError(f"there is no group {label!r}; {suggestion(label, groups)}")
    return groups[label]


def _rows(job: Job, labels: tuple[str, str] | None, asked: Measure | None) -> list[Explanation]:
    reference = job.sides[-1]
    a, b = (job.x, job.y) if labels is None else map(_row, (job.x, reference), labels)
    found = [verbs.explain(a, b, _learning_from(job.measure, reference))]
    for measure in _also_suited(job) if asked is None else ():
        with suppress(HowfarError), warnings.catch_warnings(action="ignore"):
            explained = verbs.explain(a, b, _learning_from(measure, reference))
            found += [] if np.isnan(explained.distance) else [explained]
    return found


def _report(found: list[Explanation], output: Output) -> None:
    schema = {
        "measure": pl.String,
        "distance": pl.Float64,
        "similarity": pl.Float64,
        "why": pl.String,
    }
    lines = [(one.measure, one.distance, one.similarity, one._summary()) for one in found]
    deliver(pl.DataFrame(lines, schema, orient="row").fill_nan(None), output, found[0])
    if output.output is None and sys.stdout.isatty():
        print(f"\nBehind {found[0].measure}:")
        print_table(found[0].to_polars().head(30))
        if found[0].passages:
            print()
            print_table(pl.DataFrame({"shared passages": found[0].passages[:20]}))


def _position(items: Items, label: str) -> int:
    return position_of(cast(Any, items.labels), label, items.title)


def _row(table: Table, label: str) -> Table:
    return table.take(np.array([_position(table, label)]))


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
        repeats = measure.name == job.measure.name or measure.same_as is not None
        if suited and not repeats and options.keys() - {"missing"} <= measure._accepted().keys():
            yield registry.measure(
                measure, **{k: v for k, v in options.items() if k in measure._accepted()}
            )
