"""`mdpkit solve --trace`: each step of a textbook method, as a line of text or as JSON."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import mdpkit as mk
from mdpkit.cli.methods import method_of
from mdpkit.cli.output import chosen_form, table_data
from mdpkit.model.mdp import MDP
from mdpkit.planning.driver import drive
from mdpkit.planning.results import Solution
from mdpkit.planning.steps import Step
from mdpkit.views.text import printable, table, upper_bound
from mdpkit.views.text_results import shown_columns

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
