"""Concentrations over time: drugs in the body, and residues in soil."""

from nlwidgets.library.entry import UNCHECKED, both_ways, entry, sideways, upright

ENTRIES = [
    entry(
        "oral_one_compartment",
        "c0*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))",
        title="One compartment, oral dose",
        meanings={
            "c0": "absorbed dose divided by volume",
            "ka": "absorption rate",
            "ke": "elimination rate",
        },
        domain=["ka > ke", "ke > 0"],
        usual_signs={"c0": 1},
        computed_as="c0*ka*x*exp(-ke*x)*exprel((ke - ka)*x)",
        handles=[
            both_ways("ka, c0", x="log(ka/ke)/(ka - ke)", meaning="peak"),
            sideways(
                "ke, ka, c0",
                x="log(ka/ke)/(ka - ke) + 1/ke",
                meaning="one time constant past the peak",
            ),
        ],
        shapes="peak asymmetric decay",
        suits=["x >= 0"],
        example={"c0": 10, "ka": 1.2, "ke": 0.12},
        x_range=(0, 24),
        reference="As implemented in R's stats",
        elsewhere="stats::SSfol",
        note=(
            "The Bateman function. Swapping the rates draws the same curves, so absorption is "
            "taken as the faster."
        ),
    ),
    entry(
        "oral_one_compartment_lag",
        "c0*ka/(ka - ke)*(exp(-ke*max(x - lag, 0)) - exp(-ka*max(x - lag, 0)))",
        title="One compartment, oral dose with a lag",
        meanings={
            "c0": "absorbed dose divided by volume",
            "ka": "absorption rate",
            "ke": "elimination rate",
            "lag": "delay before absorption",
        },
        domain=["ka > ke", "ke > 0", "lag >= 0"],
        usual_signs={"c0": 1},
        computed_as=(
            "c0*ka*max(x - lag, 0)*exp(-ke*max(x - lag, 0))*exprel((ke - ka)*max(x - lag, 0))"
        ),
        handles=[
            both_ways("ka, c0", x="lag + log(ka/ke)/(ka - ke)", meaning="peak"),
            sideways(
                "ke, ka, c0",
                x="lag + log(ka/ke)/(ka - ke) + 1/ke",
                meaning="one time constant past the peak",
            ),
            sideways("lag", y="0"),
        ],
        shapes="peak asymmetric decay lag",
        suits=["x >= 0"],
        example={"c0": 10, "ka": 1.2, "ke": 0.12, "lag": 1.5},
        x_range=(0, 24),
        reference=UNCHECKED,
    ),
    entry(
        "infusion_one_compartment",
        "css*(1 - exp(-k*min(x, tinf)))*exp(-k*max(x - tinf, 0))",
        title="One compartment, infusion",
        meanings={
            "css": "steady-state level",
            "k": "elimination rate",
            "tinf": "length of the infusion",
        },
        domain=["tinf > 0"],
        usual_signs={"css": 1, "k": 1},
        constants={"tinf": None},
        handles=[
            upright("css", x="tinf", meaning="level when the infusion ends"),
            sideways("k", x="tinf + log(2)/k", meaning="one half-life after the infusion"),
        ],
        shapes="peak decay breakpoint",
        suits=["x >= 0"],
        example={"css": 10, "k": 0.3, "tinf": 8},
        x_range=(0, 24),
        reference=UNCHECKED,
        note="It also describes uptake and then depuration.",
    ),
    entry(
        "gustafson_holden",
        "y0/(1 + x/beta)**alpha",
        title="Gustafson-Holden",
        meanings={
            "y0": "value at x = 0",
            "alpha": "shape of the spread of rates",
            "beta": "time scale",
        },
        domain=["alpha > 0", "beta > 0"],
        usual_signs={"y0": 1},
        handles=[
            upright("y0", x=0, y="y0"),
            sideways(
                "alpha, beta",
                x="beta*(5**(1/alpha) - 1)",
                y="y0/5",
                meaning="x when a fifth is left",
            ),
            sideways("beta", x="beta*(2**(1/alpha) - 1)", y="y0/2", meaning="x when half is left"),
        ],
        shapes="falling decay",
        suits=["x >= 0"],
        example={"y0": 100, "alpha": 1.2, "beta": 10},
        x_range=(0, 120),
        reference="As implemented in mkin",
        elsewhere="mkin FOMC, litterfitter cont.quality",
        note="First-order multi-compartment (FOMC) decay.",
    ),
    entry(
        "hockey_stick_decay",
        "y0*exp(-k1*min(x, tb) - k2*max(x - tb, 0))",
        title="Hockey-stick decay",
        meanings={
            "y0": "value at x = 0",
            "k1": "first rate",
            "k2": "second rate",
            "tb": "time of the change",
        },
        domain=["k2 >= 0", "tb > 0"],
        usual_signs={"y0": 1, "k1": 1},
        handles=[
            upright("y0, k1", x=0, y="y0"),
            both_ways("tb, k1, k2", x="tb", y="y0*exp(-k1*tb)", meaning="break"),
        ],
        shapes="falling decay biphasic breakpoint",
        suits=["x >= 0"],
        example={"y0": 100, "k1": 0.07, "k2": 0.012, "tb": 15},
        x_range=(0, 90),
        reference="As implemented in mkin",
        elsewhere="mkin HS",
    ),
]
