"""The files of a sentence model: in a folder, or at one revision on the Hugging Face hub."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from howfar.errors import HowfarError, shortened


class NoSuchModelError(HowfarError):
    """The hub answers that it has no such model, or no such revision of it."""


@contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("huggingface_hub")  # it would report each of its tries
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


class ModelFiles:
    """A file that the model lacks is None. One that cannot be fetched is an error."""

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
            found = Path(self.name, choice) if self.is_folder else self._download(choice)
            if found is not None and found.is_file():
                self._used.append(found)
                return found
        return None

    def _download(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            with _quietly():
                found = Path(hf_hub_download(self.name, file, revision=self._commit))
        except (
            errors.RepositoryNotFoundError,
            errors.RevisionNotFoundError,
            errors.HFValidationError,
        ):
            raise NoSuchModelError(
                self._cannot_get(file, "check its name on the Hugging Face hub")
            ) from None
        except Exception as error:  # the hub's client lets the errors of several libraries through
            is_absent = isinstance(error, errors.EntryNotFoundError)
            if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
                return None
            # A mirror's 404 lacks the hub's own mark, and comes as the cause of another error.
            answers = (getattr(one, "response", None) for one in (error, error.__cause__))
            if any(getattr(answer, "status_code", None) == 404 for answer in answers):
                return None
            if try_to_load_from_cache(self.name, file, revision=self._commit) is not None:
                return None  # an earlier answer of the hub's says so
            problem = f"check its name and the connection ({shortened(str(error), 100)})"
            raise HowfarError(self._cannot_get(file, problem)) from None
        # All the files are to be of one revision, which the cache names its folder for.
        self._commit = self._commit or found.parents[file.count("/")].name
        return found

    def _cannot_get(self, file: str, advice: str) -> str:
        return f"cannot get {file} of the model {self.name!r}, which is no folder here; {advice}"

    def required(self, *choices: str) -> Path:
        if (found := self.path(*choices)) is None:
            raise HowfarError(
                f"the model {self.name} has no {' or '.join(choices)}, which it needs"
            )
        return found

    def settings(self, file: str, kind: type = dict) -> Any:
        """The content of a JSON file, or an empty one."""
        found = self.path(file)
        try:
            return kind() if found is None else kind(json.loads(found.read_bytes()))
        except (ValueError, TypeError):
            raise HowfarError(f"{file} of the model {self.name} is damaged") from None
