"""Where in a formula each parameter acts, and so how to choose a value that makes it matter.

A curve changes shape where two terms balance (x against x0, 1 against a*x**b), or where the
argument of a function is near 1. A *site* is such a place, with the chain of operations that leads
from it down to one parameter. Undoing the chain turns a wanted value at the site into a value of
the parameter, once the other parameters along the chain have theirs. So the parameters are drawn
in an order, which is worked out here once per formula.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from nlwidgets.engine.mean.dimensions import size_exponents
from nlwidgets.formula.algebra import neg
from nlwidgets.formula.features import CONTESTS, WAVES
from nlwidgets.formula.inverse import undo
from nlwidgets.formula.tree import ONE, Node, apply, param, substitute, var

#: No column can have these names, for they hold a backtick beside a newline.
RESPONSE, WANTED = var("\n`response"), var("\n`wanted")


@dataclass(frozen=True)
class BalancePoint:
    """Kinds: `meet` (equal the target), `rival` (be of its size), `unit`, `exponent`, `wave`."""

    kind: str
    target: Node
    #: The value that the current node must take, in terms of WANTED.
    inverse: Node = WANTED
    #: The site's term in terms of the current node, which WANTED stands for here.
    forward: Node = WANTED
    #: Whether a term with parameters still unknown was passed over.
    rough: bool = False
    #: For the kind `among`: the wanted values, at even steps of their probability.
    quantiles: tuple[float, ...] = ()

    def through(self, back: Node, redo: Node) -> "BalancePoint":
        return replace(
            self,
            inverse=substitute(back, {WANTED: self.inverse}),
            forward=substitute(self.forward, {WANTED: redo}),
        )

    @property
    def rank(self) -> int:
        """Lower is surer: first a place on the x axis, last a guess that ignores the data."""
        informed = bool(self.target.variables or self.inverse.variables - WANTED.variables)
        if self.kind == "exponent" or (informed and not self.rough):
            return 0 if self.kind == "meet" and RESPONSE is not self.target else 1
        return 2 if informed else 3 + self.rough


#: Each nonlinear parameter, with the points that can set it.
DrawingOrder = tuple[tuple[str, tuple[BalancePoint, ...]], ...]


def _wanted_of_argument(node: Node, side: int) -> Node | None:
    """The value of one argument, given that the node's is WANTED."""
    if node.op == "abs":
        return WANTED
    if node.op in ("add", "sub", "mul", "div", "neg"):
        return undo(node, side, WANTED)
    # Only the size of a wanted value matters under these, so a negative one will do too.
    by_size = node.op in ("sqrt", "exp") or (
        node.op == "pow" and (not side or node.args[0].op == "num")
    )
    return undo(node, side, apply("abs", WANTED)) if by_size else None


def _opened_at(node: Node, side: int, known: frozenset[str]) -> BalancePoint | None:
    """The site that one argument of this node is."""
    other = node.args[-1 - side]
    if node.op in ("add", "sub", *CONTESTS):
        if other.params <= known and not (other.op == "num" and other.value == 0):
            return BalancePoint("rival" if node.op == "add" else "meet", other)
        return None
    if node.op == "pow" and side:
        return BalancePoint(
            "unit" if other.op == "num" or node.args[1].variables else "exponent", ONE
        )
    if node.op.startswith("log") or (node.op == "pow" and other.op != "num"):
        return BalancePoint("meet" if node.args[0].variables else "rival", ONE)
    if node.op in ("mul", "div", "neg", "abs", "sqrt", "pow", "where"):
        return None
    return BalancePoint("wave" if node.op in WAVES and node.variables else "unit", ONE)


def _carried(
    node: Node, side: int, known: frozenset[str], sites: list[BalancePoint]
) -> list[BalancePoint]:
    """The sites above this node that reach on down to one of its arguments."""
    if node.op in ("min", "max") or (node.op == "where" and side):
        return sites
    if len(node.args) > 1 and not node.args[-1 - side].params <= known:
        if node.op not in ("add", "sub"):
            return []
        sign = neg(WANTED) if node.op == "sub" and side else WANTED
        return [replace(site.through(sign, sign), rough=True) for site in sites]
    if (back := _wanted_of_argument(node, side)) is None:
        return []
    redo = Node(node.op, (*node.args[:side], WANTED, *node.args[side + 1 :]))
    return [site.through(back, redo) for site in sites]


def _sites(
    node: Node, known: frozenset[str], above: list[BalancePoint]
) -> Iterator[tuple[str, BalancePoint]]:
    if node.op == "param":
        yield from ((node.value, site) for site in above)
    if node.op == "voigt_profile":
        # It is narrow only if both widths are, so the second is drawn in terms of the first.
        u, s, g = node.args
        for ratio in [(u, s), (s, g)] * bool(u.variables):
            yield from _sites(apply("exp", apply("div", *ratio)), known, [])
        return
    for side, arg in enumerate(node.args):
        if not arg.params <= known:
            sites = _carried(node, side, known, above[-2:])
            if opened := _opened_at(node, side, known):
                # A parameter under exp is a logarithm: the size to go by is that of the exp.
                hidden = node.op == "exp" and not arg.variables and sites
                sites = [*sites, replace(opened, rough=bool(hidden))]
            yield from _sites_kept(arg, known & arg.params, tuple(sites))


@lru_cache(maxsize=4096)
def _sites_kept(
    node: Node, known: frozenset[str], above: tuple[BalancePoint, ...]
) -> tuple[tuple[str, BalancePoint], ...]:
    """In a long sum, drawing one more parameter changes the sites of one term only."""
    return tuple(_sites(node, known, list(above)))


@lru_cache(maxsize=1024)
def drawing_order(
    tree: Node, names: tuple[str, ...], variables: tuple[str, ...], linear: tuple[str, ...]
) -> DrawingOrder:
    """Each nonlinear parameter with its sites, in an order in which they can be drawn."""
    exponents = dict(zip(names, size_exponents(tree, names, variables), strict=True))
    left = [name for name in names if name not in linear]
    known: frozenset[str] = frozenset()
    order = []
    while left:
        found: dict[str, list[BalancePoint]] = {name: [] for name in left}
        for name, site in _sites(tree, known, [BalancePoint("meet", RESPONSE, rough=True)]):
            if name in found and site not in found[name]:
                found[name].append(site)
        ranks = {name: min((site.rank for site in found[name]), default=5) for name in left}
        # With nothing sure to go by, begin with a parameter that is simply the size of y.
        name = min(
            left, key=lambda n: (min(ranks[n], 3), abs(exponents[n][:-2]).sum() > 0.1, ranks[n])
        )
        best = [site for site in found[name] if site.rank <= max(ranks[name], 1)]
        shaped = (replace(s, forward=substitute(s.forward, {WANTED: param(name)})) for s in best)
        order.append((name, tuple(shaped)[:4]))
        known |= {name}
        left.remove(name)
    return tuple(order)
