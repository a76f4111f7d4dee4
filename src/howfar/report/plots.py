"""A picture for each kind of result. Each draws a bounded number of marks, whatever the size."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from howfar.report.canvas import (
    FIRST,
    MUTED,
    SECOND,
    Picture,
    count_axis,
    name_ticks,
    picture,
    short,
)

if TYPE_CHECKING:
    from howfar.results import Explanation, Hits, Matrix, Neighbors, Pairs, Screening, Transport

_MOST_NAMED, _MOST_CELLS, _MOST_MARKS = 50, 1200, 4000


def _spread(count: int, most: int) -> NDArray[np.int64]:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _clustered(profiles: NDArray[Any]) -> NDArray[np.int64]:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    if min(profiles.shape) < 1 or len(profiles) < 3:
        return np.arange(len(profiles))
    finite = np.where(np.isfinite(profiles), profiles, 0)[:, _spread(profiles.shape[1], 200)]
    return leaves_list(linkage(pdist(finite / (np.abs(finite).max() or 1)), "average"))


def matrix(result: "Matrix") -> Picture:
    question = result._question
    rows, columns = (_spread(size, _MOST_CELLS) for size in result.values.shape)
    values = np.asarray(result.values[np.ix_(rows, columns)], np.float64)
    down = _clustered(values)
    across = down if question.alone else _clustered(values.T)
    with picture(8, 7) as figure:
        axes = figure.subplots()
        colours = colormaps["viridis" if result._similar else "viridis_r"].with_extremes(bad=MUTED)
        image = axes.imshow(
            values[np.ix_(down, across)] if values.size else [[np.nan]], colours, aspect="auto"
        )
        kind = "similarity" if result._similar else "distance"
        figure.colorbar(image, label=f"{question.measure} {kind} (bright is alike)")
        for side, axis, shown in ((0, axes.yaxis, rows[down]), (1, axes.xaxis, columns[across])):
            named: Any = question.name(side, shown) if len(shown) <= _MOST_NAMED else []
            name_ticks(axis, named, rotation=90 * side)
        sampled = (
            ""
            if values.shape == result.values.shape
            else "; a sample of {:,} by {:,}".format(*values.shape)
        )
        axes.set_title(f"{result._heading()}, clustered{sampled}")
    return figure


def _edges(values: NDArray[Any], count: int = 50) -> list[float]:
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    pad = max(1e-9 * abs(high), 0.5 * (low == high))
    return np.linspace(low - pad, high + pad, count + 1).tolist()


def pairs(result: "Pairs") -> Picture:
    question, flagged = result._question, result.distances
    sample, weights, total = flagged[:0], np.empty(0), 0
    if question.source:
        sample, weights, total = question.source.distribution(question.alone, flagged)
    edges = _edges(np.append(sample, flagged))
    with picture() as figure:
        axes = figure.subplots()
        if len(sample):
            label = f"all {total:,} pairs" + ", the farther ones estimated" * bool(
                weights.max() > 1
            )
            axes.hist(sample, edges, weights=weights, color=MUTED, label=label)
        axes.hist(flagged, edges, color=SECOND, label=f"the {len(flagged):,} listed")
        axes.set_ylim(0.7, 30 * max(1, total, len(flagged)))
        count_axis(axes)
        if len(flagged) and np.isfinite(flagged[0]):
            ends = question.name(0, result.left[:1])[0], question.name(1, result.right[:1])[0]
            axes.set_title(
                f"{result._heading()}; the closest is {short(ends[0])} and {short(ends[1])}"
            )
        axes.set(xlabel=f"{question.measure} distance (left is more alike)", ylabel="pairs")
        axes.legend(loc="upper left")
    return figure


def _joined(axes: Any, x: Any, y: Any, ends: Any, widths: Any, names: tuple[str, str]) -> None:
    lines = np.stack([x[ends[0]], y[ends[1]]], axis=1)
    if axes.get_xlabel() == "longitude":  # the short way may lead over the edge of the map
        lines[:, 1, 0] = lines[:, 0, 0] + (lines[:, 1, 0] - lines[:, 0, 0] + 180) % 360 - 180
    axes.add_collection(LineCollection(list(lines), colors="#555555", linewidths=widths, zorder=1))
    for points, colour, marker, name in zip(
        (y, x), (SECOND, FIRST), "^o", names[::-1], strict=True
    ):
        shown = points[_spread(len(points), 5 * _MOST_MARKS)]
        size = np.clip(2500 / max(1, len(shown)), 1.5, 40)
        axes.scatter(
            *shown.T,
            s=size,
            c=colour,
            marker=marker,
            linewidths=0,
            label=name,
            rasterized=len(shown) > 2000,
        )
    for handle in axes.figure.legend(loc="outside lower center", ncols=2).legend_handles:
        handle.set_sizes([30])


def _as_map(axes: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """(longitude, latitude), with the map cut where the widest stretch has no place."""
    longitudes = np.sort(np.append(x[:, 1], y[:, 1]) % 360)
    longitudes = longitudes[~np.isnan(longitudes)]
    west = (
        longitudes[(np.diff(longitudes, append=longitudes[0] + 360).argmax() + 1) % len(longitudes)]
        - 1e-9
    )
    axes.xaxis.set_major_formatter(lambda value, _: f"{(value + 180) % 360 - 180:g}")
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(1 / max(0.3, np.cos(np.radians(np.nanmedian(x[:, 0])))), "datalim")
    left, right = (
        np.column_stack([(side[:, 1] - west) % 360 + west, side[:, 0]]) for side in (x, y)
    )
    return left, right


def _by_rank(values: NDArray[Any], label: str, title: str) -> Picture:
    with picture() as figure:
        axes, ranks = figure.subplots(), np.arange(1, values.shape[1] + 1)
        shown = values[_spread(len(values), 300)]
        faint = np.clip(8 / max(1, len(shown)), 0.06, 1)
        axes.plot(
            ranks,
            shown.T if len(shown) else ranks * np.nan,
            color=FIRST,
            alpha=faint,
            marker="." if len(ranks) < 30 else "",
        )
        axes.locator_params("x", integer=True)
        axes.set(
            xlabel="rank", ylabel=label, title=f"{title}; a line for each of {len(shown):,} queries"
        )
    return figure


def neighbors(result: "Neighbors") -> Picture:
    question, filled = result._question, np.nonzero(result.indices >= 0)
    if not (question.source and question.source.is_on_earth and len(filled[0])):
        return _by_rank(result.distances, f"{question.measure} distance", result._heading())
    with picture(9, 6) as figure:
        axes = figure.subplots()
        x, y = _as_map(axes, *question.source.coordinates())
        drawn = _spread(len(filled[0]), _MOST_MARKS)
        rows, matches = filled[0][drawn], result.indices[filled][drawn]
        used, places = np.unique(matches, return_inverse=True)
        _joined(
            axes,
            x,
            y[used],
            (rows, places),
            np.where(filled[1][drawn], 0.4, 0.9),
            ("queries", "nearest places"),
        )
        for side, points, items in (
            (0, x, np.arange(len(x))),
            (1, y, used[:0] if question.alone else used),
        ):
            for item, label in (
                zip(items, question.name(side, items), strict=True)
                if len(x) + len(used) <= 30
                else ()
            ):
                axes.annotate(
                    short(label),
                    points[item],
                    (4, 4 - 14 * side),
                    textcoords="offset points",
                    color=(FIRST, SECOND)[side],
                )
        axes.margins(0.08)
        axes.set_title(result._heading())
    return figure


def hits(result: "Hits") -> Picture:
    return _by_rank(result.scores, "score", result._heading())


def transport(result: "Transport") -> Picture:
    source, solved = result._question.source, result._solved
    x, y = source.coordinates()
    with picture(8, 6) as figure:
        axes = figure.subplots()
        if source.is_on_earth:
            x, y = _as_map(axes, x, y)
        elif x.shape[1] == 1:
            x, y = np.column_stack([x, np.ones(len(x))]), np.column_stack([y, np.zeros(len(y))])
            axes.set_yticks([])
        else:
            if x.shape[1] > 2:
                both = np.nan_to_num(np.vstack([x, y]))
                both -= both.mean(axis=0)
                plane = np.linalg.svd(both[_spread(len(both), 2000)], full_matrices=False)[2][:2]
                x, y = np.split(both @ plane.T, [len(x)])
                axes.set(xlabel="first principal axis", ylabel="second principal axis")
            axes.set_aspect("equal", "datalim")
        drawn = _spread(len(solved.masses), _MOST_MARKS // 4)
        widths = np.clip(60 / len(drawn), 0.35, 3) * np.sqrt(
            solved.masses[drawn] / solved.masses.max()
        )
        _joined(axes, x, y, (solved.sources[drawn], solved.sinks[drawn]), widths, ("from", "to"))
        axes.set_title(f"{result._heading()}; {len(drawn):,} of {len(solved.masses):,} flows")
    return figure


def _bars(axes: Any, names: Any, values: Any, colours: Any = FIRST) -> None:
    axes.barh(np.arange(len(values)), values, color=colours)
    name_ticks(axes.yaxis, names)
    axes.invert_yaxis()


def explanation(result: "Explanation") -> Picture:
    parts = sorted(result.shares.items(), key=lambda part: -part[1])[:20] or list(
        result.counts.items()
    )
    with picture(7, 1.5 + 0.25 * len(parts)) as figure:
        axes = figure.subplots()
        _bars(axes, [result._named(key) for key, _ in parts], [value for _, value in parts])
        axes.set(
            xlabel=f"share of the {result._whole}" if result.shares else "count",
            title=short(result._heading(), 70),
        )
    return figure


def screening(result: "Screening") -> Picture:
    ranked, two = slice(25), len(result._groups) == 2
    names = [
        name if two else f"{short(name, 14)}: {group}"
        for name, group in zip(result.feature, result.group, strict=True)
    ]
    with picture(11, 7) as figure:
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(4, 5))[0]
        axes = left.subplots()
        _bars(
            axes,
            names[ranked],
            result.hellinger[ranked],
            np.where(result.p_value[ranked] > 0.05, MUTED, FIRST),
        )
        axes.set(xlabel="Hellinger distance (grey: p > 0.05)", title="What tells the groups apart")
        panels = right.subplots(min(3, len(names)), squeeze=False)[:, 0]
        for panel, feature, group in zip(panels, result.feature, result.group, strict=False):
            headings, counts = result._tallies[feature]
            own = counts[result._groups.index(group)]
            shares = [side / side.sum() for side in (own, counts.sum(axis=0) - own)]
            kept = np.sort(
                np.argsort(-(shares[0] + shares[1]))[: min(12, np.count_nonzero(sum(shares)))]
            )
            labels = (group, result._groups[1] if two else "the rest")
            bars = [
                panel.bar(np.arange(len(kept)) + shift, share[kept], 0.4, color=colour)
                for share, shift, colour in zip(shares, (-0.2, 0.2), (FIRST, SECOND), strict=True)
            ]
            spelled = [*map(_heading, headings), "(missing)"]
            name_ticks(
                panel.xaxis, [spelled[at] for at in kept], rotation=25, ha="right", fontsize=8
            )
            panel.set(title=short(feature, 50), ylabel="share of group")
            panel.legend(bars, list(map(short, labels)))
    return figure


def _heading(heading: Any) -> Any:
    if isinstance(heading, tuple) and len(heading) == 2:
        return " to ".join(dict.fromkeys(map(short, heading)))
    return heading


def before_and_after(title: str, names: list[Any], before: Any, after: Any) -> Picture:
    with picture(8, 0.8 + 1.7 * len(names)) as figure:
        for panels, name, *sides in zip(
            figure.subplots(len(names), 2, squeeze=False), names, before.T, after.T, strict=True
        ):
            for axes, values, colour, when in zip(
                panels, sides, (MUTED, FIRST), ("before", "after"), strict=True
            ):
                axes.hist(values[np.isfinite(values)], _edges(values, 40), color=colour)
                axes.set_title(f"{short(name)}, {when}")
        figure.suptitle(title)
    return figure
