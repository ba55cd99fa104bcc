"""The options that several subcommands share, and the model that they describe."""

import argparse
import inspect
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import mdpkit as mk
from mdpkit.api import load_share
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError
from mdpkit.formats.files import adjusted, load
from mdpkit.formats.tables.transitions import from_table
from mdpkit.model.numerals import parse_number
from mdpkit.model.spaces import suggestion
from mdpkit.registry import WORLDS

LOG_OPTIONS = ("min_count", "drop_unexplored", "end_unexplored")
TABLE_OPTIONS = ("terminal", "columns", "ignore", "sheet", "decimal", "similar_names", *LOG_OPTIONS)
WORDS = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
    "none": None,
    "null": None,
}
SOLVER_OPTIONS = ("tol", "horizon", "criterion", "time_limit")


def number(text: str) -> float:
    """An argparse type that also takes 1/4, 95% and 0,95."""
    try:
        return parse_number(text, "." if "." in text else None)
    except ModelError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def whole_number(text: str) -> int:
    """An argparse type for 0, 1, 2, ... that also takes 1e6 and 10,000."""
    if text.isdecimal():
        return int(text)
    value = number(text.replace(",", "_"))
    if value < 0 or not value.is_integer():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(value)


def add_model_arguments(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "model",
        nargs=default and "?",
        default=default,
        metavar="FILE",
        help=f"a .csv, .tsv, .xlsx, .toml, .npz, .pomdp or .mdp file, a world ({', '.join(_world_names())}) "
        "or a Gymnasium id",
    )
    add = parser.add_argument_group("the model").add_argument
    add("--discount", "--gamma", type=number, metavar="G", help="from 0 to 1; replaces the file's")
    add("--start", metavar="STATE", help="the state in which episodes begin")
    add("--set", action="append", type=_setting, metavar="KEY=VALUE", help="change a grid or world: slip=0.2")
    add("--terminal", action="extend", nargs="+", metavar="STATE", help="a table's terminal states")
    add(
        "--columns",
        action="extend",
        nargs="+",
        type=_assignment,
        metavar="ROLE=HEADING",
        help="a table's own headings: reward=qaly",
    )
    add("--ignore", action="extend", nargs="+", metavar="HEADING", help="columns of a table to leave out")
    add("--sheet", metavar="NAME", help="the sheet of a spreadsheet")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a table's decimal mark: . or ,")
    add(
        "--similar-names",
        choices=("merge", "keep"),
        help="for names that differ in case or spacing, or by a typo",
    )
    add("--log", action="store_true", help="FILE is a log of steps: estimate the model from it")
    add("--min-count", type=whole_number, metavar="N", help="with --log: leave out pairs seen less often")
    add(
        "--drop-unexplored",
        action="store_const",
        const=True,
        help="with --log: drop steps into unknown states",
    )
    add(
        "--end-unexplored",
        action="store_const",
        const=True,
        help="with --log: end episodes at states that are never left",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    forms = group.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    forms.add_argument("--csv", action="store_true", help="print CSV")
    group.add_argument(
        "-o",
        "--output",
        type=output_path,
        metavar="FILE",
        help="write a .csv, .tsv, .json, .npz or .txt file",
    )


def output_path(text: str) -> str:
    """An argparse type that refuses, before any work is done, a file that could not be written."""
    if os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"{text} is a folder; give a file's name")
    if not os.path.isdir(folder := os.path.dirname(text) or "."):
        raise argparse.ArgumentTypeError(f"there is no folder {folder}")
    return text


def given_options(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of these options that the command has, and that were given."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def is_gymnasium_id(name: str) -> bool:
    return re.search(r"-v\d+$", name) is not None


def load_model(args: argparse.Namespace) -> Any:
    """The MDP or POMDP that the arguments of `add_model_arguments` describe."""
    options = dict(args.set or ())
    options |= given_options(args, TABLE_OPTIONS)
    if args.columns:
        options["columns"] = dict(args.columns)
        if len(options["columns"]) < len(set(args.columns)):
            raise ModelError("--columns gives one role two headings; keep one")
    with progress_line(args) as show:
        show(f"reading {args.model}")
        model = _source(args, options)
    model = getattr(model, "model", model)  # a saved result brings its model
    if not hasattr(model, "states"):
        raise ModelError(f"{args.model} holds a {type(model).__name__}, not a model")
    return adjusted(model, args.discount, None if args.start is None else model.states.from_text(args.start))


def _source(args: argparse.Namespace, options: dict[str, Any]) -> Any:
    name = args.model
    if os.path.isfile(name) or os.path.splitext(name)[1]:
        output = getattr(args, "output", None)
        if output and os.path.exists(output) and os.path.exists(name) and os.path.samefile(name, output):
            raise ModelError(f"{output} is the model itself; write to another file")
        if getattr(args, "mpi", False) and name.lower().endswith(".npz") and not (options or args.log):
            from mdpkit.cli.mpi import world

            return load_share(name, world())
        if args.log and args.set:
            raise ModelError("--set does not apply to a log")
        if not args.log:
            _check_switches(from_table, options)
        return mk.estimate(name, **options) if args.log else load(name, **options)
    for option in ("log", *TABLE_OPTIONS):
        if getattr(args, option):
            raise ModelError(f"the option `{option}` applies only to a table")
    if name in WORLDS:
        _check_switches(WORLDS[name].load(), options)
        try:
            return WORLDS[name].load()(**options)
        except TypeError as error:
            raise ModelError(f"the world {name} cannot take these settings: {error}") from None
    if is_gymnasium_id(name):
        model = mk.from_gymnasium(name, **options)  # which explains a missing package or an unknown id
        if options:
            import gymnasium

            _check_switches(type(gymnasium.make(name, **options).unwrapped), options)
        return model
    hint = suggestion(name, _world_names()) or (
        f"; the worlds are {', '.join(_world_names())}. A Gymnasium id ends in its version: FrozenLake-v1"
    )
    raise ModelError(f"there is no file or world called {name!r}{hint}")


def _world_names() -> list[str]:
    return sorted(WORLDS)


def _check_switches(function: Callable[..., Any], settings: dict[str, Any]) -> None:
    """Any text counts as true in Python, so a setting that is true or false must not be given text."""
    for key, parameter in inspect.signature(function).parameters.items():
        is_switch = isinstance(parameter.default, bool) or parameter.annotation == bool | None
        if is_switch and settings.get(key) not in (True, False, None):
            raise ModelError(f"{key} is {settings[key]!r}; write --set {key}=true or --set {key}=false")


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} must be KEY=VALUE, such as slip=0.2 or reward=qaly")
    return key, value


def _setting(text: str) -> tuple[str, Any]:
    import tomllib

    key, value = _assignment(text)
    if value.lower() in WORDS:
        return key, WORDS[value.lower()]
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    try:
        return key, value if key == "start" else number(value)  # a start such as 1,2 is a cell
    except argparse.ArgumentTypeError:
        return key, value
