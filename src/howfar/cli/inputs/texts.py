"""Documents, from folders, files and text columns."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.inputs.job import Job
from howfar.cli.inputs.sources import Source, open_sources
from howfar.cli.options import Choosing, Reading, Subject, Tokenizing, first_given
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.documents import READERS
from howfar.files.sheet import require_column
from howfar.files.stored import is_parquet
from howfar.text.documents import Documents


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_parquet(path)


def are_documents(paths: Sequence[Path], tokenizing: Tokenizing, plain_text: bool = False) -> bool:
    """A .txt file may hold a table, so it is a document only where `plain_text` says so."""
    suffixes = READERS.keys() - (set() if plain_text else {".txt"})
    return tokenizing.text is not None or any(
        _is_folder(path) or path.suffix.lower() in suffixes for path in paths
    )


def token_options(tokenizing: Tokenizing) -> dict[str, Any]:
    return {k: v for k, v in asdict(tokenizing).items() if v is not None and k != "text"}


def open_documents(
    paths: Sequence[Path],
    choosing: Choosing,
    tokenizing: Tokenizing,
    reading: Reading,
    **defaults: Any,
) -> tuple[list[Source], list[Documents]]:
    options = defaults | token_options(tokenizing)
    tables = [path for path in paths if not _is_folder(path) and path.suffix.lower() not in READERS]
    if tables and tokenizing.text is None:
        raise HowfarError(f"{tables[0]} is a table; say which column holds the texts, with --text")
    if not tables and (choosing.id or choosing.where or tokenizing.text):
        raise HowfarError(
            "--text, --id and --where name columns, which a folder of documents lacks"
        )
    sources = open_sources(tables, choosing, reading) if tables else []
    columns = (tokenizing.text or [""]) * 2
    from_tables = iter(
        [_from_column(source, columns[at], options) for at, source in enumerate(sources)]
    )
    documents = [
        next(from_tables)
        if path in tables
        else Documents.read(path, encoding=reading.encoding, **options)
        for path in paths
    ]
    return sources if len(sources) == len(paths) else [], documents


def _from_column(source: Source, name: str, options: dict[str, Any]) -> Documents:
    require_column([source.sheet], name, "--text")
    own = source.own([name])[0]
    blank = (source.typed(own) == "").to_numpy()
    source.settle_label([own])
    if blank.any():
        say(
            f"left out {counted(blank.sum(), 'row')} of {source.sheet.title} with no text: "
            f"{listing(source.labels().filter(blank).to_list())}"
        )
        source.keep(~blank)
    return Documents(source.typed(own).to_list(), source.labels().to_list(), **options)


def documents_job(paths: Sequence[Path], asked: Measure | None, subject: Subject) -> Job:
    given, choosing = replace(subject.measuring, measure=None, p=None), subject.choosing
    unused = asdict(given) | asdict(replace(choosing, id=None, where=None))
    if option := first_given(unused):
        raise HowfarError(f"--{option.replace('_', '-')} does not apply to documents")
    measure = asked or registry.measure("jaccard")
    if subject.measuring.p is not None:
        measure = registry.measure(measure, p=subject.measuring.p)
    ngram = 1 if asked else 5 if subject.tokenizing.token == "char" else 3
    sources, sides = open_documents(
        paths, choosing, subject.tokenizing, subject.reading, ngram=ngram
    )
    model = sides[-1]
    unit = "word" if model.token == "word" else "character"
    terms = f"{unit}s" if model.ngram == 1 else f"shingles of {model.ngram} {unit}s"
    details = [f"stemmed as {model.stem}"] if model.stem else []
    if measure.family != "records":
        details.append(f"weighted by {model.weighting}")
    sizes = " and ".join(counted(len(side), "document") for side in sides)
    say(
        f"{measure.name} on {', '.join([terms, *details])}, in {sizes}; "
        "--measure and --ngram pick others"
    )
    return Job(sources, sides, measure)
