"""The indexes in tests/saved/. `python tests/saved_indexes.py N` writes those of version N."""

import datetime
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import howfar as hf

SAVED = Path(__file__).parent / "saved"
ROWS = np.sin(np.arange(72.0).reshape(24, 3) ** 2).round(3)
TEXTS = [
    f"the {a} hen saw {b} foxes running"
    for a in ("red", "grey", "old", "wet")
    for b in ("a", "no", "six", "two", "ten", "few")
]
TABLE = pd.DataFrame(
    {
        "age": np.where(ROWS[:, 0] > 0.8, np.nan, 40 * ROWS[:, 0]),
        "plan": list("abc") * 8,
        "size": pd.Categorical(list("SMLL") * 6, list("SML"), ordered=True),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(24) ** 2, "D"),
        "paid": ROWS[:, 1] > 0,
    },
    index=[("north", datetime.date(2024, 1, day)) for day in range(1, 25)],
)
KINDS = {
    "rows": (ROWS.astype("f4"), "cosine"),
    "reference": (ROWS, hf.measure("seuclidean", reference=ROWS[:9], weights=[1, 2, 3])),
    "table": (TABLE, hf.measure("gower", weights={"plan": 2})),
    "places": (ROWS[:, :2] * 80, hf.measure("great_circle", unit="mi")),
    "sets": ([{at % 5, f"w{at % 7}", (at % 3, None)} for at in range(24)], "jaccard"),
    "sparse": (sparse.csr_array(ROWS * (abs(ROWS) > 0.3)), "euclidean"),
    "fingerprints": ((ROWS * 127 + 128).astype(np.uint8), hf.measure("jaccard", packed=True)),
    "strings": (TEXTS, "levenshtein"),
    "documents": (hf.Documents(TEXTS, stem="english", weighting="tfidf", ignore="saw"), "cosine"),
    "point sets": ([hf.PointSet(ROWS[at:], 2 + ROWS[at:, 0]) for at in range(24)], "wasserstein"),
    "clusterings": (
        [hf.Clustering(ROWS + at, np.arange(24) % (2 + at % 3)) for at in range(24)],
        "cdistance",
    ),
}
REMOVED = [1, 20]


def ids_of(items, positions):
    return list(items.index[positions]) if isinstance(items, pd.DataFrame) else positions


def file_of(kind, version=1):
    return SAVED / f"index-v{version}-{kind.replace(' ', '-')}.npz"


if __name__ == "__main__":
    for kind, (items, measure) in KINDS.items():
        index = hf.Index(items, measure)
        index.remove(ids_of(items, REMOVED))
        index.save(file_of(kind, sys.argv[1]))
