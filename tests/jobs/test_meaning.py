"""Search by meaning, with a model of a few words that is built here."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file
from scipy.stats import zscore

import howfar as hf
from howfar.text import embedding

WORDS = ["?", "cat", "kitten", "dog", "puppy", "car", "lorry", "the", "red"]
VECTORS = np.random.default_rng(0).normal(size=(9, 6)).astype("f4")
VECTORS[[2, 4, 6]] = VECTORS[[1, 3, 5]] + 0.1 * VECTORS[[2, 4, 6]]
TEXTS = ["the cat", "the red dog", "puppy puppy", "red car", "the lorry", "cat dog car"]


def write_model(folder, pooling="mean_tokens", vectors=VECTORS):
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [None, None, 6])],
        [numpy_helper.from_array(vectors, "table")],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]),
        folder / "model.onnx",
    )
    words = {
        "type": "WordLevel",
        "vocab": {word: at for at, word in enumerate(WORDS)},
        "unk_token": "?",
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": words,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{pooling}": True}))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 4}')
    embedding._kept.cache_clear()
    return folder


def unit(vector):
    return vector / np.linalg.norm(vector)


def mean_of(text):
    return unit(VECTORS[[WORDS.index(word) for word in text.split()]].mean(axis=0))


@pytest.fixture
def embedded_texts(monkeypatch):
    texts, vectors = [], embedding.SentenceModel.vectors
    monkeypatch.setattr(
        embedding.SentenceModel,
        "vectors",
        lambda model, own, *role: texts.extend(own) or vectors(model, own, *role),
    )
    return texts


def test_the_ranking_is_as_defined(tmp_path):
    model, corpus = write_model(tmp_path), np.array([mean_of(text) for text in TEXTS])
    for query in ("red kitten", "the puppy"):
        words, by_words = hf.search(TEXTS, query, k=6), np.zeros(6)
        by_words[words.indices[words.indices >= 0]] = words.scores[words.indices >= 0]
        first = np.argsort(-zscore(by_words) - zscore(corpus @ mean_of(query)))[:3]
        scores = zscore(by_words) + 2 * zscore(
            corpus @ (mean_of(query) + corpus[first].mean(axis=0))
        )
        found = hf.search(TEXTS, ["car", query], k=6, model=model)
        assert_array_equal(found.indices[1], np.argsort(-scores))
        assert_allclose(found.scores[1], -np.sort(-scores), atol=1e-5)


def test_a_word_that_no_text_has_finds_its_kin_and_blanks_find_nothing(tmp_path):
    found = hf.search(["", *TEXTS], ["kitten", " "], k=7, model=write_model(tmp_path))
    assert found.indices[0, [0, -1]].tolist() == [1, -1]
    assert (found.indices[1] == -1).all()


def test_windows_and_the_models_own_pooling(tmp_path):
    long = embedding.model_named(write_model(tmp_path)).vectors(["the the the the red cat"])
    assert_allclose(long[0], unit(mean_of("the") + mean_of("the red cat")), atol=1e-6)
    first = embedding.model_named(write_model(tmp_path, "cls_token")).vectors(["dog car", "cat"])
    assert_allclose(first, [mean_of("dog"), mean_of("cat")], atol=1e-6)
    (write_model(tmp_path) / "1_Pooling/config.json").unlink()
    with pytest.warns(hf.HowfarWarning, match="how it pools"):
        embedding.model_named(tmp_path)


def test_a_saved_corpus_is_embedded_once(tmp_path, embedded_texts):
    model, index = write_model(tmp_path / "model"), hf.Index(hf.Documents(TEXTS[:5]), "cosine")
    expected = hf.search(TEXTS, "kitten", model=model)
    hf.search(index, "kitten", model=model)
    index.save(tmp_path / "texts.npz")
    index = hf.load(tmp_path / "texts.npz")
    index.add(TEXTS[5:])
    embedded_texts.clear()
    assert_array_equal(hf.search(index, "kitten", model=model).indices, expected.indices)
    assert embedded_texts == [TEXTS[5], "kitten"]
    index.remove(0)
    assert 0 not in hf.search(index, "cat", model=model).indices
    assert 0 not in hf.search(index, "cat").indices
    with pytest.warns(hf.HowfarWarning, match="has changed"):
        hf.search(
            hf.load(tmp_path / "texts.npz"), "cat", model=write_model(model, vectors=-VECTORS)
        )


def test_an_index_brings_its_model_to_the_command(howfar, embedded_texts):
    Path("texts.csv").write_text(
        "id,body\n" + "".join(f"t{at},{text}\n" for at, text in enumerate(TEXTS))
    )
    options = "--text", "body", "--model", write_model(Path("model"))
    expected = howfar(["search", "texts.csv", "kitten", *options]).out
    howfar(["index", "texts.csv", *options, "-o", "texts.npz"])
    embedded_texts.clear()
    assert howfar(["search", "texts.npz", "kitten"]).out == expected
    assert embedded_texts == ["kitten"]


def test_a_model_that_cannot_be_had_is_one_sentence(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    (write_model(tmp_path / "cut") / "model.onnx").write_bytes(b"cut short")
    for model, message in (
        ("some/model", "cannot get"),
        (tmp_path, "has no onnx"),
        (tmp_path / "cut", "cannot load"),
    ):
        with pytest.raises(hf.HowfarError, match=message):
            hf.search(TEXTS, "cat", model=model)


def configured(folder, files):
    for name, settings in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(settings))
    return folder


def test_the_newer_settings_dense_layers_and_prompts(tmp_path, rng):
    weights = {"linear.weight": rng.random((3, 12), "f4"), "linear.bias": rng.random(3, "f4")}
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    files = {
        "modules.json": [{"path": path, "type": f"a.{kind}"} for path, kind in kinds.items()],
        "1_Pooling/config.json": {"pooling_mode": ["mean", "cls"]},
        "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
        "sentence_bert_config.json": {},
        "tokenizer_config.json": {"model_max_length": 3},
        "config_sentence_transformers.json": {"prompts": {"query": "the ", "passage": "red "}},
    }
    model = configured(write_model(tmp_path), files)
    save_file(weights, model / "2_Dense/model.safetensors")

    def expected(text):
        tokens = VECTORS[[WORDS.index(word) for word in text.split()]]
        pooled = np.append(tokens.mean(axis=0), tokens[0])
        return unit(np.tanh(weights["linear.weight"] @ pooled + weights["linear.bias"]))

    short, long = hf.Documents(["cat dog", "cat dog car puppy"], model=model).vectors
    assert_allclose(short, expected("red cat dog"), atol=1e-6)
    assert_allclose(long, unit(expected("red cat dog") + expected("red car puppy")), atol=1e-6)
    assert_allclose(
        embedding.model_named(model).vectors(["cat"], "query")[0], expected("the cat"), atol=1e-6
    )


@pytest.mark.parametrize(
    "files",
    [
        {"modules.json": [{"path": "", "type": "a.LSTM"}]},
        {"1_Pooling/config.json": {"pooling_mode": "LSTM"}},
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(tmp_path, files):
    with pytest.raises(hf.HowfarError, match="LSTM"):
        hf.search(TEXTS, "cat", model=configured(write_model(tmp_path), files))


def test_a_model_on_the_hub(tmp_path, monkeypatch):
    """Its weights lie beside the graph, and an index stays with the revision that made it."""
    asked, state = [], {"main": "one", "lost": None}
    for commit, vectors in (("one", VECTORS), ("two", -VECTORS)):
        graph = write_model(tmp_path / commit, vectors=vectors) / "model.onnx"
        onnx.save(
            onnx.load(graph),
            graph,
            save_as_external_data=True,
            location="model.onnx_data",
            size_threshold=0,
        )

    def download(name, file, revision):
        asked.append(file)
        if file == state["lost"]:
            raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")
        if not (path := tmp_path / (revision or state["main"]) / file).exists():
            raise huggingface_hub.errors.EntryNotFoundError(file)
        return path

    def start_afresh(**changes):
        state.update(changes)
        embedding._kept.cache_clear()
        embedding._latest.clear()

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    index = hf.Index(hf.Documents(TEXTS, model="some/model"))
    expected = hf.pairwise(["kitten"], index)
    index.save(tmp_path / "texts.npz")
    assert "model.onnx_data" in asked
    start_afresh(main="two")
    assert_array_equal(hf.pairwise(["kitten"], hf.load(tmp_path / "texts.npz")), expected)
    assert hf.search(hf.load(tmp_path / "texts.npz"), "kitten").indices[0, 0] == 0
    start_afresh(lost="1_Pooling/config.json")
    with pytest.raises(hf.HowfarError, match="cannot get 1_Pooling"):
        hf.search(TEXTS, "cat", model="some/model")


def test_an_update_embeds_only_new_texts(tmp_path, embedded_texts):
    model, folder = write_model(tmp_path / "model"), tmp_path / "notes"
    folder.mkdir()
    for name, text in zip("bcd", TEXTS, strict=False):
        (folder / f"{name}.txt").write_text(text)
    hf.Index(hf.read(folder, model=model)).save(tmp_path / "notes.npz")
    (folder / "a.txt").write_text("red car")
    (folder / "c.txt").rename(folder / "e.txt")
    embedded_texts.clear()
    with hf.Index.editing(tmp_path / "notes.npz") as index:
        index.update()
    hits = hf.search(tmp_path / "notes.npz", "kitten NOT dog")
    assert embedded_texts == ["red car", "kitten"]
    assert hits.to_polars().equals(hf.search(folder, "kitten NOT dog", model=model).to_polars())
    assert hits.to_polars()["match"].sort().to_list() == ["a.txt", "b.txt", "d.txt"]


def test_a_gated_model_says_to_log_in(monkeypatch):
    def gated(*_, **__):
        raise huggingface_hub.errors.GatedRepoError.__new__(huggingface_hub.errors.GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    with pytest.raises(hf.HowfarError, match="log in"):
        hf.search(TEXTS, "cat", model="some/model")
