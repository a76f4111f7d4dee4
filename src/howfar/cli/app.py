"""The entry point. Every mistake of the user's ends here as one sentence and exit status 2."""

import io
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, NoReturn

import typer

import howfar
from howfar.cli import terminal
from howfar.cli.commands.compare import compare
from howfar.cli.commands.exam import exam
from howfar.cli.commands.groups import screen, segments
from howfar.cli.commands.index import index
from howfar.cli.commands.link import link
from howfar.cli.commands.match import match
from howfar.cli.commands.matrix import matrix, measures
from howfar.cli.commands.nearest import nearest
from howfar.cli.commands.normalize import normalize
from howfar.cli.commands.pairs import pairs
from howfar.cli.commands.search import search
from howfar.cli.delivery import working
from howfar.cli.options import Commands, showing, with_groups
from howfar.cli.terminal import as_flag, say
from howfar.core.messages import LOGGER, HowfarError, HowfarWarning, option_spelling
from howfar.engine.kernels.jit import cache_folder

_QUIET_SECONDS = 24 * 3600

app = typer.Typer(
    cls=Commands,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# Each command, with the shared options that its short help describes.
_USUAL_OPTIONS: dict[Callable[..., None], str] = {
    nearest: "--where --show --columns --exclude --measure --outcome --unit --text --plot",
    pairs: "--ignore --report --cases --text --measure --columns --exclude --show",
    link: "--columns --exclude --show --where --report",
    match: "--where --same --text --measure --columns --exclude --show --plot",
    exam: "--report --cases --columns --exclude --id",
    search: "--text --stem --model --where --show",
    screen: "--by --columns --exclude --where --report",
    compare: "--by --measure --columns --exclude --where --plot --report",
    segments: "--columns --exclude --where --measure --report",
    matrix: "--by --measure --columns --exclude --unit --plot",
    index: "--text --stem --model --measure --outcome --id --columns --exclude",
    normalize: "--columns --exclude --by --plot",
}
# The shared options that do not act on a command, and are kept out of it.
_UNUSED_OPTIONS: dict[Callable[..., None], str] = {
    link: "--by --weight --cased --ordinal --scheduler",
    exam: "--where-first --where-second --by --weight --nominal --numeric --cased --ordinal "
    "--decimal --dates --latest-year --point-order --scheduler",
    segments: "--where-first --where-second --scheduler",
    index: "--where-first --where-second --output --plot --report --scheduler",
    normalize: "--where-first --where-second --weight --point-order --scheduler",
}
for command, usual in _USUAL_OPTIONS.items():
    around = partial(working, spreads=command in (matrix, nearest, pairs, match))
    unused = _UNUSED_OPTIONS.get(command, "").split()
    app.command(cls=showing(usual.split()))(with_groups(command, unused, around))
app.command(cls=showing([]))(measures)


def _print_version(is_set: bool) -> None:
    if is_set:
        print(f"howfar {howfar.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """How alike are these? Exact distances between rows, places and more."""


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    say(str(message), "warning: ")


def _print_note(record: logging.LogRecord) -> bool:
    say(record.msg)
    return False


@contextmanager
def _speaking() -> Iterator[None]:
    """Within the block, the library's notes are printed at once, and name options as flags."""
    LOGGER.setLevel(logging.INFO)
    LOGGER.addFilter(_print_note)
    spelling = option_spelling.set(as_flag)
    try:
        yield
    finally:
        option_spelling.reset(spelling)
        LOGGER.removeFilter(_print_note)
        LOGGER.setLevel(logging.NOTSET)


def run(arguments: Sequence[str]) -> int:
    terminal.arguments, terminal.notes = list(arguments), []
    with warnings.catch_warnings(action="always", category=HowfarWarning), _speaking():
        warnings.showwarning = _print_warning
        try:
            status = app(list(arguments) or ["--help"], prog_name="howfar", standalone_mode=False)
            return int(status or 0)
        except HowfarError as error:
            problem = str(error)
        except typer.TyperException as error:
            problem = error.format_message()
        except MemoryError:
            problem = "out of memory; ask for less, or lower --memory"
        except OSError as error:
            problem = f"{error.filename or 'cannot write the result'}: {error.strerror or error}"
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit would retry
    say(problem, "error: ")
    return 2


def _announce_compiling(record: logging.LogRecord) -> bool:
    """Say that a kernel is being compiled, once a day at most.

    A job is several commands, each of which may compile a little. Only the first says so.
    """
    logging.getLogger("howfar").setLevel(logging.INFO)
    marker = cache_folder() / "announced"
    with suppress(OSError):
        if time.time() - marker.stat().st_mtime < _QUIET_SECONDS:
            return False
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        marker.touch()
    print(
        "howfar: compiling for this CPU; each kind of job is slower the first time", file=sys.stderr
    )
    return False


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may lack some characters
            stream.reconfigure(errors="backslashreplace")
    logging.getLogger("howfar").setLevel(logging.DEBUG)
    logging.getLogger("howfar").addFilter(_announce_compiling)
    sys.exit(run(sys.argv[1:]))
