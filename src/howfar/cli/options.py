"""The options that several commands share. A command takes a group of them as one argument.

An option of a group is None unless it is typed.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand, TyperGroup

from howfar.catalogue.registry import measures
from howfar.cli.terminal import as_flag

_ALWAYS = ("--output", "--help-all", "--help")


def _measure_names(incomplete: str) -> list[str]:
    return [entry.name for entry in measures() if entry.name.startswith(incomplete)]


def option(typed: str, help: str, panel: str | None = None) -> Any:
    """Declare an option as it is typed, such as "--output -o FILE", under a heading of the help.

    If no flag is named, as in "FILE", Typer names the option after its field.
    """
    flags = [word for word in typed.split() if word.startswith("-")]
    return typer.Option(
        *flags,
        autocompletion=_measure_names if {"--measure", "--ground"} & {*flags} else None,
        metavar=" ".join(typed.split()[len(flags) :]) or None,
        help=help,
        rich_help_panel=panel,
    )


def argument(help: str, name: str | None = None) -> Any:
    return typer.Argument(metavar=name, help=help)


_file, _what = partial(option, panel="Reading files"), partial(option, panel="What to compare")
_how, _out = partial(option, panel="How to compare"), partial(option, panel="Output and resources")
_text = partial(option, panel="Documents")
Many = list[str] | None
File = Annotated[Path, argument("A table or a folder; - for standard input.", "FILE")]
Other = Annotated[
    Path | None, argument("What is searched, or its index. By default, FILE.", "OTHER")
]


@dataclass
class Reading:
    """How files and their cells are spelled."""

    na: Annotated[Many, _file("TEXT", "Another spelling of a missing cell.")]
    sheet: Annotated[
        Many, _file("NAME", "A workbook's sheet, or a map's layer. Twice: for each file.")
    ]
    header: Annotated[
        bool | None, _file("--header/--no-header", "Whether the first row names the columns.")
    ]
    encoding: Annotated[
        str | None, _file("NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ]
    decimal: Annotated[Literal[".", ","] | None, _file("MARK", "The decimal mark: . or ,")]
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _file("ORDER", "dmy, mdy or ymd, for 01/02/26.")
    ]
    latest_year: Annotated[int | None, _file("YEAR", "The last year that two digits may mean.")]
    not_na: Annotated[Many, _file("TEXT", "This is a value, as NA is for Namibia.")]
    skip: Annotated[Many, _file("1,3-5", "Lines to leave out. Twice: each file.")]
    all_lines: Annotated[bool | None, _file("--all-lines", "Take no line for a note or a total.")]
    separator: Annotated[str | None, _file("MARK", "The mark between cells, such as ; or tab.")]
    point_order: Annotated[
        Literal["latlon", "lonlat"] | None, _file("ORDER", "In one cell: latlon or lonlat.")
    ]


@dataclass
class Choosing:
    """Which rows and columns are compared."""

    id: Annotated[Many, _what("COLUMN", "The column of labels. Twice: for each file.")]
    columns: Annotated[Many, _what("A,B", "Compare only these. Twice: for each file.")]
    exclude: Annotated[Many, _what("A,B", "Leave these columns out.")]
    where: Annotated[Many, _what("'A>=5'", "Keep rows by =, !=, <, <=, >, >=, or ~ for contains.")]
    where_first: Annotated[Many, _what("'A>=5'", "The same, in the first file alone.")]
    where_second: Annotated[Many, _what("'A>=5'", "The same, in the second file alone.")]
    by: Annotated[str | None, _what("COLUMN", "Group the rows by this column.")]
    weight: Annotated[str | None, _what("COLUMN", "The weight of each point.")]
    nominal: Annotated[Many, _what("A,B", "These numbers are categories.")]
    numeric: Annotated[Many, _what("A,B", "These are numbers, such as 007.")]
    cased: Annotated[Many, _what("A,B", "In these, capitals make a difference.")]
    ordinal: Annotated[Many, _what("SIZE=S,M,L", "A column's values, in order.")]


@dataclass
class Ruling:
    """Which pairs count."""

    same: Annotated[Many, _what("A,B", "Only pairs that agree in these columns.")]
    different: Annotated[Many, _what("A,B", "Only pairs from different groups.")]


@dataclass
class Measuring:
    """The measure and its options."""

    measure: Annotated[
        str | None, _how("--measure -m NAME", "One of those that howfar measures lists.")
    ]
    outcome: Annotated[str | None, _how("COLUMN", "Learn the columns' weights from it.")]
    ground: Annotated[str | None, _how("--ground NAME", "The measure between points.")]
    normalize: Annotated[str | None, _how("METHOD", "Normalize first, by the side searched.")]
    normalize_each: Annotated[str | None, _how("METHOD", "Normalize each group on its own.")]
    unit: Annotated[str | None, _how("UNIT", "For places: km, m, mi, nmi, rad.")]
    radius: Annotated[float | None, _how("R", "The sphere's radius, in --unit.")]
    p: Annotated[float | None, _how("P", "The order of minkowski or wasserstein.")]
    window: Annotated[int | None, _how("N", "For dtw: how far the path may stray.")]
    bins: Annotated[Many, _how("0,1,5", "Rows are histograms with these edges.")]
    weights: Annotated[Many, _how("A=2,B=1", "Column weights; 1 if unnamed.")]
    ranges: Annotated[Many, _how("A=100", "Column ranges, for gower.")]
    asymmetric: Annotated[Many, _how("A,B", "For gower: shared absence does not count.")]
    present: Annotated[Many, _how("COLUMN=VALUE", "The value that means present.")]
    packed: Annotated[
        bool | None, _how("--packed/--no-packed", "Whether a byte is eight features.")
    ]
    missing: Annotated[str | None, _how("RULE", "skip (the default) or error.")]
    min_shared: Annotated[float | None, _how("SHARE", "The share of columns that a pair needs.")]


@dataclass
class Tokenizing:
    """How texts become terms."""

    text: Annotated[Many, _text("A,B", "Take these columns as text. Twice: for each file.")]
    ngram: Annotated[int | None, _text("N", "How many tokens in a row make one term.")]
    token: Annotated[str | None, _text("KIND", "word, char or code.")]
    stem: Annotated[str | None, _text("LANGUAGE", "Reduce words to their stems; such as english.")]
    weighting: Annotated[str | None, _text("NAME", "count, binary, unit or tfidf.")]
    ignore: Annotated[
        list[Path] | None, _text("FILE", "Text that does not count: a file or a folder.")
    ]
    language: Annotated[
        str | None, _text("NAME", "The programs' language, if their suffix does not say.")
    ]
    model: Annotated[str | None, _text("NAME", "A sentence model, to go by meaning.")]
    by_folder: Annotated[
        bool | None, _text("--by-folder/--no-by-folder", "Whether each subfolder is one document.")
    ]


@dataclass
class Output:
    """Where the result goes, and what the work may use."""

    output: Annotated[
        Path | None, _out("--output -o FILE", "Write here; the suffix sets the format.")
    ]
    plot: Annotated[Path | None, _out("FILE", "Draw a picture: .png, .svg or .pdf.")]
    report: Annotated[Path | None, _out("FILE.html", "Write a page with the evidence.")]
    threads: Annotated[int | None, _out("N", "How many threads; by default, every core.")]
    memory: Annotated[str | None, _out("SIZE", "Working space, such as 2GB.")]
    scheduler: Annotated[str | None, _out("ADDRESS", "Run on this Dask cluster; local starts one.")]


Cases = Annotated[Path | None, _out("FOLDER", "Write a page for each case of copying.")]
Costs = Annotated[Path | None, option("FILE", "Travel times: rows of from, to and cost.")]
Show = Annotated[Many, _out("A,B", "Show these columns, and do not compare them.")]


@dataclass
class Comparing:
    """All the options of a command that compares items under a measure."""

    choosing: Choosing
    measuring: Measuring
    tokenizing: Tokenizing
    reading: Reading


def with_groups(
    command: Callable[..., None], unused: Sequence[str], around: Callable[[dict[str, Any]], Any]
) -> Callable[..., None]:
    """Show Typer the fields of each dataclass argument as options of their own, less `unused`.

    The command runs in the context that `around` makes of the options' values.
    """

    def flatten(function: Any) -> Iterator[inspect.Parameter]:
        for parameter in inspect.signature(function).parameters.values():
            if is_dataclass(parameter.annotation):
                yield from (leaf.replace(default=None) for leaf in flatten(parameter.annotation))
            elif as_flag(parameter.name, None) not in unused:
                yield parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)

    def call(function: Any, values: dict[str, Any]) -> Any:
        arguments = {}
        for name, parameter in inspect.signature(function).parameters.items():
            kind = parameter.annotation
            arguments[name] = call(kind, values) if is_dataclass(kind) else values.get(name)
        return function(**arguments)

    @wraps(command)
    def run(**values: Any) -> None:
        with around(values):
            call(command, values)

    kind = inspect.Parameter.KEYWORD_ONLY
    help_all = inspect.Parameter("help_all", kind, default=False, annotation=HelpAll)
    leaves = [*flatten(command), help_all]
    run.__signature__ = inspect.Signature(leaves)  # type: ignore[attr-defined]
    run.__annotations__ = {leaf.name: leaf.annotation for leaf in leaves}
    return run


def _show_all(context: typer.Context, is_set: bool) -> None:
    if is_set:
        context.meta["all options"] = True
        print(context.get_help())
        raise typer.Exit


HelpAll = Annotated[
    bool,
    typer.Option("--help-all", help="Describe every option.", is_eager=True, callback=_show_all),
]


class _BareFlags:
    """Shows no type beside a flag, which takes no value."""

    def get_params(self, ctx: Any) -> list[Any]:
        options: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for entry in options:
            if getattr(entry, "is_flag", False):
                entry.metavar = ""
        return options


class Commands(_BareFlags, TyperGroup):
    """The command as a whole."""


def showing(usual: Sequence[str]) -> type[TyperCommand]:
    """A command whose help describes its own options, and then these of the shared ones."""

    class Command(_BareFlags, TyperCommand):
        def format_help(self, ctx: Any, formatter: Any) -> None:
            if not ctx.meta.get("all options"):
                self._keep_the_usual()
            super().format_help(ctx, formatter)

        def _keep_the_usual(self) -> None:
            """Drop the other shared options, and name them in the epilog.

            Typer makes the commands anew for each run, so their options may be changed.
            """
            order = [*usual, *_ALWAYS]
            options: list[Any] = self.params
            shared = [
                entry for entry in options if entry.rich_help_panel or entry.opts[0] in _ALWAYS
            ]
            kept = [entry for name in order for entry in shared if name in entry.opts]
            others = [
                "/".join([entry.opts[0], *entry.secondary_opts])
                for entry in shared
                if entry not in kept
            ]
            for entry in kept:
                entry.rich_help_panel = None
            self.params = [*(entry for entry in options if entry not in shared), *kept]
            if others:
                self.epilog = f"More options, which --help-all describes: {' '.join(others)}"

    return Command
