"""Compares our sentence vectors with those of sentence-transformers, on public models.

It needs that library and the hub, so it is no part of `make bench`: python -m benchmarks.models
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from howfar.text.embedding import model_named

SMALL, ITS_COPY = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
TEXTS = ["My parcel never came.", "Wo ist mein Paket? 包裹在哪里", "the " * 100 + "end"]


class Network(torch.nn.Module):
    """A model's transformer alone, as its ONNX copies have it."""

    def __init__(self, model):
        super().__init__()
        self.inner = model[0].auto_model

    def forward(self, input_ids, attention_mask):
        return self.inner(input_ids=input_ids, attention_mask=attention_mask)[0]


def exported(name, folder):
    """With its weights beside the graph."""
    model = SentenceTransformer(name)
    model.save(str(folder))
    ids, sizes = torch.ones((2, 9), dtype=torch.int64), {0: "texts", 1: "tokens"}
    inputs, graph = (ids, ids.clone()), folder / "model.onnx"
    torch.onnx.export(
        Network(model).eval(), inputs, graph, dynamic_shapes=(sizes, sizes), verbose=False
    )
    return model, folder


def with_a_head(folder):
    """Two poolings that leave out the prompt, a Dense layer, and prompts."""
    parts = [
        SentenceTransformer(SMALL)[0],
        modules.Pooling(384, pooling_mode=["max", "weightedmean"], include_prompt=False),
        modules.Dense(768, 64),
    ]
    model = SentenceTransformer(modules=parts, prompts={"query": "query: ", "document": "text: "})
    model.save(str(folder))
    shutil.copy(hf_hub_download(ITS_COPY, "onnx/model.onnx"), folder)
    return model, folder


def main():
    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            ITS_COPY: (SentenceTransformer(SMALL), ITS_COPY),
            "the same with another head": with_a_head(Path(scratch, "head")),
        }
        for name in (
            "intfloat/e5-small-v2",
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        ):
            cases[name] = exported(name, Path(scratch, name.partition("/")[2]))
        for name, (theirs, ours) in cases.items():
            gaps = [
                np.abs(
                    encode(TEXTS, normalize_embeddings=True)
                    - model_named(ours).vectors(TEXTS, role)
                ).max()
                for role, encode in (
                    ("document", theirs.encode_document),
                    ("query", theirs.encode_query),
                )
            ]
            print(f"{name}: the largest difference is {max(gaps):.1e}")
            assert max(gaps) < 1e-4


if __name__ == "__main__":
    main()
