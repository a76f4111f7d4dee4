"""Says in plain words how a group or a segment differs from the rest."""

import datetime
import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.data.base import Items
from howfar.data.columns import Column, Kind
from howfar.data.records import Records
from howfar.jobs.groups.tally import INFINITE, Tally, hellinger, tally_of

# Each level stands for about this share of the rows.
_LEVELS = {
    0.001: 0.003,
    0.01: 0.02,
    0.05: 0.1,
    0.25: 0.25,
    0.75: 0.25,
    0.95: 0.1,
    0.99: 0.02,
    0.999: 0.003,
}
_SHIFTED = 0.3  # of the whole movement: a smaller change of the median does not tell the story
_NEARLY_AS_TELLING = 0.5  # of the gap of the value that is named first
_TELLING, _MOST_DESCRIBED = 3, 200


def difference(tally: Tally, group: int, names: tuple[str, str], only_more: bool = False) -> str:
    """How a group differs from the rest, in words.

    `names` follow a figure, as "in Yes" does. `only_more` names what the group has more of.
    """
    inside, outside = (counts / counts.sum() for counts in tally.against_the_rest(group))
    # A value adds to the separation by the gap between its roots, so a new one counts for much.
    roots = np.abs(np.sqrt(inside) - np.sqrt(outside)) + 1e-12 * (inside > outside)
    gaps = inside - outside if only_more else roots
    most, samples = int(gaps.argmax()), tally.samples(group)
    is_finite = most < len(tally.headings) and tally.headings[most] != INFINITE
    if samples is not None and is_finite and len(tally.headings) > 2:
        is_unbinned = all(low == high for low, high in tally.headings)
        medians = [_at(sample, 0.5) for sample in samples]
        if medians[0] != medians[1] or not is_unbinned:
            return _of_numbers(tally, samples, names)
    if gaps[most] <= 0:
        return "none"
    words = _of_value(tally, most, (inside, outside), names)
    # Of two values, the second says nothing new. Of more, it says where the rows went instead.
    other = int(np.where((inside > outside) != (inside > outside)[most], roots, 0).argmax())
    is_telling = roots[other] > _NEARLY_AS_TELLING * roots[most] and other != most
    if is_telling and not only_more and np.count_nonzero(inside + outside) > 2:
        words += "; " + _of_value(tally, other, (inside, outside), names)
    return words


def _of_value(tally: Tally, at: int, shares: tuple[Floats, Floats], names: tuple[str, str]) -> str:
    value = "missing" if at == len(tally.headings) else tally.headings[at]
    if tally.ordered is not None and at < len(tally.headings):
        value = " to ".join(dict.fromkeys(map(_number, value)))
    first, second = _told_apart(
        lambda share, digits: f"{share:.{digits - 3}%}", shares[0][at], shares[1][at]
    )
    return f"{value}: {first} {names[0]}, {second} {names[1]}"


def _at(ordered: Floats, level: float) -> float:
    place = level * (len(ordered) - 1)
    return float(ordered[math.floor(place)] / 2 + ordered[math.ceil(place)] / 2)


def _of_numbers(tally: Tally, samples: tuple[Floats, Floats], names: tuple[str, str]) -> str:
    shifts = {
        level: _at(samples[0], level) - _at(samples[1], level) for level in (*_LEVELS, 0, 0.5, 1)
    }

    def figures(level: float) -> list[str]:
        values = (_at(sample, level) + tally.origin for sample in samples)
        return _told_apart(partial(_spelled, tally.column), *values)

    def stated(what: str, level: float) -> str:
        first, second = figures(level)
        return f"{what} {first} {names[0]}, {second} {names[1]}"

    moved = sum(abs(shifts[level]) * share for level, share in _LEVELS.items())
    if abs(shifts[0.5]) > _SHIFTED * moved:
        return stated("median", 0.5)
    if shifts[0.05] * shifts[0.95] < 0 and 1 / 3 < abs(shifts[0.05] / shifts[0.95]) < 3:
        low, high = figures(0.05), figures(0.95)
        return f"spread: 90% are {low[0]} to {high[0]} {names[0]}, {low[1]} to {high[1]} {names[1]}"
    if not moved:
        end = max((0, 1), key=lambda level: abs(shifts[level]))
        return stated("highest value" if end else "lowest value", end) if shifts[end] else "none"
    level = max(_LEVELS, key=lambda level: abs(shifts[level]) * _LEVELS[level])
    if level > 0.5:
        return stated(f"upper tail: the top {100 * (1 - level):.3g}% are above", level)
    return stated(f"lower tail: the bottom {100 * level:.3g}% are below", level)


def _told_apart(spell: Callable[[float, int], str], first: float, second: float) -> list[str]:
    """Two numbers, with as few digits as show that they differ."""
    for digits in range(3, 16):
        spelled = [spell(first, digits), spell(second, digits)]
        if spelled[0] != spelled[1] or math.isclose(first, second, rel_tol=1e-14):
            break
    return spelled


def _number(value: Any, digits: int = 6) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def _spelled(column: Column, value: float, digits: int) -> str:
    if column.kind is not Kind.DATE:
        return _number(value, digits)
    seconds = round(value * 86_400)
    if column.values.dtype.kind == "m":
        return "-" * (seconds < 0) + str(datetime.timedelta(seconds=abs(seconds)))
    return str(np.datetime64(seconds, "s").astype("M8[D]" if digits == 3 else "M8[s]"))


def sets_apart(items: Items, labels: Indices, k: int) -> list[str]:
    """For each segment, the few columns in which it differs most from the rest, in words."""
    if not isinstance(items, Records):
        return [""] * k
    members = [np.flatnonzero(labels == segment) for segment in range(k)]
    phrases: list[list[tuple[float, str]]] = [[] for _ in members]
    for position in _worth_describing(items, members):
        column = items.column(position)
        if items.is_sparse:
            codes = (column.values != 0).astype(np.int64)
            column = Column.from_codes(column.name, codes, ["absent", "present"])
        tally = tally_of(column, members, bins=10)
        for segment, listed in enumerate(phrases):
            counts = tally.against_the_rest(segment)
            if counts[0].any() and counts[1].any() and (distance := float(hellinger(*counts))):
                words = difference(tally, segment, ("here", "in the rest"), only_more=True)
                listed.append((-distance, f"{column.name} {words}"))
    return ["; ".join(words for _, words in sorted(listed)[:_TELLING]) for listed in phrases]


def _worth_describing(items: Records, members: list[Indices]) -> Sequence[int]:
    """The columns to describe. Of sparse rows, those that most stand out in some segment."""
    if not items.is_sparse:
        return range(items.shape[1] if items.shape[1] <= _MOST_DESCRIBED else 0)
    present = cast(Any, items).matrix != 0
    excesses = (present[rows].mean(axis=0) - present.mean(axis=0) for rows in members if len(rows))
    return np.unique([np.argsort(-excess)[:_TELLING] for excess in excesses]).tolist()


def outcomes(dataset: Any, labels: Indices, k: int) -> dict[Hashable, list[str]]:
    """By shown column and segment: the median, or the shares of the commonest values."""
    members = [labels == segment for segment in range(k)]
    rows, summaries = dataset.first_rows(np.arange(len(labels))), {}
    for name in dataset.sheet.found(dataset.options.show):
        keys = dataset.reader.categories(name).take(rows)
        if dataset.reader.kind(name) is Kind.NUMBER and len(keys.categories) > 2:
            numbers = dataset.reader.column(name).take(rows)
            present = [numbers.values[within & ~numbers.missing] for within in members]
            summaries[name] = [
                f"median {np.median(values):,.6g}" if len(values) else "" for values in present
            ]
        else:
            summaries[name] = [_shares(keys, within) for within in members]
    return summaries


def _shares(keys: Column, within: Any) -> str:
    commonest = np.argsort(-np.bincount(keys.values[~keys.missing]), kind="stable")[:_TELLING]
    shares = [(keys.values[within] == code).sum() / max(1, within.sum()) for code in commonest]
    return ", ".join(
        f"{keys.categories[code]} {share:.0%}"
        for code, share in zip(commonest, shares, strict=True)
    )
