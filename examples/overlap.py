"""The same earth mover's distance, and very different similarity distances.

python examples/overlap.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import howfar as hf

rng = np.random.default_rng(1)


def one_apart(spread):
    """Two samples of one shape, scaled so that their earth mover's distance is exactly 1."""
    a, b = rng.normal(0, spread, (300, 2)), rng.normal([1, 0], spread, (300, 2))
    moved = hf.distance(a, b, "wasserstein")
    return a / moved, b / moved


def to_unit_square(a, b):
    both = np.vstack([a, b])
    return [(side - both.min(axis=0)) / np.ptp(both, axis=0) for side in (a, b)]


tight, wide = one_apart(0.15), one_apart(3)
cases = {
    "tight clouds": tight,
    "wide clouds": wide,
    "wide clouds, times 100": [side * 100 for side in wide],
    "wide clouds, features scaled to 0..1": to_unit_square(*wide),
}

figure = Figure(figsize=(13, 3.9), layout="constrained")
for axes, (title, (a, b)) in zip(figure.subplots(1, 4), cases.items(), strict=True):
    found = hf.transport(a, b)
    scores = f"earth mover's {found.cost:.3g}, similarity distance {found.similarity_distance:.2f}"
    print(f"{title}: {scores}")
    axes.scatter(*a.T, s=7)
    axes.scatter(*b.T, s=7, marker="^")
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title("\n".join([title, *scores.split(", ")]), fontsize=10)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "overlap.png", dpi=100)
