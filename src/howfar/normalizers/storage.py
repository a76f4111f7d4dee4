"""The file of a saved normalizer. docs/normalizers.md describes the format."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError
from howfar.files.archive import require_version
from howfar.runtime.atomic import atomic_path

FORMAT, VERSION = "howfar normalizer", 1


@dataclass(frozen=True)
class Saved:
    """The content of a normalizer's file."""

    method: str
    options: dict[str, Any]
    fitted: dict[str, Any]
    state: list[NDArray[np.float64]]


def _plain(value: Any) -> Any:
    """What JSON lacks, in terms of what it has."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "support"):
        from scipy import stats

        family = getattr(value, "dist", value)
        name = getattr(family, "name", None) or ""
        if type(getattr(stats, name, None)) is type(family):
            shape = {"args": getattr(value, "args", ()), "kwds": getattr(value, "kwds", {})}
            return {"distribution": name, **shape}
    elif isinstance(value, range | set) or hasattr(value, "to_list"):
        return list(value)
    raise HowfarError(
        f"cannot save a {type(value).__name__}: column names must be text or numbers, and a "
        "target a sample or a named distribution such as scipy.stats.gamma(2)"
    )


def _rich(value: dict[str, Any]) -> Any:
    if "distribution" not in value:
        return value
    from scipy import stats

    family = getattr(stats, value["distribution"], None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"SciPy has no distribution {value['distribution']!r}")
    return family(*value["args"], **value["kwds"])


def write(path: str | PathLike[str], saved: Saved) -> None:
    header = {"format": FORMAT, "version": VERSION, "method": saved.method}
    text = json.dumps(header | {"options": saved.options, "fitted": saved.fitted}, default=_plain)
    state, lengths = np.concatenate([[], *saved.state]), np.array(list(map(len, saved.state)), int)
    try:
        with atomic_path(Path(path)) as draft, draft.open("wb") as stream:
            np.savez(
                stream, header=np.frombuffer(text.encode(), np.uint8), state=state, lengths=lengths
            )
    except OSError as error:
        raise HowfarError(f"cannot write {path}: {error.strerror}") from error


def read(path: str | PathLike[str]) -> Saved:
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            text = file["header"].tobytes()
            header = json.loads(text)
            if header["format"] != FORMAT:
                raise ValueError(header["format"])
            require_version(path, header["version"], VERSION)
            header, state, lengths = (
                json.loads(text, object_hook=_rich),
                file["state"],
                file["lengths"],
            )
        if lengths.sum() != len(state):
            raise ValueError(lengths)
        fitted = header["fitted"]
        for key in ("names", "layout"):  # JSON turned the tuples of a MultiIndex into lists
            fitted[key] = fitted[key] and [
                tuple(n) if isinstance(n, list) else n for n in fitted[key]
            ]
        states = np.split(state, np.cumsum(lengths))[:-1]
        return Saved(header["method"], header["options"], fitted, states)
    except HowfarError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise HowfarError(f"cannot read {path}: {error.strerror}") from error
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise damaged(path) from None


class DamagedError(HowfarError):
    """The file is of another kind, or cannot be made sense of."""


def damaged(path: str | PathLike[str]) -> HowfarError:
    return DamagedError(
        f"{path} is not a normalizer saved by howfar, or it is cut short or damaged"
    )
