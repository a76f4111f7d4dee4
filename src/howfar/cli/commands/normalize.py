"""howfar normalize"""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import polars as pl
import typer

from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.sources import Source, open_sources
from howfar.cli.options import Choosing, File, Output, Reading
from howfar.cli.output.delivery import deliver, working
from howfar.cli.terminal import say
from howfar.errors import HowfarError, listing
from howfar.files.destinations import check_destination
from howfar.items.columns import Kind
from howfar.normalizers import methods
from howfar.normalizers.base import Normalizer


def _option(names: str, help: str, value: str | None = None) -> Any:
    return typer.Option(names, metavar=value, help=help, rich_help_panel="Options of the methods")


@dataclass
class Scheme:
    """The options of the normalizing methods."""

    bounds: Annotated[tuple[float, float] | None, _option("--bounds", "linear", "L U")] = None
    coverage: Annotated[float | None, _option("--coverage", "linear: such as 0.95")] = None
    sigmas: Annotated[float | None, _option("--sigmas", "linear: such as 2")] = None
    center: Annotated[bool | None, _option("--center/--no-center", "standard")] = None
    scale: Annotated[bool | None, _option("--scale/--no-scale", "standard")] = None
    ties: Annotated[str | None, _option("--ties", "rank, gaussian, match: max or average")] = None
    descending: Annotated[bool | None, _option("--descending", "gaussian: negated")] = None
    target: Annotated[
        str | None, _option("--target", "match: a file of one column, or a name like gamma:2")
    ] = None
    offset: Annotated[float | None, _option("--offset", "match")] = None
    norm: Annotated[str | None, _option("--norm", "unit: l2 or l1")] = None
    sublinear: Annotated[bool | None, _option("--sublinear", "tfidf")] = None


def normalize(
    file: File,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=", ".join(methods.METHODS))
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Keep the fit.")] = None,
    apply: Annotated[Path | None, typer.Option(metavar="MODEL", help="Use a kept fit.")] = None,
    *,
    scheme: Scheme,
    choosing: Choosing,
    reading: Reading,
    output: Output,
) -> None:
    """The table with its numbers on one scale. Other columns pass through as typed.

    Example: howfar normalize customers.csv --method rank --save rank.npz
    """
    options = {name: value for name, value in asdict(scheme).items() if value is not None}
    if (method is None) == (apply is None) or (apply and (options or save or choosing.columns)):
        raise HowfarError("give either --method NAME with its options, or --apply MODEL alone")
    if choosing.by or choosing.weight:
        raise HowfarError("normalize takes the table as a whole; leave out --by and --weight")
    with working(output, [file, apply, save]):
        if save is not None:
            check_destination(save, [file], suffixes=())
        (source,) = open_sources([file], choosing, reading)
        if apply is not None:
            normalizer = methods.restored(apply)
            names, headings = _fitted_names(source, normalizer)
        else:
            if "target" in options:
                options["target"] = _target(options["target"], reading)
            normalizer = methods.normalizer(str(method), **options)
            names = headings = source.offered if source.named else _number_columns(source)
        given = source.table([source.column(name) for name in names], headings)
        given.require_numbers("normalize", "leave the column out")
        mapped = normalizer.transform(given) if apply else normalizer.fit_transform(given)
        say(f"{normalizer!r} on {listing(names)}")
        columns = {
            name: cells.replace("", None) if cells.dtype == pl.String else cells
            for name, cells in source.sheet.columns.items()
        }
        for name, column in zip(names, mapped.columns, strict=True):
            columns[name] = pl.Series(column.values, nan_to_null=True)
        if save is not None:
            normalizer.save(save)
        drawing = SimpleNamespace(
            plot=partial(normalizer.plot, given), _heading=normalizer.__repr__
        )
        deliver(pl.DataFrame(columns), output, drawing)


def _number_columns(source: Source) -> list[str]:
    return [
        n for n in source.offered if not source.is_text(n) and source.column(n).kind is Kind.NUMBER
    ]


def _fitted_names(source: Source, normalizer: Normalizer) -> tuple[list[str], list[str]]:
    if normalizer._layout is None:  # fitted on an array, so matched by position
        return _number_columns(source), _number_columns(source)
    headings = list(map(str, normalizer._names))
    return source.own(column_names(headings, [source.sheet], "--apply")), headings


def _target(given: str, reading: Reading) -> Any:
    from scipy import stats

    name, *parameters = given.replace(":", ",").split(",")
    family = getattr(stats, name, None)
    if isinstance(family, stats.rv_continuous | stats.rv_discrete) and not Path(given).exists():
        try:
            return family(*map(float, parameters))
        except (TypeError, ValueError):
            raise HowfarError(
                f"--target {name} takes the numbers {family.shapes or 'loc, scale'}"
            ) from None
    (source,) = open_sources([Path(given)], Choosing(), reading)
    if len(names := _number_columns(source)) != 1:
        raise HowfarError(
            f"--target needs a file with one column of numbers, and {given} has {len(names)}"
        )
    return source.column(names[0]).numbers()
