"""howfar index"""

from pathlib import Path
from typing import Annotated

import howfar as hf
from howfar.cli.keywords import measure_of, read_addition, read_files, typed_flags
from howfar.cli.options import Comparing, File, Many, Output, argument, option
from howfar.cli.terminal import say
from howfar.core.messages import HowfarError, counted
from howfar.core.writing import check_destination


def index(
    file: File,
    sources: Annotated[
        list[Path] | None, argument("With --update: where the sources are now.")
    ] = None,
    to: Annotated[Path | None, option("--output -o NAME.npz", "Write a new index here.")] = None,
    add_to: Annotated[Path | None, option("NAME.npz", "Add FILE to this index.")] = None,
    replace: Annotated[
        bool, option("--replace", "With --add-to: known ids get the new values.")
    ] = False,
    remove: Annotated[Many, option("ID", "Take this item out of the index FILE.")] = None,
    update: Annotated[
        bool, option("--update", "Read the sources of the index FILE again.")
    ] = False,
    *,
    comparing: Comparing,
    output: Output,
) -> None:
    """Saves FILE with its labels and options. NAME.npz then stands for OTHER or CORPUS.

    Example: howfar index articles.csv --text body --stem english -o articles.npz
    """
    if sum(map(bool, (to, add_to, remove, update))) != 1 or (replace and not add_to):
        raise HowfarError(
            "give one of -o NAME.npz for a new index, --add-to NAME.npz (perhaps with --replace), "
            "--remove ID and --update"
        )
    if sources and not update:
        raise HowfarError("give one table or folder; --add-to puts another into its index")
    if (file.suffix.lower() == ".npz") == bool(to or add_to):
        raise HowfarError(
            f"{file} is an index already; give a table or a folder of documents"
            if to or add_to
            else f"--remove and --update change an index, and {file} is none"
        )
    path = to or add_to or file
    check_destination(path, [file] if to or add_to else [], (".npz",))
    if to:
        is_for_search = not (
            typed_flags(comparing.measuring) or typed_flags(comparing).get("by_folder")
        )
        (dataset,) = read_files([file], comparing, all_files=is_for_search or None)
        saved = hf.Index(dataset, measure_of(comparing.measuring))
        saved.save(path)
    else:
        for flag in typed_flags(comparing if update else comparing.measuring):
            raise HowfarError(
                f"{path} keeps its measure and options; leave out --{flag.replace('_', '-')}"
            )
        with hf.Index.editing(path) as saved:
            before, size = len(saved), saved.snapshot.size
            if update:
                done = repr(saved.update(*sources or ()))
            elif remove:
                saved.remove(remove)
                done = f"removed {counted(before - len(saved), 'item')}"
            else:
                saved.add(read_addition(file, saved, comparing), replace)
                added = saved.snapshot.size - size
                done = f"added {counted(added, 'item')}"
                if dropped := before + added - len(saved):
                    done += f", in the place of {dropped:,}"
        say(done)
    say(f"{path} has {counted(len(saved), 'item')}")
