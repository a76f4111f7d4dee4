"""Points joined by lines: places and their nearest, and the flows of a transport plan."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection

from howfar.arrays import Floats, Indices
from howfar.report.canvas import FIRST, SECOND, Namer, Picture, picture, short, thinned

_MOST_MARKS, _MOST_NAMED = 4000, 30


class Links(NamedTuple):
    """Which points of x are joined to which of y, and how heavily."""

    left: Indices
    right: Indices
    weights: Floats


def _joined(axes: Any, x: Any, y: Any, ends: Any, widths: Any, names: tuple[str, str]) -> None:
    lines = np.stack([x[ends[0]], y[ends[1]]], axis=1)
    if axes.get_xlabel() == "longitude":  # the short way may lead over the edge of the map
        lines[:, 1, 0] = lines[:, 0, 0] + (lines[:, 1, 0] - lines[:, 0, 0] + 180) % 360 - 180
    axes.add_collection(LineCollection(list(lines), colors="#555555", linewidths=widths, zorder=1))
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


def flows(x: Floats, y: Floats, links: Links, on_earth: bool, title: str) -> Picture:
    with picture(8, 6) as figure:
        axes = figure.subplots()
        if on_earth:
            x, y = _as_map(axes, x, y)
        elif x.shape[1] == 1:
            x, y = np.column_stack([x, np.ones(len(x))]), np.column_stack([y, np.zeros(len(y))])
            axes.set_yticks([])
        else:
            if x.shape[1] > 2:
                both = np.nan_to_num(np.vstack([x, y]))
                both -= both.mean(axis=0)
                plane = np.linalg.svd(both[thinned(len(both), 2000)], full_matrices=False)[2][:2]
                x, y = np.split(both @ plane.T, [len(x)])
                axes.set(xlabel="first principal axis", ylabel="second principal axis")
            axes.set_aspect("equal", "datalim")
        drawn = thinned(len(links.weights), _MOST_MARKS // 4)
        widths = np.clip(60 / len(drawn), 0.35, 3) * np.sqrt(
            links.weights[drawn] / links.weights.max()
        )
        _joined(axes, x, y, (links.left[drawn], links.right[drawn]), widths, ("from", "to"))
        axes.set_title(f"{title}; {len(drawn):,} of {len(links.weights):,} flows")
    return figure


def nearest_places(
    x: Floats, y: Floats, links: Links, name: Namer, alone: bool, title: str
) -> Picture:
    with picture(9, 6) as figure:
        axes = figure.subplots()
        x, y = _as_map(axes, x, y)
        drawn = thinned(len(links.left), _MOST_MARKS)
        used, places = np.unique(links.right[drawn], return_inverse=True)
        ends = links.left[drawn], places
        _joined(axes, x, y[used], ends, links.weights[drawn], ("queries", "nearest places"))
        if len(x) + len(used) <= _MOST_NAMED:
            _name_points(axes, x, name(0, np.arange(len(x))), 4, FIRST)
            if not alone:
                _name_points(axes, y[used], name(1, used), -10, SECOND)
        axes.margins(0.08)
        axes.set_title(title)
    return figure


def _name_points(axes: Any, points: Floats, labels: Any, rise: float, colour: str) -> None:
    for point, label in zip(points, labels, strict=True):
        axes.annotate(short(label), point, (4, rise), textcoords="offset points", color=colour)
