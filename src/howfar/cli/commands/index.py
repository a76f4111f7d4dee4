"""howfar index"""

from pathlib import Path
from typing import Annotated

import typer

import howfar as hf
from howfar.cli.delivery import working
from howfar.cli.keywords import measure_of, read_addition, read_files, typed_flags
from howfar.cli.options import Comparing, File, Many, Output, without
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError, counted
from howfar.core.writing import check_destination


@without("output", "plot", "report", "scheduler", "where_first", "where_second")
def index(
    file: File,
    to: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="NAME.npz", help="Write a new index here."),
    ] = None,
    add_to: Annotated[
        Path | None, typer.Option(metavar="NAME.npz", help="Add FILE to this index.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="With --add-to: known ids get the new values.")
    ] = False,
    remove: Annotated[
        Many, typer.Option(metavar="ID", help="Take this item out of the index FILE.")
    ] = None,
    *,
    comparing: Comparing,
    output: Output,
) -> None:
    """Saves FILE with its labels and options. NAME.npz then stands for OTHER or CORPUS.

    Example: howfar index articles.csv --text body --stem english -o articles.npz
    """
    if sum(map(bool, (to, add_to, remove))) != 1 or (replace and not add_to):
        raise HowfarError(
            "give one of -o NAME.npz for a new index, --add-to NAME.npz (perhaps with --replace), "
            "and --remove ID"
        )
    if (file.suffix.lower() == ".npz") != bool(remove):
        raise HowfarError(
            f"--remove takes ids out of an index, and {file} is none"
            if remove
            else f"{file} is an index already; give a table or a folder of documents"
        )
    path = to or add_to or file
    check_destination(path, [] if remove else [file], (".npz",))
    with working(output):
        if to:
            saved = hf.Index(read_files([file], comparing)[0], measure_of(comparing.measuring))
            saved.save(path)
        else:
            for flag in typed_flags(comparing.measuring):
                raise HowfarError(f"{path} keeps its measure; leave out --{flag.replace('_', '-')}")
            with hf.Index.editing(path) as saved:
                before = len(saved)
                if remove:
                    saved.remove(remove)
                else:
                    saved.add(read_addition(file, saved, comparing), replace)
            say(f"{'removed' if remove else 'added'} {counted(abs(len(saved) - before), 'item')}")
        say(f"{path} has {counted(len(saved), 'item')}")
