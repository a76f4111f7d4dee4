"""Charts of scores, each with a bounded number of marks. Users' text stays text on them."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.messages import printable
from howfar.results.base import thinned

FIRST, SECOND, MUTED = "#1f6fb4", "#d9601a", "#9aa3ab"
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}
_MOST_NAMED, _MOST_CELLS = 50, 1200

Namer = Callable[[int, Indices], NDArray[Any]]
"""The labels of some items of the first side (0) or the second (1)."""


class Picture(Figure):
    """A Matplotlib figure that a notebook shows without pyplot."""

    def rendered(self, suffix: str) -> bytes:
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            self.savefig(buffer, format=suffix.lower().lstrip("."), dpi=120)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.rendered("png")


@contextmanager
def picture(width: float = 8, height: float = 5) -> Iterator[Picture]:
    with matplotlib.rc_context(_STYLE):
        figure = Picture(figsize=(width, height), layout="constrained")
        FigureCanvasAgg(figure)  # so that text can be measured
        yield figure


def short(label: Any, most: int = 26) -> str:
    text = printable(f"{label:.4g}" if isinstance(label, float) else str(label))
    return text if len(text) <= most else text[: most - 1] + "…"


def _name_ticks(axis: Any, labels: Any, **style: Any) -> None:
    axis.set_ticks(range(len(labels)), list(map(short, labels)), parse_math=False, **style)


def _count_axis(axes: Any, top: int) -> None:
    """A log scale whose labels are plain numbers, since math text is off."""
    axes.set_ylim(0.7, top)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    axes.yaxis.set_minor_formatter(lambda value, _: "")


def _bars(axes: Any, names: Any, values: Any, colours: Any = FIRST) -> None:
    axes.barh(np.arange(len(values)), values, color=colours)
    _name_ticks(axes.yaxis, names)
    axes.invert_yaxis()


def _clustered(profiles: NDArray[Any]) -> Indices:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    if min(profiles.shape) < 1 or len(profiles) < 3:
        return np.arange(len(profiles))
    finite = np.where(np.isfinite(profiles), profiles, 0)[:, thinned(profiles.shape[1], 200)]
    return leaves_list(linkage(pdist(finite / (np.abs(finite).max() or 1)), "average"))


def heat_map(
    matrix: Scores, name: Namer, alone: bool, similar: bool, measure: str, title: str
) -> Picture:
    rows, columns = (thinned(size, _MOST_CELLS) for size in matrix.shape)
    values = np.asarray(matrix[np.ix_(rows, columns)], np.float64)
    down = _clustered(values)
    across = down if alone else _clustered(values.T)
    with picture(8, 7) as figure:
        axes = figure.subplots()
        colours = colormaps["viridis" if similar else "viridis_r"].with_extremes(bad=MUTED)
        image = axes.imshow(
            values[np.ix_(down, across)] if values.size else [[np.nan]], colours, aspect="auto"
        )
        kind = "similarity" if similar else "distance"
        figure.colorbar(image, label=f"{measure} {kind} (bright is alike)")
        for side, axis, shown in ((0, axes.yaxis, rows[down]), (1, axes.xaxis, columns[across])):
            named: Any = name(side, shown) if len(shown) <= _MOST_NAMED else []
            _name_ticks(axis, named, rotation=90 * side)
        title += ", clustered"
        if values.shape != matrix.shape:
            title += "; a sample of {:,} by {:,}".format(*values.shape)
        axes.set_title(title)
    return figure


def _bin_edges(values: NDArray[Any], count: int = 50) -> list[float]:
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    pad = max(1e-9 * abs(high), 0.5 * (low == high))
    return np.linspace(low - pad, high + pad, count + 1).tolist()


def among_all_pairs(
    listed: Scores, behind: tuple[Scores, Scores, int] | None, measure: str, title: str
) -> Picture:
    """A histogram of the listed pairs, in front of all pairs.

    `behind` has distances of all pairs, how many pairs each stands for, and their number.
    """
    sample, weights, total = behind or (listed[:0], np.empty(0), 0)
    edges = _bin_edges(np.append(sample, listed))
    with picture() as figure:
        axes = figure.subplots()
        if len(sample):
            estimated = ", the farther ones estimated" if weights.max() > 1 else ""
            label = f"all {total:,} pairs{estimated}"
            axes.hist(sample, edges, weights=weights, color=MUTED, label=label)
        axes.hist(listed, edges, color=SECOND, label=f"the {len(listed):,} listed")
        _count_axis(axes, 30 * max(1, total, len(listed)))
        axes.set(xlabel=f"{measure} distance (left is more alike)", ylabel="pairs", title=title)
        axes.legend(loc="upper left")
    return figure


def by_rank(values: NDArray[Any], label: str, title: str) -> Picture:
    with picture() as figure:
        axes, ranks = figure.subplots(), np.arange(1, values.shape[1] + 1)
        shown = values[thinned(len(values), 300)]
        faint = np.clip(8 / max(1, len(shown)), 0.06, 1)
        lines = shown.T if len(shown) else ranks * np.nan
        axes.plot(ranks, lines, color=FIRST, alpha=faint, marker="." if len(ranks) < 30 else "")
        axes.locator_params("x", integer=True)
        axes.set(
            xlabel="rank", ylabel=label, title=f"{title}; a line for each of {len(shown):,} queries"
        )
    return figure


def parts(named: list[tuple[str, float]], label: str, title: str) -> Picture:
    with picture(7, 1.5 + 0.25 * len(named)) as figure:
        axes = figure.subplots()
        _bars(axes, [name for name, _ in named], [value for _, value in named])
        axes.set(xlabel=label, title=short(title, 70))
    return figure


def before_and_after(title: str, names: list[Any], before: Any, after: Any) -> Picture:
    with picture(8, 0.8 + 1.7 * len(names)) as figure:
        for panels, name, *sides in zip(
            figure.subplots(len(names), 2, squeeze=False), names, before.T, after.T, strict=True
        ):
            for axes, values, colour, when in zip(
                panels, sides, (MUTED, FIRST), ("before", "after"), strict=True
            ):
                axes.hist(values[np.isfinite(values)], _bin_edges(values, 40), color=colour)
                axes.set_title(f"{short(name)}, {when}")
        figure.suptitle(title)
    return figure


def verdicts(
    pairs: list[tuple[Any, Any]],
    evidence: Any,
    stands_out: Any,
    line: float | None,
    label: str,
    title: str,
) -> Picture:
    """A chart of each pair's evidence. Only a pair that stands out is coloured and named."""
    evidence, stands_out = evidence[:30], stands_out[:30]
    with picture(8, 1.6 + 0.2 * len(evidence)) as figure:
        axes, rows = figure.subplots(), range(len(evidence))
        names = [
            f"{short(left, 16)} and {short(right, 16)}" if is_lead else ""
            for (left, right), is_lead in zip(pairs, stands_out, strict=False)
        ]
        axes.scatter(evidence, rows, c=[SECOND if is_lead else MUTED for is_lead in stands_out])
        axes.set_yticks(rows, names)
        axes.invert_yaxis()
        axes.set(xlabel=label, ylabel="most alike first", title=title)
        if line is not None:
            axes.axvline(line, color="black", linestyle="--", label="a pair stands out beyond this")
            figure.legend(loc="outside lower center")
    return figure


def balance(differences: dict[Any, tuple[float, float]], title: str) -> Picture:
    names = sorted(differences, key=lambda name: -np.nan_to_num(abs(differences[name][0])))[:40]
    before, after = np.array([differences[name] for name in names]).T
    with picture(8, 1.8 + 0.25 * len(names)) as figure:
        axes = figure.subplots()
        axes.axvspan(-0.1, 0.1, color="#eef1f4", label="within 0.1, which counts as balanced")
        axes.scatter(before, range(len(names)), c=MUTED, label="before matching")
        axes.scatter(after, range(len(names)), c=FIRST, label="after")
        _name_ticks(axes.yaxis, names)
        axes.invert_yaxis()
        axes.set(xlabel="difference of the means, in standard deviations", title=short(title, 70))
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def chances(linked: NDArray[Any], left_out: NDArray[Any], title: str) -> Picture:
    edges = np.linspace(0, 1, 21).tolist()
    with picture() as figure:
        axes = figure.subplots()
        axes.hist(linked, edges, color=FIRST, label="linked")
        if len(left_out):
            axes.hist(left_out, edges, color=MUTED, label="not linked")
        _count_axis(axes, 3 * max(1, len(linked), len(left_out)))
        axes.set(xlabel="chance of being the same thing", ylabel="pairs", title=short(title, 80))
        axes.legend(loc="upper left")
    return figure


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
        _bars(axes, names[ranked], table["hellinger"][ranked], colours)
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
            _name_ticks(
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
        edges = _bin_edges(np.append(values, observed))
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
