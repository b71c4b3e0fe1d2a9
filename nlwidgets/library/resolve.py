"""Deciding what each name in a formula is, and expanding the models that it calls."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache

from nlwidgets.errors import InputError, did_you_mean
from nlwidgets.formula.lines import (
    chosen,
    claimed_names,
    columns_in,
    definitions_in,
    further_responses,
    joined,
    names_reached,
    parted,
    states_in,
)
from nlwidgets.formula.operations import FUNCTIONS, YIELDING_FUNCTIONS
from nlwidgets.formula.parse import MAX_DEPTH, MAX_LENGTH
from nlwidgets.formula.tree import (
    Node,
    leaf_names,
    param,
    renaming,
    rewrite,
    substitute,
    var,
    walk,
    written_size,
)
from nlwidgets.library.curve import Curve, Part
from nlwidgets.library.model import Condition, Model
from nlwidgets.library.registry import models as library
from nlwidgets.library.systems import Axis, as_definitions, line_names, with_states
from nlwidgets.library.ties import limited, tied

MAX_PARAMETERS = 500
MAX_MODEL_CALLS = 100


def _look_up(call: Node, own: Mapping[str, Model]) -> Model:
    name = call.value
    if name not in own and name not in library:
        advice = " Write `log` for the natural logarithm." if name == "ln" else ""
        advice += " As a function it takes three arguments." * (name in FUNCTIONS)
        advice = advice or did_you_mean(name, [*FUNCTIONS, *own, *library])
        advice = advice or f" To multiply, write `{name}*(...)`."
        raise InputError(f"`{name}` is neither a function nor a library model.{advice}")
    model = own[name] if name in own else library[name]
    if len(call.args) != len(model.predictors) > 1:
        raise InputError(
            f"`{name}` takes {len(model.predictors)} columns, as in "
            f"`{name}({', '.join(model.predictors)})`."
        )
    if len(call.args) != len(model.predictors):
        raise InputError(
            f"`{name}` takes one argument, its x, as in `{name}(day)`. "
            "Give values of its parameters with `start=` or `fixed=`."
        )
    return model


def _calls(node: Node) -> list[Node]:
    """Every call in the order of expansion; two equal calls are two parts."""
    inner = [call for arg in node.args for call in _calls(arg)]
    return [*inner, node] if node.op == "call" else inner


def _distinct_names(
    used: Sequence[Model], typed: Collection[str], variables: Collection[str]
) -> list[dict[str, str]]:
    """Names for each model's parameters: those that clash get _1, _2 and so on."""
    uses = Counter([*typed, *(name for model in used for name in model.names)])
    taken, renamings = {*uses, *variables}, []
    for model in used:
        names = {}
        for name in model.names:
            names[name], number = name, 0
            while uses[name] > 1 and names[name] in taken:
                number += 1
                names[name] = f"{name}_{number}"
            taken.add(names[name])
        renamings.append(names)
    return renamings


def _columns_among(
    parsed: Node, owned: Collection[str], columns: Collection[str], forced: Collection[str]
) -> set[str]:
    """The bare names that stand for columns."""
    claimed = {*owned, *forced}
    found = {name for name in leaf_names(parsed, "name") if name in columns and name not in claimed}
    for call in _calls(parsed):
        inside = set(leaf_names(call, "name"))
        if not call.variables and inside.isdisjoint(found):
            inside.intersection_update(columns)
            found |= inside.difference(forced) or inside
    return found


def _by_name(own: Sequence[Model]) -> dict[str, Model]:
    named: dict[str, Model] = {}
    for model in own:
        if named.setdefault(model.name, model) != model:
            raise InputError(f"Two different models are named `{model.name}`. Rename one.")
    return named


def _check_size(tree: Node) -> None:
    if len(tree.params) > MAX_PARAMETERS:
        raise InputError(f"A formula may have at most {MAX_PARAMETERS} parameters.")
    # A model repeats its argument, so models inside models grow exponentially when written out.
    if written_size(tree) > MAX_LENGTH or tree.depth > MAX_DEPTH:
        raise InputError("The formula is too long once its models are written out.")


def _calling_own(parsed: Node, own: Collection[str]) -> Node:
    def settle(node: Node) -> Node:
        is_own = node.op in YIELDING_FUNCTIONS and node.op in own
        return Node("call", node.args, node.op) if is_own else node

    return rewrite(parsed, settle) if own else parsed


def _as_one_curve(parsed: Node, axis: Axis | None) -> Node:
    """With no other lines than definitions."""
    whole, lines = parted(parsed)
    if further := further_responses(parsed):
        whole = chosen([whole, *(line.args[1] for line in further)])
        parsed = joined(whole, [line for line in lines if line.op != "response"])
    if not any(line.op in ("rate", "initial") for line in lines):
        return parsed
    if axis is None:
        raise InputError("Rate equations belong in the formula that is fitted, not in a `Model`.")
    return as_definitions(parsed, axis.column, axis.first)


@lru_cache(maxsize=1024)
def _resolve(
    parsed: Node,
    columns: frozenset[str],
    forced: frozenset[str],
    own: tuple[Model, ...],
    axis: Axis | None,
) -> Curve:
    named, states = _by_name(own), states_in(parsed)
    parsed = _as_one_curve(_calling_own(parsed, named), axis)
    whole, definitions, calls = parted(parsed)[0], definitions_in(parsed), _calls(parsed)
    if len(calls) > MAX_MODEL_CALLS:
        raise InputError(f"A formula may call at most {MAX_MODEL_CALLS} models.")
    used = [_look_up(call, named) for call in calls]
    owned = {name for model in used for name in model.names}
    variables = _columns_among(parsed, owned, columns.difference(definitions, states), forced)
    # A definition that the curve names is as if typed there. Others speak of the models' names.
    written = (*line_names(states), *leaf_names(whole, "name"))
    typed = {*written, *(names_reached(written, definitions) & owned)} - {*variables, *definitions}
    pending = list(zip(used, _distinct_names(used, typed, variables), strict=True))
    parts: list[Part] = []
    order: list[str] = []

    def expand(node: Node) -> Node:
        if node.op == "name":
            if node.value in variables:
                return var(node.value)
            order.append(node.value)
            return param(node.value)
        first = len(order)
        args = tuple(expand(arg) for arg in node.args)
        if node.op != "call":
            return Node(node.op, args, node.value)
        model, names = pending.pop(0)
        order[first:first] = names.values()
        predictors = dict(zip(map(var, model.predictors), args, strict=True))
        tree = substitute(model.tree, renaming(names) | predictors)
        parts.append(Part(model, args[0], names, tree))
        return tree

    def with_order(node: Node) -> tuple[Node, tuple[str, ...]]:
        order.clear()
        return expand(node), tuple(dict.fromkeys(order))

    tree, parameters = with_order(whole)
    defined = {name: with_order(node) for name, node in definitions.items()}
    curve = Curve(
        tree=tree,
        parameters=(*line_names(states), *parameters),
        variables=columns_in(tree),
        constants={p.names[n]: value for p in parts for n, value in p.model.constants.items()},
        meanings={p.names[n]: text for p in parts for n, text in p.model.meanings.items()},
        conditions=tuple(_renamed(c, p.names) for p in parts for c in p.model.conditions),
        usual_signs={p.names[n]: sign for p in parts for n, sign in p.model.usual_signs.items()},
        parts=tuple(parts),
    )
    if limits := [expand(line) for line in parted(parsed)[1] if line.op == "limit"]:
        curve = limited(curve, limits, defined, states)
    curve = tied(curve, defined) if defined or limits else curve
    for line in line_names(states):
        _check_size(curve.definitions[line])
    curve = with_states(curve, states, axis.column) if states and axis else curve
    _check_size(curve.tree)
    return curve


def _renamed(condition: Condition, names: Mapping[str, str]) -> Condition:
    leaves = renaming(names)
    return Condition(
        substitute(condition.margin, leaves),
        condition.strict,
        substitute(condition.comparison, leaves),
    )


def resolve(
    parsed: Node,
    columns: Collection[str],
    forced: Collection[str] = (),
    own_models: Sequence[Model] = (),
    axis: Axis | None = None,
) -> Curve:
    """Settle a parsed right-hand side.

    A bare name is a variable if it is one of `columns`, unless it is `forced` to be a parameter
    or belongs to a model that is called. It stays a column if a model's argument has no other.
    """
    whole = parted(parsed)[0]
    if whole.op == "name" and whole.value not in (*columns, *forced, *claimed_names(parsed)):
        name = whole.value
        if name in library or any(model.name == name for model in own_models):
            raise InputError(f"`{name}` is a model. Give it its x column, as in `{name}(day)`.")
    bare = {node.value for node in walk(parsed) if node.op == "name"}
    among = frozenset(name for name in bare if name in columns)
    return _resolve(parsed, among, among.intersection(forced), tuple(own_models), axis)
