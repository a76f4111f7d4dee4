"""howfar search"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer

from howfar.cli.inputs.indexes import is_index, open_index
from howfar.cli.inputs.job import Carrier
from howfar.cli.inputs.texts import open_documents
from howfar.cli.options import Choosing, Model, Output, Reading, Show, Tokenizing, note_unused
from howfar.cli.output.delivery import deliver, working
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted
from howfar.files.text import decode, read_bytes
from howfar.text.documents import Documents

_MOST_SNIPPETS = 200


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
    model: Model = None,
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
    from howfar.jobs import search as retrieval
    from howfar.text.evidence import snippet

    if bool(words) == (queries is not None):
        raise HowfarError("give either the words to search for, or --queries FILE")
    with working(output, [corpus, queries, vectors]):
        note_unused(tokenizing, "on a search; see --ranking", "weighting")
        note_unused(
            choosing,
            "on a search",
            "columns",
            "exclude",
            "by",
            "weight",
            "nominal",
            "numeric",
            "ordinal",
        )
        by_line = queries is not None and queries.suffix.lower() == ".txt"
        paths = [corpus] if queries is None or by_line else [corpus, queries]
        if is_index(corpus):
            kept = open_index(corpus).kept
            model = model or kept.get("model")
            if len(paths) > 1 and tokenizing.text is None:
                tokenizing = replace(tokenizing, text=kept["options"]["tokenizing"].get("text"))
        sources, sides = open_documents(paths, choosing, tokenizing, reading)
        documents, asked = sides[0], sides[-1]
        if len(sides) == 1:
            lines = [" ".join(words or ())]
            if queries is not None:
                lines = decode(read_bytes(queries), str(queries), reading.encoding).splitlines()
            lines = [line.strip() for line in lines if line.strip() or queries is None]
            asked = Documents(lines, lines, **documents._options)
        say(
            f"{ranking} over {counted(len(documents), 'document')}"
            + (f", and by meaning with {model}" if model else "")
            + (f", reranked by {rerank}" if rerank else "")
        )
        hits = retrieval.search(
            documents,
            asked,
            min(k, max(1, len(documents))),
            ranking=ranking,
            rerank=rerank,
            vectors=vectors,
            model=model,
        )
        rows, ranks = np.nonzero(hits.indices >= 0)
        matches, table = hits.indices[rows, ranks], hits.to_polars()
        table = Carrier(sources[:1], show)(table, match=matches)
        if output.output is None and sys.stdout.isatty():
            found = zip(rows[:_MOST_SNIPPETS], matches, strict=False)
            shown = [
                snippet(documents.texts[match], asked.texts[row], documents) for row, match in found
            ]
            padded = pl.Series("snippet", shown, pl.String).extend_constant(
                None, len(table) - len(shown)
            )
            table = table.with_columns(padded).drop([] if queries else ["query"])
        deliver(table, output, hits)
