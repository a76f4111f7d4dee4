"""howfar search"""

from functools import partial
from pathlib import Path
from typing import Annotated

import polars as pl

import howfar as hf
from howfar.cli.delivery import deliver, is_on_screen
from howfar.cli.keywords import read_files, typed_flags
from howfar.cli.options import Choosing, Output, Reading, Show, Tokenizing, argument, option
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError

_MOST_SNIPPETS_ON_SCREEN = 200
_NO_EFFECT = {"weighting", "columns", "exclude", "by", "weight", "nominal", "numeric", "ordinal"}


def search(
    corpus: Annotated[Path, argument("A folder, a table with --text, or a saved index.")],
    words: Annotated[list[str] | None, argument("The query.")] = None,
    queries: Annotated[
        Path | None, option("FILE", "A table, or a .txt with a query a line.")
    ] = None,
    k: Annotated[int, option("-k --k", "How many for each query.")] = 10,
    ranking: Annotated[str, option("NAME", "bm25 or tfidf.")] = "bm25",
    rerank: Annotated[str | None, option("NAME", "similarity_distance or wasserstein.")] = None,
    vectors: Annotated[Path | None, option("FILE", "GloVe or word2vec text, for --rerank.")] = None,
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
    for flag in typed_flags(choosing, tokenizing).keys() & _NO_EFFECT:
        say(f"--{flag} has no effect on a search", "warning: ")
    is_table = queries is not None and queries.suffix.lower() != ".txt"
    read = partial(read_files, show=show, may_be_text=True, all_files=True, searched_first=True)
    *tables, texts = read([corpus, queries if is_table else None], choosing, tokenizing, reading)
    typed = " ".join(words or ())
    query_texts = tables[0] if is_table else queries or {typed: typed}
    k = min(k, max(1, len(texts)))
    hits = hf.search(texts, query_texts, k, ranking=ranking, rerank=rerank, vectors=vectors)
    table = hits.to_polars()
    if is_on_screen(output) or output.output is not None:
        most = _MOST_SNIPPETS_ON_SCREEN if is_on_screen(output) else None
        shown = pl.Series("snippet", snippets(texts, query_texts, hits, most), pl.String)
        table = table.with_columns(shown.extend_constant(None, len(table) - len(shown)))
    deliver(table.drop(["query"] if is_on_screen(output) and words else []), output, hits)
