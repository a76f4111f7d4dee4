"""--normalize and --normalize-each, on the commands that compare."""

from collections.abc import Sequence
from dataclasses import replace

from howfar.catalogue.measure import Measure
from howfar.cli.terminal import say
from howfar.errors import HowfarError
from howfar.items.columns import Column
from howfar.items.records import Table
from howfar.normalizers import methods
from howfar.normalizers.base import Normalizer
from howfar.runtime.arrays import Indices


def normalizer_for(method: str, measure: Measure) -> Normalizer:
    if measure._on_earth:
        raise HowfarError(
            f"{measure.name} needs degrees as they are; to normalize, pick another measure"
        )
    if method.casefold() == "match":
        raise HowfarError("match needs a target; run howfar normalize --target first")
    return methods.normalizer(method)


def normalize_together(tables: list[Table], method: str | None, measure: Measure) -> list[Table]:
    if method is None:
        return tables
    fitted = normalizer_for(method, measure).fit(tables[-1])
    say(f"normalized by {fitted!r}, fitted on {tables[-1].title}")
    return [fitted.transform(table) for table in tables]


def normalize_each(table: Table, groups: Sequence[Indices], method: str, measure: Measure) -> Table:
    normalizer = normalizer_for(method, measure)
    mapped = [normalizer.fit_transform(table.take(rows)) for rows in groups]
    columns = list(table.columns)
    for position, column in enumerate(columns):
        if column.name in normalizer._names:
            values = column.numbers()
            for rows, own in zip(groups, mapped, strict=True):
                values[rows] = own.columns[position].values
            columns[position] = Column.from_array(column.name, values)
    return replace(table, columns=columns)
