"""Seconds to draw and save each picture of a large grid, and to write every study.

python benchmarks/plots.py pictures [SIDE]
python benchmarks/plots.py studies
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import matplotlib

import mdpkit as mk


def pictures(folder: Path, side: int) -> None:
    matplotlib.use("agg")
    world = mk.worlds.drift(side, discount=0.999)
    solution = mk.solve(world, mk.ValueIteration(0, max_sweeps=20))
    episodes = mk.simulate(world, "up", episodes=20, max_steps=5 * side, seed=0)
    mk.plot.save(mk.solve(mk.worlds.walker()), folder / "warm.png")
    jobs = {
        "values": lambda: mk.plot.values(solution),
        "values and policy": lambda: mk.plot.values(solution, policy=True),
        "grey image": lambda: mk.plot.grey_image(solution),
        "Q wedges": lambda: mk.plot.q_values(solution),
        "visits": lambda: mk.plot.visits(episodes),
        "a path": lambda: mk.plot.paths(episodes),
    }
    for name, job in jobs.items():
        began = perf_counter()
        mk.plot.save(job(), folder / "picture.png")
        print(f"{name:20} {perf_counter() - began:.2f}")


def studies(folder: Path) -> None:
    command = [sys.executable, "-m", "mdpkit", "study", "all", "--quiet", "--out", folder]
    began = last = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(f"{Path(line).parent.name:20} {perf_counter() - last:.1f}", flush=True)
            last = perf_counter()
    assert process.returncode == 0
    print(f"{'all':20} {perf_counter() - began:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["studies"]:
            studies(Path(scratch))
        else:
            pictures(Path(scratch), int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
