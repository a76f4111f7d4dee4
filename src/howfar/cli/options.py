"""The options that several commands share. A command takes a group of them as one argument."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from howfar.catalogue.registry import measures

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A table or a folder; - for standard input.")
]
Other = Annotated[
    Path | None,
    typer.Argument(metavar="OTHER", help="What is searched, or its index. By default, FILE."),
]
_ALWAYS = ("--output", "--help-all", "--help")


def _measure_names(incomplete: str) -> list[str]:
    return [entry.name for entry in measures() if entry.name.startswith(incomplete)]


def in_panel(panel: str | None) -> Callable[..., Any]:
    """Return a function that declares options under this heading of the help."""

    def declare(value: str | None, help: str, *flags: str) -> Any:
        """An option of this panel. Without `flags`, Typer names it after its field."""
        return typer.Option(
            *flags,
            autocompletion=_measure_names if {"--measure", "--ground"} & {*flags} else None,
            metavar=value,
            help=help,
            rich_help_panel=panel,
            show_default=False,
        )

    return declare


_file, _what = in_panel("Reading files"), in_panel("What to compare")
_how, _out = in_panel("How to compare"), in_panel("Output and resources")
_text = in_panel("Documents")
option = in_panel(None)
"""Declares an option of a single command."""
Many = list[str] | None
Command = TypeVar("Command", bound=Callable[..., None])
_UNUSED: dict[Callable[..., None], Sequence[str]] = {}


@dataclass
class Reading:
    """How files and their cells are spelled."""

    na: Annotated[Many, _file("TEXT", "Another spelling of a missing cell.")] = None
    sheet: Annotated[
        Many, _file("NAME", "A workbook's sheet, or a map's layer. Twice: for each file.")
    ] = None
    header: Annotated[
        bool | None, _file(None, "Whether the first row names the columns.", "--header/--no-header")
    ] = None
    encoding: Annotated[
        str | None, _file("NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, _file("MARK", "The decimal mark: . or ,")] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _file("ORDER", "dmy, mdy or ymd, for 01/02/26.")
    ] = None
    latest_year: Annotated[int | None, _file("YEAR", "The last year that two digits may mean.")] = (
        None
    )
    not_na: Annotated[Many, _file("TEXT", "This is a value, as NA is for Namibia.")] = None
    skip: Annotated[Many, _file("1,3-5", "Lines to leave out. Twice: each file.")] = None
    all_lines: Annotated[
        bool | None, _file(None, "Take no line for a note or a total.", "--all-lines")
    ] = None
    separator: Annotated[str | None, _file("MARK", "The mark between cells, such as ; or tab.")] = (
        None
    )
    point_order: Annotated[
        Literal["latlon", "lonlat"] | None, _file("ORDER", "In one cell: latlon or lonlat.")
    ] = None


@dataclass
class Choosing:
    """Which rows and columns are compared."""

    id: Annotated[Many, _what("COLUMN", "The column of labels. Twice: for each file.")] = None
    columns: Annotated[Many, _what("A,B", "Compare only these. Twice: for each file.")] = None
    exclude: Annotated[Many, _what("A,B", "Leave these columns out.")] = None
    where: Annotated[
        Many, _what("'A>=5'", "Keep rows by =, !=, <, <=, >, >=, or ~ for contains.")
    ] = None
    where_first: Annotated[Many, _what("'A>=5'", "The same, in the first file alone.")] = None
    where_second: Annotated[Many, _what("'A>=5'", "The same, in the second file alone.")] = None
    by: Annotated[str | None, _what("COLUMN", "Group the rows by this column.")] = None
    weight: Annotated[str | None, _what("COLUMN", "The weight of each point.")] = None
    nominal: Annotated[Many, _what("A,B", "These numbers are categories.")] = None
    numeric: Annotated[Many, _what("A,B", "These are numbers, such as 007.")] = None
    cased: Annotated[Many, _what("A,B", "In these, capitals make a difference.")] = None
    ordinal: Annotated[Many, _what("SIZE=S,M,L", "A column's values, in order.")] = None


@dataclass
class Ruling:
    """Which pairs count."""

    same: Annotated[Many, _what("A,B", "Only pairs that agree in these columns.")] = None
    different: Annotated[Many, _what("A,B", "Only pairs from different groups.")] = None


@dataclass
class Measuring:
    """The measure and its options."""

    measure: Annotated[
        str | None, _how("NAME", "One of those that howfar measures lists.", "--measure", "-m")
    ] = None
    outcome: Annotated[str | None, _how("COLUMN", "Learn the columns' weights from it.")] = None
    ground: Annotated[str | None, _how("NAME", "The measure between points.", "--ground")] = None
    normalize: Annotated[str | None, _how("METHOD", "Normalize first, by the side searched.")] = (
        None
    )
    normalize_each: Annotated[str | None, _how("METHOD", "Normalize each group on its own.")] = None
    unit: Annotated[str | None, _how("UNIT", "For places: km, m, mi, nmi, rad.")] = None
    radius: Annotated[float | None, _how("R", "The sphere's radius, in --unit.")] = None
    p: Annotated[float | None, _how("P", "The order of minkowski or wasserstein.")] = None
    window: Annotated[int | None, _how("N", "For dtw: how far the path may stray.")] = None
    bins: Annotated[Many, _how("0,1,5", "Rows are histograms with these edges.")] = None
    weights: Annotated[Many, _how("A=2,B=1", "Column weights; 1 if unnamed.")] = None
    ranges: Annotated[Many, _how("A=100", "Column ranges, for gower.")] = None
    asymmetric: Annotated[Many, _how("A,B", "For gower: shared absence does not count.")] = None
    present: Annotated[Many, _how("COLUMN=VALUE", "The value that means present.")] = None
    packed: Annotated[
        bool | None, _how(None, "Whether a byte is eight features.", "--packed/--no-packed")
    ] = None
    missing: Annotated[str | None, _how("RULE", "skip (the default) or error.")] = None
    min_shared: Annotated[
        float | None, _how("SHARE", "The share of columns that a pair needs.")
    ] = None


@dataclass
class Tokenizing:
    """How texts become terms."""

    text: Annotated[Many, _text("A,B", "Take these columns as text. Twice: for each file.")] = None
    ngram: Annotated[int | None, _text("N", "How many tokens in a row make one term.")] = None
    token: Annotated[str | None, _text("KIND", "word, char or code.")] = None
    stem: Annotated[
        str | None, _text("LANGUAGE", "Reduce words to their stems; such as english.")
    ] = None
    weighting: Annotated[str | None, _text("NAME", "count, binary, unit or tfidf.")] = None
    ignore: Annotated[
        list[Path] | None, _text("FILE", "Text that does not count: a file or a folder.")
    ] = None
    language: Annotated[
        str | None, _text("NAME", "The programs' language, if their suffix does not say.")
    ] = None
    model: Annotated[str | None, _text("NAME", "A sentence model, to go by meaning.")] = None
    by_folder: Annotated[
        bool | None,
        _text(None, "Whether each subfolder is one document.", "--by-folder/--no-by-folder"),
    ] = None


@dataclass
class Output:
    """Where the result goes, and what the work may use."""

    output: Annotated[
        Path | None, _out("FILE", "Write here; the suffix sets the format.", "--output", "-o")
    ] = None
    plot: Annotated[Path | None, _out("FILE", "Draw a picture: .png, .svg or .pdf.")] = None
    report: Annotated[Path | None, _out("FILE.html", "Write a page with the evidence.")] = None
    threads: Annotated[int | None, _out("N", "How many threads; by default, every core.")] = None
    memory: Annotated[str | None, _out("SIZE", "Working space, such as 2GB.")] = None
    scheduler: Annotated[
        str | None, _out("ADDRESS", "Run on this Dask cluster; local starts one.")
    ] = None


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


def without(*names: str) -> Callable[[Command], Command]:
    """Keeps a group's options that do not act on this command out of it."""

    def mark(command: Command) -> Command:
        _UNUSED[command] = names
        return command

    return mark


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass argument as options of their own."""

    def flatten(function: Any) -> list[inspect.Parameter]:
        return [
            leaf.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for parameter in inspect.signature(function).parameters.values()
            for leaf in (
                flatten(parameter.annotation) if is_dataclass(parameter.annotation) else [parameter]
            )
        ]

    def call(function: Any, values: dict[str, Any]) -> Any:
        arguments = {}
        for name, parameter in inspect.signature(function).parameters.items():
            kind = parameter.annotation
            arguments[name] = call(kind, values) if is_dataclass(kind) else values.get(name)
        return function(**arguments)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        call(command, values)

    leaves = [leaf for leaf in flatten(command) if leaf.name not in _UNUSED.get(command, ())]
    kind = inspect.Parameter.KEYWORD_ONLY
    leaves.append(inspect.Parameter("help_all", kind, default=False, annotation=HelpAll))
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
