"""The simplex's basis: a spanning tree over n sources, m sinks and an artificial root.

Nodes are numbered in that order. Each node stores the arc to its parent, which points up from a
source and down to a sink. Arc (i, j) has the reduced cost: cost - potential[i] + potential[j].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import compiled, compiled_if_large, inlined, interpreted
from howfar.solver.masses import Limbs, exact_masses, to_float

Node = np.uint64  # unsigned, which spares Numba its check for negative indices
Nodes = NDArray[np.uint32]


class Tree(NamedTuple):
    """Arrays by node."""

    sources: int
    spare_bits: int
    parent: Nodes
    depth: NDArray[np.int32]
    after: Nodes
    """The next node in preorder. The order is a ring, through the root."""
    before: Nodes
    flow: Limbs
    """By node. The root's row holds the total mass, and the last row is scratch."""
    step: Floats
    """A node's potential minus its parent's: the arc's cost, negated for a sink."""
    high: Floats
    low: Floats
    """A potential is high + low + change. The first two hold it to some 32 digits, so that a
    remote point does not blur the rest; pivots touch only the third."""
    change: Floats


class Arcs(NamedTuple):
    """The arcs on offer to the simplex."""

    source: Nodes
    sink: Nodes
    """As nodes: counted on from the sources."""
    cost: Floats

    @classmethod
    def of(cls, sources: Indices, sinks: Indices, costs: Floats, source_count: int) -> "Arcs":
        """From sinks that are counted from 0."""
        return cls(sources.astype(np.uint32), (sinks + source_count).astype(np.uint32), costs)

    def take(self, chosen: Indices) -> "Arcs":
        return Arcs(self.source[chosen], self.sink[chosen], self.cost[chosen])

    def followed_by(self, others: "Arcs") -> "Arcs":
        fields: Any = zip(self, others, strict=True)
        return Arcs(*map(np.concatenate, fields))


@compiled_if_large
def star(supply: Floats, demand: Floats, u: Floats, v: Floats, penalty: float) -> Tree:
    """The first basis: all mass passes through the root, at the guessed duals plus a penalty.

    The first pivots then pick arcs by guessed reduced cost. Each source also gets a crumb of
    extra supply in the spare bits, which the root absorbs. No flow is then ever zero, so every
    pivot makes progress and none can cycle; the crumbs round away at the end.
    """
    n, root, spare_bits = len(u), len(u) + len(v), 1
    while 1 << spare_bits <= 2 * n:
        spare_bits += 1
    tree = unlinked(n, spare_bits, exact_masses(supply, demand, spare_bits))
    for node in range(root):
        tree.parent[node], tree.depth[node] = root, 1
        tree.after[node], tree.before[node + 1] = node + 1, node
        tree.step[node] = u[node] if node < n else -v[node - n] - penalty
        tree.flow[node, 0] += node < n
    tree.parent[root] = tree.before[0] = root
    return tree


@compiled_if_large
def unlinked(sources: int, spare_bits: int, flow: Limbs) -> Tree:
    """A tree with these flows, and all else zero."""
    nodes = len(flow) - 1
    links, reals = np.zeros((3, nodes), np.uint32), np.zeros((4, nodes), np.float64)
    # Rows that are unpacked, and not indexed, make Numba's small problems a sixth slower.
    parent, after, before = links[0], links[1], links[2]
    step, high, low, change = reals[0], reals[1], reals[2], reals[3]
    depth = np.zeros(nodes, np.int32)
    return Tree(sources, spare_bits, parent, depth, after, before, flow, step, high, low, change)


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b, and what its rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def rebased(high: Floats, low: Floats, cost: float, tail: int, head: int) -> float:
    """An arc's reduced cost under the potentials high + low."""
    rise, lost = two_sum(high[tail], -high[head])
    return ((cost - rise) - lost) - (low[tail] - low[head])


@inlined
def refresh_changes(tree: Tree) -> float:
    """Recompute `change` from the tree, clearing its drift. Returns the largest in size."""
    root, largest = len(tree.parent) - 1, 0.0
    node = tree.after[root]
    while node != root:
        above = tree.parent[node]
        step = rebased(tree.high, tree.low, tree.step[node], node, above)
        tree.change[node] = tree.change[above] + step
        largest, node = max(largest, abs(tree.change[node])), tree.after[node]
    return largest


@inlined
def share(tree: Tree, node: Any) -> Any:
    """The part of all mass that flows on a node's arc."""
    whole = to_float(tree.flow, len(tree.parent) - 1, tree.spare_bits)
    return to_float(tree.flow, node, tree.spare_bits) / whole


@inlined
def rebase(tree: Tree) -> tuple[float, bool]:
    """Recompute high + low. Returns the plan's cost, and whether it meets every demand."""
    root = len(tree.parent) - 1
    node, cost, feasible = tree.after[root], 0.0, True
    while node != root:
        above = tree.parent[node]
        high, lost = two_sum(tree.high[above], tree.step[node])
        tree.high[node], tree.low[node] = two_sum(high, lost + tree.low[above])
        if above != root:
            cost += abs(tree.step[node]) * share(tree, node)
        feasible &= above != root or node < tree.sources
        node = tree.after[node]
    return cost, feasible


def flows(tree: Tree) -> tuple[Indices, Indices, Floats]:
    """The plan: source, sink (counted from 0) and mass of each arc in use."""
    root = len(tree.parent) - 1
    nodes, above = np.arange(root), tree.parent[:root].astype(np.int64)
    with interpreted():  # NumPy takes all the nodes at once
        shares = share(tree, slice(root))
    used = (above != root) & (shares > 0)
    sources, sinks = np.minimum(nodes, above), np.maximum(nodes, above) - tree.sources
    return sources[used], sinks[used], shares[used]


def raise_penalty(tree: Tree, amount: float) -> None:
    sinks = slice(tree.sources, -1)
    tree.step[sinks][tree.parent[sinks] == len(tree.parent) - 1] -= amount


@compiled
def rethread(tree: Tree) -> None:
    """Work out the order and the depths from the parents alone."""
    root = len(tree.parent) - 1
    first_child, sibling = tree.before, np.empty_like(tree.before)
    for each in range(root + 1):
        first_child[each] = root
    for each in range(root):
        sibling[each], first_child[tree.parent[each]] = first_child[tree.parent[each]], each
    node = np.uint32(root)
    tree.after[root] = root
    while True:
        # What follows a subtree waits in `after` of its top, until its children come in between.
        child, following = first_child[node], tree.after[node]
        while child != root:
            tree.after[child], tree.depth[child] = following, tree.depth[node] + 1
            following, child = child, sibling[child]
        tree.after[node], node = following, following
        if node == root:
            break
    for each in range(root + 1):
        tree.before[tree.after[each]] = each


def duals(tree: Tree, cost: float) -> tuple[Floats, Floats]:
    """u and v, with u[i] + v[j] <= cost(i, j), centred to keep the most digits."""
    middle = np.partition(tree.high[:-1], len(tree.high) // 2 - 1)[len(tree.high) // 2 - 1]
    potentials = ((tree.high - middle) + tree.low + tree.change) * (cost > 0)
    return potentials[: tree.sources], -potentials[tree.sources : -1]
