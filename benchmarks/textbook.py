"""Value iteration, policy iteration and finite horizons beside QuantEcon's same methods.

    python benchmarks/textbook.py [value|policy|horizon ...] [--only NAME ...] [--repeats N]

Times run from arrays to the answer, so ours include validation. Both sides start from zero values and
make the same sweeps, and their answers must agree.
"""

import argparse
from copy import deepcopy
from statistics import geometric_mean

import numpy as np
import untuned
import workloads
from quantecon.markov import DiscreteDP, backward_induction
from timing import timed

import mdpkit as mk
from mdpkit.jit import forced

SWEEPS = 100
HORIZON = 100
LARGE = {name.removesuffix("-large"): make for name, make in workloads.SUITE.items() if "large" in name}
# QuantEcon factorises a matrix in every round, which on the large ones of these takes minutes or hours.
FOR_POLICY_ITERATION = LARGE | {
    "garnet": lambda: workloads.garnet(3_000),
    "maze": lambda: without_ties(workloads.maze(200)),
}


def without_ties(m):
    """QuantEcon's policy iteration switches between tied actions until it reaches its cap."""
    return m._replace(R=m.R + 1e-4 * np.random.default_rng(0).random(len(m.R)))


def ours(m):
    return mk.from_pairs(m.P, m.R, m.s, m.a, discount=m.gamma, copy=False)


def theirs(m):
    states = m.P.shape[1]
    if m.P.nnz == m.P.shape[0] * states:  # QuantEcon is faster with a dense array
        return DiscreteDP(m.R.reshape(states, -1), m.P.data.reshape(states, -1, states), m.gamma)
    return DiscreteDP(m.R, m.P, m.gamma, m.s, m.a)


def zeros(m):
    return np.zeros(m.P.shape[1])


CONTESTS = {
    "value": (
        LARGE,
        lambda m: mk.solve(ours(m), mk.ValueIteration(threshold=0, max_sweeps=SWEEPS)).values,
        lambda m: theirs(m).value_iteration(zeros(m), epsilon=0, max_iter=SWEEPS).v,
    ),
    "policy": (
        FOR_POLICY_ITERATION,
        lambda m: mk.solve(ours(m), mk.PolicyIteration()).values,
        lambda m: theirs(m).policy_iteration(zeros(m), max_iter=250).v,
    ),
    "horizon": (
        LARGE,
        lambda m: mk.solve(ours(m), horizon=HORIZON, all_steps=True).values_by_step,
        lambda m: backward_induction(theirs(m), HORIZON)[0],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contests", nargs="*", default=list(CONTESTS))
    parser.add_argument("--only", nargs="+", metavar="NAME", help="also takes the names in untuned.py")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for contest in args.contests:
        models, *solvers = CONTESTS[contest]
        for solver in solvers:  # load compiled code
            with forced("compiled"):
                for small in (workloads.tandem(90), workloads.inventory(200), workloads.dense(50)):
                    solver(deepcopy(small))
        print(f"\n| {contest} | states | mdpkit s | QuantEcon s | ratio |\n|---|---|---|---|---|")
        ratios = []
        for name in args.only or models:
            m = (untuned.SUITE | models)[name]()
            # Each has its own arrays, since sharing them with a model makes them read-only.
            (our_time, answer), (their_time, reference) = (
                timed(each, deepcopy(m), repeats=args.repeats, budget=4) for each in solvers
            )
            assert np.abs(answer - reference).max() <= 1e-8 * np.abs(reference).max(), name
            ratios.append(their_time / our_time)
            row = f"| {name} | {m.P.shape[1]:,} | {our_time:.3f} | {their_time:.3f} | {ratios[-1]:.1f} |"
            print(row, flush=True)
        print(f"geometric mean {geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
