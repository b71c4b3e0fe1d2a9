"""A model as peaks on a baseline. Its text is all that there is to it, and is rewritten here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from nlwidgets.engine.problem.naming import bare
from nlwidgets.errors import InputError, counted
from nlwidgets.formula.lines import definitions_in, joined, names_reached, parted
from nlwidgets.formula.parse import parse_curve
from nlwidgets.formula.text import backticked, to_text
from nlwidgets.formula.tokens import heading_of
from nlwidgets.formula.tree import ZERO, Node, apply, leaf_names, param, substitute, var
from nlwidgets.library.curve import Curve, Part
from nlwidgets.library.peak_sums import BASELINES, Peak, Sum, as_sum, width_ties
from nlwidgets.library.peaks import OFFSET, SHAPES
from nlwidgets.workbench.formulas import curve_of, right_side
from nlwidgets.workbench.state import Candidate

#: With more peaks than this, a row and a label for every parameter would bury the chart.
_MOST_PLAIN = 3
_HEADING = re.compile(rf"(no|\d+ ({'|'.join(SHAPES)}|mixed)) peaks?(, \w+ baseline)?(, one width)?")
#: A term of the sum, and whether it is subtracted.
Signed = tuple[Node, bool]


def _name(text: str) -> Node:
    return Node("name", value=text)


def signed_terms(node: Node) -> list[Signed]:
    if node.op in ("add", "sub"):
        right = ((term, minus != (node.op == "sub")) for term, minus in signed_terms(node.args[1]))
        return [*signed_terms(node.args[0]), *right]
    return [(node.args[0], True)] if node.op == "neg" else [(node, False)]


def _summed(terms: Sequence[Signed]) -> Node:
    (total, minus), *rest = terms
    total = apply("neg", total) if minus else total
    for term, minus in rest:
        total = apply("sub" if minus else "add", total, term)
    return total


def _text(tree: Node, x: str) -> str:
    columns = {var(name): _name(backticked(name)) for name in leaf_names(tree, "var")}
    return to_text(substitute(tree, columns | {var(x): _name("x")}))


@dataclass(frozen=True, eq=False)
class Layout:
    curve: Curve
    whole: Sum
    #: For each peak.
    are_subtracted: tuple[bool, ...]
    baseline: tuple[Signed, ...]
    lines: tuple[Node, ...]
    is_headed: bool
    x: str

    @property
    def peaks(self) -> tuple[Peak, ...]:
        return self.whole.peaks

    @property
    def is_compact(self) -> bool:
        """Whether it has the small handles and the list of peaks, in place of the usual ones."""
        return self.is_headed or len(self.peaks) > _MOST_PLAIN

    @property
    def forms(self) -> list[tuple[str, bool]]:
        return [(entry.shape, entry.is_subtracted) for entry in entries_of(self)]

    @property
    def shape(self) -> str | None:
        """That of all the peaks, if they have one."""
        names = {peak.shape.name for peak in self.peaks}
        return names.pop() if len(names) == 1 else None

    @property
    def baseline_text(self) -> str | None:
        """As `nl.fit_peaks` takes it."""
        if not self.baseline:
            return None
        total, defined = _summed(self.baseline), definitions_in(joined(ZERO, self.lines))
        used = names_reached(leaf_names(total, "name"), defined)
        lines = [line for line in self.lines if line.op == "define" and line.value in used]
        text = _text(joined(total, lines), self.x)
        return next((name for name, own in BASELINES.items() if own == text), text)

    @property
    def has_one_width(self) -> bool:
        ties, defined = width_ties(self.peaks), self.curve.definitions
        return bool(ties) and all(
            defined.get(a) is defined.get(b, param(b)) for a, b in ties.items()
        )


@lru_cache(maxsize=64)
def _layout(model: str, own_models: tuple[str, ...], x: str) -> Layout | None:
    candidate = Candidate(model, own_models)
    curve = curve_of(candidate, x)
    if curve.externals or len(curve.responses) > 1:
        return None
    (total, lines), whole = parted(right_side(candidate, x)), as_sum(curve, x)
    terms = signed_terms(total)
    called = [
        t for t in terms if t[0].op == "call" and t[0].value in SHAPES and t[0].args == (var(x),)
    ]
    is_headed = bool(_HEADING.fullmatch(heading_of(model)))
    if len(called) != len(whole.peaks) or not (called or is_headed):
        return None
    rest = tuple(term for term in terms if term not in called)
    return Layout(curve, whole, tuple(minus for _, minus in called), rest, lines, is_headed, x)


def layout_of(candidate: Candidate, x: str) -> Layout | None:
    """None unless every peak is a plain term of the sum, as in `gaussian(x) + voigt(x) + c`."""
    return _layout(candidate.model, candidate.own_models, x)


def is_compact(candidate: Candidate, x: str) -> bool:
    return bool((layout := layout_of(candidate, x)) and layout.is_compact)


@dataclass(frozen=True)
class Entry:
    """A peak of the next model. One that `was` in the last keeps its ties and settings."""

    shape: str
    was: Peak | None = None
    is_subtracted: bool = False
    #: By the shape's own names, where they are not those that it had.
    values: Mapping[str, object] = field(default_factory=dict)


def entries_of(layout: Layout) -> list[Entry]:
    pairs = zip(layout.peaks, layout.are_subtracted, strict=True)
    return [Entry(peak.shape.name, peak, minus) for peak, minus in pairs]


def baseline_terms(name: str | None, x: str) -> tuple[Signed, ...]:
    if name is None:
        return ()
    return tuple(signed_terms(substitute(parse_curve(BASELINES[name]), {_name("x"): var(x)})))


def _others(curve: Curve, peaks: Sequence[Peak]) -> list[Part]:
    return [part for part in curve.parts if all(part is not peak.part for peak in peaks)]


def _kept_lines(lines: Sequence[Node], names: Mapping[str, str], lost: set[str]) -> Iterator[Node]:
    """Under the new names. What was tied to a lost parameter is tied to the next in line."""
    leaves = {_name(old): _name(new) for old, new in names.items()}
    ties = [line for line in lines if line.op == "define" and line.value not in lost]
    for gone in lost:
        if heir := next((line for line in ties if line.args[0] is _name(gone)), None):
            leaves[_name(gone)] = _name(names.get(heir.value, heir.value))
    for line in lines:
        used = {name for name in leaf_names(line, "name") if _name(name) not in leaves}
        if not (used & lost or (line.op == "define" and line.value in lost)):
            line = substitute(line, leaves)
            value = names.get(line.value, line.value) if line.op == "define" else line.value
            if line.args[0] is not _name(value) or line.op != "define":
                yield Node(line.op, line.args, value)


def _heading(entries: Sequence[Entry], baseline: str | None, one_width: bool) -> str:
    shapes = {entry.shape for entry in entries}
    kind = f"{shapes.pop()} peak" if len(shapes) == 1 else "mixed peak"
    phrases = [counted(len(entries), kind) if entries else "no peaks"]
    named = baseline in BASELINES or baseline is None
    phrases += [f"{(baseline or 'no') if named else 'own'} baseline"] * (baseline != "linear")
    return ", ".join([*phrases, *["one width"] * one_width])


def with_true_heading(candidate: Candidate, x: str) -> Candidate:
    """A heading that we wrote follows the text, when that is typed over."""
    if not ((layout := layout_of(candidate, x)) and layout.is_headed):
        return candidate
    heading = _heading(entries_of(layout), layout.baseline_text, layout.has_one_width)
    rest = candidate.model.strip().partition("\n")[2]
    return replace(candidate, model=f"# {heading}\n{rest}")


def rewritten(
    draft: Candidate,
    x: str,
    entries: Sequence[Entry],
    baseline: Sequence[Signed],
    one_width: bool | None = None,
) -> tuple[Candidate, dict[str, str]]:
    """The draft with these peaks on this baseline and no start, and each old name's new one.

    `one_width` ties or unties all the widths. None leaves the ties as they are.
    """
    old = layout_of(draft, x)
    if not (entries or baseline):
        raise InputError("That would leave no curve. Choose a baseline first.")
    calls = [(Node("call", (var(x),), one.shape), one.is_subtracted) for one in entries]
    total = _summed([*calls, *baseline])
    plain = curve_of(Candidate(_text(total, x), draft.own_models), x)
    peaks = as_sum(plain, x).peaks
    names: dict[str, str] = {}
    for entry, peak in zip(entries, peaks, strict=True):
        if was := entry.was:
            kept = was.part.names if was.shape is peak.shape else ["x0"]
            names |= {was.part.names[own]: peak.part.names[own] for own in kept}
    lines: list[Node] = []
    if old:
        owned = {name for part in old.curve.parts for name in part.names.values()}
        is_same = tuple(baseline) == old.baseline
        for before, after in zip(
            *[_others(old.curve, old.peaks), _others(plain, peaks)] * is_same, strict=True
        ):
            names |= {name: after.names[own] for own, name in before.names.items()}
        typed = {*old.curve.parameters, *old.curve.definitions} - owned
        lost = owned.difference(names)
        if not is_same:
            lost |= {name for term, _ in old.baseline for name in leaf_names(term, "name")}
        names |= {name: name for name in typed - lost}
        lines = list(_kept_lines(old.lines, names, lost))
    ties = width_ties(peaks)
    if one_width is not None:
        widths = {peak.names[own] for peak in peaks for own in peak.shape.widths}
        lines = [line for line in lines if line.op != "define" or line.value not in widths]
        lines += [Node("define", (_name(b),), a) for a, b in ties.items() if one_width]
    for entry, peak in zip(entries, peaks, strict=True):
        offset = peak.part.names.get(OFFSET)
        if offset and (offset not in names.values() or entry.values):
            lines = [line for line in lines if line.value != offset]
            lines.append(Node("define", (ZERO,), offset))
    defined = definitions_in(joined(ZERO, lines))
    used = names_reached(plain.parameters, defined)
    lines = [
        line
        for line in lines
        if (line.value in used if line.op == "define" else used >= set(leaf_names(line, "name")))
    ]
    text = "\n".join(
        [_text(total, x), *["; ".join(_text(line, x) for line in lines)] * bool(lines)]
    )
    if any(line.op == "limit" for line in lines):
        text = "\n".join(_text(line, x) for line in (total, *lines))
    new = _layout(f"# no peaks\n{text}", draft.own_models, x)
    assert new is not None
    free = {old: name for old, name in names.items() if name in new.curve.parameters}

    def renamed(settings: Mapping[str, Any]) -> dict[str, Any]:
        known = ((key, value) for key, value in settings.items() if bare(key) in free)
        return {free[bare(key)] + key[len(bare(key)) :]: value for key, value in known}

    changed = replace(
        draft,
        model=f"# {_heading(entries, new.baseline_text, new.has_one_width)}\n{text}",
        start={},
        fixed=renamed(draft.fixed),
        bounds=renamed(draft.bounds),
        sharing=renamed(draft.sharing),
        errors=draft.errors.with_effects_renamed(free),
        name="",
    )
    return changed, names
