"""python -m benchmarks.retrieval FOLDER: nDCG@10 of each ranking on a test collection.

The folder has documents.csv and queries.csv (id, text), and relevant.csv (query, document).
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import howfar as hf

GAINS = 1 / np.log2(np.arange(2, 12))


def read(name):
    return pd.read_csv(Path(sys.argv[1], name), dtype=str, keep_default_na=False)


def ndcg(indices):
    labels = np.append(documents.id, None)[indices]
    relevant = read("relevant.csv").groupby("query").document.agg(set)
    scores = [
        GAINS @ [label in relevant[query] for label in found] / GAINS[: len(relevant[query])].sum()
        for query, found in zip(queries.id, labels, strict=True)
        if query in relevant
    ]
    return np.mean(scores)


documents, queries = read("documents.csv"), read("queries.csv")
corpus, asked = hf.Documents(documents.text, stem="english"), list(queries.text)
with warnings.catch_warnings(action="ignore"):  # about empty documents
    print(f"cosine on counts: {ndcg(hf.nearest(asked, corpus, 'cosine', k=10).indices):.3f}")
for options in ({"ranking": "tfidf"}, {}, {"rerank": "similarity_distance"}, {"rerank": "emd"}):
    print(f"{options or 'bm25'}: {ndcg(hf.search(corpus, asked, **options).indices):.3f}")
