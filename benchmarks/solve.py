"""The default solver beside QuantEcon, Storm and mdpsolver: arrays to answer, with every answer checked.

    python benchmarks/solve.py [GROUP or CASE ...] [--all-settings] [--ours]

Each case runs the peer setting that `best_settings.json` records as its fastest. `--all-settings` races
them all and rewrites that file.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import tracemalloc
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import peers
import undiscounted
import untuned
import workloads
from timing import timed

import mdpkit as mk
from mdpkit.jit import forced

RECORD = Path(__file__).with_name("best_settings.json")
LIMIT = 10.0  # seconds, after which a peer is stopped

GROUPS = {
    "large": {name: make for name, make in workloads.SUITE.items() if name.endswith("large")},
    "small": {name: make for name, make in workloads.SUITE.items() if name.endswith("small")},
    "varied": untuned.SUITE,
    "fresh": untuned.FRESH,
    "total": undiscounted.TOTAL,
    "average": undiscounted.AVERAGE,
}


def settings(group, m):
    """Each peer setting worth trying, as a function of the model and the tolerance."""
    if group == "total":
        methods = ("TOPOLOGICAL", "OPTIMISTIC_VALUE_ITERATION", "SOUND_VALUE_ITERATION", "INTERVAL_ITERATION")
        return {f"Storm {method.lower()}": partial(peers.storm_sound, method=method) for method in methods}
    if group == "average":
        found = {f"mdpsolver MPI {k}": partial(peers.mdpsolver_average, k=k) for k in (100, 10, 1000)}
        return {**found, "mdpsolver VI": partial(peers.mdpsolver_average, algorithm="vi")}
    found = {f"QuantEcon MPI {k}": partial(peers.quantecon_mpi, k=k) for k in (50, 20, 10, 5, 120, 300)}
    if m.P.nnz == math.prod(m.P.shape):
        found["QuantEcon dense MPI 5"] = peers.quantecon_dense_mpi
    found["mdpsolver MPI 100"] = peers.mdpsolver_mpi
    for name, solver in {
        "QuantEcon PI": peers.quantecon_pi,
        "Storm topological": peers.storm_topological,
        "Storm default": peers.storm_default,
        "Storm PI Gmm++": peers.storm_pi_gmmxx,
        "Storm PI Eigen": peers.storm_pi_eigen,
    }.items():
        found[name] = lambda m, tol, solver=solver: solver(m)
    return found


def ours(m, tol, average=False):
    model = mk.from_pairs(m.P, m.R, m.s, m.a, discount=m.gamma, copy=False)
    solution = mk.solve(model, tol=tol, criterion="average") if average else mk.solve(model, tol=tol)
    assert solution.converged
    return solution.gain if average else solution.values


def fastest(run, seconds=1.0):
    """The least time of as many runs as fit in `seconds`, and the answer."""
    return timed(run, repeats=10_000, budget=seconds)


def within(limit, run):
    """`fastest` in a child process, which is stopped at the limit. None if it is, or if it fails."""
    ours_end, their_end = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: their_end.send(fastest(run, 0.5)))
    child.start()
    their_end.close()
    try:
        return ours_end.recv() if ours_end.poll(limit + 0.6) else None
    except EOFError:
        return None
    finally:
        child.kill()
        child.join()


def extra_memory(m, run):
    """Peak allocation beyond the model's own size, in vectors of one float a state."""
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = sum(array.nbytes for array in (m.P.data, m.P.indices, m.P.indptr, m.R))
    return (peak - size) / (8 * m.P.shape[1])


def milliseconds(seconds):
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f}"


def compare(group, name, m, record, options):
    """Prints one row, and returns the ratio of the best peer's time to ours."""
    own = deepcopy(m)  # a model that shares arrays makes them read-only
    solve = partial(ours, own, average=group == "average")
    reference = solve(None)
    tol = 1e-6 * max(1.0, float(np.abs(reference).max()))
    if group not in ("total", "average"):
        assert workloads.error_bound(m, reference) <= tol / (1 - m.gamma)
    seconds, answer = fastest(partial(solve, tol))
    assert np.abs(answer - reference).max() <= 1.5 * tol
    row = f"| {name} | {m.P.shape[1]:,} | {milliseconds(seconds)} "
    candidates = {} if options.ours else settings(group, m)
    if record.get(name) in candidates:  # it goes first, so that slower ones are stopped early
        candidates = {record[name]: candidates[record[name]], **(candidates if options.all_settings else {})}
    best, winner = LIMIT, f"none in {LIMIT:.0f} s"
    for setting, peer in candidates.items():
        result = within(best, partial(peer, m, tol))
        # The peers' answers check ours. One that is wrong itself does not count.
        if result and result[0] < best and np.abs(result[1] - reference).max() <= 10 * tol:
            best, winner = result[0], setting
    if options.all_settings:
        record[name] = winner if best < LIMIT else next(iter(candidates))
    if candidates:
        row += f"| {milliseconds(best)} | {winner} | {best / seconds:.1f} "
    print(f"{row}| {extra_memory(m, partial(solve, tol)):+.0f} |", flush=True)
    return best / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(GROUPS))
    parser.add_argument("--all-settings", action="store_true", help="race every peer setting")
    parser.add_argument("--ours", action="store_true", help="time mdpkit alone")
    options = parser.parse_args()
    record = json.loads(RECORD.read_text())
    if not options.ours:  # QuantEcon compiles once, before the children are forked
        tiny = workloads.dense(5)
        peers.quantecon_mpi(tiny), peers.quantecon_pi(tiny), peers.quantecon_dense_mpi(tiny)
    print("| case | states | ours, ms | best peer, ms | setting | ratio | vectors beyond the model's size |")
    for group, cases in GROUPS.items():
        chosen = [name for name in cases if name in options.names or group in options.names]
        ratios = [compare(group, name, cases[name](), record, options) for name in chosen]
        if len(ratios) > 1 and not options.ours:
            print(f"{group}: geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")
        if options.all_settings:
            RECORD.write_text(json.dumps(record, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    with forced("compiled"):
        main()
