"""The file of a saved normalizer. docs/normalizers.md describes the format."""

import json
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError
from howfar.files.archive import Archive, require_version, write_archive
from howfar.files.destinations import as_path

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
    arrays = {"header": np.frombuffer(text.encode(), np.uint8), "state": state, "lengths": lengths}
    write_archive(as_path(path), arrays)


def read(path: str | PathLike[str]) -> Saved:
    archive = Archive(as_path(path), damaged(path))
    with archive.reading():
        header = archive.text("header")
        if header["format"] != FORMAT:
            raise archive.damaged
        require_version(path, header["version"], VERSION)
        header = json.loads(archive.array("header").tobytes(), object_hook=_rich)
        state, lengths = np.array(archive.array("state")), archive.array("lengths")
        if lengths.sum() != len(state):
            raise archive.damaged
        fitted = header["fitted"]
        for key in ("names", "layout"):  # JSON turned the tuples of a MultiIndex into lists
            fitted[key] = fitted[key] and [
                tuple(name) if isinstance(name, list) else name for name in fitted[key]
            ]
        states = np.split(state, np.cumsum(lengths))[:-1]
        return Saved(header["method"], header["options"], fitted, states)


def damaged(path: str | PathLike[str]) -> HowfarError:
    return HowfarError(
        f"{path} is not a normalizer or an index saved by howfar, or it is cut short or damaged"
    )
