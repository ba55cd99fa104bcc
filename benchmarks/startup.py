"""Time whole processes, from start to answer, beside QuantEcon on the same small model.

python benchmarks/startup.py [--repeats 7]
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from timing import timed

EXAMPLES = Path(__file__).parents[1] / "examples"
QUANTECON = """
import numpy as np
from quantecon.markov import DiscreteDP
P = np.array([[.7, .3, 0], [0, .6, .4], [.8, .2, 0], [1, 0, 0], [1, 0, 0]])
problem = DiscreteDP(-np.array([0., 2, 5, 12, 15]), P, .95, [0, 1, 1, 1, 2], [0, 0, 1, 2, 2])
print('{"values": {"new": %r}}' % float(-problem.solve().v[0]))
"""


def solving(name, *options):
    return ["-m", "mdpkit", "solve", str(EXAMPLES / name), "--json", *options]


# name: (Python's arguments, a state, its value)
CASES = {
    "import numpy": (["-c", "import numpy"], None, None),
    "import mdpkit": (["-c", "import mdpkit"], None, None),
    "mdpkit solve machine.csv": (solving("machine.csv", "--discount", "0.95"), "new", 1900 / 73),
    "mdpkit solve robot.toml": (solving("robot.toml"), "1,1", 3488.595348),
    "QuantEcon, the machine": (["-c", QUANTECON], "new", 1900 / 73),
}


def seconds(arguments, state, value):
    taken, done = timed(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)
    assert state is None or abs(json.loads(done.stdout)["values"][state] - value) < 2e-6
    return taken


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    for name, case in CASES.items():
        first, *later = (seconds(*case) for _ in range(1 + repeats))
        print(f"{name:26} first {first:.3f} s   median {statistics.median(later):.3f} s", flush=True)


if __name__ == "__main__":
    main()
