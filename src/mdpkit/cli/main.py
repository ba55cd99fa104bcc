"""Choose the subcommand, run it, and turn whatever stops it into a message and an exit status."""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from mdpkit.errors import Interrupted, ModelError, ModelWarning, NotConverged
from mdpkit.views.text import printable, upper_bound

# Each is a module of this package with `configure(parser)` and `run(args)`, imported only if chosen.
COMMANDS = {
    "solve": "find optimal values and a policy, with a proven error bound",
    "check": "validate a model and describe it",
    "simulate": "sample episodes of a policy",
    "learn": "learn from samples, or compare ways of learning",
    "play": "watch and steer the algorithms in a browser",
    "study": "run a classic experiment, and write its report",
}
BAD_INPUT, NOT_CONVERGED, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ModelWarning)
            warnings.showwarning = _show_warning
            arguments = list(sys.argv[1:] if argv is None else argv)
            with import_module("mdpkit.cli.mpi").on_all_ranks() if "--mpi" in arguments else nullcontext():
                status = _run(arguments)
            sys.stdout.flush()
            return status
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ModelError, OSError) as error:
        return _stop(f"error: {_with_flags(str(error))}", BAD_INPUT)
    except MemoryError:
        return _stop("error: there is not enough memory for this", BAD_INPUT)
    except NotConverged as error:
        return _stop(f"error: {error}", NOT_CONVERGED)
    except Interrupted as stop:
        bound = getattr(stop.solution, "error_bound", None)
        reached = "" if bound is None else f"; the error bound had reached {upper_bound(bound)}"
        return _stop(f"interrupted{reached}", INTERRUPTED)
    except KeyboardInterrupt:
        return _stop("interrupted", INTERRUPTED)


def _run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mdpkit",
        description="Solve, simulate and learn finite Markov decision processes.",
        epilog="Try `mdpkit solve hazard`, or `mdpkit COMMAND --help`.",
    )
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(
            name, help=summary, description=summary[0].upper() + summary[1:] + "."
        )
        if argv[:1] == [name]:
            import_module(f"mdpkit.cli.{name}").configure(subparser)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"mdpkit {version('mdpkit')}")
    elif args.command is None:
        parser.print_help()
    else:
        return import_module(f"mdpkit.cli.{args.command}").run(args) or 0
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _stop(f"warning: {_with_flags(str(message))}", 0)


def _with_flags(message: str) -> str:
    """A message's `some_option` as --some-option."""
    return re.sub(r"(?<=\s)`([a-z_]+)`", lambda option: "--" + option[1].replace("_", "-"), message)


def _stop(message: str, status: int) -> int:
    print("mdpkit:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status
