"""The --plot option of solve, simulate and learn. Matplotlib is imported only if it is used."""

import argparse
import sys
from typing import Any

import mdpkit as mk
from mdpkit.cli.options import output_path
from mdpkit.cli.progress import progress_line
from mdpkit.formats.disk import suffix_of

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
