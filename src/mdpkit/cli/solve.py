"""mdpkit solve"""

import argparse
from typing import Any

import mdpkit as mk
from mdpkit.cli import scale
from mdpkit.cli.methods import add_method_arguments, method_of, solve_traced
from mdpkit.cli.options import (
    SOLVER_OPTIONS,
    add_model_arguments,
    add_output_arguments,
    given_options,
    load_model,
    number,
    whole_number,
)
from mdpkit.cli.output import add_plot_argument, chosen_form, deliver, draw, table_data, wants_animation
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.results import Solution
from mdpkit.views.text import upper_bound
from mdpkit.views.text_results import solution_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument_group("solving").add_argument
    add(
        "--tol",
        type=number,
        help="the largest error to allow in any value (default: 1e-6, less if all are small)",
    )
    add("--horizon", type=whole_number, metavar="N", help="plan for N steps")
    add("--criterion", choices=("average",), help="optimise the long-run average a step")
    add("--time-limit", type=number, metavar="SECONDS", help="then stop, and give the bound reached")
    add_method_arguments(parser)
    scale.add_arguments(parser)
    add_output_arguments(parser)
    add_plot_argument(parser, "the steps of --method (by default value iteration)")
    parser.add_argument("--all", action="store_true", help="list every state, even of a large model")


def run(args: argparse.Namespace) -> None:
    model = load_model(args)
    if wants_animation(args) and (not isinstance(model, MDP) or args.horizon is not None or args.criterion):
        raise ModelError("a .gif shows a textbook method on an MDP, with no horizon or criterion; try .png")
    if isinstance(model, mk.POMDP):
        from mdpkit.cli import solve_pomdp

        scale.refuse_options(args, "a POMDP")
        solve_pomdp.run(model, args)
        return
    chosen_form(args)
    if model.discount is None and args.horizon is None and args.criterion is None:
        raise ModelError(
            f"{args.model} has no discount; give --discount (such as 0.95), --horizon or --criterion average"
        )
    if args.trace:
        scale.refuse_options(args, "a trace")
    solution, trace = solve_traced(model, args) if args.trace else (_solve(model, args), {})
    if not scale.reports(args):
        return
    deliver(
        args,
        solution,
        text=lambda: solution_text(solution, every_state=args.all or args.output is not None),
        data=lambda: solution_data(solution) | trace,
        columns=solution.table,
    )
    if wants_animation(args):
        method = method_of(args, model) or mk.ValueIteration()
        draw(args, mk.iterate(model, method, tol=args.tol, start=True))
    else:
        draw(args, solution)


def _solve(model: MDP, args: argparse.Namespace) -> Solution:
    with progress_line(args) as show:
        show("solving")
        return mk.solve(
            model,
            method_of(args, model),
            progress=lambda at: show(
                f"solving: step {at.iterations:,}, error bound {upper_bound(at.error_bound)}"
            ),
            **given_options(args, SOLVER_OPTIONS),
            **scale.options(args),
        )


def solution_data(solution: Solution) -> dict[str, Any]:
    model, facts = (
        solution.model,
        ("error_bound", "converged", "start_value", "method", "iterations", "stats"),
    )
    settings = {"discount": model.discount, "minimize": model.minimize, "notes": getattr(model, "notes", ())}
    return table_data(solution) | {name: getattr(solution, name) for name in facts} | settings
