"""A sentence model's files, and how its publisher pools token vectors into one."""

import hashlib
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.messages import HowfarError, shortened, warn

Step = Callable[[NDArray[Any]], NDArray[Any]]

_USUAL_WINDOW, _MOST_WINDOW = 512, 8192
# By their names in the newer layout of the settings. Each takes the tokens and their places from 1.
_POOLINGS: dict[str, Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]] = {
    "cls": lambda tokens, _: tokens[0],
    "max": lambda tokens, _: tokens.max(axis=0),
    "mean": lambda tokens, _: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens, _: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens, places: np.average(tokens, 0, places),
    "lasttoken": lambda tokens, _: tokens[-1],
}
_ACTIVATIONS: dict[str, Step] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: x.clip(min=0),
}
_WITHOUT_MODULES = [{"type": "Pooling", "path": "1_Pooling"}]


class NoSuchModelError(HowfarError):
    """The hub answers that it has no such model, or no such revision of it."""


class ModelFiles:
    """A model's files. One that it lacks is None, and one that cannot be fetched is an error."""

    def __init__(self, name: str, commit: str | None = None) -> None:
        self.name, self.is_folder, self._commit = name, Path(name).is_dir(), commit
        self._used: list[Path] = []

    @property
    def revision(self) -> str:
        """The hub's commit; or of a folder, a checksum of the files that have been used."""
        if not self.is_folder:
            return str(self._commit)
        digest = hashlib.sha256()
        for path in self._used:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def path(self, *choices: str) -> Path | None:
        for choice in choices:
            local = Path(self.name, choice) if self.is_folder else self._download(choice)
            if local is not None and local.is_file():
                self._used.append(local)
                return local
        return None

    def _download(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        logger = logging.getLogger("huggingface_hub")  # it would report each of its tries
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            local = Path(hf_hub_download(self.name, file, revision=self._commit))
        except errors.GatedRepoError:
            advice = "it is gated, so accept its terms on the hub, and log in with `hf auth login`"
            raise HowfarError(self._cannot_get(file, advice)) from None
        except (
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
            errors.HFValidationError,
        ):
            advice = "check its name on the Hugging Face hub"
            raise NoSuchModelError(self._cannot_get(file, advice)) from None
        except Exception as error:  # the hub's client lets the errors of several libraries through
            is_absent = isinstance(error, errors.EntryNotFoundError)
            if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            # A mirror's 404 lacks the hub's own mark, and comes as the cause of another error.
            answers = (getattr(cause, "response", None) for cause in (error, error.__cause__))
            if any(getattr(answer, "status_code", None) == 404 for answer in answers):
                return None
            if try_to_load_from_cache(self.name, file, revision=self._commit) is not None:
                return None  # an earlier answer of the hub's says so
            problem = f"check its name and the connection ({shortened(str(error), 100)})"
            raise HowfarError(self._cannot_get(file, problem)) from None
        finally:
            logger.setLevel(level)
        # All the files are to be of one revision, which the cache names its folder for.
        self._commit = self._commit or local.parents[file.count("/")].name
        return local

    def _cannot_get(self, file: str, advice: str) -> str:
        return f"cannot get {file} of the model {self.name!r}, which is no folder here; {advice}"

    def required(self, *choices: str) -> Path:
        if (local := self.path(*choices)) is None:
            raise HowfarError(
                f"the model {self.name} has no {' or '.join(choices)}, which it needs"
            )
        return local

    def settings(self, file: str, kind: type = dict) -> Any:
        """The content of a JSON file, or an empty one."""
        local = self.path(file)
        try:
            return kind() if local is None else kind(json.loads(local.read_bytes()))
        except (ValueError, TypeError):
            raise HowfarError(f"{file} of the model {self.name} is damaged") from None


def at_unit_length(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


class Conventions:
    """What a model does before and after its network."""

    def __init__(self, files: ModelFiles, pools_itself: bool) -> None:
        """Read a model's conventions.

        With `pools_itself`, the network has the pooling and the steps after it built in.
        """
        config, name = files.settings("config.json"), files.name
        files = _with_the_settings(files, str(config.get("_name_or_path", "")))
        pooling = {}
        self.steps: list[Step] = []
        """What follows the pooling."""
        for module in files.settings("modules.json", list) or _WITHOUT_MODULES:
            kind, folder = str(module.get("type")).rpartition(".")[2], str(module.get("path"))
            if kind == "Pooling":
                pooling = files.settings(f"{folder}/config.json")
            elif kind not in ("Transformer", "Normalize", "Dense", "Dropout") and not pools_itself:
                raise _unsupported(name, f"the module {kind}")
            elif kind in ("Normalize", "Dense") and not pools_itself:
                self.steps.append(_dense(files, folder) if kind == "Dense" else at_unit_length)
        if not pooling and not pools_itself:
            warn(
                f"the model {name} does not say how it pools (in 1_Pooling/config.json), so its "
                "tokens are averaged"
            )
        transformer = files.settings("sentence_bert_config.json")
        general = files.settings("config_sentence_transformers.json")
        window = transformer.get("max_seq_length")
        window = window or files.settings("tokenizer_config.json").get("model_max_length")
        room = config.get("max_position_embeddings") or _USUAL_WINDOW
        if "roberta" in config.get("model_type", "") or config.get("model_type") == "mpnet":
            room -= 2  # these count their positions from 2
        self.window = int(min(window or room, room, _MOST_WINDOW))
        self.prompts = _prompts(general)
        self.is_lower_case = bool(transformer.get("do_lower_case"))
        self.poolings = _poolings(pooling, name)
        self.pools_prompt = bool(pooling.get("include_prompt", True))
        self.width: int | None = general.get("truncate_dim")
        """How many of the leading dimensions are kept."""

    def pooled(self, tokens: NDArray[Any], prompt_length: int) -> NDArray[Any]:
        """One window's vector."""
        first = 0 if self.pools_prompt else min(prompt_length, len(tokens) - 1)
        places = np.arange(first, len(tokens)) + 1
        return np.concatenate([_POOLINGS[mode](tokens[first:], places) for mode in self.poolings])


def _unsupported(name: str, what: str) -> HowfarError:
    return HowfarError(f"the model {name} uses {what}, which howfar cannot apply; choose another")


def _with_the_settings(files: ModelFiles, original: str) -> ModelFiles:
    """The files of the model that has the settings. An ONNX copy often only names that one."""
    is_a_copy = not files.is_folder and re.fullmatch(r"\w[\w.-]*/[\w.-]+", original)
    if is_a_copy and files.path("modules.json", "1_Pooling/config.json") is None:
        with suppress(NoSuchModelError):
            if (source := ModelFiles(original)).path("modules.json", "1_Pooling/config.json"):
                return source
    return files


def _poolings(settings: dict[str, Any], name: str) -> list[str]:
    # The older layout has a flag for each, such as pooling_mode_cls_token.
    flags = {flag.removeprefix("pooling_mode_") for flag, is_set in settings.items() if is_set}
    flagged = [mode for mode in _POOLINGS if flags & {mode, f"{mode}_token", f"{mode}_tokens"}]
    named = settings.get("pooling_mode") or flagged
    modes = [named] if isinstance(named, str) else named
    for mode in set(modes) - _POOLINGS.keys():
        raise _unsupported(name, f"the pooling {mode!r}")
    return modes or ["mean"]


def _prompts(settings: dict[str, Any]) -> dict[str, str]:
    known = settings.get("prompts") or {}
    usual = known.get(settings.get("default_prompt_name")) or ""
    for_documents = filter(None, map(known.get, ("document", "passage", "corpus")))
    return {"query": known.get("query") or usual, "document": next(for_documents, usual)}


def _dense(files: ModelFiles, folder: str) -> Step:
    from safetensors.numpy import load_file

    settings = files.settings(f"{folder}/config.json")
    activation = str(settings.get("activation_function", "Tanh")).rpartition(".")[2]
    takes_pooled = settings.get("module_input_name") in (None, "sentence_embedding")
    is_plain = takes_pooled and not settings.get("use_residual")
    stored = files.path(f"{folder}/model.safetensors")
    if activation not in _ACTIVATIONS or not is_plain or stored is None:
        raise _unsupported(
            files.name, f"a Dense layer that is not plain, or not in safetensors ({folder})"
        )
    try:
        weights = load_file(stored)
    except Exception as error:  # such as a type that NumPy lacks
        raise _unsupported(files.name, f"the weights in {folder} ({error})") from None
    matrix, bias = weights["linear.weight"].T, weights.get("linear.bias", 0)
    return lambda vectors: _ACTIVATIONS[activation](vectors @ matrix + bias)
