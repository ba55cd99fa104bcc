"""The textbook methods at the command line: their options, and the trace of their steps."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import mdpkit as mk
from mdpkit.cli.options import number, whole_number
from mdpkit.cli.output import chosen_form
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.driver import drive
from mdpkit.planning.solution import Solution
from mdpkit.planning.textbook import Method, Step
from mdpkit.views.text import printable, table, upper_bound

METHODS: dict[str, Any] = {
    "value-iteration": mk.ValueIteration,
    "q-iteration": mk.QIteration,
    "policy-iteration": mk.PolicyIteration,
    "modified-policy-iteration": mk.ModifiedPolicyIteration,
    "linear-program": mk.LinearProgram,
}
SHORT_NAMES = dict(zip(("vi", "qi", "pi", "mpi", "lp"), METHODS, strict=True))
FLAGS = {
    "threshold": "--threshold",
    "max_sweeps": "--max-sweeps",
    "max_rounds": "--max-rounds",
    "in_place": "--in-place",
    "sweeps": "--sweeps",
    "initial_policy": "--initial-policy",
    "warm_start": "--cold-start",
}
COUNTS = ("iteration", "change", "policy_changes", "evaluation_sweeps", "backups", "error_bound")
STATES_IN_A_LINE, STATES_IN_JSON = 8, 100


def add_method_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("textbook methods").add_argument
    names = ", ".join(f"{name} ({short})" for short, name in SHORT_NAMES.items())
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
    given = {name: value for name in FLAGS if (value := getattr(args, name)) is not None}
    if args.method is None:
        if given or args.trace:
            flag = FLAGS[next(iter(given))] if given else "--trace"
            raise ModelError(f"{flag} needs a textbook method, such as --method value-iteration")
        return None
    if args.method not in METHODS:
        raise ModelError(f"there is no method {args.method!r} for an MDP; choose from {', '.join(METHODS)}")
    if args.horizon is not None or args.criterion is not None:
        raise ModelError("--method goes with neither --horizon nor --criterion; leave it out")
    settings = [field.name for field in fields(METHODS[args.method])]
    for name in given.keys() - settings:
        others = ", ".join(FLAGS[name] for name in settings if name in FLAGS) or "no options"
        raise ModelError(f"{FLAGS[name]} does not apply to {args.method}, which takes {others}")
    if "initial_policy" in given:
        given["initial_policy"] = policy_from_text(given["initial_policy"], model)
    return METHODS[args.method](**given)  # type: ignore[no-any-return]


def policy_from_text(text: str, model: MDP) -> Any:
    """A policy as typed: an action, "uniform", or a file's name."""
    if "." in text and text not in map(str, model.actions):
        return mk.read_policy(text, model)
    return text if text == "uniform" else model.actions.from_text(text)


def solve_traced(model: MDP, args: argparse.Namespace) -> tuple[Solution, dict[str, Any]]:
    """The solution, and what the trace adds to its JSON."""
    method = method_of(args, model)
    assert method is not None
    records: list[dict[str, Any]] = []
    steps = _traced(mk.iterate(model, method, tol=args.tol), args, records)
    return drive(steps, args.time_limit), {"trace": records}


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


def _method_name(text: str) -> str:
    name = text.lower().replace("_", "-").replace(" ", "-")
    return SHORT_NAMES.get(name, name)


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
    model = step.model
    rows = (
        [state, step.value(state), _action(step, state), *(q if abs(q) < float("inf") else "" for q in row)]
        for state, row in zip(model.states, step.q.tolist(), strict=True)
    )
    headings = ["state", "value", "action", *(f"Q({action})" for action in model.actions)]
    return table(headings, rows, "<><" + ">" * len(model.actions))


def _record(step: Step, with_values: bool) -> dict[str, Any]:
    record = {name: getattr(step, name) for name in COUNTS}
    if with_values:
        model = step.model
        record["values"] = dict(zip(model.states, step.values.tolist(), strict=True))
        record["policy"] = {state: step.action(state) for state in model.states}
        record["q"] = {state: step.q_values(state) for state in model.states}
    return record
