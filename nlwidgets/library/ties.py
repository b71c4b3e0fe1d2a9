"""What a formula's further lines say of its parameters: ties such as `s_2 = s_1`, and limits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from nlwidgets.errors import InputError, LineError, did_you_mean, listing
from nlwidgets.formula.features import sign_part
from nlwidgets.formula.lines import written_out
from nlwidgets.formula.text import to_text
from nlwidgets.formula.tree import Node, param, substitute
from nlwidgets.library.curve import Curve
from nlwidgets.library.model import Condition, as_conditions

#: For each defined name, its expression and the names in it, in the order to list them.
Definitions = Mapping[str, tuple[Node, tuple[str, ...]]]


def _in_place(names: tuple[str, ...], definitions: Definitions) -> Iterator[str]:
    """Each name, and after a defined one the names that it brings in, each once."""
    pending, seen = list(reversed(names)), set(names)
    while pending:
        yield (name := pending.pop())
        if name in definitions:
            new = [one for one in definitions[name][1] if one not in seen]
            seen.update(new)
            pending += reversed(new)


def _check_used(definitions: Definitions, used: list[str]) -> None:
    for name in definitions:
        if name not in used:
            others = [one for one in used if one not in definitions]
            numbered = [one for one in others if one.rpartition("_")[0] == name]
            advice = f" The models call theirs {listing(numbered)}." if numbered else ""
            advice = advice or did_you_mean(name, others)
            raise LineError(
                f"`{name}` is defined, but the curve does not use it."
                + (
                    advice or " A quantity that follows from the parameters is derived after a fit."
                ),
                name,
            )


def _conditions(curve: Curve, leaves: Mapping[Node, Node]) -> Iterator[Condition]:
    """A model's limits hold for what takes a parameter's place: with k = 1/tau, 0 < tau."""
    for condition in curve.conditions:
        whole = substitute(condition.margin, leaves)
        if whole is condition.margin:
            yield condition
        elif (margin := sign_part(whole)) is not None:
            strict = condition.strict or (whole.op == "div" and margin is not whole)
            yield Condition(margin, strict, substitute(condition.comparison, leaves))


def limited(
    curve: Curve, limits: Sequence[Node], definitions: Definitions, states: Collection[str]
) -> Curve:
    """With the conditions of its `limit` lines, and the meanings that their comments give."""
    known = [name for name in _in_place(curve.parameters, definitions) if name not in states]
    meanings, conditions = dict(curve.meanings), list(curve.conditions)
    for line in limits:
        for name in sorted(line.params.difference(known)):
            raise LineError(
                f"`{name}` has a limit, but is not a parameter.{did_you_mean(name, known)}", name
            )
        if not line.params:
            raise InputError(f"The limit `{to_text(line.args[0])}` has no parameter in it.")
        conditions += as_conditions(line.args)
        if line.value and len(line.params) == 1:
            meanings[min(line.params)] = line.value
    return replace(curve, meanings=meanings, conditions=tuple(conditions))


def tied(curve: Curve, definitions: Definitions) -> Curve:
    """From a curve that has the defined names among its parameters."""
    leaves = written_out({name: tree for name, (tree, _) in definitions.items()})
    used = list(_in_place(curve.parameters, definitions))
    _check_used(definitions, used)
    curve = curve.rewritten(lambda node: leaves.get(node, node))
    conditions = tuple(dict.fromkeys(_conditions(curve, leaves)))
    signs = {
        part.value: sign
        for name, sign in curve.usual_signs.items()
        if (part := sign_part(leaves.get(param(name), param(name)))) and part.op == "param"
    }
    return replace(
        curve,
        parameters=tuple(name for name in used if name not in definitions),
        variables=curve.columns,
        constants={n: value for n, value in curve.constants.items() if n not in definitions},
        conditions=tuple(one for one in conditions if not one.margin.variables),
        row_conditions=tuple(one for one in conditions if one.margin.variables),
        usual_signs=signs,
        definitions={name: leaves[param(name)] for name in definitions},
    )
