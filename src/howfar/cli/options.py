"""The options that several commands share. A command takes a group of them as one argument."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass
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


def _in(panel: str) -> Callable[..., Any]:
    def option(name: str, value: str | None, help: str, *other_names: str) -> Any:
        return typer.Option(
            name,
            *other_names,
            autocompletion=_measure_names if name in ("--measure", "--ground") else None,
            metavar=value,
            help=help,
            rich_help_panel=panel,
            show_default=False,
        )

    return option


_file, _what = _in("Reading files"), _in("What to compare")
_how, _out = _in("How to compare"), _in("Output and resources")
_text = _in("Documents")
Many = list[str] | None
Command = TypeVar("Command", bound=Callable[..., None])
_UNUSED: dict[Callable[..., None], Sequence[str]] = {}


@dataclass
class Reading:
    """How files and their cells are spelled."""

    na: Annotated[Many, _file("--na", "TEXT", "Another spelling of a missing cell.")] = None
    sheet: Annotated[
        Many,
        _file("--sheet", "NAME", "A workbook's sheet, or a map's layer. Twice: for each file."),
    ] = None
    header: Annotated[
        bool | None, _file("--header/--no-header", None, "Whether the first row names the columns.")
    ] = None
    encoding: Annotated[
        str | None,
        _file("--encoding", "NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252."),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, _file("--decimal", "MARK", "The decimal mark: . or ,")
    ] = None
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None,
        _file("--dates", "ORDER", "dmy, mdy or ymd, for 01/02/26."),
    ] = None
    latest_year: Annotated[
        int | None, _file("--latest-year", "YEAR", "The last year that two digits may mean.")
    ] = None
    not_na: Annotated[Many, _file("--not-na", "TEXT", "This is a value, as NA is for Namibia.")] = (
        None
    )
    skip: Annotated[Many, _file("--skip", "1,3-5", "Lines to leave out. Twice: each file.")] = None
    all_lines: Annotated[
        bool | None, _file("--all-lines", None, "Take no line for a note or a total.")
    ] = None
    separator: Annotated[
        str | None, _file("--separator", "MARK", "The mark between cells, such as ; or tab.")
    ] = None
    point_order: Annotated[
        Literal["latlon", "lonlat"] | None,
        _file("--point-order", "ORDER", "In one cell: latlon or lonlat."),
    ] = None


@dataclass
class Choosing:
    """Which rows and columns are compared."""

    id: Annotated[Many, _what("--id", "COLUMN", "The column of labels. Twice: for each file.")] = (
        None
    )
    columns: Annotated[
        Many, _what("--columns", "A,B", "Compare only these. Twice: for each file.")
    ] = None
    exclude: Annotated[Many, _what("--exclude", "A,B", "Leave these columns out.")] = None
    where: Annotated[
        Many, _what("--where", "'A>=5'", "Keep rows by =, !=, <, <=, >, >=, or ~ for contains.")
    ] = None
    where_first: Annotated[
        Many, _what("--where-first", "'A>=5'", "The same, in the first file alone.")
    ] = None
    where_second: Annotated[
        Many, _what("--where-second", "'A>=5'", "The same, in the second file alone.")
    ] = None
    by: Annotated[str | None, _what("--by", "COLUMN", "Group the rows by this column.")] = None
    weight: Annotated[str | None, _what("--weight", "COLUMN", "The weight of each point.")] = None
    nominal: Annotated[Many, _what("--nominal", "A,B", "These numbers are categories.")] = None
    numeric: Annotated[Many, _what("--numeric", "A,B", "These are numbers, such as 007.")] = None
    cased: Annotated[Many, _what("--cased", "A,B", "In these, capitals make a difference.")] = None
    ordinal: Annotated[Many, _what("--ordinal", "SIZE=S,M,L", "A column's values, in order.")] = (
        None
    )


@dataclass
class Ruling:
    """Which pairs count."""

    same: Annotated[Many, _what("--same", "A,B", "Only pairs that agree in these columns.")] = None
    different: Annotated[Many, _what("--different", "A,B", "Only pairs from different groups.")] = (
        None
    )


@dataclass
class Measuring:
    """The measure and its options."""

    measure: Annotated[
        str | None, _how("--measure", "NAME", "One of those that howfar measures lists.", "-m")
    ] = None
    outcome: Annotated[
        str | None, _how("--outcome", "COLUMN", "Learn the columns' weights from it.")
    ] = None
    ground: Annotated[str | None, _how("--ground", "NAME", "The measure between points.")] = None
    normalize: Annotated[
        str | None, _how("--normalize", "METHOD", "Normalize first, by the side searched.")
    ] = None
    normalize_each: Annotated[
        str | None, _how("--normalize-each", "METHOD", "Normalize each group on its own.")
    ] = None
    unit: Annotated[str | None, _how("--unit", "UNIT", "For places: km, m, mi, nmi, rad.")] = None
    radius: Annotated[float | None, _how("--radius", "R", "The sphere's radius, in --unit.")] = None
    p: Annotated[float | None, _how("--p", "P", "The order of minkowski or wasserstein.")] = None
    bins: Annotated[Many, _how("--bins", "0,1,5", "Rows are histograms with these edges.")] = None
    weights: Annotated[Many, _how("--weights", "A=2,B=1", "Column weights; 1 if unnamed.")] = None
    ranges: Annotated[Many, _how("--ranges", "A=100", "Column ranges, for gower.")] = None
    asymmetric: Annotated[
        Many, _how("--asymmetric", "A,B", "For gower: shared absence does not count.")
    ] = None
    present: Annotated[Many, _how("--present", "COLUMN=VALUE", "The value that means present.")] = (
        None
    )
    packed: Annotated[
        bool | None, _how("--packed/--no-packed", None, "Whether a byte is eight features.")
    ] = None
    missing: Annotated[str | None, _how("--missing", "RULE", "skip (the default) or error.")] = None
    min_shared: Annotated[
        float | None, _how("--min-shared", "SHARE", "The share of columns that a pair needs.")
    ] = None


@dataclass
class Tokenizing:
    """How texts become terms."""

    text: Annotated[
        Many, _text("--text", "A,B", "Take these columns as text. Twice: for each file.")
    ] = None
    ngram: Annotated[
        int | None, _text("--ngram", "N", "How many tokens in a row make one term.")
    ] = None
    token: Annotated[str | None, _text("--token", "KIND", "word, char or code.")] = None
    stem: Annotated[
        str | None, _text("--stem", "LANGUAGE", "Reduce words to their stems; such as english.")
    ] = None
    weighting: Annotated[
        str | None, _text("--weighting", "NAME", "count, binary, unit or tfidf.")
    ] = None
    ignore: Annotated[
        list[Path] | None,
        _text("--ignore", "FILE", "Text that does not count: a file or a folder."),
    ] = None
    language: Annotated[
        str | None,
        _text("--language", "NAME", "The programs' language, if their suffix does not say."),
    ] = None
    model: Annotated[
        str | None, _text("--model", "NAME", "A sentence model, to go by meaning.")
    ] = None
    by_folder: Annotated[
        bool | None,
        _text("--by-folder/--no-by-folder", None, "Whether each subfolder is one document."),
    ] = None


@dataclass
class Output:
    """Where the result goes, and what the work may use."""

    output: Annotated[
        Path | None, _out("--output", "FILE", "Write here; the suffix sets the format.", "-o")
    ] = None
    plot: Annotated[Path | None, _out("--plot", "FILE", "Draw a picture: .png, .svg or .pdf.")] = (
        None
    )
    report: Annotated[
        Path | None, _out("--report", "FILE.html", "Write a page with the evidence.")
    ] = None
    threads: Annotated[
        int | None, _out("--threads", "N", "How many threads; by default, every core.")
    ] = None
    memory: Annotated[str | None, _out("--memory", "SIZE", "Working space, such as 2GB.")] = None
    scheduler: Annotated[
        str | None, _out("--scheduler", "ADDRESS", "Run on this Dask cluster; local starts one.")
    ] = None


Cases = Annotated[Path | None, _out("--cases", "FOLDER", "Write a page for each case of copying.")]
Show = Annotated[Many, _out("--show", "A,B", "Show these columns, and do not compare them.")]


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
            for given in inspect.signature(function).parameters.values()
            for leaf in (flatten(given.annotation) if is_dataclass(given.annotation) else [given])
        ]

    def build(name: str, kind: Any, values: dict[str, Any]) -> Any:
        if not (isinstance(kind, type) and is_dataclass(kind)):
            return values.get(name)
        return kind(**{field.name: build(field.name, field.type, values) for field in fields(kind)})

    @functools.wraps(command)
    def run(**values: Any) -> None:
        wanted = inspect.signature(command).parameters
        command(**{name: build(name, given.annotation, values) for name, given in wanted.items()})

    leaves = [leaf for leaf in flatten(command) if leaf.name not in _UNUSED.get(command, ())]
    kind = inspect.Parameter.KEYWORD_ONLY
    leaves.append(inspect.Parameter("help_all", kind, default=False, annotation=HelpAll))
    run.__signature__ = inspect.Signature(leaves)  # type: ignore[attr-defined]
    run.__annotations__ = {leaf.name: leaf.annotation for leaf in leaves}
    return run


def _show_all(context: typer.Context, asked: bool) -> None:
    if asked:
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
        for option in options:
            if getattr(option, "is_flag", False):
                option.metavar = ""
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
            """Typer makes the commands anew for each run, so their options may be changed."""
            order = [*usual, *_ALWAYS]
            options: list[Any] = self.params
            shared = [one for one in options if one.rich_help_panel or one.opts[0] in _ALWAYS]
            kept = [one for name in order for one in shared if name in one.opts]
            others = [
                "/".join([one.opts[0], *one.secondary_opts]) for one in shared if one not in kept
            ]
            for option in kept:
                option.rich_help_panel = None
            self.params = [*(one for one in options if one not in shared), *kept]
            if others:
                self.epilog = f"More options, which --help-all describes: {' '.join(others)}"

    return Command
