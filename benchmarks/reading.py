"""Time files to models beside pandas.read_csv, which only reads them, and the writers beside to_csv.

python benchmarks/reading.py [--rows 5000000] [--folder DIR] [CASE ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from timing import timed

import mdpkit as mk

# name: (named states, rows shuffled, actions, successors a pair, digits of a number, German style)
CASES = {
    "numbered": (False, False, 4, 5, 17, False),
    "named": (True, False, 4, 5, 17, False),
    "short": (False, False, 4, 5, 2, False),
    "shuffled": (True, True, 4, 5, 17, False),
    "many-states": (False, False, 2, 2, 2, False),
    "many-named": (True, False, 2, 2, 2, False),
    "semicolons": (True, False, 4, 5, 17, True),
}


def make_table(rows, named, shuffled, actions, successors, digits):
    rng = np.random.default_rng(0)
    states = rows // (actions * successors)
    rows = states * actions * successors
    probabilities = np.full((states * actions, successors), 1 / successors)
    if digits > 2:
        probabilities = rng.dirichlet(np.ones(successors), states * actions)
    names = np.array([f"stock {s // 50} age {s % 50}" for s in range(states)], object) if named else None
    table = pd.DataFrame(
        {
            "state": np.arange(rows) // (actions * successors),
            "action": np.arange(rows) // successors % actions,
            "next_state": rng.integers(states, size=rows),
            "probability": probabilities.ravel(),
            "reward": rng.normal(size=rows).round(digits),
        }
    )
    if named:
        table["state"], table["next_state"] = names[table["state"]], names[table["next_state"]]
        table["action"] = np.array(["wait", "order", "sell", "scrap"], object)[table["action"]]
    return table.sample(frac=1, random_state=0) if shuffled else table


def write_table(table, path, german):
    options = csv.WriteOptions(delimiter=";" if german else ",", quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)
    if german:
        text = path.read_text().replace(".", ",").replace("stock", "Größe")
        path.write_text(text, encoding="cp1252", newline="\r\n")


def check(model, frame):
    """The model holds the rows that pandas read: all of them in sum, and one state's exactly."""
    assert len(model.next_states) == len(frame)
    assert np.isclose(model.rewards.sum(), frame["probability"] @ frame["reward"])
    state = frame["state"].iloc[-1]
    pairs = model.pairs_of(model.states.index(str(state)))
    entries = slice(model.first_transition[pairs.start], model.first_transition[pairs.stop])
    expected = sorted(map(str, frame["next_state"][frame["state"] == state]))
    assert sorted(model.states[s] for s in model.next_states[entries]) == expected


def time_writers(model, frame, folder, repeats):
    for suffix in (".csv", ".npz"):
        path = folder / f"saved{suffix}"
        saving, _ = timed(mk.save, model, path, repeats=repeats)
        loading, again = timed(mk.load, path, repeats=repeats)
        check(again, frame)
        print(f"  {suffix}: save {saving:.2f} s, load {loading:.2f} s")
    print(f"  DataFrame.to_csv {timed(frame.to_csv, folder / 'saved.csv', index=False, repeats=1)[0]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="the best time counts; 0 only makes the files")
    parser.add_argument("--folder", type=Path, help="keep the files here, and use them again")
    parser.add_argument("--writers", action="store_true", help="also time saving")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        mk.from_table(make_table(100_000, *CASES["named"][:-1]))  # loads the compiled validation
        for name in args.cases:
            *shape, german = CASES[name]
            path = (args.folder or Path(scratch)) / f"{name}-{args.rows}.csv"
            if not path.exists():
                write_table(make_table(args.rows, *shape), path, german)
            if not args.repeats:
                continue
            style = {"sep": ";", "decimal": ",", "encoding": "cp1252"} if german else {}
            theirs, frame = timed(pd.read_csv, path, repeats=args.repeats, **style)
            ours, model = timed(mk.load, path, repeats=args.repeats)
            check(model, frame)
            print(
                f"{name:12} {path.stat().st_size / 1e6:5.0f} MB {len(model.states):9,} states   "
                f"pandas {theirs:5.2f} s   mdpkit {ours:5.2f} s   ratio {ours / theirs:.2f}",
                flush=True,
            )
            if args.writers:
                time_writers(model, frame, Path(scratch), args.repeats)


if __name__ == "__main__":
    main()
