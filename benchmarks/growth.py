"""python -m benchmarks.growth [NAME ...]: how time and memory grow with the size of a job."""

import sys
from functools import partial

import howfar as hf
from benchmarks import transport
from benchmarks.harness import duration, peak_bytes, timed


def in_the_plane(count):
    x, _, y, _ = transport.clouds(count, count, 2)
    return partial(hf.distance, x, y, "wasserstein")


JOBS = {
    "transport": ("points a side", in_the_plane, [1_000, 3_000, 10_000, 30_000, 100_000]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        unit, build, sizes = JOBS[name]
        build(sizes[0])()
        print(f"\n{name}\n\n| {unit} | time | peak |\n|---|---|---|")
        for size in sizes:
            job = build(size)
            seconds, peak = timed(job)[0], peak_bytes(job)
            print(f"| {size:,} | {duration(seconds)} | {peak / 1e6:,.0f} MB |", flush=True)
