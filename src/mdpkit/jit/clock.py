"""A clock that stands still during compilation, so that a first run gets its whole time limit."""

from time import perf_counter

seconds_compiling = 0.0


def working_time() -> float:
    return perf_counter() - seconds_compiling
