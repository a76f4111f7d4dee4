"""Points joined by lines: places and their nearest, and the flows of a transport plan."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from howfar.core.arrays import Floats, Indices
from howfar.results.base import thinned
from howfar.results.pictures.charts import FIRST, SECOND, Namer, Picture, picture, short

_MOST_MARKS, _MOST_NAMED = 4000, 30


class Lines(NamedTuple):
    """Which points of x are joined to which of y, and how heavily."""

    left: Indices
    right: Indices
    weights: Floats


class Filling(NamedTuple):
    """How full each site is, from 0 to 1, and which places are not wholly served."""

    fullness: Floats
    left_over: Indices


def _joined(axes: Any, x: Any, y: Any, ends: Any, widths: Any, names: tuple[str, str]) -> None:
    lines = np.stack([x[ends[0]], y[ends[1]]], axis=1)
    if axes.get_xlabel() == "longitude":  # the short way may lead over the edge of the map
        lines[:, 1, 0] = lines[:, 0, 0] + (lines[:, 1, 0] - lines[:, 0, 0] + 180) % 360 - 180
    axes.add_collection(LineCollection(list(lines), colors="#555555", linewidths=widths, zorder=2))
    for points, colour, marker, name in zip(
        (y, x), (SECOND, FIRST), "^o", names[::-1], strict=True
    ):
        shown = points[thinned(len(points), 5 * _MOST_MARKS)]
        size = np.clip(2500 / max(1, len(shown)), 1.5, 40)
        axes.scatter(
            *shown.T,
            s=size,
            c=colour,
            marker=marker,
            linewidths=0,
            label=name,
            zorder=4 if points is y else 3,
            rasterized=len(shown) > 2000,
        )
    for handle in axes.figure.legend(loc="outside lower center", ncols=2).legend_handles:
        handle.set_sizes([30])


def _as_map(axes: Any, x: Any, y: Any) -> tuple[Any, Any]:
    """Both sides as (longitude, latitude), cut where the widest stretch has no place."""
    longitudes = np.sort(np.append(x[:, 1], y[:, 1]) % 360)
    longitudes = longitudes[~np.isnan(longitudes)]
    widest = np.diff(longitudes, append=longitudes[0] + 360).argmax()
    west = longitudes[(widest + 1) % len(longitudes)] - 1e-9
    axes.xaxis.set_major_formatter(lambda value, _: f"{(value + 180) % 360 - 180:g}")
    axes.set(xlabel="longitude", ylabel="latitude")
    axes.set_aspect(1 / max(0.3, np.cos(np.radians(np.nanmedian(x[:, 0])))), "datalim")
    left, right = (
        np.column_stack([(side[:, 1] - west) % 360 + west, side[:, 0]]) for side in (x, y)
    )
    return left, right


def _axis_label(rank: str, direction: Floats, names: Any) -> str:
    if names is None:
        return f"{rank} principal axis"
    strongest = np.argsort(-np.abs(direction), kind="stable")[:2]
    return f"{rank} principal axis: mostly {' and '.join(short(names[at]) for at in strongest)}"


def flows(x: Floats, y: Floats, links: Lines, on_earth: bool, names: Any, title: str) -> Picture:
    """A picture of a plan's flows. `names` has those of the columns, or is None."""
    with picture(8, 6) as figure:
        axes = figure.subplots()
        if names is not None and len(names) <= 2:
            axes.set(**dict(zip(("xlabel", "ylabel"), map(short, names), strict=False)))
        if on_earth:
            x, y = _as_map(axes, x, y)
        elif x.shape[1] == 1:
            x, y = np.column_stack([x, np.ones(len(x))]), np.column_stack([y, np.zeros(len(y))])
            axes.set_yticks([])
        else:
            if x.shape[1] > 2:
                both = np.ma.masked_invalid(np.vstack([x, y]))
                both = (both - both.mean(axis=0)).filled(0)
                plane = np.linalg.svd(both[thinned(len(both), 2000)], full_matrices=False)[2][:2]
                x, y = np.split(both @ plane.T, [len(x)])
                axes.set(
                    xlabel=_axis_label("first", plane[0], names),
                    ylabel=_axis_label("second", plane[1], names),
                )
            axes.set_aspect("equal", "datalim")
        drawn = thinned(len(links.weights), _MOST_MARKS // 4)
        widths = np.clip(60 / len(drawn), 0.35, 3) * np.sqrt(
            links.weights[drawn] / links.weights.max()
        )
        _joined(axes, x, y, (links.left[drawn], links.right[drawn]), widths, ("from", "to"))
        axes.set_title(f"{title}; {len(drawn):,} of {len(links.weights):,} flows")
    return figure


def linked_places(
    x: Floats,
    y: Floats,
    links: Lines,
    name: Namer,
    roles: tuple[str, str],
    title: str,
    filling: Filling | None = None,
) -> Picture:
    """A map, cut to the places that are linked. The others of y lie faintly behind them."""
    drawn = thinned(len(links.left), _MOST_MARKS)
    (rows, left), (columns, right) = (
        np.unique(ends[drawn], return_inverse=True) for ends in links[:2]
    )
    with picture(9, 6.5) as figure:
        axes = figure.subplots()
        starts, ends = _as_map(axes, x[rows], y[columns])
        _joined(axes, starts, ends, (left, right), links.weights[drawn], roles)
        if filling is not None:
            _draw_filling(axes, ends, filling.fullness[columns], x[filling.left_over])
        axes.margins(0.12)
        axes.set_title(title)
        figure.draw_without_rendering()  # which settles the limits
        axes.set(autoscale_on=False, adjustable="box")
        others, west = y[thinned(len(y), 5 * _MOST_MARKS)], axes.get_xlim()[0]
        longitudes, latitudes = (others[:, 1] - west) % 360 + west, others[:, 0]
        axes.scatter(longitudes, latitudes, 6, "#c9cfd4", linewidths=0, zorder=1, rasterized=True)
        if len(rows) + len(columns) <= _MOST_NAMED:
            _name_points(axes, [(starts, name(0, rows), FIRST), (ends, name(1, columns), SECOND)])
        _scale_bar(axes)
    return figure


def _draw_filling(axes: Any, sites: Floats, fullness: Floats, left_over: Floats) -> None:
    size = np.clip(12_000 / len(sites), 12, 130)
    look = {"marker": "^", "cmap": "YlOrRd", "edgecolors": "black", "linewidths": 0.4, "zorder": 5}
    drawn = axes.scatter(*sites.T, size, 100 * fullness, vmin=0, vmax=100, **look)
    axes.figure.colorbar(drawn, label="how full each site is (%)", shrink=0.7)
    if len(left_over := left_over[thinned(len(left_over), _MOST_MARKS)]):
        middle = np.median(sites[:, 0])
        longitudes = (left_over[:, 1] - middle + 180) % 360 - 180 + middle
        marks = axes.scatter(
            longitudes, left_over[:, 0], size / 3, "black", marker="x", linewidths=0.7, zorder=4
        )
        axes.legend([marks], ["left over"], loc="upper right")


def _name_points(axes: Any, sides: list[tuple[Floats, Any, str]]) -> None:
    """Write each name in the nearest place inside the map where it covers no other."""
    marks = axes.transData.transform(np.vstack([points for points, _, _ in sides]))
    taken = [Bbox([mark - 5, mark + 5]) for mark in marks]
    named = set()
    for points, labels, colour in sides:
        for point, label in zip(points, labels, strict=True):
            if (key := (*point, str(label))) in named:  # a place may be on both sides
                continue
            named.add(key)
            leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.4}
            text = axes.annotate(
                short(label, 40),
                point,
                (0, 0),
                textcoords="offset points",
                color=colour,
                zorder=5,
                fontsize=8,
                arrowprops=leader,
            )
            for rise, to_right in itertools.product(
                (8, -16, 22, -30, 36, -44, 50, -58), (True, False)
            ):
                text.set(position=(6 if to_right else -6, rise), ha="left" if to_right else "right")
                text.update_positions(axes.figure.canvas.get_renderer())
                box = Text.get_window_extent(text)
                is_inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
                if is_inside and not box.count_overlaps(taken):
                    break
            taken.append(box)


def _scale_bar(axes: Any) -> None:
    """Draw a scale bar that is true at its own latitude."""
    (west, east), (south, north) = axes.get_xlim(), axes.get_ylim()
    latitude = south + 0.04 * (north - south)
    km_in_a_degree = 111.195 * math.cos(math.radians(min(abs(latitude), 85)))
    room = (east - west) * km_in_a_degree / 4
    unit = 10.0 ** math.floor(math.log10(room))
    length = max(step * unit for step in (1, 2, 5) if step * unit <= room * (1 + 1e-9))
    start = west + 0.03 * (east - west)
    axes.plot([start, start + length / km_in_a_degree], [latitude] * 2, "k|-", zorder=6)
    axes.annotate(
        f"{length:,g} km ({length / 1.609344:,.{0 if length >= 50 else 2}f} mi)",
        (start, latitude),
        (0, 6),
        textcoords="offset points",
        zorder=6,
    )
