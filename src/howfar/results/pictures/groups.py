"""Pictures of how groups differ."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from howfar.core.arrays import Floats, Indices, Scores
from howfar.results.pictures.charts import (
    FIRST,
    MUTED,
    SECOND,
    Picture,
    bars,
    bin_edges,
    name_ticks,
    picture,
    short,
)


def screening(table: dict[str, Any], groups: list[Any], tallies: dict[Any, Any]) -> Picture:
    ranked, two = slice(25), len(groups) == 2
    names = [
        name if two else f"{short(name, 14)}: {group}"
        for name, group in zip(table["feature"], table["group"], strict=True)
    ]
    with picture(11, 7) as figure:
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(4, 5))[0]
        axes = left.subplots()
        colours = np.where(table["clear"][ranked], FIRST, MUTED)
        bars(axes, names[ranked], table["hellinger"][ranked], colours)
        axes.set(
            xlabel="0: the same mix in both groups; 1: no overlap\nA grey bar could be chance.",
            title="What tells the groups apart",
            xlim=(0, 1),
        )
        panels = right.subplots(min(3, len(names)), squeeze=False)[:, 0]
        telling = np.argsort(~table["clear"], kind="stable")
        for panel, row in zip(panels, telling, strict=False):
            feature, group = table["feature"][row], table["group"][row]
            headings, counts = tallies[feature]
            in_group = counts[groups.index(group)]
            shares = [side / side.sum() for side in (in_group, counts.sum(axis=0) - in_group)]
            pooled = shares[0] + shares[1]
            kept = np.sort(np.argsort(-pooled)[: min(12, np.count_nonzero(pooled))])
            labels = (group, groups[1] if two else "the rest")
            drawn = [
                panel.bar(np.arange(len(kept)) + shift, share[kept], 0.4, color=colour)
                for share, shift, colour in zip(shares, (-0.2, 0.2), (FIRST, SECOND), strict=True)
            ]
            spelled = [*map(_heading, headings), "(missing)"]
            name_ticks(
                panel.xaxis, [spelled[at] for at in kept], rotation=25, ha="right", fontsize=8
            )
            panel.set(
                title=f"{short(feature, 50)}\n{short(table['difference'][row], 80)}",
                ylabel="share of group",
            )
            panel.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
            panel.legend(drawn, list(map(short, labels)))
    return figure


def _heading(heading: Any) -> Any:
    if isinstance(heading, tuple) and len(heading) == 2:
        return " to ".join(dict.fromkeys(map(short, heading)))
    return heading


def shuffles(values: Floats, observed: float, title: str) -> Picture:
    with picture() as figure:
        axes = figure.subplots()
        edges = bin_edges(np.append(values, observed))
        axes.hist(
            values, edges, color=MUTED, label=f"{len(values):,} random splits of all the rows"
        )
        axes.axvline(observed, color=SECOND, linewidth=2, label="the two sets as they are")
        axes.set(
            xlabel="similarity distance (right is farther apart)", ylabel="splits", title=title
        )
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def _flattened(distances: Scores) -> tuple[Floats, float]:
    """Classical scaling to the plane, and the share of the distances' variance that it keeps."""
    true = distances.astype(np.float64) / (distances.max() or 1)
    inner = -(((true + true.T) / 2) ** 2) / 2
    inner -= inner.mean(axis=0)
    inner -= inner.mean(axis=1, keepdims=True)
    lengths, axes = np.linalg.eigh(inner)
    points = axes[:, :-3:-1] * np.sqrt(lengths[:-3:-1].clip(0))
    above = np.triu_indices(len(true), 1)
    drawn, true = np.linalg.norm(points[above[0]] - points[above[1]], axis=1), true[above]
    if min(drawn.std(), true.std()) < 1e-12:
        return points, float(np.allclose(drawn, true))
    return points, float(np.corrcoef(drawn, true)[0, 1] ** 2)


def segment_map(distances: Scores, labels: Indices, sizes: Indices, title: str) -> Picture:
    """A map of the segments. The first items are the segments' typical ones, in order."""
    points, kept = _flattened(distances)
    with picture(9, 6.5) as figure:
        axes, colours = figure.subplots(), colormaps["tab10" if len(sizes) <= 10 else "tab20"]
        for segment, size in enumerate(sizes):
            colour, name = colours(segment % colours.N), f"{segment}: {size:,} rows"
            across, up = points[labels == segment].T
            axes.scatter(across, up, s=12, color=colour, alpha=0.6, linewidths=0, label=name)
            box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour, "linewidth": 2}
            axes.annotate(str(segment), points[segment], ha="center", va="center", bbox=box)
        caption = (
            f"Alike rows lie close, and a circle marks a typical row. The map of {len(points):,} "
            f"rows keeps {kept:.0%} of the variation in their distances."
        )
        axes.set(xticks=[], yticks=[], xlabel=caption, title=title)
        axes.set_aspect("equal", "datalim")
        if len(sizes) <= 20:
            figure.legend(loc="outside right upper", title="segment", markerscale=2)
    return figure
