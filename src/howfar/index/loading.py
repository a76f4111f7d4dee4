"""Opens what `save` wrote, of either kind."""

from os import PathLike
from pathlib import Path
from typing import Any

from howfar.files.archive import is_archive_with
from howfar.files.destinations import as_path
from howfar.index.store import Index
from howfar.normalizers import methods


def load(path: str | PathLike[str]) -> Any:
    """The `Index` or the normalizer that `.save(path)` wrote. Nothing in the file is run as code.

    A large index is mapped from the file, and checked for damage when it is first searched.

    Args:
        path: The file.

    >>> hf.Rank().fit([1, 2]).save("rank.npz")
    >>> hf.load("rank.npz").transform([1])
    array([0.5])
    """
    if is_archive_with(as_path(path), "items"):
        return Index.open(Path(path))
    return methods.restored(path)
