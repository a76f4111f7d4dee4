"""The command's options for a measure, as the library takes them."""

from collections.abc import Sequence
from typing import Any

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure
from howfar.cli.inputs.naming import assignment, column_names
from howfar.cli.inputs.sources import Source
from howfar.cli.options import Measuring
from howfar.errors import HowfarError


def configure(
    measure: Measure, given: Measuring, source: Source, compared: Sequence[str]
) -> Measure:
    options = measure_options(given, source, compared)
    if "missing" in measure._accepted():
        options.setdefault("missing", "skip")
    if refused := options.keys() - measure._accepted().keys():
        option = min(refused)
        takers = ", ".join(
            entry.name for entry in registry.measures() if option in entry._accepted()
        )
        raise HowfarError(
            f"--{option.replace('_', '-')} is not for {measure.name}, but for {takers}"
        )
    return registry.measure(measure, **options)


def measure_options(given: Measuring, source: Source, compared: Sequence[str]) -> dict[str, Any]:
    def own(name: str, option: str) -> str:
        found = source.own(column_names([name], [source.sheet], option))[0]
        if found not in compared:
            raise HowfarError(f"{option} names the column {found!r}, which is not being compared")
        return found

    def numbers(lists: Sequence[str] | None, option: str) -> dict[str, float] | list[float]:
        entries = [entry for listed in lists or () for entry in listed.split(",")]
        try:
            if entries and not any("=" in entry for entry in entries):
                return [float(entry) for entry in entries]
            named = [assignment(entry, option) for entry in entries]
            values = [float(value) for _, value in named]
        except ValueError:
            raise HowfarError(f"{option} takes COLUMN=NUMBER, not {','.join(entries)!r}") from None
        return {own(name, option): value for (name, _), value in zip(named, values, strict=True)}

    def cell(name: str, value: str) -> Any:
        return value.lower() if source.is_text(name) else float(value) if value.isdigit() else value

    present = [assignment(text, "--present") for text in given.present or ()]
    asymmetric = column_names(given.asymmetric, [source.sheet], "--asymmetric")
    by_column = {
        "weights": numbers(given.weights, "--weights"),
        "ranges": numbers(given.ranges, "--ranges"),
        "asymmetric": [own(name, "--asymmetric") for name in asymmetric],
        "present": {own(n, "--present"): cell(own(n, "--present"), value) for n, value in present},
    }
    plain = {
        name: getattr(given, name)
        for name in ("unit", "radius", "p", "missing", "min_shared", "packed")
    }
    return {name: value for name, value in plain.items() if value is not None} | {
        name: value for name, value in by_column.items() if value
    }
