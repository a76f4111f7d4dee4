"""howfar normalize"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

from howfar.cli.delivery import deliver
from howfar.cli.keywords import read_files, typed_flags
from howfar.cli.options import Choosing, File, Output, Reading, option
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError, listing
from howfar.normalizers import methods

_method = partial(option, panel="Options of the methods")


@dataclass
class Scheme:
    """The options of the normalizing methods."""

    bounds: Annotated[tuple[float, float] | None, _method("L U", "linear")]
    coverage: Annotated[float | None, _method("SHARE", "linear: such as 0.95")]
    sigmas: Annotated[float | None, _method("N", "linear: such as 2")]
    center: Annotated[bool | None, _method("--center/--no-center", "standard")]
    scale: Annotated[bool | None, _method("--scale/--no-scale", "standard")]
    ties: Annotated[str | None, _method("RULE", "rank, gaussian, match: max or average")]
    descending: Annotated[bool | None, _method("--descending", "gaussian: negated")]
    target: Annotated[
        str | None, _method("--target TARGET", "match: a table, or a name like gamma:2")
    ]
    offset: Annotated[float | None, _method("N", "match")]
    norm: Annotated[str | None, _method("--norm NORM", "unit: l2 or l1")]
    sublinear: Annotated[bool | None, _method("--sublinear", "tfidf")]


def normalize(
    file: File,
    method: Annotated[str | None, option("NAME", ", ".join(methods.METHODS))] = None,
    save: Annotated[Path | None, option("MODEL", "Save the fit here.")] = None,
    apply: Annotated[Path | None, option("MODEL", "Use a saved fit.")] = None,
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
    (table,) = read_files([file], choosing, reading, by=None)
    if scheme.target is not None and Path(scheme.target).exists():
        (options["target"],) = read_files([Path(scheme.target)], reading, sheet=None, skip=None)
    normalizer = methods.restored(apply) if apply else methods.normalizer(str(method), **options)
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
