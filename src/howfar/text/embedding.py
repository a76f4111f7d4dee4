"""Sentence vectors from an ONNX model, named on the Hugging Face hub or lying in a folder."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError, Option, install_hint, shortened, warn
from howfar.runtime import pool, settings

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_USUAL_WINDOW, _MOST_WINDOW = 256, 2048
_TOKENS_AT_ONCE, _TEXTS_AT_ONCE = 2048, 512
_POOLINGS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "cls_token": lambda tokens: tokens[0],
    "mean_tokens": lambda tokens: tokens.mean(axis=0),
    "max_tokens": lambda tokens: tokens.max(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean_tokens": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}


class _Files:
    """The files of a model, wherever they are."""

    def __init__(self, name: str) -> None:
        self.name, self.is_folder = name, Path(name).is_dir()

    def path(self, *choices: str) -> Path | None:
        for choice in choices:
            found = Path(self.name, choice) if self.is_folder else self._download(choice)
            if found is not None and found.is_file():
                return found
        return None

    def _download(self, file: str) -> Path | None:
        from huggingface_hub import hf_hub_download

        logger = logging.getLogger("huggingface_hub")  # it would report each of its tries
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            return Path(hf_hub_download(self.name, file))
        except Exception:  # the hub's client lets the errors of several HTTP libraries through
            return None
        finally:
            logger.setLevel(level)

    def required(self, *choices: str) -> Path:
        if (found := self.path(*choices)) is not None:
            return found
        if self.is_folder:
            raise HowfarError(
                f"the folder {self.name} has no {' or '.join(choices)}, which a model needs"
            )
        raise HowfarError(
            f"cannot get {choices[0]} of the model {self.name!r}, which is no folder here; check "
            "its name on the Hugging Face hub, that it has ONNX weights, and the connection"
        )

    def settings(self, file: str) -> dict[str, Any]:
        try:
            return (
                {} if (found := self.path(file)) is None else dict(json.loads(found.read_bytes()))
            )
        except (ValueError, TypeError):
            raise HowfarError(f"{file} of the model {self.name} is damaged") from None


class SentenceModel:
    """A model that is ready to run, with its own pooling and the length that it was trained on."""

    def __init__(self, name: str, threads: int) -> None:
        try:
            import huggingface_hub  # noqa: F401
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError:
            raise HowfarError(Option("model"), f" needs {install_hint('embed')}") from None
        self.name, files = name, _Files(name)
        weights, vocabulary = files.required(*_WEIGHTS), files.required("tokenizer.json")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # both raise plain exceptions
            raise HowfarError(
                f"cannot load the model {name}: {shortened(str(error), 200)}"
            ) from None
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._poolings, self._window = self._conventions(files)
        # The marks that go around a text, such as [CLS] and [SEP], go around each window.
        bare, marked = (
            self._tokenizer.encode("a", add_special_tokens=add).ids for add in (False, True)
        )
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]

    def _conventions(self, files: _Files) -> tuple[list[str], int]:
        config, pooling = files.settings("config.json"), files.settings("1_Pooling/config.json")
        original = str(config.get("_name_or_path", ""))
        if not pooling and not files.is_folder and re.fullmatch(r"\w[\w.-]*/[\w.-]+", original):
            # An ONNX copy often lacks these files, and names the model that has them.
            files = _Files(original)
            pooling = files.settings("1_Pooling/config.json")
        modes = [mode for mode in _POOLINGS if pooling.get(f"pooling_mode_{mode}")]
        if not modes and self._output != "sentence_embedding":
            warn(
                f"the model {self.name} does not say how it pools (in 1_Pooling/config.json), so "
                "its tokens are averaged"
            )
        window = files.settings("sentence_bert_config.json").get("max_seq_length") or _USUAL_WINDOW
        return modes or ["mean_tokens"], min(
            window, config.get("max_position_embeddings", window), _MOST_WINDOW
        )

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """At unit length, or 0 for a blank text. A long text is the mean of its windows."""
        found = []
        with pool.progress("embedding", len(texts)) as advance:
            for span in pool.spans(0, len(texts), _TEXTS_AT_ONCE):
                found.append(self._some_vectors(texts[span], advance))
        return np.concatenate(found) if found else self._some_vectors([""], lambda _: None)[:0]

    def windows(self, texts: Sequence[str]) -> list[list[list[int]]]:
        """For each text, its tokens in as few windows as will do, of about one length."""
        readable = [text.encode(errors="replace").decode() for text in texts]
        room, found = self._window - len(self._opening) - len(self._closing), []
        for encoded in self._tokenizer.encode_batch(readable, add_special_tokens=False):
            pieces = np.array_split(
                np.array(encoded.ids, np.int64), max(1, -(-len(encoded.ids) // room))
            )
            found.append([self._opening + piece.tolist() + self._closing for piece in pieces])
        return found

    def _some_vectors(
        self, texts: Sequence[str], advance: Callable[[float], None]
    ) -> NDArray[np.float32]:
        windows = [
            (owner, window, 1 / len(own))
            for owner, own in enumerate(self.windows(texts))
            for window in own
        ]
        windows.sort(key=lambda window: -len(window[1]))  # a batch then needs little padding
        sums, start = None, 0
        while start < len(windows):
            batch = windows[
                start : start + max(1, _TOKENS_AT_ONCE // max(1, len(windows[start][1])))
            ]
            owners, ids, shares = zip(*batch, strict=True)
            pooled = self._pooled(ids)
            sums = np.zeros((len(texts), pooled.shape[1])) if sums is None else sums
            np.add.at(
                sums, list(owners), _at_unit_length(pooled) * np.array([[len(own)] for own in ids])
            )
            start += len(batch)
            advance(sum(shares))
        assert sums is not None
        sums[[not text.strip() for text in texts]] = 0
        return _at_unit_length(sums).astype(np.float32)

    def _pooled(self, ids: Sequence[list[int]]) -> NDArray[Any]:
        found = self.run(ids)
        if found.ndim == 2:
            return found
        tokens = (own[: max(1, len(window))] for own, window in zip(found, ids, strict=True))
        return np.array(
            [np.concatenate([_POOLINGS[mode](own) for mode in self._poolings]) for own in tokens]
        )

    def run(self, ids: Sequence[list[int]]) -> NDArray[Any]:
        """The model's output for a batch of windows."""
        padded = np.zeros((len(ids), max(1, *map(len, ids))), np.int64)
        mask = np.arange(padded.shape[1]) < np.array([[len(own)] for own in ids])
        padded[mask] = np.concatenate(ids)
        offered = {
            "input_ids": padded,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(padded),
            "position_ids": np.indices(padded.shape)[1],
        }
        try:
            given = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
            return self._session.run([self._output], given)[0]
        except Exception as error:
            raise HowfarError(
                f"{self.name} does not run as a sentence model: {shortened(str(error), 200)}"
            ) from None


def _at_unit_length(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


_kept = lru_cache(maxsize=2)(SentenceModel)


def model_name(name: str | PathLike[str]) -> str:
    """A folder goes by its full path, so that a saved index finds it from anywhere."""
    if not isinstance(name, str | PathLike) or not str(name).strip():
        raise HowfarError(
            Option("model"), f" takes a name on the Hugging Face hub, or a folder, not {name!r}"
        )
    return str(Path(name).resolve()) if Path(name).is_dir() else str(name)


def model_named(name: str | PathLike[str]) -> SentenceModel:
    return _kept(model_name(name), settings.current().threads)


def completed_vectors(
    name: str, texts: Sequence[str], known: NDArray[np.float32] | None
) -> NDArray[np.float32]:
    """The vectors of all the texts. `known` has those of the first ones."""
    model = model_named(name)
    if known is not None and len(known):
        # A name may have come to stand for other weights since the vectors were saved.
        probe = int(known.any(axis=1).argmax())
        again = model.vectors(texts[probe : probe + 1])[0]
        if again.shape != known[probe].shape or np.abs(again - known[probe]).max() > 0.01:
            warn(f"the model {model.name} has changed, so the texts are embedded again")
            known = None
    if known is None or not len(known):
        return model.vectors(texts)
    return (
        known
        if len(known) == len(texts)
        else np.vstack([known, model.vectors(texts[len(known) :])])
    )
