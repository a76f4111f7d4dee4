"""The documents of a search, with its queries."""

from os import PathLike
from pathlib import Path
from typing import Any

from howfar.core.messages import HowfarError, Option
from howfar.core.reading import decode, read_bytes
from howfar.data.base import Items
from howfar.data.collecting import is_table
from howfar.prepare.defaults import SHINGLES
from howfar.prepare.plan import Draft
from howfar.text.documents import Documents


def settle_search(draft: Draft) -> None:
    """Make `Documents` of the queries and of the corpus, with the same options."""
    draft.offers[1] = offer = draft.offers[1].whole or draft.offers[1]
    queries, corpus = draft.sides[0], offer.source
    if is_table(corpus):
        from howfar.prepare.reading import with_all_files  # loads Polars

        draft.datasets[1] = dataset = _read_texts(with_all_files(corpus))
        corpus = dataset.documents(ngram=SHINGLES["code"] if dataset.texts.token == "code" else 1)
    elif isinstance(corpus, Items) and not isinstance(corpus, Documents):
        raise HowfarError("search takes an index of texts; for other items, use nearest")
    elif not isinstance(corpus, Documents):
        corpus = Documents(corpus, **(queries.options if isinstance(queries, Documents) else {}))
    if is_table(queries) and not isinstance(queries, str):
        queries = Documents(*_read_queries(queries, draft.datasets[1]), **corpus.options)
    draft.sides = [corpus.like_these(queries, "queries"), corpus]


def _read_texts(source: Any, searched: Any = None) -> Any:
    from howfar.io.dataset import TextDataset  # loads Polars, which plain texts do without
    from howfar.io.opening import read_one, read_query

    dataset = (
        read_one(source, "the corpus")
        if searched is None
        else read_query(source, "queries", searched)
    )
    if not isinstance(dataset, TextDataset):
        raise HowfarError(
            f"{dataset.title} has rows, and no texts to search; name their column in "
            f"{Option('text')}"
        )
    return dataset


def _read_queries(source: Any, searched: Any) -> tuple[list[str], Any]:
    """The texts of a table or of a .txt file with a query on each line, and their labels."""
    if isinstance(source, PathLike) and Path(source).suffix.lower() == ".txt":
        encoding = None if searched is None else searched.options.encoding
        lines = decode(read_bytes(Path(source)), str(source), encoding).splitlines()
        queries = [line.strip() for line in lines if line.strip()]
        return queries, queries
    dataset = _read_texts(source, searched)
    return dataset.texts.texts, dataset.labels
