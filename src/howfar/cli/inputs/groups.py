"""Point sets and clusterings, from the rows of files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.inputs.columns import choose_columns, describe, leave_out_incomplete, tables_for
from howfar.cli.inputs.hints import give_hints
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.measuring import configure
from howfar.cli.inputs.normalizing import normalize_each, normalize_together
from howfar.cli.inputs.sources import Source
from howfar.cli.options import Subject
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.sheet import require_column
from howfar.items.base import as_labels
from howfar.items.columns import Column
from howfar.items.records import Table
from howfar.reader.pointsets import Clustering, PointSet, rows_by_value


def _points(
    sources: list[Source],
    asked: Measure,
    subject: Subject,
    keys: Sequence[str],
    all_kinds: bool = False,
) -> tuple[list[Table], Measure]:
    """Each file's complete rows as points, without the key columns, and the measure for sets.

    With `all_kinds`, categories and dates count too, unless the ground says otherwise.
    """
    given, weight = subject.measuring, subject.choosing.weight
    if "ground" not in asked._accepted():
        raise HowfarError(
            f"{asked.name} compares rows, not sets of them; for the measure between points, "
            f"write --ground {asked.name}"
        )
    if weight is not None:
        require_column([source.sheet for source in sources], weight, "--weight")
    reserved = [*keys, *([] if weight is None else [weight])]
    for source in sources:
        source.offered = [name for name in source.offered if name not in source.own(reserved)]
        if not source.offered:
            raise HowfarError(
                f"{source.sheet.title} needs columns with the points' coordinates, "
                f"besides {listing(reserved) or 'its labels'}"
            )
    ground = None if given.ground is None else registry.measure(given.ground)
    ground = choose_columns(sources, ground, as_points=not all_kinds)
    for source in sources:
        # Where rows are tested as a sample, a gap is evidence, and measures for records skip it.
        if given.missing != "error" and not (all_kinds and ground.family == "records"):
            leave_out_incomplete(source, [*source.offered, *source.own(reserved)])
    order = {"p": given.p} if "p" in asked._accepted() else {}
    ground = configure(
        ground, replace(given, p=None) if order else given, sources[-1], sources[-1].offered
    )
    say(f"{asked.name}, with the ground {describe(sources, ground)}")
    tables = normalize_together(tables_for(sources, ground), given.normalize, ground)
    if given.normalize_each is not None:
        for at, source in enumerate(sources):
            groups = [np.arange(len(source.sheet))]
            if subject.choosing.by is not None:
                groups = list(rows_by_value(_key(source, subject.choosing.by, "--by")).values())
            tables[at] = normalize_each(tables[at], groups, given.normalize_each, ground)
        say(f"normalized each set on its own, by {given.normalize_each}")
    give_hints(tables[-1], ground, bool(given.normalize or given.normalize_each))
    return tables, registry.measure(asked, ground=ground, **order)


def _weights(source: Source, subject: Subject) -> Column | None:
    names = source.own([] if subject.choosing.weight is None else [subject.choosing.weight])
    return source.column(names[0]) if names else None


def _key(source: Source, name: str, option: str) -> Column:
    require_column([source.sheet], name, option)
    return source.keys(source.own([name])[0])


def _as_keys(sources: list[Source], names: Sequence[str]) -> None:
    for source in sources:
        source.nominal |= set(source.own(names))


def group_job(
    sources: list[Source], asked: Measure | None, subject: Subject, all_kinds: bool = False
) -> Job:
    by = str(subject.choosing.by)
    if asked is not None and asked.family == "clusterings":
        raise HowfarError("cdistance compares labelings: howfar compare FILE --clusterings A B")
    for source in sources:
        require_column([source.sheet], by, "--by")
    _as_keys(sources, [by])
    tables, measure = _points(
        sources, asked or registry.measure("similarity_distance"), subject, [by], all_kinds
    )
    sides, first_rows = [], []
    for source, table in zip(sources, tables, strict=True):
        keys = _key(source, by, "--by")
        sides.append(PointSet.group(table, keys, _weights(source, subject)))
        first_rows.append(np.array([rows[0] for rows in rows_by_value(keys).values()]))
    say(f"{' and '.join(counted(len(side), 'set') for side in sides)}, by column {by!r}")
    return Job(sources, sides, measure, first_rows)


def whole_files_job(
    sources: list[Source], asked: Measure | None, subject: Subject, all_kinds: bool = False
) -> Job:
    tables, measure = _points(
        sources, asked or registry.measure("wasserstein"), subject, [], all_kinds
    )
    for source in sources:
        source.settle_label(source.offered)
    labels = [as_labels(source.labels()) for source in sources]
    tables = [replace(table, labels=own) for table, own in zip(tables, labels, strict=True)]
    sets = [PointSet(table, _weights(s, subject)) for s, table in zip(sources, tables, strict=True)]
    return Job(sources, sets, measure)


def clusterings_job(sources: list[Source], names: Sequence[str], subject: Subject) -> Job:
    if subject.choosing.weight is not None:
        raise HowfarError("the points of a clustering count equally; leave out --weight")
    _as_keys(sources, names)
    tables, measure = _points(sources, registry.measure("cdistance"), subject, names)
    keys = [
        _key(sources[side], name, "--clusterings")
        for side, name in zip((0, -1), names, strict=True)
    ]
    return Job(sources, [Clustering(tables[0], keys[0]), Clustering(tables[-1], keys[1])], measure)
