"""howfar index"""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import polars as pl
import typer

from howfar.cli.inputs.deciding import job_for
from howfar.cli.inputs.indexes import (
    OpenIndex,
    is_index,
    open_index,
    options_to_keep,
    with_kept_options,
)
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.normalizing import normalizer_for
from howfar.cli.inputs.texts import are_documents, is_document
from howfar.cli.options import File, Model, Output, Subject, first_given, without
from howfar.cli.output.delivery import working
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.destinations import check_destination
from howfar.files.sheet import folded
from howfar.index.store import Index
from howfar.items.base import Items, as_labels
from howfar.items.columns import Kind
from howfar.items.records import Records
from howfar.runtime.arrays import Indices
from howfar.text.documents import Documents


@without("output", "plot", "report", "scheduler", "where_first", "where_second")
def index(
    file: File,
    to: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="NAME.npz", help="Write a new index here."),
    ] = None,
    add_to: Annotated[
        Path | None, typer.Option(metavar="NAME.npz", help="Add FILE to this index.")
    ] = None,
    model: Model = None,
    *,
    subject: Subject,
    output: Output,
) -> None:
    """Saves FILE with its labels and options. NAME.npz then stands for OTHER or CORPUS.

    Example: howfar index articles.csv --text body --stem english -o articles.npz
    """
    if (path := to or add_to) is None or (to and add_to):
        raise HowfarError("give either -o NAME.npz for a new index, or --add-to NAME.npz")
    if is_index(file):
        raise HowfarError(f"{file} is an index already; give a table or a folder of documents")
    check_destination(path, [file], (".npz",))
    with working(output, [file]):
        made, kept = _new(file, subject) if add_to is None else _grown(file, add_to, subject)
        now = made._now
        if model := model or kept.get("model"):
            kept["model"] = _embed(now.items, model)
        made._command = partial(dict, kept | {"size": now.size})
        made.save(path)
        say(f"wrote {counted(now.size, 'item')} to {path}")


def _new(file: Path, subject: Subject) -> tuple[Index, dict[str, Any]]:
    given = subject.measuring
    if are_documents([file], subject.tokenizing) and given.measure is None:
        # Single words serve a search. Shingles, for finding copies, are asked for with --ngram.
        name = "jaccard" if subject.tokenizing.weighting is None else "cosine"
        subject = replace(subject, measuring=replace(given, measure=name))
    job = job_for([file], _unnormalized(subject))
    if given.normalize is not None:
        normalizer_for(given.normalize, job.measure)
    options = options_to_keep(subject)
    options["measuring"]["measure"] = job.measure.name
    kept = {"options": options, "where": subject.choosing.where, **_beside(job, job.x, 0)}
    return Index(job.x, job.measure), kept


def _unnormalized(subject: Subject) -> Subject:
    """A normalizer is fitted when the index is searched, on all the rows that it has by then."""
    return replace(subject, measuring=replace(subject.measuring, normalize=None))


def _grown(file: Path, path: Path, subject: Subject) -> tuple[Index, dict[str, Any]]:
    if option := first_given(asdict(subject.measuring)):
        raise HowfarError(f"{path} keeps its measure; leave out --{option.replace('_', '-')}")
    opened = open_index(path)
    old, subject = opened.kept, with_kept_options(subject, [file, path])
    where = subject.choosing.where
    if where is None and old.get("where") and not is_document(file):
        where = old["where"]
        say(f"{path} takes only rows where {' and '.join(where)}; --where gives another condition")
    subject = replace(subject, choosing=replace(subject.choosing, where=None, where_first=where))
    for name in ("by", "weight", "nominal", "numeric", "ordinal"):
        if getattr(subject.choosing, name) != old["options"].get("choosing", {}).get(name):
            raise HowfarError(
                f"{path} keeps how its columns are read; leave out --{name}, or make it anew"
            )
    job = job_for([file, path], _unnormalized(subject), whole=True, keeps_options=False)
    if (
        job.sources
        and isinstance(job.x, Records)
        and (lacking := [name for name in old["compared"] if name not in job.sources[-1].offered])
    ):
        raise HowfarError(f"{file} lacks columns that {path} has: {listing(lacking)}")
    made, added, start = Index._from(opened.saved), job.x, int(old["numbers"].max())
    if isinstance(added, dict) and (
        known := [name for name in job.y if folded(name) in map(folded, added)]
    ):
        raise HowfarError(
            f"{path} has the sets {listing(known)} already; to change one, make the index anew"
        )
    new = _beside(job, added, start)
    if isinstance(added, Records):
        in_order = added.select([added.position(name, "the index") for name in old["compared"]])
        added = replace(in_order, names=cast(Records, opened.items).names)
    if old["label"] is None and not isinstance(added, dict):
        added = _numbered(added, new["numbers"])
    if old["label"] is not None and not isinstance(added, dict):
        _warn_of_known_labels(added, opened)
    made.add(added)
    say(f"added {counted(len(added), 'item')}")
    reading = old["options"].get("reading", {})
    marks = {
        name: [*reading.get(name, ()), *own]
        for name in ("na", "not_na")
        if (own := getattr(subject.reading, name)) and own != reading.get(name)
    }
    return made, old | _joined(old, new) | {
        "options": old["options"] | {"reading": reading | marks}
    }


def _warn_of_known_labels(added: Items, opened: OpenIndex) -> None:
    if added.labels is None or opened.items.labels is None:
        return
    removed = opened.saved.removed
    known = set(opened.items.labels if removed is None else opened.items.labels[~removed])
    if again := [label for label in added.labels if label in known]:
        say(
            f"warning: {opened.title} has {len(again):,} of these labels already "
            f"({listing(again, 2)}); adding keeps the old items too"
        )


def _numbered(items: Any, numbers: Indices) -> Any:
    labels = as_labels(map(str, numbers.tolist()))
    if isinstance(items, Records):
        return replace(items, labels=labels)
    items.labels = labels
    return items


def _beside(job: Job, items: Any, start: int) -> dict[str, Any]:
    """What the table has besides the items. Its rows are numbered on from `start`."""
    if not job.sources:
        numbers = start + np.arange(1, len(items) + 1)
        return {
            "label": "file",
            "columns": {"file": list(items.labels)},
            "numbers": numbers,
            "compared": [],
        }
    source = job.sources[0]
    rows = None if source.large is None else np.arange(len(items))
    is_one_text = isinstance(items, Documents) and len(source.offered) == 1
    compared, held = source.offered, source.offered if is_one_text else []
    if isinstance(items, Records):
        compared = list(map(str, items.names or ()))
        # Words are kept as they were typed, since the items have them in lower case.
        held = [
            name
            for name in source.offered
            if source.sheet.columns[name].dtype != pl.String
            or source.column(name).kind not in (Kind.TEXT, Kind.ORDERED)
        ]
    names = [
        name
        for name, cells in source.sheet.columns.items()
        if name not in held and not cells.dtype.is_nested()
    ]
    numbers = source.sheet.numbers if rows is None else source._in_file(rows) + 1
    return {
        "label": source.label,
        "text": held[0] if is_one_text else None,
        "columns": {name: source.typed(name, rows).to_list() for name in names},
        "numbers": start + numbers,
        "compared": [] if isinstance(items, Documents) else compared,
    }


def _joined(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A column that only one part has is empty in the other."""
    spelled = {folded(name): name for name in old["columns"]}
    if old["label"] is not None and new["label"] is not None:
        spelled[folded(new["label"])] = old["label"]
    added = {spelled.get(folded(name), name): cells for name, cells in new["columns"].items()}
    # What the items alone hold, they hold for the new rows too.
    held = {*old["compared"], old.get("text")} - old["columns"].keys()
    added = {name: cells for name, cells in added.items() if name not in held}
    blanks = [[""] * len(part["numbers"]) for part in (old, new)]
    columns = {
        name: old["columns"].get(name, blanks[0]) + added.get(name, blanks[1])
        for name in old["columns"] | added
    }
    return {"columns": columns, "numbers": np.append(old["numbers"], new["numbers"])}


def _embed(items: Items, model: str) -> str:
    from howfar.text.embedding import embedded, model_named

    if not isinstance(items, Documents):
        raise HowfarError("--model is for documents; give a folder, or --text COLUMN")
    embedded(items, loaded := model_named(model))
    return loaded.name
