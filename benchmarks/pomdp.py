"""POMDP solving against SARSOP's recorded runs, exact solving against pomdp-solve's, and reading.

    python benchmarks/pomdp.py [hard] [easy] [exact] [generated] [reading] [--only NAME] [--seconds 5]

The public files and the recorded figures are in ../shared/pomdp. Every answer is checked.
"""

import argparse
import itertools
import json
import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
from timing import timed

import mdpkit as mk
from mdpkit.jit import forced

FOLDER = Path(__file__).parents[2] / "shared" / "pomdp"
ROCKS = [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]
MOVES = {"amn": (0, 1), "ame": (1, 0), "ams": (0, -1), "amw": (-1, 0)}


def rock_sample(size=7, rocks=ROCKS, start=(0, 3), half_efficiency=20):
    """The text of RockSample (Smith and Simmons, 2004), an entry a line like the public files."""
    kinds = list(itertools.product((0, 1), repeat=len(rocks)))
    states = list(itertools.product(range(size), range(size), kinds))
    actions = [*MOVES, *(f"ac{rock}" for rock in range(len(rocks))), "as"]

    def name(x, y, good):
        return f"s{x}_{y}_{''.join(map(str, good))}"

    lines = [
        f"discount: 0.95\nvalues: reward\nactions: {' '.join(actions)}\nobservations: ogood obad",
        f"states: {' '.join(name(*state) for state in states)} st",
        f"start include: {' '.join(name(*start, good) for good in kinds)}",
        "T: * : st : st 1.0\nO: * : st : ogood 1.0",
    ]
    for (x, y, good), action in itertools.product(states, actions):
        here = there = name(x, y, good)
        reward, looks_good = 0, 1.0
        if action in MOVES:
            u, v = x + MOVES[action][0], y + MOVES[action][1]
            inside = 0 <= u < size and 0 <= v < size
            there, reward = (name(u, v, good), 0) if inside else ("st", 10 if u == size else -100)
        elif action != "as":
            rock = int(action[2:])
            right = (1 + 2 ** (-math.dist((x, y), rocks[rock]) / half_efficiency)) / 2
            looks_good = right if good[rock] else 1 - right
        elif (x, y) in rocks:
            rock = rocks.index((x, y))
            there, reward = name(x, y, (*good[:rock], 0, *good[rock + 1 :])), 10 if good[rock] else -10
        else:
            there, reward = "st", -100
        lines.append(f"R: {action} : {here} : * : * {reward:f}\nT: {action} : {here} : {there} 1.000000")
        lines += [
            f"O: {action} : {here} : {o} {p:f}"
            for o, p in (("ogood", looks_good), ("obad", 1 - looks_good))
            if p
        ]
    return "\n".join(lines)


def random_model(states, actions, observations, discount=0.95):
    rng = np.random.default_rng(states)
    moves = rng.dirichlet(np.full(states, 0.1), (actions, states)) * 0.5 + np.eye(states) * 0.5
    hidden = mk.from_arrays(moves, rng.normal(size=(states, actions)), discount=discount)
    return mk.with_sensor(hidden, rng.dirichlet(np.full(observations, 0.5), (actions, states)))


def generated_models():
    yield "random 10x4x3", random_model(10, 4, 3)
    yield "random 100x5x10", random_model(100, 5, 10)
    yield "4x3 world, walls, discount 1", mk.with_wall_sensor(mk.worlds.walker().with_start(None))
    yield "15x15 drift, walls", mk.with_wall_sensor(mk.worlds.drift(discount=0.99))
    yield "RockSample 7x8", loaded(rock_sample())[1]


def loaded(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pomdp")
        path.write_text(text)
        return timed(mk.load, path)


def check_overlap(solution, sarsop):
    slack = 1e-4 * max(
        abs(sarsop["lower"]), abs(sarsop["upper"])
    )  # six digits, and rows that are not rescaled
    assert solution.lower <= sarsop["upper"] + slack and sarsop["lower"] <= solution.upper + slack, solution


def simulated(model, solution, episodes=400):
    steps = 1000 if model.discount == 1 else math.ceil(math.log(1e-4) / math.log(model.discount))
    low, high = mk.simulate(
        model, solution, episodes=episodes, max_steps=steps, seed=0, paths=False
    ).interval(0.999)
    slack = 1e-3 * max(abs(low), abs(high))
    assert solution.lower <= high + slack and low <= solution.upper + slack, (solution, low, high)
    return f"{(low + high) / 2:.4g} ± {(high - low) / 2:.2g}"


def hard(files, seconds):
    print(f"file | SARSOP's gap at 10 s | ours in | at its end | ours in | our bounds at {seconds:g} s | gap")
    for name, facts in files.items():
        if "trace" in (sarsop := facts["sarsop"] or {}):
            trace = []
            solution = mk.solve(mk.load(FOLDER / name), tol=1e-3, time_limit=seconds, progress=trace.append)
            check_overlap(solution, sarsop)
            cells = [name]
            for point in (sarsop["trace"]["10"], sarsop):
                gap = point["upper"] - point["lower"]
                reached = next((f"{at.seconds:.2f} s" for at in trace if at.error_bound <= gap), "never")
                cells += [f"{gap:.4g}", reached]
            print(
                *cells,
                f"{solution.lower:.6g} to {solution.upper:.6g}",
                f"{solution.error_bound:.3g}",
                sep=" | ",
            )


def easy(files, seconds):
    print("file | SARSOP to a gap of 0.001 | ours")
    for name, facts in files.items():
        if (sarsop := facts["sarsop"]) and sarsop["converged"]:
            took, solution = timed(mk.solve, mk.load(FOLDER / name), tol=1e-3, time_limit=seconds)
            check_overlap(solution, sarsop)
            print(
                f"{name} | {sarsop['wall_seconds']:.3f} s | {took:.3f} s"
                + " (not converged)" * (not solution.converged)
            )


def exact(files, seconds):
    print("file | horizon | pomdp-solve | its vectors | ours | our vectors")
    for name, facts in files.items():
        for run in facts.get("pomdp_solve", ()):
            if run["horizon"] != "infinite":
                took, solution = timed(
                    mk.solve, mk.load(FOLDER / name), horizon=run["horizon"], time_limit=seconds
                )
                assert abs(solution.lower - run["value"]) < 1e-6 and solution.converged, solution
                theirs = f"{run['seconds']:.2f} s | {run['vectors']}"
                print(f"{name} | {run['horizon']} | {theirs} | {took:.3f} s | {len(solution.vectors)}")


def generated(_, seconds):
    print(f"model | states | our bounds at {seconds:g} s | took | simulated return (99.9%)")
    for name, model in generated_models():
        took, solution = timed(mk.solve, model, tol=1e-3, time_limit=seconds)
        bounds = f"{solution.lower:.5g} to {solution.upper:.5g}"
        print(
            f"{name} | {len(model.states):,} | {bounds} | {took:.1f} s | {simulated(model, solution)}",
            flush=True,
        )


def reading(*_):
    print("RockSample | size | states | read in")
    for size, rocks in ((7, ROCKS), (11, [*ROCKS, (8, 8), (9, 2)])):
        took, model = loaded(text := rock_sample(size, rocks))
        print(f"{size}x{len(rocks)} | {len(text) / 1e6:.0f} MB | {len(model.states):,} | {took:.1f} s")


def main():
    parts = {part.__name__: part for part in (hard, easy, exact, generated, reading)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--only", default="", help="the public files whose names hold this")
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", mk.ModelWarning)
    files = json.loads((FOLDER / "reference.json").read_text())["files"]
    with forced("compiled"):  # so that no figure includes compiling
        mk.solve(random_model(4, 2, 2), horizon=3)
        mk.solve(mk.load(FOLDER / "4x3.pomdp"), tol=0.01)
        mk.solve(mk.load(FOLDER / "heavenhell_1.pomdp"), tol=0.01)
    for name in args.parts:
        parts[name]({name: facts for name, facts in files.items() if args.only in name}, args.seconds)


if __name__ == "__main__":
    main()
