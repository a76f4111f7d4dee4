"""howfar match"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from howfar import verbs
from howfar.catalogue.strings import StringMeasure
from howfar.cli.inputs.deciding import job_for, require_unit
from howfar.cli.inputs.indexes import is_index
from howfar.cli.inputs.job import Job
from howfar.cli.options import File, Output, Ruling, Show, Subject
from howfar.cli.output.delivery import working
from howfar.cli.output.pairs import check_map, deliver_pairs
from howfar.cli.terminal import say, transcript
from howfar.errors import counted, listing
from howfar.files.destinations import check_destination
from howfar.files.write import TABLE_SUFFIXES, write_table
from howfar.results.found import Matching
from howfar.text.documents import Documents

_BALANCED = 0.1


def match(
    file: File,
    other: Annotated[
        Path, typer.Argument(metavar="OTHER", help="Each of its rows is used at most once.")
    ],
    k: Annotated[int, typer.Option("-k", "--k", help="The most for each row of FILE.")] = 1,
    within: Annotated[
        float | None, typer.Option(metavar="D", help="Force no pair beyond it.")
    ] = None,
    at_least: Annotated[
        float | None, typer.Option(metavar="S", help="The same, for a similarity.")
    ] = None,
    unmatched: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the rows left over here.")
    ] = None,
    *,
    subject: Subject,
    ruling: Ruling,
    output: Output,
    show: Show = None,
) -> None:
    """Gives each row of FILE its own row of OTHER, at the least total distance.

    Example: howfar match cases.csv controls.csv --same sex --normalize standard
    """
    with working(output, [file, other], spreads=True):
        if unmatched is not None:
            check_destination(unmatched, [file, other], TABLE_SUFFIXES)
        job = job_for([file, other], _for_matching(subject), ruling)
        _note_indexed_words(job, other)
        check_map(job, output)
        require_unit(job, subject, "--within", within)
        transcript.may_accuse, carry = False, job.carrier(show)
        found = verbs.match(
            job.x, job.y, job.measure, k=k, within=within, at_least=at_least, **vars(job.rules)
        )
        left_over = pl.DataFrame(
            [pl.Series("left", found._question.name(0, found.unmatched).tolist(), pl.String)]
        )
        _summarize(
            found, left_over["left"].to_list(), is_forced=within is None and at_least is None
        )
        if unmatched is not None:
            write_table(carry(left_over, left=found.unmatched), unmatched)
            say(f"wrote {counted(len(left_over), 'row')} to {unmatched}")
        listed = (
            [f"Unmatched: {listing(left_over['left'].to_list(), 1000)}."] if len(left_over) else []
        )
        deliver_pairs(job, carry, found, output, listed)


def _for_matching(subject: Subject) -> Subject:
    """Records that name one thing differ in spelling, which short runs of letters forgive."""
    tokenizing, measuring = subject.tokenizing, subject.measuring
    if tokenizing.text and measuring.measure is None:
        token = tokenizing.token or ("word" if tokenizing.stem else "char")
        ngram = tokenizing.ngram or (3 if token == "char" else 1)
        tokenizing = replace(
            tokenizing, token=token, ngram=ngram, weighting=tokenizing.weighting or "tfidf"
        )
        measuring = replace(measuring, measure="cosine")
    return replace(subject, tokenizing=tokenizing, measuring=measuring)


def _note_indexed_words(job: Job, other: Path) -> None:
    is_by_terms = isinstance(job.y, Documents) and not isinstance(job.measure, StringMeasure)
    if is_index(other) and is_by_terms and job.y.token == "word":
        say(
            f"{other} holds whole words, and names that are spelled differently link far better "
            "by letters; make it with --measure cosine --token char --ngram 3 --weighting tfidf"
        )


def _summarize(found: Matching, left_over: list[str], is_forced: bool) -> None:
    count = found._question.shape[0]
    say(
        f"matched {count - len(left_over):,} of {counted(count, 'row')}, in "
        f"{counted(len(found), 'pair')}"
    )
    if left_over:
        say(
            f"unmatched: {listing(left_over, 20)}"
            + ("; --unmatched FILE gets them all" if len(left_over) > 20 else "")
        )
    if is_forced and len(found):
        say(
            f"no pair was too poor to make, and the farthest is at {found.distances[-1]:.3g}; "
            "--within or --at-least sets a limit"
        )
    if found.balance:
        say(f"standardized differences, before and after: {listing(found._balance_lines(), 40)}")
    if uneven := [name for name, (_, after) in found.balance.items() if abs(after) > _BALANCED]:
        say(f"still unbalanced (over {_BALANCED}): {listing(uneven)}")
