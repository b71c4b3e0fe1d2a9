"""The terms of a curve: parts that a height of zero switches off, as each peak of a spectrum is.

They need not be added together. The dips of `y0*(1 - a*f(x) - b*g(x))` are terms too.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from nlwidgets.formula.algebra import simplify
from nlwidgets.formula.derive import gradient
from nlwidgets.formula.tree import Node, param, renaming, substitute, with_values


class Term(NamedTuple):
    #: With these at zero the term is gone. A wave has two if it is a sine plus a cosine.
    heights: tuple[str, ...]
    #: The parameters that then have no effect.
    shaping: tuple[str, ...]
    #: Terms of one kind can swap their values, and the curve stays the same.
    kind: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return self.heights + self.shaping


def _outermost(terms: list[Term]) -> list[Term]:
    """Those that lie in no other. Where that is just one, it is a factor of the terms sought."""
    chosen: list[Term] = []
    for term in sorted(terms, key=lambda term: -len(term.names)):
        if all(set(term.names).isdisjoint(other.names) for other in chosen):
            chosen.append(term)
    if len(chosen) == 1:
        return _outermost([term for term in terms if term is not chosen[0]])
    return [term for term in terms if term in chosen]


def find_terms(
    names: Sequence[str],
    linear: Sequence[str],
    silenced: Callable[[tuple[str, ...]], set[str]],
    are_alike: Callable[[Term, Term, list[Term]], bool],
) -> tuple[Term, ...]:
    """Two or more, or none. `silenced` gives the parameters with no effect while some are zero."""

    def switched_by(groups: list[tuple[str, ...]]) -> list[Term]:
        offs = ((group, silenced(group).difference(group)) for group in groups)
        return [
            Term(group, tuple(name for name in names if name in off))
            for group, off in offs
            if off.difference(linear)
        ]

    found = switched_by([(name,) for name in sorted(names, key=lambda name: name not in linear)])
    alone = {term.heights[0] for term in found}
    found += switched_by([pair for pair in pairwise(linear) if alone.isdisjoint(pair)])
    terms = sorted(_outermost(found), key=lambda term: names.index(term.heights[0]))
    for at, term in enumerate(terms):
        sizes = len(term.heights), len(term.shaping)
        peers = (one for one in terms[:at] if (len(one.heights), len(one.shaping)) == sizes)
        kind = next((one.kind for one in peers if are_alike(one, term, terms)), at)
        terms[at] = term._replace(kind=kind)
    return tuple(terms)


def terms_in(tree: Node, names: tuple[str, ...], linear: tuple[str, ...]) -> tuple[Term, ...]:
    def without(heights: Sequence[str]) -> Node:
        return simplify(with_values(tree, dict.fromkeys(heights, 0.0)))

    def form(term: Term, terms: list[Term], called: Term) -> list[Node]:
        alone = without([name for other in terms if other != term for name in other.heights])
        renamed = substitute(alone, renaming(dict(zip(term.names, called.names, strict=True))))
        return list(gradient(renamed, tuple(map(param, called.heights))))

    return find_terms(
        names,
        linear,
        lambda heights: set(names) - without(heights).params,
        lambda one, other, terms: form(one, terms, one) == form(other, terms, one),
    )
