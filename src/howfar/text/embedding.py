"""Sentence vectors from an ONNX model, named on the Hugging Face hub or lying in a folder."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option, install_hint, shortened, warn
from howfar.text.models import Conventions, ModelFiles, NoSuchModelError, at_unit_length

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_WEIGHTS_BESIDE = re.compile(rb"model\.onnx[_.]data(?:_[0-9]+)?")
_LARGEST_BARE_GRAPH = 100_000_000  # a larger file has its weights inside
_TOKENS_AT_ONCE, _TEXTS_AT_ONCE, _PROBES = 2048, 512, 8


class SentenceModel:
    """A model that is ready to run, with its own pooling and the length that it was trained on."""

    def __init__(self, name: str, commit: str | None, threads: int) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            import safetensors  # noqa: F401
            import tokenizers  # noqa: F401
        except ImportError:
            raise HowfarError(f"{Option('model')} needs {install_hint('embed')}") from None
        self.name, files = name, ModelFiles(name, commit)
        graph, vocabulary = _graph(files), files.required("tokenizer.json")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            self._tokenizer = _tokenizer(vocabulary)
        except Exception as error:  # both raise plain exceptions
            raise HowfarError(
                f"cannot load the model {name}: {shortened(str(error), 200)}"
            ) from None
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._conventions = Conventions(files, self._output == "sentence_embedding")
        self.revision = files.revision
        # The marks that go around a text, such as [CLS] and [SEP], go around each window.
        bare, marked = (
            self._tokenizer.encode("a", add_special_tokens=add).ids for add in (False, True)
        )
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]

    def vectors(self, texts: Sequence[str], role: str = "document") -> NDArray[np.float32]:
        """Each text's vector at unit length, or 0 for a blank text.

        A long text is the mean of its windows. The `role`, "document" or "query", picks the
        model's prompt.
        """
        blocks, prompt = [], self._conventions.prompts[role]
        with resources.progress("embedding", len(texts)) as advance:
            for span in resources.spans(0, len(texts), _TEXTS_AT_ONCE):
                blocks.append(self._some_vectors(texts[span], prompt, advance))
        return (
            np.concatenate(blocks) if blocks else self._some_vectors([""], "", lambda _: None)[:0]
        )

    def _token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        readable = [text.encode(errors="replace").decode() for text in texts]
        readable = list(map(str.lower, readable)) if self._conventions.is_lower_case else readable
        encodings = self._tokenizer.encode_batch(readable, add_special_tokens=False)
        return [list(encoding.ids) for encoding in encodings]

    def windows(self, texts: Sequence[str], prompt: str = "") -> list[list[list[int]]]:
        """For each text, its tokens in as few windows as will do, each after the prompt."""
        prompt_length, by_text = len(self._token_ids([prompt.rstrip()])[0]), []
        room = self._conventions.window - len(self._opening) - len(self._closing) - prompt_length
        for ids in self._token_ids([prompt + text for text in texts]):
            opening = self._opening + ids[:prompt_length]
            body = np.array(ids[prompt_length:], np.int64)
            pieces = np.array_split(body, max(1, -(-len(body) // max(1, room))))
            by_text.append([opening + piece.tolist() + self._closing for piece in pieces])
        return by_text

    def _some_vectors(
        self, texts: Sequence[str], prompt: str, advance: Callable[[float], None]
    ) -> NDArray[np.float32]:
        windows = [
            (owner, window, 1 / len(of_text))
            for owner, of_text in enumerate(self.windows(texts, prompt))
            for window in of_text
        ]
        windows.sort(key=lambda window: -len(window[1]))  # a batch then needs little padding
        prompt_length = len(self._opening + self._token_ids([prompt])[0]) if prompt else 0
        sums, start = None, 0
        while start < len(windows):
            count = max(1, _TOKENS_AT_ONCE // max(1, len(windows[start][1])))
            batch = windows[start : start + count]
            owners, ids, shares = zip(*batch, strict=True)
            pooled = self._pooled(ids, prompt_length)
            sums = np.zeros((len(texts), pooled.shape[1])) if sums is None else sums
            lengths = np.array([[len(window)] for window in ids])
            np.add.at(sums, list(owners), at_unit_length(pooled) * lengths)
            start += len(batch)
            advance(sum(shares))
        assert sums is not None
        sums[[not text.strip() for text in texts]] = 0
        return at_unit_length(sums).astype(np.float32)

    def _pooled(self, ids: Sequence[list[int]], prompt_length: int) -> NDArray[Any]:
        vectors, conventions = self.run(ids), self._conventions
        if vectors.ndim == 3:
            tokens = (
                states[: max(1, len(window))] for states, window in zip(vectors, ids, strict=True)
            )
            vectors = np.array([conventions.pooled(states, prompt_length) for states in tokens])
        for step in conventions.steps:
            vectors = step(vectors)
        return vectors[:, : conventions.width]

    def run(self, ids: Sequence[list[int]]) -> NDArray[Any]:
        """The model's output for a batch of windows."""
        padded = np.zeros((len(ids), max(1, *map(len, ids))), np.int64)
        mask = np.arange(padded.shape[1]) < np.array([[len(window)] for window in ids])
        padded[mask] = np.concatenate(ids)
        offered = {
            "input_ids": padded,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(padded),
            "position_ids": np.indices(padded.shape)[1],
        }
        try:
            inputs = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
            return self._session.run([self._output], inputs)[0]
        except Exception as error:
            raise HowfarError(
                f"{self.name} does not run as a sentence model: {shortened(str(error), 200)}"
            ) from None


def _graph(files: ModelFiles) -> Path:
    """The network's file. Weights that it keeps beside it are fetched too."""
    graph = files.required(*_WEIGHTS)
    if graph.stat().st_size < _LARGEST_BARE_GRAPH:
        folder = "onnx/" if graph.parent.name == "onnx" and graph.parent != Path(files.name) else ""
        for beside in dict.fromkeys(_WEIGHTS_BESIDE.findall(graph.read_bytes())):
            files.required(folder + beside.decode())
    return graph


def _tokenizer(vocabulary: Path) -> Any:
    """Load the tokenizer with padding and truncation off.

    Its interface changed with version 1 of the library.
    """
    from tokenizers import Tokenizer

    settings = json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


_kept = lru_cache(maxsize=2)(SentenceModel)
_latest: dict[str, str] = {}
"""The revision that each name has turned out to stand for, which spares loading it twice."""


def model_name(name: str | PathLike[str]) -> str:
    """A model's name. A folder goes by its full path, so that an index finds it from anywhere."""
    if not isinstance(name, str | PathLike) or not str(name).strip():
        raise HowfarError(
            f"{Option('model')} takes a name on the Hugging Face hub, or a folder, not {name!r}"
        )
    return str(Path(name).resolve()) if Path(name).is_dir() else str(name)


def model_named(name: str | PathLike[str], revision: str | None = None) -> SentenceModel:
    """Load a model. One from the hub is at this revision for as long as the hub has it."""
    name, threads = model_name(name), resources.current().threads
    if revision not in (None, _latest.get(name)) and not Path(name).is_dir():
        with suppress(NoSuchModelError):
            return _kept(name, revision, threads)
    model = _kept(name, None, threads)
    _latest[name] = model.revision
    return model


def _still_hold(
    known: NDArray[np.float32], revision: str | None, model: SentenceModel, texts: Sequence[str]
) -> bool:
    """Whether the known vectors are those that the model gives now.

    Where no revision was recorded, the longest text and some others are embedded again.
    """
    if revision is not None:
        return revision == model.revision
    spread = np.linspace(0, len(known) - 1, _PROBES).astype(int).tolist()
    probes = sorted({max(range(len(known)), key=lambda at: len(texts[at])), *spread})
    again = model.vectors([texts[at] for at in probes])
    return again.shape == known[probes].shape and bool(np.abs(again - known[probes]).max() < 1e-3)


_ByText = dict[tuple[str, str], NDArray[np.float32]]
"""Vectors by a model's revision and a text."""


@dataclass
class Embeddings:
    """The vectors that some texts have so far, which a saved index keeps."""

    vectors: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """By a model's name: those of the first texts."""
    revisions: dict[str, str] = field(default_factory=dict)
    """By a model's name: its revision when those vectors were made."""
    spare: _ByText = field(default_factory=dict)
    """Vectors that an index had before its sources were read again."""

    def model(self, name: str) -> SentenceModel:
        """The model, at the revision that the vectors are from."""
        return model_named(name, self.revisions.get(name))

    def of(self, texts: list[str], name: str) -> NDArray[np.float32]:
        """The vectors of all the texts. Only those that have none yet are embedded."""
        model, known = self.model(name), self.vectors.get(name)
        if known is None or not len(known):
            vectors = self._embedded(texts, model)
        elif not _still_hold(known, self.revisions.get(name), model, texts):
            warn(f"the model {model.name} has changed, so the texts are embedded again")
            vectors = model.vectors(texts)
        elif len(known) == len(texts):
            vectors = known
        else:
            vectors = np.vstack([known, self._embedded(texts[len(known) :], model)])
        self.vectors[name], self.revisions[name] = vectors, model.revision
        return vectors

    def _embedded(self, texts: list[str], model: SentenceModel) -> NDArray[np.float32]:
        spare, self.spare = self.spare, {}
        new = [text for text in texts if (model.revision, text) not in spare]
        if len(new) == len(texts):
            return model.vectors(texts)
        made = dict(zip(new, model.vectors(new) if new else (), strict=True))
        return np.array([spare.get((model.revision, text), made.get(text)) for text in texts])

    def by_text(self, texts: list[str]) -> _ByText:
        """The vectors of these, its own texts, as another's `spare`."""
        return {
            (self.revisions[name], text): vector
            for name in self.revisions.keys() & self.vectors.keys()
            for text, vector in zip(texts, self.vectors[name], strict=False)
        }

    def take_over(self, earlier: "Embeddings", spare: _ByText, texts: list[str]) -> None:
        """Give the texts vectors under each model of the earlier ones, which `spare` came from."""
        self.revisions = earlier.revisions | self.revisions
        for name in earlier.vectors:
            self.spare = spare
            self.of(texts, name)
        self.spare = {}  # which has the texts that are gone

    def copy(self) -> "Embeddings":
        return Embeddings(dict(self.vectors), dict(self.revisions), self.spare)

    def take(self, rows: Indices) -> "Embeddings":
        """The vectors of these texts, up to the first that has none."""
        vectors = {
            name: known[rows[np.logical_and.accumulate(rows < len(known))]]
            for name, known in self.vectors.items()
        }
        return Embeddings(vectors, dict(self.revisions), self.spare)
