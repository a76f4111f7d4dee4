"""Compiled loops over characters and tokens. No Python runs for each of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.runtime.arrays import Indices
from howfar.runtime.compiled import compiled

GAP, JOINS, ALONE = range(3)  # a character: separates tokens, is part of a word, or is a token

Ids = NDArray[np.int32]


@compiled
def characters_in(text: NDArray[Any]) -> NDArray[np.bool_]:
    present = np.zeros(0x110000 if text.itemsize > 1 else 256, np.bool_)
    for character in text:
        present[character] = True
    return present


@compiled
def find_tokens(text: NDArray[Any], classes: NDArray[np.uint8]) -> tuple[Indices, Ids]:
    """Where each token starts, and its length."""
    count, before = 0, np.uint8(GAP)
    for character in text:
        kind = np.uint8(classes[character])
        count, before = count + ((kind == ALONE) | ((kind == JOINS) & (before != JOINS))), kind
    starts, lengths = np.empty(count + 1, np.int64), np.zeros(count + 1, np.int32)
    token, before = np.uint64(0), np.uint8(GAP)
    for at in range(len(text)):  # without branches, since words are too short to predict
        kind = np.uint8(classes[text[at]])
        starts[token] = at  # overwritten until a token begins, and `token` moves on
        token += np.uint64((kind == ALONE) | ((kind == JOINS) & (before != JOINS)))
        lengths[token] += kind != GAP
        before = kind
    return starts[:count], lengths[1:]


@compiled
def intern(symbols: NDArray[Any], starts: Indices, lengths: Ids) -> tuple[Ids, Indices]:
    """Number the runs of symbols by first appearance. Returns each run's number, and which run
    is the first of each. Runs are compared in full, so a hash collision cannot merge two."""
    ids, firsts = np.empty(len(starts), np.int32), np.empty(len(starts), np.int64)
    hashes = np.empty(len(starts), np.uint32)
    for run in range(len(starts)):
        mixed = np.uint64(lengths[run])
        for at in range(starts[run], starts[run] + lengths[run]):
            mixed = (mixed ^ (mixed >> np.uint64(29)) ^ np.uint64(symbols[at])) * np.uint64(
                0x9E3779B97F4A7C15
            )
        hashes[run] = mixed >> np.uint64(32)
    table, count = np.zeros(1024, np.int64), 0  # a slot holds (hash, number + 1), or 0
    for run in range(len(starts)):
        if 2 * count > len(table):
            table = _grown(table)
        tag, length, mask = np.int64(hashes[run] >> 1), lengths[run], len(table) - 1
        slot = tag & mask
        while table[slot]:
            if table[slot] >> 32 == tag:
                first, at = firsts[(table[slot] & 0xFFFFFFFF) - 1], 0
                if lengths[first] == length:
                    while at < length and symbols[starts[first] + at] == symbols[starts[run] + at]:
                        at += 1
                    if at == length:
                        break
            slot = (slot + 1) & mask
        if not table[slot]:
            firsts[count], count = run, count + 1
            table[slot] = tag << 32 | count
        ids[run] = (table[slot] & 0xFFFFFFFF) - 1
    return ids, firsts[:count]


@compiled
def _grown(table: Indices) -> Indices:
    larger = np.zeros(4 * len(table), np.int64)
    for entry in table:
        if entry:
            slot = (entry >> 32) & (len(larger) - 1)
            while larger[slot]:
                slot = (slot + 1) & (len(larger) - 1)
            larger[slot] = entry
    return larger


@compiled
def tally(ids: Ids, bounds: Indices, width: int) -> tuple[Indices, Ids, NDArray[np.float64]]:
    """Each row's distinct ids, in order of appearance, and their counts, as CSR."""
    starts, places = np.zeros(len(bounds), np.int64), np.zeros(width, np.int64)
    columns, counts, total = np.empty(len(ids), np.int32), np.empty(len(ids), np.float64), 0
    for row in range(len(bounds) - 1):
        for term in ids[bounds[row] : bounds[row + 1]]:
            if places[term] > starts[row]:
                counts[places[term] - 1] += 1
            else:
                columns[total], counts[total] = term, 1
                total = places[term] = total + 1
        starts[row + 1] = total
    return starts, columns[:total], counts[:total]
