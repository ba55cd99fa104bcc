"""Large models: time and peak memory, each case in a process of its own.

python benchmarks/scale.py mdpax [--python PYTHON_WITH_MDPAX] [--test span] [--standard]
python benchmarks/scale.py grid | unstored | sizes | ranks [NAME ...]
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

# mdpax takes too long on the standard problem, so the full race has less demand and foresight.
RACE = {"max_demand": 20, "discount": 0.95}
STANDARD = {"max_demand": 100, "discount": 0.99}
LIFE, TOLERANCE = 5, 1e-4


def in_process(function, *arguments, python=sys.executable, launcher=(), **environment):
    """Call a function of this file in a new process, and return its result."""
    command = [*launcher, python, __file__, "call", function.__name__, json.dumps(arguments)]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def peak_gigabytes():
    if sys.platform == "linux":  # ru_maxrss would include the parent's memory at the fork
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def model_named(name, size):
    import mdpkit as mk

    if name == "grid":
        cells = np.where(np.random.default_rng(0).random((size, size)) < 0.1, "#", ".")
        cells[size // 2, size // 2] = "G"
        legend = {"G": mk.Cell(reward=100.0, terminal=True)}
        rows = cells.view(f"U{size}").ravel().tolist()
        return mk.gridworld(rows, legend=legend, step_reward=-1.0, slip=0.2, discount=0.99)
    if name == "garnet":
        import workloads

        arrays = workloads.garnet(size)
        return mk.from_pairs(arrays.P, arrays.R, arrays.s, arrays.a, discount=arrays.gamma, copy=False)
    if name == "queues":
        return mk.queueing_network(size)
    if name == "perishable":
        return mk.perishable_inventory(size)
    return mk.perishable_inventory(4, max_order=size, max_demand=40, mean_demand=15)


def measured(name, size, store=None, tol=None):
    import mdpkit as mk

    began = perf_counter()
    model = model_named(name, size)
    made = perf_counter()
    solution = mk.solve(model, store=store, tol=tol)
    assert solution.converged
    return {
        "states": len(model.states),
        "making": round(made - began, 2),
        "solving": round(perf_counter() - made, 2),
        "GB": round(peak_gigabytes(), 2),
        "GB of rows": round(model.estimate().bytes / 1e9, 2) if isinstance(model, mk.Dynamics) else None,
        "bound": float(f"{solution.error_bound:.2g}"),
        "start value": solution.start_value,
    }


def our_inventory(settings, path):
    began = perf_counter()
    import mdpkit as mk

    solution = mk.solve(mk.perishable_inventory(LIFE, **settings), tol=TOLERANCE)
    seconds = perf_counter() - began
    np.savez(path, values=-solution.values, policy=solution.policy)
    return {"seconds": round(seconds, 2), "GB": round(peak_gigabytes(), 2), "bound": solution.error_bound}


def their_inventory(settings, path, test, batch, warm):
    """With `warm`, mdpax starts from our values, and has only to accept or correct them."""
    began = perf_counter()
    import jax

    jax.config.update("jax_enable_x64", True)
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=LIFE, max_demand=settings["max_demand"])
    options = {"gamma": settings["discount"], "epsilon": TOLERANCE, "convergence_test": test}
    solver, ours = ValueIteration(problem, verbose=0, max_batch_size=batch, **options), np.load(path)
    if warm:
        solver.values = jax.numpy.asarray(ours["values"])
    result = solver.solve(max_iterations=10**6)
    values, policy = np.asarray(result.values), np.asarray(result.policy).ravel()
    return {
        "seconds": round(perf_counter() - began, 2),
        "GB": round(peak_gigabytes(), 2),
        "sweeps": int(result.info.iteration),
        "largest difference in value": float(np.abs(values - ours["values"]).max()),
        "states with another action": int(np.count_nonzero(policy != ours["policy"])),
    }


def against_mdpax(args, folder):
    settings, path = STANDARD if args.standard else RACE, f"{folder}/ours.npz"
    print("mdpkit", ours := in_process(our_inventory, settings, path), flush=True)
    warm = args.standard and args.test == "max_diff"
    devices = f"--xla_force_host_platform_device_count={args.devices}"
    arguments = settings, path, args.test, args.batch, warm
    theirs = in_process(
        their_inventory, *arguments, python=args.python, JAX_PLATFORMS="cpu", XLA_FLAGS=devices
    )
    print("mdpax, from our values" if warm else "mdpax", theirs)
    assert theirs["states with another action"] == 0
    assert args.test == "span" or theirs["largest difference in value"] <= TOLERANCE + ours["bound"]
    if not warm:
        print(f"ratio {theirs['seconds'] / ours['seconds']:.1f}")


def saved(name, size, path):
    import mdpkit as mk

    mk.save(model_named(name, size), path)
    return path


def on_ranks(name, size, path, store):
    """The time from having compiled the functions, or from opening the file, to the solution."""
    from mpi4py import MPI

    import mdpkit as mk
    from mdpkit.jit import forced

    comm = MPI.COMM_WORLD
    with forced("compiled"):
        mk.solve(mk.worlds.hazard(), comm=comm)  # loads Numba
    dynamics = None if path else model_named(name, size)
    idle = peak_gigabytes()
    times = []
    for _ in range(3):  # the first pays for touching fresh memory, which varies a lot on a virtual machine
        model = solution = None
        comm.Barrier()
        began = perf_counter()
        model = dynamics or mk.load_share(path, comm)
        solution = mk.solve(model, comm=comm, store=store)
        times.append(round(perf_counter() - began, 2))
    result = {"seconds": min(times), "times": times, "rounds": solution.iterations}
    result["GB over idle"] = comm.allgather(round(peak_gigabytes() - idle, 3))
    if path:
        result["transitions"] = comm.allgather(len(model.local.next_states))
        result["bytes received a sweep"] = comm.allgather(8 * (len(model.positions) - len(model.owned)))
    result |= {"start value": solution.start_value, "bound": solution.error_bound}
    return result if comm.Get_rank() == 0 else None


def ranks(args, folder):
    cases = {
        "garnet-file": ("garnet", 500_000, f"{folder}/garnet.npz", None),
        "grid-file": ("grid", 500, f"{folder}/grid.npz", None),
        "queues-stored": ("queues", 24, None, True),
        "queues-unstored": ("queues", 20, None, False),
        "perishable-stored": ("perishable", 5, None, True),
    }
    for label in args.names or cases:
        if cases[label][2]:
            in_process(saved, *cases[label][:3])
        one, two = (
            in_process(on_ranks, *cases[label], launcher=("mpiexec", "-n", count), MDPKIT_THREADS="1")
            for count in "12"
        )
        assert abs(one["start value"] - two["start value"]) <= one["bound"] + two["bound"]
        print(f"{label}: {one['seconds'] / two['seconds']:.2f}x\n  {one}\n  {two}", flush=True)


def sizes(args, folder):
    families = {"grid": (333, 1054), "queues": (7, 13, 24), "perishable": (3, 4, 5)}
    for name in args.names or families:
        for size in families[name]:
            for store in (None,) if name == "grid" else (True, False):
                print(name, size, f"store={store}", in_process(measured, name, size, store), flush=True)


CASES = {
    "mdpax": against_mdpax,
    "grid": lambda args, folder: print(in_process(measured, "grid", 3334)),
    "unstored": lambda args, folder: print(in_process(measured, "large perishable", 34, None, TOLERANCE)),
    "sizes": sizes,
    "ranks": ranks,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["call"]:
        if answer := globals()[sys.argv[2]](*json.loads(sys.argv[3])):  # only rank 0 has one
            print(json.dumps(answer))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has mdpax")
    parser.add_argument(
        "--test", choices=("max_diff", "span"), default="max_diff", help="mdpax's stopping test"
    )
    parser.add_argument("--standard", action="store_true", help="mdpax's default demand and discount")
    parser.add_argument("--batch", type=int, default=32, help="mdpax's batch of states")
    parser.add_argument("--devices", type=int, default=2, help="how many CPU devices JAX is given")
    with tempfile.TemporaryDirectory() as temporary:
        parsed = parser.parse_args()
        CASES[parsed.case](parsed, temporary)
