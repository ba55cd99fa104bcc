"""mdpkit solve, for a POMDP"""

import argparse
import sys
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import mdpkit as mk
from mdpkit.cli.methods import FLAGS
from mdpkit.cli.options import SOLVER_OPTIONS, given_options
from mdpkit.cli.output import chosen_form, deliver, draw
from mdpkit.cli.progress import progress_line
from mdpkit.errors import Interrupted, ModelError
from mdpkit.formats.disk import suffix_of
from mdpkit.model.pomdp import POMDP
from mdpkit.pomdp.solution import BeliefSolution
from mdpkit.pomdp.solving import QMDP
from mdpkit.views.text import counted, printable, table, upper_bound

SHORT_GRAPH = 20  # nodes shown without --all
FEW_VECTORS = 200  # with more, the graph is not worked out unless it is asked for
OWN_FORMS = (".alpha", ".dot")


def run(model: POMDP, args: argparse.Namespace) -> None:
    own_form = suffix_of(args.output or "") in OWN_FORMS and not (args.json or args.csv)
    if not own_form:
        chosen_form(args)
    for name, flag in {**FLAGS, "trace": "--trace"}.items():
        if getattr(args, name) is not None and (name != "trace" or args.trace):
            raise ModelError(f"{flag} belongs to the textbook methods for MDPs; leave it out")
    if args.method not in (None, "qmdp"):
        raise ModelError(f"there is no method {args.method!r} for a POMDP; give qmdp, or none")
    if model.discount is None and args.horizon is None:
        raise ModelError(f"{args.model} has no discount; give --discount (such as 0.95) or --horizon")
    try:
        solution = solved(model, args, mk.QMDP() if args.method else None)
    except Interrupted as stop:  # the solution so far is as sound as any
        _hand_over(stop.solution, args, own_form)
        raise
    _hand_over(solution, args, own_form)


def _hand_over(solution: BeliefSolution, args: argparse.Namespace, own_form: bool) -> None:
    draw(args, solution)
    if own_form:
        mk.save(solution, args.output)
        print(belief_solution_text(solution))
        print(f"wrote {args.output}", file=sys.stderr)
        return
    deliver(
        args,
        solution,
        text=lambda: belief_solution_text(solution, whole_graph=args.all),
        data=lambda: _data(solution),
        columns=lambda: _columns(solution),
    )


def solved(model: POMDP, args: argparse.Namespace, method: QMDP | None = None) -> BeliefSolution:
    with progress_line(args) as show:
        show("solving")
        return mk.solve(
            model,
            method,
            progress=None
            if method
            else lambda at: show(
                f"solving: gap {upper_bound(at.error_bound)}" if at.error_bound < float("inf") else "solving"
            ),
            **given_options(args, SOLVER_OPTIONS),
        )


def belief_solution_text(solution: BeliefSolution, whole_graph: bool = False) -> str:
    # Rounded outward, so that the bounds stay true.
    lower = Context(10, ROUND_FLOOR).create_decimal(solution.lower).normalize()
    upper = Context(10, ROUND_CEILING).create_decimal(solution.upper).normalize()
    gap = upper_bound(solution.error_bound) + ("" if solution.converged else " (not converged)")
    measure = "cost" if solution.model.minimize else "value"
    facts = {
        f"{measure} at the start": f"{float(lower):.10g} to {float(upper):.10g}",
        "gap": gap,
        "first action": printable(solution.action()),
        "policy": f"{counted(len(solution.vectors), 'alpha vector')} ({solution.method})",
    }
    text = table(["", ""], facts.items(), "<<")
    if whole_graph or len(solution.all_vectors) <= FEW_VECTORS:
        graph = solution.policy_graph()
        if whole_graph or len(graph) <= SHORT_GRAPH:
            rows = [
                [
                    node,
                    graph.action(node),
                    ", ".join(f"{o} -> {to}" for o, to in graph.successors(node).items()),
                ]
                for node in range(len(graph))
            ]
            text += "\n\n" + table(["node", "action", "next node, by observation"], rows, "><<")
    return text


def _data(solution: BeliefSolution) -> dict[str, Any]:
    fields = ("lower", "upper", "error_bound", "converged", "start_value", "horizon", "method", "iterations")
    return {name: getattr(solution, name) for name in fields} | {
        "action": solution.action(),
        "vectors": len(solution.vectors),
        "discount": solution.model.discount,
        "minimize": solution.model.minimize,
    }


def _columns(solution: BeliefSolution) -> dict[str, Any]:
    """A row for each alpha vector."""
    model = solution.model
    values = {
        f"value in {state}": column for state, column in zip(model.states, solution.vectors.T, strict=True)
    }
    return {"action": [model.actions[action] for action in solution.vector_actions.tolist()], **values}
