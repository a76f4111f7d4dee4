"""Decides what a command compares and by which measure, and says so."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.cli.inputs.columns import (
    choose_columns,
    describe,
    is_nominal,
    leave_out_incomplete,
    read_alike,
    tables_for,
)
from howfar.cli.inputs.groups import group_job
from howfar.cli.inputs.hints import give_hints
from howfar.cli.inputs.indexes import with_kept_options
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.measuring import configure
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.normalizing import normalize_together
from howfar.cli.inputs.sources import Source, open_sources
from howfar.cli.inputs.streaming import settle_streaming, side_of
from howfar.cli.inputs.texts import are_documents, documents_job, strings_job
from howfar.cli.options import Measuring, Ruling, Subject, first_given, note_unused
from howfar.cli.terminal import say, transcript
from howfar.compare.rules import Groups
from howfar.encoding.codes import Rarities
from howfar.errors import HowfarError, counted


def asked_measure(subject: Subject) -> Measure | None:
    given = subject.measuring.measure
    return None if given is None else registry.measure(given)


def job_for(
    paths: Sequence[Path | None],
    subject: Subject,
    ruling: Ruling | None = None,
    archive: Sequence[Path] = (),
    whole: bool = False,
    outcomes: Sequence[str] | None = None,
    keeps_options: bool = True,
) -> Job:
    """With `whole`, no file stays on disk. `outcomes` are columns of --show that are not
    compared. With `keeps_options`, an index adds its own to those given."""
    files = [path for path in paths if path is not None]
    typed_measuring, subject = (
        subject.measuring,
        with_kept_options(subject, files) if keeps_options else subject,
    )
    asked = asked_measure(subject)
    grouping = (
        {} if ruling is None else {rule: names for rule, names in asdict(ruling).items() if names}
    )
    if are_documents(files, subject.tokenizing):
        return _with_rules(documents_job(files, asked, subject, archive), grouping)
    if option := first_given(asdict(subject.tokenizing) | {"archive": archive or None}):
        raise HowfarError(
            f"--{option.replace('_', '-')} is for documents; give a folder, or --text COLUMN"
        )
    choosing, measuring = subject.choosing, subject.measuring
    needs_all_rows = (
        choosing.by,
        choosing.conditions,
        choosing.nominal,
        choosing.ordinal,
        choosing.numeric,
        grouping,
        outcomes,
        measuring.normalize,
        subject.reading.na,
    )
    sources = open_sources(
        files, choosing, subject.reading, may_stream=not (whole or any(needs_all_rows))
    )
    ruled = [
        name
        for rule, names in grouping.items()
        for name in column_names(names, [s.sheet for s in sources], f"--{rule}")
    ]
    ruled += column_names(outcomes, [source.sheet for source in sources], "--show")
    for source in sources:
        source.offered = [name for name in source.offered if name not in source.own(ruled)]
        source.carried = source.own(ruled)
    if choosing.by is not None:
        return _with_rules(group_job(sources, asked, subject), grouping)
    if isinstance(asked, StringMeasure):
        note_unused(replace(measuring, measure=None), f"under {asked.name}")
        return _with_rules(strings_job(sources, asked), grouping)
    settle_streaming(sources, asked, choosing)
    job, index = row_job(sources, asked, subject), sources[-1].index
    if (
        index is not None
        and index.kept.get("from_library")
        and typed_measuring == Measuring()
        and index.saved.measure.options
    ):
        job.measure = index.saved.measure
        say(f"the index brings {job.measure!r}")
    return _with_rules(job, grouping)


def _with_rules(job: Job, grouping: dict[str, list[str]]) -> Job:
    for rule, given in grouping.items():
        if not job.sources:
            raise HowfarError(f"--{rule} names columns, which a folder of documents lacks")
        by_file = [
            source.own(column_names(given, [source.sheet], f"--{rule}")) for source in job.sources
        ]
        columns = [read_alike(job.sources, names) for names in zip(*by_file, strict=True)]
        if job.first_rows is not None:
            columns = [
                [one.take(rows) for one, rows in zip(own, job.first_rows, strict=True)]
                for own in columns
            ]
        groups = tuple(Groups([own[at] for own in columns]) for at in (0, -1))
        job.rules = replace(job.rules, **{rule: groups})
        say(
            f"only pairs with {'the same' if rule == 'same' else 'a different'} "
            f"{' and '.join(by_file[-1])}"
        )
    return job


def row_job(sources: list[Source], asked: Measure | None, subject: Subject) -> Job:
    for_sets = {"--ground": subject.measuring.ground, "--weight": subject.choosing.weight}
    for_sets["--normalize-each"] = subject.measuring.normalize_each
    if asked is not None and "ground" in asked._accepted():
        for_sets[asked.name] = asked.name
    if option := first_given(for_sets):
        raise HowfarError(f"{option} is for point sets; make them from groups of rows with --by")
    measure = choose_columns(sources, asked, as_points=False)
    if subject.measuring.missing == "error":
        note_unused(subject.measuring, "with --missing error", "min_shared")
    if not measure._on_earth:
        note_unused(subject.reading, f"under {measure.name}", "point_order")
    complete_only = measure._on_earth and subject.measuring.missing != "error"
    for source in sources:
        if complete_only and source.large is None:
            leave_out_incomplete(source, source.offered)
        source.settle_label(source.offered)
    tables = normalize_together(tables_for(sources, measure), subject.measuring.normalize, measure)
    measure = configure(measure, subject.measuring, sources[-1], sources[-1].offered)
    say(describe(sources, measure) + ("" if asked else "; --measure picks another"))
    labels = ("row numbers" if s.label is None else f"column {s.label!r}" for s in sources)
    sides = [side_of(*own, complete_only) for own in zip(sources, tables, strict=True)]
    gaps = sum(int(column.missing.sum()) for table in tables for column in table.columns)
    skips = gaps and measure.options.get("missing") == "skip"
    streams = any(source.large for source in sources)
    skipped = f"; skipping {'missing cells' if streams else counted(gaps, 'missing cell')}"
    say(f"labels are {' and '.join(dict.fromkeys(labels))}{skipped if skips else ''}")
    give_hints(tables[-1], measure, subject.measuring.normalize is not None)
    transcript.may_accuse = measure.family == "records" and all(map(is_nominal, tables[-1].columns))
    if isinstance(measure, RowMeasure) and measure.encoder is Rarities:
        transcript.may_accuse = True
        say("for copied exams, howfar exam is far more reliable, and says how sure it is")
    return Job(sources, sides, measure)


def require_unit(job: Job, subject: Subject, option: str, distance: float | None) -> None:
    if distance is not None and job.unit == "rad" and subject.measuring.unit is None:
        raise HowfarError(
            f"{job.measure.name} is in radians, where many expect km; "
            f"say what {option} is in, with --unit km or --unit rad"
        )
