"""python -m benchmarks.lasting: what each step in the life of a large index takes."""

import tempfile
from pathlib import Path

import numpy as np

import howfar as hf
from benchmarks.harness import duration, timed


def step(title, call):
    seconds, result = timed(call)
    print(f"| {title} | {duration(seconds)} |", flush=True)
    return result


if __name__ == "__main__":
    rows = np.random.default_rng(0).standard_normal((1_000_000, 384), "f4")
    print("| step | time |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path, index = Path(folder, "rows.npz"), hf.Index(rows, "cosine")
        step("save", lambda: index.save(path))
        index = step("load", lambda: hf.load(path))
        step(
            "the first query, which checks the file and builds the filter",
            lambda: hf.nearest(rows[:1], index),
        )
        step("the second, which finds the principal axes", lambda: hf.nearest(rows[:1], index))
        step("a later query", lambda: hf.nearest(rows[:1], index))
        step("adding 10 rows", lambda: index.add(rows[:10]))
        step("the query after that", lambda: hf.nearest(rows[:1], index))
