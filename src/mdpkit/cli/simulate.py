"""mdpkit simulate"""

import argparse
from typing import Any

import numpy as np

import mdpkit as mk
from mdpkit.cli.methods import policy_from_text
from mdpkit.cli.options import add_model_arguments, add_output_arguments, load_model, number, whole_number
from mdpkit.cli.output import add_plot_argument, chosen_form, deliver, draw
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError
from mdpkit.model.arrays import Coded
from mdpkit.model.mdp import MDP
from mdpkit.simulation.result import ENDINGS, Path, Simulation
from mdpkit.views.text import counted, numbers, printable, table

MAX_VISITED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument_group("episodes").add_argument
    add("--policy", default="optimal", help="optimal (the default), uniform, an action, or a file")
    add("--episodes", type=whole_number, default=1000, metavar="N", help="(default: 1,000)")
    add(
        "--max-steps",
        type=whole_number,
        metavar="N",
        help="cut episodes off after N steps (default: to suit the discount)",
    )
    add("--horizon", type=whole_number, metavar="N", help="follow the optimal plan for N steps")
    add("--until", action="extend", nargs="+", metavar="STATE", help="stop on reaching one of these")
    add("--seed", type=whole_number, metavar="N", help="(default: a new one, which is shown)")
    add("--paths", type=whole_number, default=0, metavar="N", help="show the first N episodes step by step")
    add = parser.add_argument_group("finding the optimal policy").add_argument
    add("--tol", type=number, help="the largest error to allow in its value")
    add("--time-limit", type=number, metavar="SECONDS", help="then use the best policy so far")
    add_output_arguments(parser)
    add_plot_argument(parser)


def run(args: argparse.Namespace) -> None:
    chosen_form(args)
    model = load_model(args)
    until = args.until and [model.states.from_text(state) for state in args.until]
    policy = _policy(model, args)
    with progress_line(args) as show:
        show("simulating")
        options = {name: getattr(args, name) for name in ("episodes", "max_steps", "seed")}
        result = mk.simulate(model, policy, until=until, **options)
    paths = [result.path(episode) for episode in range(min(args.paths, args.episodes))]
    deliver(
        args,
        result,
        text=lambda: "\n\n".join([*map(_path_text, range(len(paths)), paths), _text(result)]),
        data=lambda: _data(result, paths),
        columns=lambda: _columns(result),
    )
    draw(args, result)


def _policy(model: Any, args: argparse.Namespace) -> Any:
    if args.policy != "optimal":
        if args.horizon is not None:
            raise ModelError("--horizon makes its own policy; to limit the steps of yours, use --max-steps")
        if args.tol is not None or args.time_limit is not None:
            raise ModelError("--tol and --time-limit are for finding the optimal policy; leave them out")
        return policy_from_text(args.policy, model)
    if model.discount is None and args.horizon is None:
        raise ModelError(
            f"{args.model} has no discount; give --discount (such as 0.95), --horizon or --policy"
        )
    if not isinstance(model, MDP):
        from mdpkit.cli.solve_pomdp import solved

        return solved(model, args)
    with progress_line(args) as show:
        show("solving")
        return mk.solve(model, horizon=args.horizon, tol=args.tol, time_limit=args.time_limit)


def _text(result: Simulation) -> str:
    model, episodes = result.model, len(result.returns)
    word = "cost" if model.minimize else "return"
    rows = [(f"total {word}", [result.mean_return, *result.interval(discounted=False)])]
    if model.discount not in (None, 1):
        rows.insert(0, (f"discounted {word}", [result.mean_discounted_return, *result.interval()]))
    means = [[name, *numbers(figures, 5)] for name, figures in rows]
    how = ("terminated", "stopped by --until", f"truncated at {counted(result.max_steps, 'step')}")
    counts = np.bincount(result.endings, minlength=len(how)).tolist()
    endings = ", ".join(f"{count:,} {way}" for count, way in zip(counts, how, strict=True) if count)
    busiest = np.argsort(-result.visits, kind="stable")[: min(MAX_VISITED, np.count_nonzero(result.visits))]
    visits = zip(
        (model.states[at] for at in busiest), numbers(result.visits[busiest] / episodes, 4), strict=True
    )
    return "\n\n".join(
        [
            f"{counted(episodes, 'episode')} of {result.lengths.mean():,.1f} steps on average, "
            f"seed {result.seed}: {endings}.",
            table(["", "mean", "95% from", "to"], means, "<>>>"),
            table(["most visited", "visits an episode"], visits, "<>"),
        ]
    )


def _path_text(episode: int, path: Path) -> str:
    columns: dict[str, Any] = {"state": path.states, "action": path.actions, "paid": path.rewards}
    if observations := getattr(path, "observations", None):  # of a POMDP
        columns["observation"] = [*observations, ""]
    rows = zip(range(len(path.actions)), *columns.values(), strict=False)
    worth = f", worth {path.final_value:.7g}" if path.final_value else ""
    ending = f"{path.ending} in {printable(path.states[-1])}{worth}"
    return f"Episode {episode}\n{table(['step', *columns], rows, '><<><'[: len(columns) + 1])}\n{ending}"


def _data(result: Simulation, paths: list[Path]) -> dict[str, Any]:
    return {
        "episodes": len(result.returns),
        "seed": result.seed,
        "max_steps": result.max_steps,
        "discount": result.model.discount,
        "mean_return": result.mean_return,
        "return_interval": result.interval(discounted=False),
        "mean_discounted_return": result.mean_discounted_return,
        "discounted_return_interval": result.interval(),
        "mean_length": result.lengths.mean(),
        **dict(zip(ENDINGS, np.bincount(result.endings, minlength=len(ENDINGS)), strict=True)),
        "visits": dict(zip(map(str, result.model.states), result.visits.tolist(), strict=True)),
        **({"paths": [path._asdict() for path in paths]} if paths else {}),
    }


def _columns(result: Simulation) -> dict[str, Any]:
    return {
        "episode": np.arange(len(result.returns)),
        "return": result.returns,
        "discounted_return": result.discounted_returns,
        "length": result.lengths,
        "ending": Coded(list(ENDINGS), result.endings),
        "last_state": Coded(list(result.model.states), result.last_states.astype(np.int64)),
    }
