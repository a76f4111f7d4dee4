"""python -m benchmarks.layouts: each verb on awkward data, as a multiple of its time on random
data.

It fails if any takes more than three times as long.
"""

import sys
import time

import numpy as np

import howfar as hf

MOST = 3


def layouts(count, width):
    rng = np.random.default_rng(0)
    random = rng.normal(size=(count, width))
    return {
        "random": random,
        "sorted": random + np.linspace(1, 100, count)[:, None],
        "repeated": random[rng.integers(count // 200, size=count)],
        "clustered": 100 * random[rng.integers(20, size=count)] + random,
        "constant": np.ones((count, width)),
    }


def halves(rows):
    return rows[::2].copy(), rows[1::2].copy()


JOBS = {
    "pairwise, 32 columns": (6000, 32, lambda x: hf.pairwise(*halves(x))),
    "pairwise, cosine": (6000, 32, lambda x: hf.pairwise(*halves(x), "cosine")),
    "paired": (400_000, 32, lambda x: hf.paired(*halves(x))),
    "nearest, 3 columns": (200_000, 3, lambda x: hf.nearest(x, k=10)),
    "nearest, 32 columns": (30_000, 32, lambda x: hf.nearest(*halves(x), k=10)),
    "nearest, 32 columns, within x": (20_000, 32, lambda x: hf.nearest(x, k=10)),
    "nearest, cosine, 256 columns": (20_000, 256, lambda x: hf.nearest(*halves(x), "cosine", k=10)),
    "nearest, gower": (20_000, 12, lambda x: hf.nearest(*halves(x), "gower", k=10)),
    "pairs, top 1,000, 3 columns": (200_000, 3, lambda x: hf.pairs(x, top=1000)),
    "pairs, top 1,000, 32 columns": (20_000, 32, lambda x: hf.pairs(x, top=1000)),
    "pairs, top 200,000": (8000, 32, lambda x: hf.pairs(x, top=200_000)),
    "match": (8000, 6, lambda x: hf.match(x[::4], np.delete(x, np.s_[::4], 0))),
    "transport": (14_000, 2, lambda x: hf.transport(*halves(x)).cost),
}


def seconds(call, rows):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        call(rows)
        times.append(time.perf_counter() - start)
    return min(times)


def main(words):
    names = list(layouts(200, 1))
    print(f"| job | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    worst = 0
    for title, (count, width, call) in JOBS.items():
        if not words or any(word in title for word in words):
            usual, *others = (seconds(call, rows) for rows in layouts(count, width).values())
            ratios = " | ".join(f"{one / usual:.1f}" for one in others)
            print(f"| {title} | {usual * 1e3:.0f} ms | {ratios} |", flush=True)
            worst = max(worst, max(others) / usual)
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
