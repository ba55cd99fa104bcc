"""mdpkit check"""

import argparse

from mdpkit.cli.options import add_model_arguments, load_model, output_path
from mdpkit.formats.files import save
from mdpkit.views.text import printable
from mdpkit.views.text_model import model_text


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=output_path,
        metavar="FILE",
        help="also save it as .npz, .csv, .tsv, .toml or .pomdp",
    )


def run(args: argparse.Namespace) -> None:
    model = load_model(args)
    if args.output:
        save(model, args.output)
    print(f"{printable(args.model)} is a valid model.\n")
    print(model_text(model))
