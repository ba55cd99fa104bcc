"""mdpkit play"""

import argparse
import os
import signal
import webbrowser
from threading import Thread

from mdpkit.cli.options import add_model_arguments, load_model, whole_number
from mdpkit.playground.catalogue import Catalogue, is_built_in
from mdpkit.playground.server import USUAL_PORT, serve


def configure(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, default="walker")
    parser.add_argument(
        "--port",
        type=whole_number,
        metavar="N",
        help=f"by default {USUAL_PORT}, or a free one if that is taken; 0 for any",
    )
    parser.add_argument("--no-browser", action="store_true", help="print the address, but do not open it")


def run(args: argparse.Namespace) -> None:
    def announce(address: str) -> None:
        print(f"The playground is at {address}\nPress Ctrl-C to stop it.", flush=True)
        if not args.no_browser:  # some browsers do not return until they are closed
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    adjusted = args.set or args.start is not None or args.discount is not None
    if is_built_in(args.model) and not adjusted and not os.path.isfile(args.model):
        catalogue = Catalogue(args.model)
    else:
        catalogue = Catalogue(os.path.basename(args.model), load_model(args))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up, as after Ctrl-C
    serve(catalogue, args.port, announce)
