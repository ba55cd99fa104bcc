"""The options of `mdpkit solve` for long solves, on one process or several."""

import argparse
from typing import Any

from mdpkit.cli.mpi import world
from mdpkit.cli.options import number
from mdpkit.errors import ModelError
from mdpkit.formats.files import load
from mdpkit.planning.results import ValueFunction

OPTIONS = ("mpi", "checkpoint", "checkpoint_every", "initial_values")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("large models").add_argument
    add("--mpi", action="store_const", const=True, help="share the work among the ranks that mpiexec starts")
    add("--checkpoint", metavar="FILE", help="save progress there, and resume from it if it exists")
    add("--checkpoint-every", type=number, metavar="SECONDS", help="default: 5, or more if saving is slow")
    add("--initial-values", metavar="FILE", help="begin from the values of a solution saved as .npz")


def options(args: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `solve`."""
    earlier = None if args.initial_values is None else load(args.initial_values)
    if not isinstance(earlier, ValueFunction | None):
        raise ModelError(
            f"{args.initial_values} holds no solution with this model's states; save one with -o"
        )
    return {
        "comm": world() if args.mpi else None,
        "checkpoint": args.checkpoint,
        "checkpoint_every": args.checkpoint_every,
        "initial_values": earlier,
    }


def refuse_options(args: argparse.Namespace, what: str) -> None:
    for name in OPTIONS:
        if getattr(args, name) is not None:
            raise ModelError(f"the option `{name}` does not apply to {what}")


def reports(args: argparse.Namespace) -> bool:
    """Whether this process is the one that prints and writes."""
    return not args.mpi or world().Get_rank() == 0
