"""The textbook methods at the command line, and their options."""

import argparse
from dataclasses import fields
from typing import Any

import mdpkit as mk
from mdpkit.cli.options import given_options, number, whole_number
from mdpkit.errors import ModelError
from mdpkit.model.mdp import MDP
from mdpkit.planning.methods import Method
from mdpkit.registry import METHODS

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
