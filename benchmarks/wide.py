"""A wide table beside a tall one with as many cells, each through the command."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Contest, Workload


def write_table(path, rows, columns):
    """Half of the columns are categories."""
    rng = np.random.default_rng(0)
    cells = {"group": rng.choice(["treated", "control"], rows)}
    for at in range(columns // 2):
        cells[f"gene{at}x"] = rng.normal(size=rows).round(3)
        cells[f"item{at}x"] = rng.choice(["low", "middle", "high"], rows)
    pl.DataFrame(cells).write_csv(path)


def wide_and_tall(command, *options):
    folder = tempfile.TemporaryDirectory()
    write_table(Path(folder.name, "wide.csv"), 200, 5000)
    write_table(Path(folder.name, "tall.csv"), 125_000, 8)

    def run(name):
        line = [sys.executable, "-m", "howfar", command, name, *options]
        return subprocess.run(line, cwd=folder.name, capture_output=True, check=False).returncode

    return Contest(partial(run, "wide.csv"), partial(run, "tall.csv"), float)


_wide = partial(Workload, "files")
WORKLOADS = [
    _wide("nearest, 200 x 5,000", "125,000 x 8", 0.34, partial(wide_and_tall, "nearest", "-k1")),
    _wide(
        "screen, 200 x 5,000", "125,000 x 8", 0.34, partial(wide_and_tall, "screen", "--by=group")
    ),
]
