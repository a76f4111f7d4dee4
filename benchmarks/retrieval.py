"""python -m benchmarks.retrieval FOLDER [MODEL]: nDCG@10 of each ranking on a test collection.

The folder has documents.csv and queries.csv (id, text), and relevant.csv (query, document).
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import zscore

import howfar as hf
from benchmarks.rows import unit_rows
from howfar.text.embedding import model_named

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


def by_token_vectors(model, hits):
    """The hits reordered by their score, less the similarity distance between token vectors."""

    def tokens(text):
        return np.vstack([model.run([window])[0] for window in model.windows([text])[0]])

    sets = [unit_rows(tokens(text)) for text in corpus.texts]
    distances = np.array(
        [
            hf.pairwise(
                [unit_rows(tokens(query))], [sets[at] for at in found], "similarity_distance"
            )[0]
            for query, found in zip(asked, hits.indices, strict=True)
        ]
    )
    combined = zscore(hits.scores, axis=1) - zscore(distances, axis=1)
    return np.take_along_axis(hits.indices, np.argsort(-combined, axis=1)[:, :10], axis=1)


documents, queries = read("documents.csv"), read("queries.csv")
corpus, asked = hf.Documents(documents.text, stem="english"), list(queries.text)
with warnings.catch_warnings(action="ignore"):  # about empty documents
    print(f"cosine on counts: {ndcg(hf.nearest(asked, corpus, 'cosine', k=10).indices):.3f}")
for options in ({"ranking": "tfidf"}, {}, {"rerank": "similarity_distance"}, {"rerank": "emd"}):
    print(f"{options or 'bm25'}: {ndcg(hf.search(corpus, asked, **options).indices):.3f}")


if sys.argv[2:]:
    hits = hf.search(corpus, asked, k=50, model=sys.argv[2])
    print(f"by meaning: {ndcg(hits.indices[:, :10]):.3f}")
    reranked = hf.search(corpus, asked, model=sys.argv[2], rerank="similarity_distance")
    print(f"and reranked by the corpus's word vectors: {ndcg(reranked.indices):.3f}")
    print(
        "or by the model's token vectors: "
        f"{ndcg(by_token_vectors(model_named(sys.argv[2]), hits)):.3f}"
    )
