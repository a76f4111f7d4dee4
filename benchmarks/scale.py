"""python -m benchmarks.scale: memory from disk, a cluster's efficiency, and ten times the rows.

It writes about 3 GB of temporary files. Memory is the peak resident size of a new process.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import howfar as hf
from benchmarks.harness import duration, timed
from howfar.engine.workers import connected

BUDGET_MB, WIDTH = 250, 128


def command(folder, line):
    """Seconds, and peak megabytes."""
    arguments = [sys.executable, "-m", "howfar", *line.split(), "--memory", f"{BUDGET_MB}MB"]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(arguments, cwd=folder, stderr=subprocess.PIPE) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.002)
        if child.returncode:
            raise RuntimeError(child.stderr.read().decode())
    return time.perf_counter() - start, peak / 1e6


def from_disk(folder):
    rows = np.random.default_rng(0).standard_normal((BUDGET_MB * 10**6 // WIDTH, WIDTH), "f4")
    sizes = {"q": 1000, "tenth": len(rows) // 10, "big": len(rows), "square": 16_000}
    for name, size in sizes.items():
        np.save(folder / f"{name}.npy", rows[:size])
        pl.DataFrame(rows[:size]).with_row_index("id").write_parquet(folder / f"{name}.parquet")
    print(f"| with --memory {BUDGET_MB}MB | time | peak |\n|---|---|---|")
    for title, line in {
        "nearest, 1,000 queries in 100 MB of .npy": "nearest q.npy tenth.npy -o n.csv",
        "the same in 1 GB": "nearest q.npy big.npy -o n.csv",
        "the same in 100 MB of Parquet": "nearest q.parquet tenth.parquet -o n.csv",
        "the same in 1 GB of Parquet": "nearest q.parquet big.parquet -o n.csv",
        "a 1 GB matrix to .npy": "matrix square.npy -o m.npy",
        "20 million pairs to Parquet": "pairs square.npy --within 15 -o p.parquet",
    }.items():
        seconds, peak = min(command(folder, line) for _ in range(2))
        print(f"| {title} | {duration(seconds)} | {peak:,.0f} MB |", flush=True)


def on_a_cluster():
    rng = np.random.default_rng(0)
    print("\n| nearest, k = 10 | 2 threads | 2 workers | efficiency |\n|---|---|---|---|")
    with connected("local", 2) as client:
        for n, m in ((20_000, 20_000), (20_000, 200_000), (20_000, 2_000_000)):
            x, y = (rng.standard_normal((count, WIDTH), "f4") for count in (n, m))

            def search(**where):
                with hf.config(**where):
                    return hf.nearest(x, y, k=10).distances  # noqa: B023

            turns = [
                (timed(lambda: search(threads=2)), timed(lambda: search(client=client)))
                for _ in range(3)
            ]
            assert np.array_equal(turns[0][0][1], turns[0][1][1])
            alone, spread = (min(turn[at][0] for turn in turns) for at in (0, 1))
            times = f"{duration(alone)} | {duration(spread)} | {alone / spread:.0%}"
            print(f"| {n:,} x {m:,} x {WIDTH} | {times} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        from_disk(Path(scratch))
    on_a_cluster()
