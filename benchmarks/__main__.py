"""`python -m benchmarks [--seed N] [NAME ...]`: a Markdown table of our times beside the peers'."""

import argparse
import os
import warnings

# One thread for everyone. It must be set before NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")


def main() -> None:
    import numpy as np

    import nlwidgets as nl
    from benchmarks.peers import RACES
    from benchmarks.timing import Unavailable

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the simulated data")
    parser.add_argument("names", nargs="*", help=", ".join(race[0] for race in RACES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", nl.FitWarning)
    print("| Work | Peer | Ours, ms | Peer, ms | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
    for name, work, peer, target, compare in RACES:
        if arguments.names and name not in arguments.names:
            continue
        try:
            timed = compare(np.random.default_rng(arguments.seed))
        except Unavailable as reason:
            print(f"| {work} | {peer} | not run: {reason} | | | |")
            continue
        ours, theirs = (f"{s * 1e3:,.{2 if s < 0.01 else 0}f}" for s in (timed.ours, timed.peer))
        ratio, wanted = timed.peer / timed.ours, f"{target}x" if target else ""
        print(f"| {work} | {peer} | {ours} | {theirs} | {ratio:.2f}x | {wanted} |", flush=True)


main()
