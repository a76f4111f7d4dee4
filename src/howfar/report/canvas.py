"""Figures on which users' text stays text."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from howfar.errors import printable
from howfar.runtime.arrays import Indices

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


def name_ticks(axis: Any, labels: Any, **style: Any) -> None:
    axis.set_ticks(
        range(len(labels)), [short(label) for label in labels], parse_math=False, **style
    )


def count_axis(axes: Any) -> None:
    """A log scale whose labels are plain numbers, since math text is off."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else "")
    axes.yaxis.set_minor_formatter(lambda value, _: "")


Namer = Callable[[int, Indices], NDArray[Any]]
"""The labels of some items of the first side (0) or the second (1)."""


def thinned(count: int, most: int) -> NDArray[np.int64]:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def bars(axes: Any, names: Any, values: Any, colours: Any = FIRST) -> None:
    axes.barh(np.arange(len(values)), values, color=colours)
    name_ticks(axes.yaxis, names)
    axes.invert_yaxis()
