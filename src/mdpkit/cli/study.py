"""mdpkit study"""

import argparse
import inspect
import os
from dataclasses import fields
from importlib import import_module
from typing import Any, get_args, get_origin

from mdpkit.cli.options import number, whole_number
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError
from mdpkit.formats.files import load
from mdpkit.studies import NAMES

PARSERS = {int: whole_number, float: number, str: str}
FOR_ALL = {"seed": "the first seed", "seeds": "how many learning runs to make of each kind"}


def configure(parser: argparse.ArgumentParser) -> None:
    choices = parser.add_subparsers(dest="study", metavar="NAME", required=True)
    for name in (*NAMES, "all"):
        summary = "Run every study." if name == "all" else inspect.getdoc(_module(name))
        study = choices.add_parser(name, help=summary, description=summary)
        study.add_argument(
            "-o",
            "--out",
            "--output",
            default="reports",
            metavar="DIR",
            help="writes DIR/NAME/report.html (default: reports)",
        )
        study.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        if name == "all":
            for option, meaning in FOR_ALL.items():
                study.add_argument(f"--{option}", type=whole_number, metavar="N", help=meaning)
        else:
            for setting in fields(_module(name).Settings):
                study.add_argument(f"--{setting.name.replace('_', '-')}", **_option(setting))


def run(args: argparse.Namespace) -> None:
    names = NAMES if args.study == "all" else (args.study,)
    try:
        os.makedirs(args.out, exist_ok=True)
    except OSError as error:
        raise ModelError(f"cannot make the folder {args.out}: {error.strerror}") from None
    for count, name in enumerate(names, 1):
        place = f"{name} ({count} of {len(names)})" if len(names) > 1 else name
        print(_write(name, place, args), flush=True)


def _write(name: str, place: str, args: argparse.Namespace) -> Any:
    module = _module(name)
    given = {setting.name: getattr(args, setting.name, None) for setting in fields(module.Settings)}
    settings = module.Settings(
        **{k: tuple(v) if isinstance(v, list) else v for k, v in given.items() if v is not None}
    )
    with progress_line(args) as show:
        show(place)
        _check_discount(settings)
        report = module.study(settings, lambda heading: show(f"{place}: {heading}"))
        return report.save(os.path.join(args.out, name))


def _check_discount(settings: Any) -> None:
    path = getattr(settings, "world", None)
    if path and settings.discount is None and getattr(load(path), "discount", 1) is None:
        raise ModelError(f"{path} has no discount; give --discount (such as 0.95)")


def _module(name: str) -> Any:
    return import_module(f"mdpkit.studies.{name}")


def _option(setting: Any) -> dict[str, Any]:
    """The keywords of `add_argument` for a field that is `Annotated[its type, "its meaning"]`."""
    kind, meaning = get_args(setting.type)
    if kind is bool:
        return {"action": "store_true", "help": meaning}
    several, item = get_origin(kind) is tuple, (*get_args(kind), kind)[0]
    default = " ".join(map(str, setting.default)) if several else setting.default
    return {
        "type": PARSERS[item],
        "nargs": "+" if several else None,
        "metavar": "FILE" if setting.name == "world" else {int: "N", float: "X", str: "NAME"}[item],
        "help": meaning if default is None else f"{meaning} (default: {default})",
    }
