"""The textbook methods at the command line: their options, and the trace of their steps."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import mdpkit as mk
from mdpkit.cli.options import given_options, number, whole_number
from mdpkit.cli.output import chosen_form, table_data
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.driver import drive
from mdpkit.planning.methods import Method
from mdpkit.planning.results import Solution
from mdpkit.planning.steps import Step
from mdpkit.registry import METHODS
from mdpkit.views.text import printable, table, upper_bound
from mdpkit.views.text_results import shown_columns

FLAGS = {
    "threshold": "--threshold",
    "max_sweeps": "--max-sweeps",
    "max_rounds": "--max-rounds",
    "in_place": "--in-place",
    "sweeps": "--sweeps",
    "initial_policy": "--initial-policy",
    "warm_start": "--cold-start",
}


def add_method_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("textbook methods").add_argument
    names = ", ".join(f"{entry.name} ({entry.short})" for entry in METHODS.values())
    add("--method", type=_method_name, metavar="NAME", help=f"{names}; for a POMDP, qmdp")
    add("--trace", action="store_true", help="print each sweep or round; with --all, its values and Q too")
    add("--threshold", type=number, metavar="X", help="stop sweeping once the change is under X")
    add("--max-sweeps", type=whole_number, metavar="N", help="of value iteration or Q-iteration")
    add("--max-rounds", type=whole_number, metavar="N", help="of policy iteration")
    add("--in-place", action="store_const", const=True, help="each update reads the newest values")
    add("--sweeps", type=whole_number, metavar="N", help="evaluation sweeps in a round of mpi (default: 20)")
    add("--initial-policy", metavar="POLICY", help="an action, or a file of states and actions")
    add(
        "--cold-start", dest="warm_start", action="store_const", const=False, help="evaluate from 0 each time"
    )


def method_of(args: argparse.Namespace, model: MDP) -> Method | None:
    """The method that the options describe, or None for the default solver."""
    given = given_options(args, FLAGS)
    if args.method is None:
        if given or args.trace:
            flag = FLAGS[next(iter(given))] if given else "--trace"
            raise ModelError(f"{flag} needs a textbook method, such as --method value-iteration")
        return None
    if args.method not in METHODS:
        raise ModelError(f"there is no method {args.method!r} for an MDP; choose from {', '.join(METHODS)}")
    if args.horizon is not None or args.criterion is not None:
        raise ModelError("--method goes with neither --horizon nor --criterion; leave it out")
    settings = [field.name for field in fields(METHODS[args.method].load())]
    for name in given.keys() - settings:
        others = ", ".join(FLAGS[name] for name in settings if name in FLAGS) or "no options"
        raise ModelError(f"{FLAGS[name]} does not apply to {args.method}, which takes {others}")
    if "initial_policy" in given:
        given["initial_policy"] = policy_from_text(given["initial_policy"], model)
    return METHODS[args.method].load()(**given)  # type: ignore[no-any-return]


def policy_from_text(text: str, model: MDP) -> Any:
    """A policy as typed: an action, "uniform", or a file's name."""
    if "." in text and text not in map(str, model.actions):
        return mk.read_policy(text, model)
    return text if text == "uniform" else model.actions.from_text(text)


def _method_name(text: str) -> str:
    return METHODS[text].name if text in METHODS else text.lower()


COUNTS = ("iteration", "change", "policy_changes", "evaluation_sweeps", "backups", "error_bound")
STATES_IN_A_LINE, STATES_IN_JSON = 8, 100


def solve_traced(model: MDP, args: argparse.Namespace) -> tuple[Solution, dict[str, Any]]:
    """The solution, and what the trace adds to its JSON."""
    method = method_of(args, model)
    assert method is not None
    records: list[dict[str, Any]] = []
    steps = _traced(mk.iterate(model, method, tol=args.tol), args, records)
    return drive((step.as_iterate() for step in steps), args.time_limit), {"trace": records}


def _traced(steps: Iterable[Step], args: argparse.Namespace, records: list[dict[str, Any]]) -> Iterator[Step]:
    """Pass the steps on, printing each, or for JSON adding it to `records`."""
    form = chosen_form(args)
    file = sys.stdout if form == ".txt" or args.output else sys.stderr  # CSV on standard output stays CSV
    for count, step in enumerate(steps):
        if form == ".json":
            records.append(_record(step, args.all or len(step.values) <= STATES_IN_JSON))
        else:
            cells = _cells(step, with_values=not args.all and len(step.values) <= STATES_IN_A_LINE)
            if count == 0 or args.all:
                print(_line({heading: heading for heading in cells}), file=file)
            print(_line(cells), file=file, flush=True)
            if args.all or step.last:
                print(f"\n{_state_table(step)}\n" if args.all else "", file=file)
        yield step


def _cells(step: Step, *, with_values: bool) -> dict[str, str]:
    cells = {
        "sweep" if step.kind == "sweep" else "round": str(step.iteration),
        "change": f"{step.change:.6g}",
        "policy changes": f"{step.policy_changes:,}",
        **({"evaluation sweeps": f"{step.evaluation_sweeps:,}"} if step.evaluation_sweeps else {}),
        "backups": f"{step.backups:,}",
        "error bound": upper_bound(step.error_bound),
    }
    if with_values:
        states = step.model.states
        cells |= {f"V({printable(state)})": f"{step.value(state):.6g}" for state in states}
        cells["policy"] = " ".join(printable(_action(step, state)) for state in states)
    return cells


def _line(cells: dict[str, str]) -> str:
    """Widths come from the headings alone, since rows are printed as they are made."""
    widths = {heading: max(len(heading), 11) for heading in cells} | {"sweep": 5, "round": 5, "policy": 0}
    return "  ".join(cell.rjust(widths[heading]) for heading, cell in cells.items())


def _action(step: Step, state: Any) -> Any:
    action = step.action(state)
    return "-" if action is None else action


def _state_table(step: Step) -> str:
    columns = shown_columns(step, range(len(step.values)))
    for action, q in zip(step.actions, step.q.T.tolist(), strict=True):
        columns[f"Q({action})"] = [value if math.isfinite(value) else "" for value in q]
    return table(list(columns), zip(*columns.values(), strict=True), "<><" + ">" * len(step.actions))


def _record(step: Step, with_values: bool) -> dict[str, Any]:
    return {name: getattr(step, name) for name in COUNTS} | (
        table_data(step, with_q=True) if with_values else {}
    )
