"""howfar normalize"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from howfar.cli.delivery import deliver, working
from howfar.cli.keywords import read_files, typed_flags
from howfar.cli.options import Choosing, File, Output, Reading, without
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError, listing
from howfar.normalizers import methods


def _option(names: str, help: str, value: str | None = None) -> Any:
    return typer.Option(names, metavar=value, help=help, rich_help_panel="Options of the methods")


@dataclass
class Scheme:
    """The options of the normalizing methods."""

    bounds: Annotated[tuple[float, float] | None, _option("--bounds", "linear", "L U")] = None
    coverage: Annotated[float | None, _option("--coverage", "linear: such as 0.95", "SHARE")] = None
    sigmas: Annotated[float | None, _option("--sigmas", "linear: such as 2", "N")] = None
    center: Annotated[bool | None, _option("--center/--no-center", "standard")] = None
    scale: Annotated[bool | None, _option("--scale/--no-scale", "standard")] = None
    ties: Annotated[
        str | None, _option("--ties", "rank, gaussian, match: max or average", "RULE")
    ] = None
    descending: Annotated[bool | None, _option("--descending", "gaussian: negated")] = None
    target: Annotated[
        str | None,
        _option("--target", "match: a table, or a name like gamma:2", "TARGET"),
    ] = None
    offset: Annotated[float | None, _option("--offset", "match", "N")] = None
    norm: Annotated[str | None, _option("--norm", "unit: l2 or l1", "NORM")] = None
    sublinear: Annotated[bool | None, _option("--sublinear", "tfidf")] = None


@without("scheduler", "weight", "where_first", "where_second", "point_order")
def normalize(
    file: File,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help=", ".join(methods.METHODS))
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the fit here.")] = None,
    apply: Annotated[Path | None, typer.Option(metavar="MODEL", help="Use a saved fit.")] = None,
    *,
    scheme: Scheme,
    choosing: Choosing,
    reading: Reading,
    output: Output,
) -> None:
    """The table with its numbers on one scale. Other columns pass through as typed.

    Example: howfar normalize customers.csv --method rank --save rank.npz
    """
    options = typed_flags(scheme)
    if (method is None) == (apply is None) or (apply and (options or save or choosing.columns)):
        raise HowfarError("give either --method NAME with its options, or --apply MODEL alone")
    if choosing.by and (save or apply):
        raise HowfarError("--by fits each batch on its own, so there is no one fit to keep")
    with working(output, also=[(save, ())]):
        (table,) = read_files([file], choosing, reading, by=None)
        normalizer = (
            methods.restored(apply) if apply else methods.normalizer(str(method), **options)
        )
        if choosing.by:
            mapped = methods.by_batch(normalizer, table, choosing.by)
            plot, heading = partial(normalizer.plot, table, mapped), f"{method}, by {choosing.by}"
        else:
            mapped = normalizer.transform(table) if apply else normalizer.fit_transform(table)
            plot, heading = partial(normalizer.plot, table), repr(normalizer)
            say(f"{heading} on {listing(normalizer.fitted_names)}")
        if save is not None:
            normalizer.save(save)
        deliver(mapped, output, SimpleNamespace(plot=plot, heading=lambda: heading))
