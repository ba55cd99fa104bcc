"""Print a subcommand's result, write it to a file or draw it, in the form that the options ask for."""

import argparse
import io
import math
import sys
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

import mdpkit as mk
from mdpkit.cli.options import output_path
from mdpkit.cli.progress import progress_line
from mdpkit.errors import ModelError
from mdpkit.formats.disk import suffix_of, text_file
from mdpkit.formats.files import save
from mdpkit.model.arrays import Coded
from mdpkit.planning.results import ValueFunction
from mdpkit.views.text import printable, upper_bound

FORMS = (".csv", ".tsv", ".json", ".npz", ".txt")
PLAIN_ARROWS = str.maketrans("↑↓→←", "^v><")


def chosen_form(args: argparse.Namespace) -> str:
    """One of `FORMS`. Call it before long work, to refuse a wrong name early."""
    asked = ".json" if args.json else ".csv" if args.csv else None
    suffix = suffix_of(args.output or "")
    if suffix in FORMS and asked not in (None, suffix) and suffix != ".txt":
        raise ModelError(f"--{asked[1:]} does not fit the name {args.output}; leave it out")
    if args.output and not asked and suffix not in FORMS:
        raise ModelError(f"cannot tell what to write to {args.output}; end its name in {', '.join(FORMS)}")
    return asked or suffix or ".txt"


def deliver(
    args: argparse.Namespace,
    result: Any,
    *,
    text: Callable[[], str],
    data: Callable[[], Mapping[str, Any]],
    columns: Callable[[], Mapping[str, Any]],
) -> None:
    """Only the form that is asked for gets made: `text` to read, `data` for JSON, `columns` for CSV."""
    form = chosen_form(args)
    shown = text() if form == ".txt" else ""

    def write(file: IO[str]) -> None:
        if form == ".json":
            import json

            print(json.dumps(_plain(data())), file=file)
        elif form == ".txt":
            can_draw = (getattr(file, "encoding", None) or "utf").lower().startswith("utf")
            print(shown if can_draw else shown.translate(PLAIN_ARROWS), file=file)
        else:
            from mdpkit.formats.tables.writing import write_csv

            write_csv(columns(), file, "\t" if form == ".tsv" else ",")

    if form == ".npz":
        save(result, args.output)
    elif args.output:
        with text_file(args.output) as file:
            write(file)
    else:
        if form == ".csv" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write(sys.stdout)
    if not getattr(result, "converged", True) and (args.output or form != ".txt"):
        print(f"mdpkit: not converged; the error bound is {upper_bound(result.error_bound)}", file=sys.stderr)
    for note in map(printable, getattr(getattr(result, "model", None), "notes", ())):
        if args.output or note not in shown:
            print(f"mdpkit: note: {note}", file=sys.stderr)
    if args.output:
        print(f"wrote {args.output}", file=sys.stderr)


def _plain(value: Any) -> Any:
    """Without NumPy's types, and with null for numbers that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        if set(map(type, value)) == {str} and _is_plain(list(value.values())):
            return value
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return value if _is_plain(value) else list(map(_plain, value))
    return value if value is None or isinstance(value, int | str) else str(value)


def _is_plain(items: Any) -> bool:
    kinds = set(map(type, items))
    return kinds <= {str, int, bool, type(None)} or (kinds == {float} and math.isfinite(sum(items)))


def table_data(result: ValueFunction, *, with_q: bool = False) -> dict[str, Any]:
    """A result's table for JSON: a mapping from states for each column."""
    table, states = result.table(), list(map(str, result.states))
    data: dict[str, Any] = {}
    for heading, column in table.items():
        if isinstance(column, Coded):
            names = [name if name is None or type(name) is int else str(name) for name in column.cells]
            data["policy"] = dict(zip(states, map(names.__getitem__, column.codes.tolist()), strict=True))
        elif heading == "horizon":
            data[heading] = column[0]
        elif isinstance(column, np.ndarray):
            data["values" if heading == "value" else heading] = dict(
                zip(states, column.tolist(), strict=True)
            )
    if with_q and "policy" in data:
        data["q"] = dict(zip(states, map(result.q_values, result.states), strict=True))
    return data


PICTURES = (".png", ".svg", ".pdf", ".jpg")


def add_plot_argument(parser: argparse.ArgumentParser, animation: str = "") -> None:
    """`animation` says what a .gif shows, if the command can make one."""
    suffixes = (*PICTURES, ".gif") if animation else PICTURES

    def picture(text: str) -> str:
        if suffix_of(text) not in suffixes:
            raise argparse.ArgumentTypeError(f"the name {text} must end in {', '.join(suffixes)}")
        return output_path(text)

    meaning = f"draw the result as {', '.join(PICTURES)}" + f", or {animation} as .gif" * bool(animation)
    parser.add_argument("--plot", type=picture, metavar="FILE", help=meaning)


def wants_animation(args: argparse.Namespace) -> bool:
    return suffix_of(args.plot or "") == ".gif"


def draw(args: argparse.Namespace, subject: Any) -> None:
    if args.plot:
        with progress_line(args) as show:
            show(f"drawing {args.plot}")
            mk.plot.save(subject, args.plot)
        print(f"wrote {args.plot}", file=sys.stderr)
