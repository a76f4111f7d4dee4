"""Documents, from folders, files and text columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.cli.inputs.indexes import is_index, open_index
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.sources import Source, open_sources
from howfar.cli.options import Choosing, Reading, Subject, Tokenizing, first_given, note_unused
from howfar.cli.terminal import say, transcript
from howfar.compare.rules import Asked
from howfar.encoding.bits import Bits
from howfar.errors import HowfarError, counted, listing, shortened
from howfar.files.documents import READERS, are_programs, listed_files
from howfar.files.languages import language_of
from howfar.files.parquet import is_parquet
from howfar.items.base import as_labels
from howfar.text.documents import Documents, read_templates

_SHINGLES = {"word": 3, "char": 5, "code": 5}
_UNITS = {"word": "word", "char": "character", "code": "token"}
# Tables go by these too, whatever language Pygments knows them for.
_TABLES = (".csv", ".tsv", ".dat", ".data", ".tab", ".out", ".log", ".gz")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_parquet(path)


def is_document(path: Path) -> bool:
    return not is_index(path) and (
        _is_folder(path)
        or path.suffix.lower() in READERS
        or (path.suffix.lower() not in _TABLES and language_of(path) is not None)
    )


def _indexed(path: Path) -> Documents | None:
    return open_index(path).documents if is_index(path) else None


def _options_of(indexed: Documents, tokenizing: Tokenizing) -> dict[str, Any]:
    """Queries are read as the documents of the index were."""
    for name in ("ngram", "token", "stem", "weighting", "language"):
        if getattr(tokenizing, name) not in (None, getattr(indexed, name)):
            raise HowfarError(
                f"the index was made with another --{name}, or with none; leave --{name} out, "
                "or make it anew"
            )
    return indexed._options


def are_documents(paths: Sequence[Path], tokenizing: Tokenizing, plain_text: bool = False) -> bool:
    """A .txt file may hold a table, so it is a document only where `plain_text` says so."""
    return (
        tokenizing.text is not None
        or any(_indexed(path) is not None for path in paths)
        or any(
            is_document(path) and (plain_text or path.suffix.lower() != ".txt") for path in paths
        )
    )


def open_documents(
    paths: Sequence[Path],
    choosing: Choosing,
    tokenizing: Tokenizing,
    reading: Reading,
    shingled: bool = False,
) -> tuple[list[Source], list[Documents]]:
    """`shingled` is for finding copies, where runs of tokens count. Programs always are."""
    tables = [path for path in paths if not is_document(path)]
    indexed = None
    for path in tables:
        if is_index(path) and (indexed := _indexed(path)) is None:
            raise HowfarError(f"{path} is an index of rows, not of texts")
        if not is_index(path) and tokenizing.text is None:
            raise HowfarError(f"{path} is a table; say which column holds the texts, with --text")
    if not tables and (choosing.id or choosing.conditions or tokenizing.text):
        raise HowfarError(
            "--text, --id and --where name columns, which a folder of documents lacks"
        )
    if not tables:
        note_unused(replace(reading, encoding=None), "on documents")
    if len(tables) == len(paths):
        note_unused(tokenizing, "on a table", "by_folder")
    apart = [*paths, *(tokenizing.ignore or ())]  # a template or an archive may lie inside a folder
    files = {path: listed_files([path], apart) for path in paths if path not in tables}
    is_code = tokenizing.language is not None or (not tables and are_programs(files[paths[0]]))
    token = tokenizing.token or ("code" if is_code else "word")
    options = {
        name: getattr(tokenizing, name) for name in ("ngram", "stem", "weighting", "language")
    }
    options = {name: value for name, value in options.items() if value is not None} | {
        "token": token
    }
    options.setdefault("ngram", _SHINGLES.get(token, 1) if shingled or token == "code" else 1)
    if indexed is not None:
        options = _options_of(indexed, tokenizing)
    sources = open_sources(tables, choosing, reading) if tables else []
    columns = (tokenizing.text or [""]) * 2
    from_tables = iter(
        [_from_column(source, columns[at], options) for at, source in enumerate(sources)]
    )
    by_folder = bool(tokenizing.by_folder)
    documents = [
        next(from_tables)
        if path in tables
        else Documents._from_files(files[path], str(path), reading.encoding, by_folder, **options)
        for path in paths
    ]
    if tokenizing.ignore:
        templates = [
            read_templates(path, reading.encoding, token, documents[0].language)
            for path in tokenizing.ignore
        ]
        for side in documents:
            side._templates = Documents._joined(templates)
    return sources if len(sources) == len(paths) else [], documents


def _from_column(source: Source, name: str, options: dict[str, Any]) -> Documents:
    if source.index is not None and (indexed := source.index.documents) is not None:
        documents = indexed[source.positions]
        documents.labels = as_labels(source.labels().to_list())
        return documents
    own = source.own(column_names([name], [source.sheet], "--text"))
    texts = source.typed(own[0])
    for other in own[1:]:
        texts = (texts + " " + source.typed(other)).str.strip_chars()
    blank, source.offered = (texts == "").to_numpy(), own
    source.settle_label(own)
    if blank.any():
        say(
            f"left out {counted(blank.sum(), 'row')} of {source.sheet.title} with no text: "
            f"{listing(source.labels().filter(blank).to_list())}"
        )
        source.keep(~blank)
    return Documents(texts.filter(~blank).to_list(), source.labels().to_list(), **options)


def documents_job(
    paths: Sequence[Path], asked: Measure | None, subject: Subject, archive: Sequence[Path] = ()
) -> Job:
    given, choosing = replace(subject.measuring, measure=None, p=None), subject.choosing
    unused = asdict(given) | asdict(
        replace(choosing, id=None, where=None, where_first=None, where_second=None)
    )
    if option := first_given(unused):
        raise HowfarError(f"--{option.replace('_', '-')} does not apply to documents")
    measure = asked or registry.measure("jaccard")
    if subject.measuring.p is not None:
        measure = registry.measure(measure, p=subject.measuring.p)
    sources, sides = open_documents(
        [*paths, *archive], choosing, subject.tokenizing, subject.reading, asked is None
    )
    if isinstance(measure, StringMeasure):
        if option := first_given(asdict(replace(subject.tokenizing, text=None))):
            raise HowfarError(
                f"{measure.name} takes each text whole; leave out --{option.replace('_', '-')}"
            )
        say(f"{measure.name} on whole texts, in their own letter case")
    else:
        if isinstance(measure, RowMeasure) and measure.encoder is Bits:
            note_unused(
                subject.tokenizing,
                f"under {measure.name}, which only asks whether a term is there",
                "weighting",
            )
        _describe(measure, sides, is_indexed=any(map(is_index, paths)))
        transcript.may_accuse = True
        _hint_at_shared_text(sides[len(paths) - 1], subject.tokenizing)
    if not archive:
        return Job(sources, sides, measure)
    for folder, side in zip(archive, sides[1:], strict=True):
        side.labels = as_labels(
            f"{folder.as_posix()}/{label}" if folder.is_dir() else label
            for label in cast(Any, side.labels)
        )
    # Each new document is a group of its own, and all the earlier ones are one more.
    everything = Documents._joined(sides)
    groups = np.minimum(np.arange(len(everything)), len(sides[0]))
    return Job([], [everything], measure, rules=Asked(different=groups))


def strings_job(sources: list[Source], measure: Measure) -> Job:
    """For a table with one column on offer, or with only one."""
    names = [source.offered or list(source.sheet.columns) for source in sources]
    if any(len(own) != 1 for own in names):
        raise HowfarError(f"{measure.name} compares one column of strings; name it with --text")
    say(f"{measure.name} on column {names[-1][0]!r}, in its own letter case")
    return Job(
        sources,
        [_from_column(source, own[0], {}) for source, own in zip(sources, names, strict=True)],
        measure,
    )


def _describe(measure: Measure, sides: list[Documents], is_indexed: bool) -> None:
    model, unit = sides[-1], _UNITS[sides[-1].token]
    details = [f"{unit}s" if model.ngram == 1 else f"shingles of {model.ngram} {unit}s"]
    if model.token == "code":
        languages = {file.language for side in sides for own in side._stretches for file in own}
        details[0] += (
            f" of {listing(sorted(map(str, languages)))} code, without names, comments and layout"
        )
    if model.stem:
        details.append(f"stemmed as {model.stem}")
    if measure.family != "records":
        details.append(f"weighted by {model.weighting}")
    if model._templates is not None:
        details.append(f"less {counted(len(model._templates), 'template')}")
    sizes = " and ".join(counted(len(side), "document") for side in sides)
    others = "the index keeps its terms" if is_indexed else "--measure and --ngram pick others"
    say(f"{measure.name} on {', '.join(details)}, in {sizes}; {others}")


def _hint_at_shared_text(documents: Documents, tokenizing: Tokenizing) -> None:
    from howfar.text.evidence import common_passage

    if (passage := common_passage(documents)) is not None:
        kind = "starter code" if documents.token == "code" else "the assignment or a template"
        say(
            f'most of the documents share this passage: "{shortened(passage, 160)}". If it is '
            f"{kind}, it makes honest work look alike; leave it out with --ignore FILE"
        )
    folders = Counter(
        str(label).partition("/")[0] for label in cast(Any, documents.labels) if "/" in str(label)
    )
    if (
        documents.token == "code"
        and not tokenizing.by_folder
        and max(folders.values(), default=0) > 1
    ):
        say("each file is compared on its own; --by-folder makes each subfolder one submission")
