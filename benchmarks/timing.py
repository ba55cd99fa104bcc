"""The stopwatch that the benchmarks share."""

import math
from time import perf_counter


def timed(function, *args, repeats=1, budget=math.inf, **options):
    """The least time of some calls, and the last answer. They stop early after `budget` seconds in all."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        answer = None  # free it, so that a repeat can reuse its memory
        began = perf_counter()
        answer = function(*args, **options)
        seconds.append(perf_counter() - began)
    return min(seconds), answer
