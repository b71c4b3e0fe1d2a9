"""Named systems, as the text that they open as. The first line is what is usually measured.

`{first}` stands for the smallest x of the data. A limit's comment is its parameter's meaning.
"""

from dataclasses import dataclass
from textwrap import dedent


@dataclass(frozen=True, repr=False)
class NamedSystem:
    name: str
    title: str
    lines: str
    #: Values that draw a typical curve from 0 to `x_end`. They are never used as a start.
    example: dict[str, float]
    x_end: float
    #: Words to search by, and advice.
    note: str = ""

    def text(self, first: str = "0") -> str:
        return dedent(self.lines).strip().replace("{first}", first)

    def __repr__(self) -> str:
        return f"# {self.name}: {self.title}. {self.note}\n{self.text()}"


_EPIDEMIC = """
        0 < beta  # rate of transmission
        0 < gamma  # rate of recovery
        0 < N  # size of the population
        0 < I0  # number infectious at the start"""
_FIX_N = "An epidemic or outbreak, with R0 = beta/gamma. Fix `N` if you know it."
_PER_VOLUME = "Pharmacokinetics, with the dose at x = 0. For several doses, tie `c0` to `dose/V`."
_DOSE = "0 < c0  # dose divided by volume"
_EXCHANGE = """
        0 < k12  # rate from the central to the peripheral compartment
        0 < k21  # rate of return"""

SYSTEMS = [
    NamedSystem(
        "sir",
        "SIR epidemic",
        f"""
        I
        S' = -beta*S*I/N
        I' = beta*S*I/N - gamma*I
        R' = gamma*I
        S({{first}}) = N - I0
        I({{first}}) = I0
        R({{first}}) = 0{_EPIDEMIC}""",
        {"beta": 1.7, "gamma": 0.45, "N": 760, "I0": 2},
        14,
        _FIX_N,
    ),
    NamedSystem(
        "seir",
        "SEIR epidemic",
        f"""
        I
        S' = -beta*S*I/N
        E' = beta*S*I/N - sigma*E
        I' = sigma*E - gamma*I
        R' = gamma*I
        S({{first}}) = N - I0
        E({{first}}) = 0
        I({{first}}) = I0
        R({{first}}) = 0
        0 < sigma  # one over the latent period{_EPIDEMIC}""",
        {"beta": 0.9, "sigma": 0.3, "gamma": 0.2, "N": 5000, "I0": 10},
        70,
        f"{_FIX_N} Cases alone can hardly tell `sigma` from `gamma`, so fix one of those too.",
    ),
    NamedSystem(
        "lotka_volterra",
        "Predator and prey",
        """
        prey
        prey' = growth*prey - attack*prey*predator
        predator' = gain*prey*predator - death*predator
        prey({first}) = prey_0
        predator({first}) = predator_0
        0 < growth  # growth rate of the prey
        0 < attack  # share of the prey that one predator takes
        0 < gain  # growth rate of the predators for each prey
        0 < death  # death rate of the predators
        0 < prey_0  # prey at the start
        0 < predator_0  # predators at the start""",
        {
            "growth": 0.5,
            "attack": 0.025,
            "gain": 0.027,
            "death": 0.9,
            "prey_0": 35,
            "predator_0": 4,
        },
        22,
        "Lotka-Volterra cycles. Add a line such as `lynx ~ predator`, or else fix `attack`.",
    ),
    NamedSystem(
        "monod_growth",
        "Growth on a substrate",
        """
        biomass
        growth = mu*substrate/(Ks + substrate)*biomass
        biomass' = growth
        substrate' = -growth/Y
        biomass({first}) = biomass_0
        substrate({first}) = substrate_0
        0 < mu  # greatest specific growth rate
        0 < Ks  # substrate at half that rate
        0 < Y  # biomass made from a unit of substrate
        0 < biomass_0  # biomass at the start
        0 < substrate_0  # substrate at the start""",
        {"mu": 0.6, "Ks": 3, "Y": 0.5, "biomass_0": 0.1, "substrate_0": 10},
        14,
        "Monod's microbial batch culture. Add `sugar ~ substrate`, or else fix `substrate_0`.",
    ),
    NamedSystem(
        "consecutive_reactions",
        "A to B to C",
        """
        B
        A' = -k1*A
        B' = k1*A - k2*B
        C' = k2*B
        A(0) = A0
        B(0) = 0
        C(0) = 0
        0 < k1  # rate from A to B
        0 < k2  # rate from B to C
        0 < A0  # amount of A at the start""",
        {"k1": 0.9, "k2": 0.25, "A0": 10},
        14,
        "First-order chemical kinetics. With only B measured, the two rates can be swapped.",
    ),
    NamedSystem(
        "reversible_reaction",
        "A to B and back",
        """
        A
        A' = -kf*A + kr*B
        B' = kf*A - kr*B
        A(0) = A0
        B(0) = 0
        0 < kf  # forward rate
        0 < kr  # reverse rate
        0 < A0  # amount of A at the start""",
        {"kf": 0.4, "kr": 0.15, "A0": 10},
        10,
        "First-order chemical kinetics, with the equilibrium constant kf/kr.",
    ),
    NamedSystem(
        "parent_metabolite",
        "Parent and metabolite",
        """
        P
        P' = -kp*P
        M' = f*kp*P - km*M
        P(0) = P0
        M(0) = 0
        0 < kp  # rate at which the parent degrades
        0 < km  # rate at which the metabolite degrades
        0 <= f <= 1  # share of the parent that becomes the metabolite
        0 < P0  # parent at the start""",
        {"kp": 0.1, "km": 0.02, "f": 0.5, "P0": 100},
        60,
        "A pesticide or drug that degrades. Add a line such as `metabolite ~ M`.",
    ),
    NamedSystem(
        "one_compartment_iv",
        "One compartment, injection",
        f"""
        C
        C' = -ke*C
        C(0) = c0
        0 < ke  # elimination rate
        {_DOSE}""",
        {"ke": 0.2, "c0": 10},
        24,
        _PER_VOLUME,
    ),
    NamedSystem(
        "one_compartment_oral",
        "One compartment, by mouth",
        f"""
        C
        gut' = -ka*gut
        C' = ka*gut - ke*C
        gut(0) = c0
        C(0) = 0
        0 < ka  # absorption rate
        0 < ke  # elimination rate
        {_DOSE}
        ke < ka  # swapping the two draws the same curve""",
        {"ka": 1.2, "ke": 0.12, "c0": 10},
        24,
        _PER_VOLUME,
    ),
    NamedSystem(
        "two_compartments_iv",
        "Two compartments, injection",
        f"""
        C
        C' = -(ke + k12)*C + k21*P
        P' = k12*C - k21*P
        C(0) = c0
        P(0) = 0
        0 < ke  # elimination rate{_EXCHANGE}
        {_DOSE}""",
        {"ke": 0.3, "k12": 0.7, "k21": 0.35, "c0": 10},
        16,
        _PER_VOLUME,
    ),
    NamedSystem(
        "two_compartments_oral",
        "Two compartments, by mouth",
        f"""
        C
        gut' = -ka*gut
        C' = ka*gut - (ke + k12)*C + k21*P
        P' = k12*C - k21*P
        gut(0) = c0
        C(0) = 0
        P(0) = 0
        0 < ka  # absorption rate
        0 < ke  # elimination rate{_EXCHANGE}
        {_DOSE}""",
        {"ka": 3, "ke": 0.3, "k12": 0.45, "k21": 0.3, "c0": 10},
        16,
        _PER_VOLUME,
    ),
    NamedSystem(
        "saturable_elimination",
        "Saturable elimination",
        f"""
        C
        C' = -Vmax*C/(Km + C)
        C(0) = c0
        0 < Vmax  # greatest rate of elimination
        0 < Km  # concentration at half that rate
        {_DOSE}""",
        {"Vmax": 1.4, "Km": 2.5, "c0": 10},
        16,
        f"Michaelis-Menten elimination. {_PER_VOLUME}",
    ),
    NamedSystem(
        "enzyme_progress",
        "Progress curve of an enzyme",
        """
        P
        P' = Vmax*(S0 - P)/(Km + S0 - P)
        P(0) = 0
        0 < Vmax  # greatest rate
        0 < Km  # substrate at half that rate
        0 < S0  # substrate at the start""",
        {"Vmax": 1.4, "Km": 3, "S0": 10},
        18,
        "Product over time, by Michaelis-Menten kinetics. Fix `S0`, or tie it to a column.",
    ),
]
