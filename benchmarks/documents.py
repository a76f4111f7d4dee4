"""Made-up texts whose words follow Zipf's law. Errors of joins count the pairs missed or added."""

from functools import partial

import bm25s
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error
from howfar.core.resources import current

VOCABULARY = 50_000


def corpus(count, length, seed=0):
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, VOCABULARY + 1)
    ids = rng.choice(VOCABULARY, (count, length), p=chances / chances.sum())
    copies = ids[1::20]
    copies[:] = np.where(rng.random(copies.shape) < 0.03, copies, ids[0:-1:20])
    words = np.array([f"w{number:x}" for number in range(VOCABULARY)], object)
    return [" ".join(row) for row in words[ids]]


def shingle_join():
    texts = corpus(12_000, 150)

    def ours():
        found = hf.pairs(hf.Documents(texts, ngram=3), measure="jaccard", at_least=0.7)
        return set(zip(found.left.tolist(), found.right.tolist(), strict=True))

    def peer():
        shingles = CountVectorizer(ngram_range=(3, 3), binary=True).fit_transform(texts)
        shared, sizes = (shingles @ shingles.T).tocoo(), shingles.getnnz(axis=1)
        kept = shared.data / (sizes[shared.row] + sizes[shared.col] - shared.data) >= 0.7
        kept &= shared.row < shared.col
        return set(zip(shared.row[kept].tolist(), shared.col[kept].tolist(), strict=True))

    expected = peer()
    return Contest(ours, peer, lambda found: len(found ^ expected))


def all_against_all():
    weights = TfidfVectorizer().fit_transform(corpus(12_000, 150))
    expected = -np.sort(-(weights[:50] @ weights.T).toarray())[:, :10]
    return Contest(
        partial(hf.nearest, weights, weights, "cosine", k=10),
        lambda: sp_matmul_topn(weights, weights.T, 10, sort=True, n_threads=current().threads),
        lambda found: absolute_error(found.similarities[:50], expected),
        lambda found: absolute_error(found.data[:500].reshape(50, 10), expected),
    )


def index_and_search():
    texts, queries = corpus(40_000, 100), corpus(1000, 6, seed=1)
    quiet = {"show_progress": False}

    def peer(dtype="float32"):
        model = bm25s.BM25(dtype=dtype)
        model.index(bm25s.tokenize(texts, stopwords=None, **quiet), **quiet)
        asked = bm25s.tokenize(queries, stopwords=None, **quiet)
        return model.retrieve(asked, k=10, n_threads=current().threads, **quiet)

    expected = peer("float64").scores
    ours = partial(hf.search, texts, queries, 10)
    return Contest(ours, peer, lambda found: absolute_error(found.scores, expected))


_documents = partial(Workload, "documents")
WORKLOADS = [
    _documents("shingle join, 12,000 texts", "scikit-learn", 10, shingle_join),
    _documents("TF-IDF cosine, k = 10, 12,000 texts", "sparse_dot_topn", 2, all_against_all),
    _documents("BM25, 40,000 texts, 1,000 queries", "bm25s", 2, index_and_search),
]
