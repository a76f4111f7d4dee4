import math
import sys
import zipfile
from collections import Counter
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import howfar as hf
from howfar.text.tokens import fold

TEXTS = [
    "The river floods every spring, and the farmers move their cattle uphill.",
    "As we know, the river floods every spring. Nobody minds.",
    "Cattle graze on the hill all summer.",
    "Interest rates rose again.",
]


def terms_of(text, ngram):
    words = regex.findall(r"\p{Han}|(?:(?!\p{Han})[\p{L}\p{M}\p{N}])+", fold(text))
    return Counter(
        " ".join(words[at : at + ngram]) for at in range(max(len(words) - ngram + 1, bool(words)))
    )


@given(
    st.lists(st.text("ab A\n,'1ßé\uff46猫吃ि\ud800", max_size=25), max_size=5), st.integers(1, 3)
)
def test_terms_against_a_regular_expression(texts, ngram):
    terms, counts = hf.Documents(texts, ngram=ngram).terms.counts
    for text, row in zip(texts, counts.toarray(), strict=True):
        assert {terms[at]: row[at] for at in np.flatnonzero(row)} == terms_of(text, ngram)


@pytest.mark.parametrize(
    ("a", "b", "options", "measure", "expected"),
    [
        ("caf\u00e9 STRASSE", "cafe\u0301 stra\u00dfe", {}, "jaccard", 0),
        ("Running dogs", "the dog runs", {"stem": "english"}, "overlap", 0),
        ("ab  c", "AB d", {"token": "char", "ngram": 2}, "dice", 1 / 3),
        ("a a b", "a", {"weighting": "binary"}, "manhattan", 1),
        ("a a a b b b b", "a", {"weighting": "unit"}, "euclidean", math.sqrt(0.8)),
    ],
)
def test_options(a, b, options, measure, expected):
    assert hf.distance(hf.Documents([a], **options), b, measure) == pytest.approx(expected)


def test_tfidf_comes_from_the_side_searched():
    weights = TfidfVectorizer(token_pattern=r"\w+").fit_transform(TEXTS)
    corpus = hf.Documents(pd.Series(TEXTS, index=list("wxyz")), weighting="tfidf")
    found = hf.pairwise(corpus, measure="cosine", similarity=True)
    assert_allclose(found, (weights @ weights.T).toarray(), atol=1e-15)
    assert (
        hf.similarity(corpus[0], corpus[1], hf.measure("cosine", reference=corpus)) == found[0, 1]
    )
    query = "new new odd strange river cattle"
    assert_array_equal(
        hf.pairwise(["strange odd", query], corpus, "cosine")[1:],
        hf.pairwise([query], corpus, "cosine"),
    )
    assert hf.nearest([query], corpus, "cosine", k=1).to_polars()["match"][0] == "w"


@pytest.mark.parametrize("copies", [1, 20])
def test_a_document_without_words_is_undefined(copies):
    with pytest.warns(hf.HowfarWarning, match="no words"):
        found = hf.nearest(
            hf.Documents(["?!", None, "a b", "b c"] * copies), measure="jaccard", k=2
        )
    assert found.indices[0].tolist() == [-1, -1]
    assert not np.isin(found.indices, [0, 1]).any()


def test_the_evidence():
    documents = hf.Documents(TEXTS, ngram=3)
    explained = hf.explain(documents[0], documents[1], "jaccard")
    assert explained.passages == ["The river floods every spring"]
    assert explained.counts["M11"] == 3
    assert hf.explain(hf.Documents(["a a b c"]), "a b d", "cosine").shares == pytest.approx(
        {"a": 2 / 3, "b": 1 / 3}
    )


def bm25(query, texts):
    counts = [terms_of(text, 1) for text in texts]
    mean = np.mean([own.total() for own in counts])

    def part(word, own):
        using = sum(word in other for other in counts)
        rarity = math.log(1 + (len(texts) - using + 0.5) / (using + 0.5))
        return rarity * own[word] / (own[word] + 1.5 * (0.25 + 0.75 * own.total() / mean))

    return np.array([sum(part(word, own) for word in query.split()) for own in counts])


def test_search_against_its_definition(rng):
    texts = [
        " ".join(f"w{word % 60}" for word in rng.zipf(1.4, rng.integers(0, 15))) for _ in range(70)
    ]
    queries = ["w1 w1 w7", "w9 unknown", "w2 w30"]
    hits = hf.search(texts, queries, k=80)
    for query, indices, scores in zip(queries, hits.indices, hits.scores, strict=True):
        expected = bm25(query, texts)
        assert_allclose(scores[indices >= 0], np.sort(expected[expected > 0])[::-1], 1e-12)
        assert_allclose(scores[indices >= 0], expected[indices[indices >= 0]], 1e-12)
    corpus = hf.Documents(TEXTS, weighting="tfidf")
    cosines = hf.pairwise(["river odd cattle"], corpus, "cosine", similarity=True)
    assert_allclose(
        hf.search(corpus, "river odd cattle", 3, ranking="tfidf").scores, -np.sort(-cosines)[:, :3]
    )
    with pytest.warns(hf.HowfarWarning, match="no word of the query"):
        assert hf.search(TEXTS, "zebra", 2, rerank="wasserstein").indices.tolist() == [[-1, -1]]


def test_reranking(tmp_path):
    texts, vectors = (
        ["cat tax", "cat kitten", "dog"],
        {"Cat": [1, 0], "kitten": [0.9, 0.1], "tax": [-1, 0]},
    )
    (tmp_path / "words.txt").write_text("3 2\ncat 1 0\nkitten 0.9 0.1\ntax -1 0\n")
    assert hf.search(texts, "cat").indices[0, :3].tolist() == [0, 1, -1]
    for given_vectors in (vectors, tmp_path / "words.txt"):
        hits = hf.search(texts, "cat", 3, rerank="wasserstein", vectors=given_vectors)
        assert hits.indices.tolist() == [[1, 0, -1]]
        assert hits.scores[0, :2] == pytest.approx([1, -1])
    assert hf.search(TEXTS, "farmers cattle", 1, rerank="similarity_distance").indices[0, 0] == 0


def test_reading_a_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.txt").write_bytes("café au lait".encode("cp1252"))
    (tmp_path / "inner/b.html").write_text(
        "<script>no()</script><p>c<b>af</b>&eacute;</p><p>au</p>lait"
    )
    word = docx.Document()
    word.add_paragraph("café")
    word.add_table(1, 1).cell(0, 0).text = "au lait"
    word.save(tmp_path / "c.docx")
    page = Figure()
    page.text(0.1, 0.5, "café au lait")
    page.savefig(tmp_path / "d.PDF")
    (tmp_path / "empty.md").write_text(" \n")
    (tmp_path / "broken.pdf").write_text("not one")
    with pytest.warns(hf.HowfarWarning, match=r"broken\.pdf .*empty\.md \(no text\)"):
        documents = hf.Documents.read(tmp_path, ngram=3)
    assert documents.labels.tolist() == ["a.txt", "c.docx", "d.PDF", "inner/b.html"]
    assert not hf.pairwise(documents, measure="jaccard").any()


def test_the_commands(howfar, monkeypatch):
    Path("essays").mkdir()
    for name, text in zip("abcd", TEXTS, strict=True):
        Path(f"essays/{name}.txt").write_text(text)
    done = howfar("pairs essays --top 1")
    assert "jaccard on shingles of 3" in done.err
    assert done.column("right") == ["b.txt"]
    assert howfar("pairs essays --at-least 0.1 --groups").out == "group,member\n1,a.txt\n1,b.txt\n"
    assert (
        "The river floods every spring"
        in howfar("compare essays/a.txt essays/b.txt").column("why")[0]
    )
    table = "id,body,year\n7,red apples,2020\n8,,2021\n9,green apples,2022\n"
    assert (
        howfar("nearest t.csv --text body -m dice", t_csv=table).column("similarity") == ["0.5"] * 2
    )
    assert howfar("search t.csv --text body --queries q.txt --show year", q_txt="green\n").column(
        "match_year"
    ) == ["2022"]
    assert "no word" in howfar("search essays zebra").err
    assert howfar("pairs t.csv --ngram 2").fails_naming("--text")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "...rates rose" in howfar("search essays rates").out


def test_a_template_of_another_type_is_refused():
    with pytest.raises(hf.HowfarError, match="takes texts, paths or Documents, not a int"):
        hf.Documents(["a"], ignore=[1])


def test_a_damaged_archive_in_an_archive_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.txt", "some words")
        archive.writestr("inner.zip", "checked")
    path.write_bytes(path.read_bytes().replace(b"checked", b"changed"))
    with pytest.warns(hf.HowfarWarning, match=r"inner\.zip \(Bad CRC"):
        assert len(hf.Documents.read(path)) == 1
