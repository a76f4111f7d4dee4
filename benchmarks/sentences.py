"""Searches among real sentence vectors, on which bounds behave otherwise than on random rows.

The sentences are those of the installed packages' docstrings. Their vectors are made once, with a
model from the Hugging Face hub, and kept in the cache.
"""

import re
from functools import cache
from pathlib import Path

import faiss
import numpy as np

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error
from howfar.engine.kernels.jit import cache_folder

MODEL, COUNT, QUERIES = "Xenova/all-MiniLM-L6-v2", 40_000, 100


def sentences():
    found = {}
    for package in ("sklearn", "scipy", "pandas", "numpy", "matplotlib", "dask"):
        for path in sorted((Path(np.__file__).parents[1] / package).rglob("*.py")):
            for docstring in path.read_text(errors="replace").split('"""')[1::2]:
                text = " ".join(docstring.split())
                found |= dict.fromkeys(re.findall(r"[A-Z][a-z]+ [\w ,'()`-]{25,160}\.", text))
    return np.random.default_rng(0).permutation(np.array(list(found), object))[: COUNT + QUERIES]


@cache
def vectors():
    path = cache_folder() / "benchmark-sentences.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, hf.Documents(sentences(), model=MODEL).vectors)
    return np.split(np.load(path), [QUERIES])


def single_queries():
    """Both indexes are made beforehand. The peer has one fixed setting."""
    queries, rows = vectors()
    ours, theirs = hf.Index(rows, "cosine"), faiss.index_factory(384, "PCA384,FlatL2Panorama8_512")
    theirs.train(rows)
    theirs.add(rows)
    expected = np.sort(1 - queries.astype(float) @ rows.astype(float).T)[:, :10]
    return Contest(
        lambda: np.vstack([hf.nearest(query[None], ours, k=10).distances for query in queries]),
        lambda: np.vstack([theirs.search(query[None], 10)[0] / 2 for query in queries]),
        lambda found: absolute_error(found, expected),
    )


def near_duplicates():
    """The error counts the pairs missed or added, but for those that lie at the limit."""
    rows = vectors()[1]

    def in_blocks(least=0.9):
        found = set()
        for start in range(0, len(rows), 2000):
            first, second = np.nonzero(rows[start : start + 2000] @ rows[start:].T >= least)
            found |= {(a + start, b + start) for a, b in zip(first, second, strict=True) if a < b}
        return found

    def ours():
        found = hf.pairs(rows, measure="cosine", at_least=0.9)
        return set(zip(found.left.tolist(), found.right.tolist(), strict=True))

    sure, possible = in_blocks(0.90001), in_blocks(0.89999)
    return Contest(ours, in_blocks, lambda found: len(sure - found) + len(found - possible))


WORKLOADS = [
    Workload(
        "sentences", "100 single queries, 40,000 x 384", "faiss Panorama", 1.2, single_queries
    ),
    Workload("sentences", "all their pairs at cosine 0.9", "NumPy's product", 7, near_duplicates),
]
