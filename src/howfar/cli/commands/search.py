"""howfar search"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer

import howfar as hf
from howfar.cli.delivery import deliver, is_on_screen, working
from howfar.cli.keywords import FOR_EACH_FILE, read_files, typed_flags
from howfar.cli.options import Choosing, Output, Reading, Show, Tokenizing
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError

_MOST_SNIPPETS_ON_SCREEN = 200
_NOT_FOR_A_SEARCH = {
    "weighting",
    "columns",
    "exclude",
    "by",
    "weight",
    "nominal",
    "numeric",
    "ordinal",
}


def search(
    corpus: Annotated[
        Path, typer.Argument(help="A folder, a table with --text, or a saved index.")
    ],
    words: Annotated[list[str] | None, typer.Argument(help="The query.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table, or a .txt with a query a line.")
    ] = None,
    k: Annotated[int, typer.Option("-k", "--k", help="How many for each query.")] = 10,
    ranking: Annotated[str, typer.Option(metavar="NAME", help="bm25 or tfidf.")] = "bm25",
    rerank: Annotated[
        str | None, typer.Option(metavar="NAME", help="similarity_distance or wasserstein.")
    ] = None,
    vectors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="GloVe or word2vec text, for --rerank.")
    ] = None,
    *,
    choosing: Choosing,
    tokenizing: Tokenizing,
    reading: Reading,
    output: Output,
    show: Show = None,
) -> None:
    """The documents that best fit a query.

    Example: howfar search essays/ "river pollution" --stem english
    """
    from howfar.jobs.search.job import snippets

    if bool(words) == (queries is not None):
        raise HowfarError("give either the words to search for, or --queries FILE")
    with working(output):
        for flag in typed_flags(choosing, tokenizing).keys() & _NOT_FOR_A_SEARCH:
            say(f"--{flag} has no effect on a search", "warning: ")
        read = partial(read_files, show=show, may_be_text=True, all_files=True)
        groups = choosing, tokenizing, reading
        query_texts: Any = queries or {" ".join(words or ()): " ".join(words or ())}
        if queries is not None and queries.suffix.lower() != ".txt":
            # The corpus comes first on the command line, and last among the files that are read.
            flags = {
                name: value[::-1]
                for name, value in typed_flags(*groups).items()
                if name in FOR_EACH_FILE
            }
            flags |= {"where_first": choosing.where_second, "where_second": choosing.where_first}
            query_texts, texts = read([queries, corpus], *groups, **flags)
        else:
            (texts,) = read([corpus], *groups)
        k = min(k, max(1, len(texts)))
        hits = hf.search(texts, query_texts, k, ranking=ranking, rerank=rerank, vectors=vectors)
        table = hits.to_polars()
        if is_on_screen(output) or output.output is not None:
            most = _MOST_SNIPPETS_ON_SCREEN if is_on_screen(output) else None
            shown = pl.Series("snippet", snippets(texts, query_texts, hits, most), pl.String)
            table = table.with_columns(shown.extend_constant(None, len(table) - len(shown)))
        deliver(table.drop(["query"] if is_on_screen(output) and words else []), output, hits)
