"""Results that go to disk: a matrix tile by tile, and pairs in sorted runs."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.kernels import sinks
from howfar.engine.reducers import Everything, Scan, Tile

PairRecords = NDArray[Any]
_FEWEST_AT_ONCE = 1024


class MatrixFile(Everything):
    """A matrix on disk. It is written, since a memory map would end the process on a full disk."""

    def __init__(
        self, file: IO[bytes], offset: int, dtype: np.dtype[Any], columns: int, condensed: bool
    ) -> None:
        super().__init__(np.empty(0, dtype), columns, condensed)
        self.file, self.offset, self._lock = file, offset, threading.Lock()
        self.may_mirror = False
        self.most_pairs = min(4_000_000, resources.fitting(16))

    def _store(self, position: int, scores: Scores) -> None:
        with self._lock:
            self.file.seek(self.offset + position * scores.itemsize)
            self.file.write(np.ascontiguousarray(scores).data)

    def absorb(self, tile: Tile, scan: Scan) -> None:
        block = np.empty(tile.shape, self.flat.dtype)
        scan(sinks.StoreSink, {"out": block, "row_starts": np.arange(len(block)) * tile.shape[1]})
        self.merge(*tile.positions, block)

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        positions = self._row_starts(rows) + columns
        breaks = np.flatnonzero(np.diff(positions, prepend=-2, append=-2) != 1)
        for start, stop in pairwise(breaks.tolist()):
            self._store(int(positions[start]), scores[start:stop])


@contextmanager
def matrix_file(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], columns: int
) -> Iterator[MatrixFile]:
    """The header is written last, so that no reader takes an unfinished file for a matrix."""
    header, fields = io.BytesIO(), {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with path.open("wb") as file:
        file.truncate(header.tell() + math.prod(shape) * dtype.itemsize)
        yield MatrixFile(file, header.tell(), dtype, columns, len(shape) == 1)
        file.seek(0)
        file.write(header.getvalue())


def in_order(records: PairRecords) -> PairRecords:
    """By distance, then left, then right."""
    # Plain integers sort fastest: a distance's leading bits, and then the record's position.
    bits = (records["distance"].astype(np.float64) + 0).view(np.int64)
    mask = 2 ** len(records).bit_length() - 1
    keys = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~mask | np.arange(len(records))
    keys.sort()
    records, is_close = records.take(keys & mask), np.zeros(len(records) + 1, bool)
    is_close[1:-1] = (keys[1:] ^ keys[:-1]) & ~mask == 0
    close = np.flatnonzero(is_close[1:] | is_close[:-1])
    records.put(close, _by_all_fields(records.take(close)))
    return records


def _by_all_fields(records: PairRecords) -> PairRecords:
    """Three sorts of plain numbers are several times faster than one lexsort."""
    count, width = len(records), records["right"].max(initial=0) + 1
    by_pair = np.argsort(records["left"] * width + records["right"])
    levels = np.unique(records["distance"], return_inverse=True)[1]
    places = np.sort(levels[by_pair] * count + np.arange(count)) % max(1, count)
    return records.take(by_pair[places])


class SortedRuns:
    """Runs of records in one file, each in order."""

    def __init__(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        self.file, self.dtype, self.count = file, dtype, 0
        self._unread: list[range] = []

    def add(self, run: PairRecords) -> None:
        self.file.write(run.data)
        self._unread.append(range(self.count, self.count + len(run)))
        self.count += len(run)

    def _read(self, run: int, count: int) -> PairRecords:
        own, self._unread[run] = self._unread[run][:count], self._unread[run][count:]
        self.file.seek(own.start * self.dtype.itemsize)
        return np.frombuffer(self.file.read(len(own) * self.dtype.itemsize), self.dtype)

    def _pieces(self, share: int) -> Iterator[PairRecords]:
        """Up to `share` records of each run are in hand. A round touches only those in play."""
        heads = {run: self._read(run, share) for run, rest in enumerate(self._unread) if rest}
        firsts = {run: head[0].item() for run, head in heads.items()}
        lasts = {run: head[-1].item() for run, head in heads.items()}
        while heads:
            bar, taken = min(lasts.values()), []  # no unread record comes before it
            for run in [run for run, first in firsts.items() if first <= bar]:
                cut = int(np.searchsorted(heads[run], np.array(bar, self.dtype), "right"))
                taken.append(heads[run][:cut])
                head = heads[run] = np.append(heads[run][cut:], self._read(run, cut))
                if len(head):
                    firsts[run], lasts[run] = head[0].item(), head[-1].item()
                else:
                    del heads[run], firsts[run], lasts[run]
            yield taken[0] if len(taken) == 1 else in_order(np.concatenate(taken))

    def merged(self, room: int) -> Iterator[PairRecords]:
        """All records in order, in batches of about `room`. There is at least one batch."""
        batch, size = [np.empty(0, self.dtype)], 0
        for piece in self._pieces(max(_FEWEST_AT_ONCE, room // max(1, len(self._unread)))):
            if size + len(piece) > room and size:
                yield np.concatenate(batch)
                batch, size = [], 0
            batch.append(piece)
            size += len(piece)
        yield np.concatenate(batch)
