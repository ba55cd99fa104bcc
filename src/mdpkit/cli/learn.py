"""mdpkit learn"""

import argparse
import os
from itertools import product
from typing import Any

import mdpkit as mk
from mdpkit.cli.methods import policy_from_text
from mdpkit.cli.options import (
    add_model_arguments,
    add_output_arguments,
    is_gymnasium_id,
    load_model,
    number,
    whole_number,
)
from mdpkit.cli.output import add_plot_argument, chosen_form, deliver, draw, table_data, wants_animation
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError, NotConverged
from mdpkit.formats.gym_model import make_env, publisher
from mdpkit.learning.results import Run
from mdpkit.learning.scoring import Scores
from mdpkit.learning.settings import from_text
from mdpkit.model.mdp import MDP
from mdpkit.registry import RULES
from mdpkit.views.text_results import run_text

VARIED = ("rule", "explore", "epsilon", "alpha", "initial")


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument_group("learning (give several values to compare them)").add_argument
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    rules = ", ".join(RULES)
    add("--rule", **several, help=f"{rules}; settings go in brackets: 'sarsa-lambda(lam=0.9)'")
    add("--explore", **several, help="Curious (the default), 'Softmax(0.5)', 'UCB(2)', 'Optimistic(2, 5)'")
    add("--epsilon", **several, help="explore epsilon-greedily: a number, or like 'Decay(0.5)'")
    add("--alpha", **several, help="the step size: a number, 1/n, or like 'Decay(0.6)' for n^-0.6")
    add("--initial", **several, help="the first values: a number, or random (default: 0)")
    add = parser.add_argument_group("episodes").add_argument
    add("--policy", help="follow this policy: uniform, optimal, an action, or a file")
    add("--episodes", type=whole_number, metavar="N")
    add("--steps", type=whole_number, metavar="N", help="(default: to suit the model's size)")
    add("--max-steps", type=whole_number, metavar="N", help="cut episodes off after N steps")
    add("--random-starts", action="store_true", help="start each episode in any non-terminal state")
    add("--seed", type=whole_number, metavar="N", help="(default: a new one, which is shown; 0 with --seeds)")
    add("--seeds", type=whole_number, metavar="N", help="compare over N seeds, with confidence intervals")
    add("--time-limit", type=number, metavar="SECONDS")
    add("--resume", metavar="RUN", help="go on with a run saved by -o RUN.npz")
    add("--no-score", action="store_true", help="skip the comparison with the exact answer")
    add_output_arguments(parser)
    add_plot_argument(parser, "one run's progress")
    parser.add_argument("--all", action="store_true", help="list every state, even of a large model")


def run(args: argparse.Namespace) -> None:
    chosen_form(args)
    earlier = None if args.resume is None else mk.load(args.resume)
    if not isinstance(earlier, Run | None):
        raise ModelError(f"{args.resume} is not a learning run; save one with `mdpkit learn ... -o run.npz`")
    world = _world(args)
    if getattr(world, "discount", None) is None and args.discount is None and earlier is None:
        raise ModelError(f"{args.model} has no discount; give --discount (such as 0.99)")
    settings = _settings(args, world)
    shared = {name: getattr(args, name) for name in ("discount", "episodes", "steps", "max_steps")}
    shared |= {"start": "random" if args.random_starts else None, "policy": _policy(args.policy, world)}
    if len(settings) > 1 or args.seeds is not None:
        _compare(args, world, settings, shared)
        return
    with progress_line(args) as show:
        result = mk.learn(
            world,
            **next(iter(settings.values())),
            **shared,
            seed=args.seed,
            resume=earlier,
            time_limit=args.time_limit,
            progress=lambda done, total: show(f"learning: {done:,} of {total:,}"),
        )
        show("scoring")
        scores = None if args.no_score or result.model is None else _scores(result)
    deliver(
        args,
        result,
        text=lambda: run_text(result, scores, every_state=args.all or args.output is not None),
        data=lambda: _data(result, scores),
        columns=result.table,
    )
    draw(args, result)


def _compare(args: argparse.Namespace, world: Any, settings: dict[str, Any], shared: dict[str, Any]) -> None:
    if args.resume is not None or args.time_limit is not None or wants_animation(args):
        raise ModelError("--resume, --time-limit and a .gif are for one run, not for a comparison")
    first, count = args.seed or 0, 10 if args.seeds is None else args.seeds
    found = mk.compare(
        world,
        settings,
        seeds=range(first, first + count),
        score=not args.no_score,
        progress=False if args.quiet else None,
        **shared,
    )
    deliver(
        args,
        found,
        text=lambda: repr(found),
        data=lambda: {
            "summary": found.summary(),
            "curves": found.table(),
            "best": found.best,
            "explore": dict(zip(found.labels, found.explore, strict=True)),
            "notes": found.notes,
        },
        columns=found.table,
    )
    draw(args, found)


def _world(args: argparse.Namespace) -> Any:
    """A model if there is one to be had, since it is sampled far faster than an environment."""
    if is_gymnasium_id(args.model) and not os.path.isfile(args.model):
        env = make_env(args.model, dict(args.set or ()))
        try:
            publisher(env)
        except ModelError:  # no table describes it
            if args.start is not None:
                raise ModelError(f"{args.model} picks its own start; leave out --start") from None
            return env
        if args.max_steps is None:
            args.max_steps = env.spec.max_episode_steps
    model = load_model(args)
    if not isinstance(model, MDP):
        raise ModelError(f"{args.model} hides its state, and these rules need to see it; try `mdpkit solve`")
    return model


def _settings(args: argparse.Namespace, world: Any) -> dict[str, dict[str, Any]]:
    """Every combination of the options, labelled by those that vary."""
    if args.explore and args.epsilon:
        raise ModelError("give --explore or --epsilon, not both")
    options = {name: texts for name in VARIED if (texts := getattr(args, name))}
    settings = {}
    for texts in product(*options.values()):
        chosen = dict(zip(options, texts, strict=True))
        shown = (
            text if name in ("rule", "explore") else f"{name} {text}"
            for name, text in chosen.items()
            if len(options[name]) > 1
        )
        setting = {name: _value(name, text, world) for name, text in chosen.items()}
        if "epsilon" in setting:
            setting["explore"] = mk.EpsilonGreedy(setting.pop("epsilon"))
        settings[", ".join(shown) or chosen.get("rule", "QLearning")] = setting
    return settings


def _value(name: str, text: str, world: Any) -> Any:
    if name == "initial" and text == "random":
        return text
    if text.casefold() == "1/n":
        return mk.Decay()
    if text[:1].isalpha():
        return from_text(text, f"--{name}", world if isinstance(world, MDP) else None)
    try:
        return number(text)
    except argparse.ArgumentTypeError as error:
        raise ModelError(f"--{name}: {error}") from None


def _policy(text: str | None, world: Any) -> Any:
    if text in (None, "uniform"):
        return text
    if not isinstance(world, MDP):
        raise ModelError("without a model, the command can follow only --policy uniform")
    return mk.solve(world) if text == "optimal" else policy_from_text(str(text), world)


def _scores(result: Run) -> Scores | str:
    """The scores or, so that the run is not lost, why there are none."""
    try:
        return result.scores
    except (ModelError, NotConverged) as error:
        return str(error)


def _data(result: Run, scores: Scores | str | None) -> dict[str, Any]:
    data = table_data(result, with_q=True)
    facts = ("rule", "explore", "alpha", "discount", "seed", "episodes", "steps", "max_steps", "notes")
    data |= {name: getattr(result, name) for name in (*facts, "returns", "lengths")}
    if isinstance(scores, Scores):
        data["scores"] = {
            name: value for name, value in scores._asdict().items() if name not in ("exact", "counted")
        }
    return data
