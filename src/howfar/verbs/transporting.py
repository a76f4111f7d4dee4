"""Optimal transport between two point sets, or over a matrix of costs."""

from dataclasses import replace
from numbers import Real
from typing import Any, cast

from howfar.catalogue import registry
from howfar.catalogue.registry import MeasureLike
from howfar.core.messages import HowfarError, Option, options_joined
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.results.transport import Transport
from howfar.verbs.steps import verb


@verb
def transport(
    a: Any = None,
    b: Any = None,
    ground: MeasureLike = None,
    p: float = 1,
    *,
    mass: float = 1,
    cost: Any = None,
    weights: tuple[Any, Any] | None = None,
) -> Transport:
    """The cheapest way to move one point set onto another, at a cost of distance ** p a unit.

    Args:
        a, b: Rows of points, tables, `PointSet`s, or indexes of rows.
        ground: The measure between points. By default, the one that suits them.
        p: The power of the distance.
        mass: The share of the mass to move. The rest stays, so outliers need not count.
        cost: A matrix of costs, in place of a, b, ground and p. Infinity forbids a pair.
        weights: With `cost`, those of its rows and of its columns. Each are scaled to sum 1.

    >>> hf.transport([[0, 0], [4, 0]], [[0, 3], [4, 3]]).cost
    3.0
    >>> hf.transport(cost=[[1, 5], [7, 3]], mass=0.5).cost
    0.5
    """
    if isinstance(mass, bool) or not isinstance(mass, Real) or not 0 < float(mass) <= 1:
        raise HowfarError(f"mass must be a share above 0 and at most 1, not {mass!r}")
    if cost is not None:
        from howfar.verbs.costs import over_matrix

        if a is not None or b is not None or ground not in (None, "euclidean") or p != 1:
            replaced = options_joined(["ground", "p"])
            raise HowfarError(
                f"{Option('cost')} takes the place of the points, {replaced}; leave those out"
            )
        return over_matrix(cost, weights, float(mass))
    if a is None or b is None or weights is not None:
        raise HowfarError(
            "transport takes two point sets, with any weights as hf.PointSet(points, weights); or "
            f"{options_joined(['cost', 'weights'])}"
        )
    plan = prepare([a, b], registry.measure("wasserstein", ground=ground, p=p), Purpose.PAIR)
    comparison, dataset, order = cast(Any, plan.bind()), plan.operands[0].dataset, None
    if dataset is not None and len(dataset.features) == comparison.rows.y.shape[1]:
        places = {name: at for at, name in enumerate(dataset.features)}
        order = [places[name] for name in dataset.sheet.columns if name in places]
    moved = comparison.transport(float(mass), order)
    return replace(moved, question=replace(moved.question, notes=list(plan.notes)))
