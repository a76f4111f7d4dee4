"""Sorts more records than fit in memory: sorted runs go to a file, and are merged from it."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]
_FEWEST_AT_ONCE = 256


def in_order(records: Records) -> Records:
    """By distance, then left, then right."""
    records = records.take(np.argsort(records["distance"]))
    distances = records["distance"]
    differ = np.append(distances[1:] != distances[:-1], True)[: len(records)]
    tied = np.flatnonzero(~(differ & np.roll(differ, 1)))
    # Two sorts of plain integers are several times faster than one lexsort.
    ties = records.take(tied)
    by_pair = np.argsort(ties["left"] * (ties["right"].max(initial=0) + 1) + ties["right"])
    levels = np.cumsum(np.roll(differ[tied], 1))
    places = np.sort(levels[by_pair] * len(tied) + np.arange(len(tied))) % max(1, len(tied))
    records.put(tied, ties.take(by_pair[places]))
    return records


class SortedRuns:
    def __init__(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        self.file, self.dtype, self.count = file, dtype, 0
        self._unread: list[range] = []

    def add(self, run: Records) -> None:
        self.file.write(run.data)
        self._unread.append(range(self.count, self.count + len(run)))
        self.count += len(run)

    def _read(self, run: int, count: int) -> Records:
        own, self._unread[run] = self._unread[run][:count], self._unread[run][count:]
        self.file.seek(own.start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(len(own) * self.dtype.itemsize), self.dtype)

    def merged(self, room: int) -> Iterator[Records]:
        """All records in order, in batches of about `room`. There is at least one batch."""
        share = max(_FEWEST_AT_ONCE, room // max(1, len(self._unread)))
        heads = [np.empty(0, self.dtype)] * max(1, len(self._unread))
        while any(self._unread):
            heads = [
                np.append(head, self._read(run, share - len(head)))
                for run, head in enumerate(heads)
            ]
            lasts = [head[-1:] for head, rest in zip(heads, self._unread, strict=True) if rest]
            if not lasts:
                break
            # No unread record comes before the first of the unfinished runs' last ones.
            bar = in_order(np.concatenate(lasts))[0]
            cuts = [int(np.searchsorted(head, bar, "right")) for head in heads]
            yield in_order(np.concatenate([h[:cut] for h, cut in zip(heads, cuts, strict=True)]))
            heads = [head[cut:] for head, cut in zip(heads, cuts, strict=True)]
        yield in_order(np.concatenate(heads))
