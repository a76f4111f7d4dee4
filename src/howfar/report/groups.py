"""Pictures of how groups differ."""

from typing import Any

import numpy as np

from howfar.report.canvas import FIRST, MUTED, SECOND, Picture, bars, name_ticks, picture, short


def screening(table: dict[str, Any], groups: list[Any], tallies: dict[Any, Any]) -> Picture:
    ranked, two = slice(25), len(groups) == 2
    names = [
        name if two else f"{short(name, 14)}: {group}"
        for name, group in zip(table["feature"], table["group"], strict=True)
    ]
    with picture(11, 7) as figure:
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(4, 5))[0]
        axes = left.subplots()
        bars(
            axes,
            names[ranked],
            table["hellinger"][ranked],
            np.where(table["p_value"][ranked] > 0.05, MUTED, FIRST),
        )
        axes.set(xlabel="Hellinger distance (grey: p > 0.05)", title="What tells the groups apart")
        panels = right.subplots(min(3, len(names)), squeeze=False)[:, 0]
        for panel, feature, group in zip(panels, table["feature"], table["group"], strict=False):
            headings, counts = tallies[feature]
            own = counts[groups.index(group)]
            shares = [side / side.sum() for side in (own, counts.sum(axis=0) - own)]
            kept = np.sort(
                np.argsort(-(shares[0] + shares[1]))[: min(12, np.count_nonzero(sum(shares)))]
            )
            labels = (group, groups[1] if two else "the rest")
            drawn = [
                panel.bar(np.arange(len(kept)) + shift, share[kept], 0.4, color=colour)
                for share, shift, colour in zip(shares, (-0.2, 0.2), (FIRST, SECOND), strict=True)
            ]
            spelled = [*map(_heading, headings), "(missing)"]
            name_ticks(
                panel.xaxis, [spelled[at] for at in kept], rotation=25, ha="right", fontsize=8
            )
            panel.set(title=short(feature, 50), ylabel="share of group")
            panel.legend(drawn, list(map(short, labels)))
    return figure


def _heading(heading: Any) -> Any:
    if isinstance(heading, tuple) and len(heading) == 2:
        return " to ".join(dict.fromkeys(map(short, heading)))
    return heading
