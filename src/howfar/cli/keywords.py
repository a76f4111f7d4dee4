"""The command's flags, as the library's keywords."""

from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.options import Measuring
from howfar.core.messages import HowfarError, counted
from howfar.index.store import Index
from howfar.io.dataset import Dataset
from howfar.io.options import NAMES, ReadOptions
from howfar.prepare import reading

_FOR_EACH_FILE = ("id", "sheet", "skip", "columns", "text")
_OWN_CONDITIONS = ("where_first", "where_second")


def typed_flags(*groups: Any) -> dict[str, Any]:
    """The flags of these groups that were typed."""
    flags: dict[str, Any] = {}
    for name, value in (entry for group in groups for entry in vars(group).items()):
        if value is not None:
            flags |= typed_flags(value) if is_dataclass(value) else {name: value}
    return flags


def read_files(
    paths: Sequence[Any],
    *groups: Any,
    may_be_text: bool = False,
    apart: Any = None,
    searched_first: bool = False,
    **overrides: Any,
) -> list[Dataset]:
    """A dataset for each path that is not None, with the side searched last.

    That side's path is the last too, unless the command takes it first.
    """
    files, flags = [path for path in paths if path is not None], typed_flags(*groups) | overrides
    conditions = [{name: flags.get(name) or ()} for name in _OWN_CONDITIONS]
    if len(files) == 1 and any(map(flags.get, _OWN_CONDITIONS)):
        raise HowfarError(
            "--where-first and --where-second are for two files; with one, give --where"
        )
    options = [_of_one_file(flags | {"count_from": 1}, at, len(files)) for at in range(len(files))]
    if searched_first:
        files, options, conditions = files[::-1], options[::-1], conditions[::-1]
    return reading.read_sides(
        files, options, own_conditions=conditions, may_be_text=may_be_text, apart=apart or ()
    )


def read_addition(path: Path, index: Index, *groups: Any) -> Dataset:
    """A file that is to be added to an index. The flags hold for the file alone."""
    return reading.read_addition(path, _of_one_file(typed_flags(*groups), 0, 1), index)


def _of_one_file(flags: dict[str, Any], position: int, count: int) -> ReadOptions:
    """The reader's options for one of the files. A flag that is typed once holds for each."""
    chosen = {name: value for name, value in flags.items() if name in NAMES}
    for name in _FOR_EACH_FILE:
        if values := flags.get(name):
            if len(values) > count:
                raise HowfarError(
                    f"--{name} is given {len(values)} times for {counted(count, 'file')}"
                )
            chosen[name] = values[min(position, len(values) - 1)]
    return ReadOptions.of(**chosen)


def column_or_number(typed: str | None, dataset: Dataset) -> Any:
    return int(typed) if typed and typed.isdecimal() and not dataset.sheet.found([typed]) else typed


def sides(datasets: list[Dataset]) -> tuple[Dataset, Dataset | None]:
    return datasets[0], datasets[1] if len(datasets) > 1 else None


def measure_of(measuring: Measuring, searched: Dataset | None = None, **limits: Any) -> Measure:
    """The measure with its options. Naming the one that an index has keeps the options of that.

    `limits` are the command's options that give a distance, whose unit must be beyond doubt.
    """
    options = {name: value for name, value in typed_flags(measuring).items() if name not in NAMES}
    chosen = registry.measure(options.pop("measure", None))
    saved = None if searched is None else searched.measure
    if saved is not None and saved.name == chosen.name:
        chosen = saved
    for name in options.keys() & {"weights", "ranges", "bins"}:
        options[name] = _numbers(name, options[name])
    if "present" in options:
        options["present"] = dict(_assignment("present", text) for text in options["present"])
    measure = registry.measure(chosen, **options)
    for flag, distance in limits.items():
        if distance is not None and measure.unit == "rad" and "unit" not in measure.options:
            raise HowfarError(
                f"{measure.name} is in radians, where many expect km; "
                f"say what --{flag} is in, with --unit km or --unit rad"
            )
    return measure


def _numbers(flag: str, lists: Sequence[str]) -> dict[str, float] | list[float]:
    entries = [entry for listed in lists for entry in listed.split(",")]
    named = [_assignment(flag, entry) for entry in entries] if "=" in "".join(entries) else None
    try:
        if named is None:
            return [float(entry) for entry in entries]
        return {name: float(value) for name, value in named}
    except ValueError:
        raise HowfarError(f"--{flag} takes COLUMN=NUMBER, not {','.join(entries)!r}") from None


def _assignment(flag: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise HowfarError(f"--{flag} takes COLUMN=VALUE, not {text!r}")
    return name.strip(), value.strip()
