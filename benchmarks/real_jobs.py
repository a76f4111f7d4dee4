"""Jobs on real data. They use only public names, so that an earlier release can run them too.

The images are Fashion-MNIST (Xiao, Rasul and Vollgraf), from Debian's dataset-fashion-mnist. The
tables are ggplot2's diamonds.csv.gz and IBM's Telco-Customer-Churn.csv, which are looked for under
the folder that HOWFAR_DATA names. Run as a script, it does one job for each line of its input.
"""

import csv
import gzip
import os
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import howfar as hf

IMAGES, K = Path("/usr/share/datasets/fashion-mnist"), 15


@cache
def images():
    files = (IMAGES / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
    return np.frombuffer(pixels, np.uint8).reshape(-1, 784).astype(np.float32)


def components(count=70_000):
    """The first 50 principal components of the images, and then of shifted copies of them."""
    centre = images().mean(axis=0, dtype=np.float64)
    sample = images()[::5] - centre
    axes = np.linalg.eigh(sample.T @ sample)[1][:, :-51:-1]
    shifts = sorted(np.argwhere(np.ones((5, 5))) - 2, key=lambda shift: shift @ shift)
    squares = images().reshape(-1, 28, 28)
    copies = [
        (np.roll(squares, shift, (1, 2)).reshape(-1, 784) - centre) @ axes
        for shift in shifts[: -(-count // len(squares))]
    ]
    return np.vstack(copies)[:count].astype(np.float32)


def table(name):
    if (path := next(Path(os.environ.get("HOWFAR_DATA", "data")).rglob(name), None)) is None:
        raise FileNotFoundError(f"{name} is not under the folder in HOWFAR_DATA")
    return pd.read_csv(path, na_values=" ").dropna()


def customers(count, seed=0):
    """Real customers, drawn with replacement, with noise in one column."""
    drawn = table("Telco-Customer-Churn.csv").drop(columns=["customerID", "Churn"])
    drawn = drawn.sample(count, replace=True, random_state=seed).reset_index(drop=True)
    noise = np.random.default_rng(seed).normal(size=count)
    return drawn.assign(MonthlyCharges=drawn.MonthlyCharges + noise)


def graph(rows):
    return lambda: hf.nearest(rows, k=K).distances.sum(dtype=np.float64)


def single_queries():
    index, queries = hf.Index(images()[:60_000]), images()[60_000:60_500, None]
    return lambda: sum(float(hf.nearest(query, index, k=K).distances.sum()) for query in queries)


def matching():
    x, y = customers(12_000), customers(12_000, 1)
    return lambda: hf.match(x, y).distances.sum()


def two_records():
    rows = customers(5000)
    measure, (a, b) = hf.measure("balanced", reference=rows), rows[:2].to_dict("records")
    return lambda: sum(hf.distance(a, b, measure) for _ in range(100))


def quoted_file():
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "customers.csv")
    customers(400_000).to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC)
    return lambda kept=folder: len(hf.read(path).roles)


def transport():
    x, y = components(40_000).astype(np.float64).reshape(2, 20_000, 50)
    return partial(hf.distance, x, y, "wasserstein")


JOBS = {
    "images": lambda: graph(images()),
    "components": lambda: graph(components()),
    "shifted": lambda: graph(components(350_000)),
    "noise": lambda: graph(np.random.default_rng(0).normal(size=(70_000, 50)).astype("f4")),
    "queries": single_queries,
    "diamonds": lambda: graph(table("diamonds.csv.gz")),
    "customers": lambda: graph(customers(50_000)),
    "match": matching,
    "records": two_records,
    "quoted": quoted_file,
    "transport": transport,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = JOBS[sys.argv[1]]()
    for _ in sys.stdin:
        print(repr(float(job())), flush=True)
