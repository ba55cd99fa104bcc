"""A line on standard error that shows long work is going on. Quick work shows nothing."""

import argparse
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from mdpkit.views.text import printable

DELAY = 1.0  # seconds before anything is shown
TERMINAL_PAUSE, LOG_PAUSE = 0.2, 5.0
ERASE = "\r\x1b[K"


@contextmanager
def progress_line(args: argparse.Namespace) -> Iterator[Callable[[str], None]]:
    """A function that sets the line's text, cheap enough to call at every step."""
    text, began, done = "", perf_counter(), threading.Event()

    def show(latest: str) -> None:
        nonlocal text
        text = latest

    def draw() -> None:  # in a thread, so that the clock runs during one long step
        live, pause = sys.stderr.isatty(), DELAY
        while not done.wait(pause):
            line = f"{printable(text)} ({perf_counter() - began:.0f} s)"
            print(f"{ERASE}{line}\r" if live else f"{line}\n", end="", file=sys.stderr, flush=True)
            pause = TERMINAL_PAUSE if live else LOG_PAUSE
        if pause == TERMINAL_PAUSE:
            print(ERASE, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=draw, daemon=True)
    if not getattr(args, "quiet", False):
        thread.start()
    try:
        yield show
    finally:
        done.set()
        if thread.is_alive():
            thread.join()
