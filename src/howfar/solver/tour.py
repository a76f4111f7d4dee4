"""The tree's Euler tour, kept in blocks, so that a pivot need not visit the subtree that it moves.

The tour is a ring of tokens: one for each node, and two for each arc of the tree, `opening` and
`opening ^ 1`, between which lies the subtree below that arc. A node's change of potential is its
own `change` plus its block's offset. Moving a subtree takes six splits, and one addition for each
of its blocks. A tour lasts for one round of the simplex.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats
from howfar.core.compiled import compiled, inlined
from howfar.solver import masses
from howfar.solver.tree import Node, Nodes, Tree


class Tour(NamedTuple):
    """Arrays by block, by token and by node."""

    tokens: Nodes
    """A row for each block."""
    length: NDArray[np.int32]
    following: Nodes
    preceding: Nodes
    offset: Floats
    spare: Nodes
    """A stack of the blocks not in use, which are empty. Its first place holds its height."""
    block_of: Nodes
    opening: Nodes
    size: NDArray[np.int32]
    """Of each node's subtree."""


def tour_of(tree: Tree) -> Tour:
    nodes = len(tree.parent)
    width = max(32, int(0.4 * nodes**0.5))
    opening = (nodes + nodes % 2 + 2 * np.arange(nodes)).astype(np.uint32)
    order, size = np.empty(3 * nodes - 2, np.uint32), np.ones(nodes, np.int32)
    _walk_around(tree, opening, order, size)
    used, blocks = -(-len(order) // width), 4 * len(order) // width + 32
    tokens, block_of = np.zeros((blocks, width), np.uint32), np.zeros(int(opening[-1]), np.uint32)
    tokens.reshape(-1)[: len(order)] = order
    block_of[order] = np.arange(len(order), dtype=np.uint32) // width
    numbers = np.arange(blocks)
    length = (len(order) - width * numbers).clip(0, width).astype(np.int32)
    following, preceding = (((numbers + step) % used).astype(np.uint32) for step in (1, -1))
    spare = np.concatenate([[blocks - used], numbers[used:], numbers[:used]]).astype(np.uint32)
    return Tour(
        tokens, length, following, preceding, np.zeros(blocks), spare, block_of, opening, size
    )


@compiled
def _walk_around(tree: Tree, opening: Nodes, order: Nodes, size: NDArray[np.int32]) -> None:
    root = last = np.uint32(len(tree.parent) - 1)
    order[0], at = root, 1
    while True:
        node = tree.after[last]
        while last != tree.parent[node]:
            order[at], at = opening[last] ^ 1, at + 1
            size[tree.parent[last]] += size[last]
            last = tree.parent[last]
        if node == root:
            return
        order[at], order[at + 1], at, last = opening[node], node, at + 2, node


@inlined
def _link(tour: Tour, first: int, second: int) -> None:
    tour.following[first], tour.preceding[second] = second, first


@inlined
def _move(tour: Tour, block: int, start: int, goal: int) -> None:
    """Move a block's tokens, from `start` on, to the end of the block `goal`."""
    source = tour.tokens[block, start : tour.length[block]]
    target = tour.tokens[goal, tour.length[goal] :]
    for at in range(len(source)):
        target[Node(at)] = source[Node(at)]
    for token in source:
        tour.block_of[token] = goal
    tour.length[block], tour.length[goal] = start, tour.length[goal] + len(source)


@inlined
def _split(tour: Tour, token: int, after: int) -> None:
    """Start a new block just before the token, or just after it."""
    old = tour.block_of[token]
    row, length, found = tour.tokens[old], tour.length[old], np.uint32(0)
    for at in range(length):  # a sum, so that it runs in vectors
        found = np.uint32(found + (np.uint32(at) if row[Node(at)] == token else np.uint32(0)))
    cut = np.int64(found) + after
    if cut == 0 or cut == length:
        return
    new = tour.spare[tour.spare[0]]
    tour.spare[0] -= 1
    tour.offset[new] = tour.offset[old]
    _move(tour, old, cut, new)
    _link(tour, new, tour.following[old])
    _link(tour, old, new)


@inlined
def _merge_with_next(tour: Tour, change: Floats, first: int) -> bool:
    """If both blocks fit in one, the next joins this one."""
    second = tour.following[first]
    if second == first or tour.length[first] + tour.length[second] > tour.tokens.shape[1]:
        return False
    rise = tour.offset[second] - tour.offset[first]
    if rise:
        for token in tour.tokens[second, : tour.length[second]]:
            if token < len(change):
                change[token] += rise
    _move(tour, second, np.int64(0), first)
    _link(tour, first, tour.following[second])
    tour.spare[0] += 1
    tour.spare[tour.spare[0]] = second
    return True


@inlined
def _splice(
    tour: Tour, change: Floats, arc: int, top: int, anchor: int, shift: float, is_small: bool
) -> None:
    """Hang the subtree inside `arc` by its node `top` from `anchor`, and shift its potentials.

    ... arc A top B arc' ...  becomes  ... anchor arc top B A arc' ...
    """
    back = np.uint32(arc ^ 1)
    for token, after in ((arc, 0), (arc, 1), (back, 0), (back, 1), (top, 0), (anchor, 1)):
        _split(tour, token, after)
    opening, closing, start = tour.block_of[arc], tour.block_of[back], tour.block_of[top]
    before, a_first = tour.preceding[opening], tour.following[opening]
    a_last, b_last = tour.preceding[start], tour.preceding[closing]
    _link(tour, before, tour.following[closing])
    if start != a_first:
        _link(tour, opening, start)
        _link(tour, b_last, a_first)
        _link(tour, a_last, closing)
    _link(tour, closing, tour.following[tour.block_of[anchor]])
    _link(tour, tour.block_of[anchor], opening)
    if not is_small:  # only differences matter, so the rest shifts the other way
        opening, closing, shift = closing, opening, -shift
    block = tour.following[opening]
    while block != closing:
        tour.offset[block] += shift
        block = tour.following[block]
    for seam in (tour.tokens[before, 0], tour.tokens[b_last, 0], arc, back):
        while _merge_with_next(tour, change, tour.preceding[tour.block_of[seam]]):
            pass
        while _merge_with_next(tour, change, tour.block_of[seam]):
            pass


@inlined
def rehang_on_tour(
    tree: Tree, tour: Tour, path: Nodes, cut: int, anchor: int, step: float, shift: float
) -> int:
    """As the simplex's `_rehang`. The tree's order and depths go out of date."""
    moved, leaving = tour.size[path[cut]], tour.opening[path[cut]]
    # Each node up to the cut becomes the child of the one before it, and the first of `anchor`.
    above, size, opening = anchor, moved, leaving
    for node in path[: cut + 1]:
        tree.parent[node], above = above, node
        tour.size[node], size = size, np.int32(moved - tour.size[node])
        tour.opening[node], opening = opening, np.uint32(tour.opening[node] ^ 1)
        tree.step[node], step = step, -tree.step[node]
        masses.swap(tree.flow, node, len(tree.parent))
    _splice(tour, tree.change, leaving, path[0], anchor, shift, 2 * moved < len(tree.parent))
    return moved
