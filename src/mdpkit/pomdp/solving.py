"""Choose a POMDP solver, and run it within a time limit."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.checks import check_positive
from mdpkit.model.pomdp import POMDP
from mdpkit.planning.driver import Progress, drive
from mdpkit.pomdp.solution import BeliefSolution, default_tol, rounding_of_a_backup, solution_from

DEFAULT_TIME_LIMIT = 30.0  # seconds


@dataclass(frozen=True)
class QMDP:
    """Act as if the state will be visible after this step: a fast baseline that never pays to look.

    Its vectors overestimate. The bounds still hold for V*, but the policy may earn less than both.
    See Littman, Cassandra and Kaelbling, 1995.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.tiger(), mk.QMDP()).action()
    'listen'
    """


def solve(
    model: POMDP,
    method: object,
    tol: float | None,
    horizon: int | None,
    time_limit: float | None,
    progress: Callable[[Progress], object] | None,
) -> BeliefSolution:
    from mdpkit.pomdp import hsvi, incremental_pruning

    check_positive(tol, "tol")
    if method is not None:
        if not isinstance(method, QMDP):
            raise ModelError(
                f"{method!r} is not a method for POMDPs; give QMDP(), or none, or solve model.mdp"
            )
        if horizon is not None:
            raise ModelError("QMDP takes no horizon; leave out one of the two")
        if time_limit is not None or progress is not None:
            raise ModelError("QMDP is one step, with no `time_limit` or progress; leave them out")
        return _qmdp(model, tol)
    iterates = (
        hsvi.iterates(model, tol) if horizon is None else incremental_pruning.iterates(model, horizon, tol)
    )
    solution = drive(iterates, DEFAULT_TIME_LIMIT if time_limit is None else time_limit, progress)
    if time_limit is None and not solution.converged:
        logging.getLogger("mdpkit").warning(
            "mdpkit: stopped with a gap of %.3g left: the value is from %.8g to %.8g. "
            "Unless you give a time limit, solving stops after %g s, or when memory or precision runs out.",
            *(solution.error_bound, solution.lower, solution.upper, DEFAULT_TIME_LIMIT),
        )
    return solution


def _qmdp(model: POMDP, tol: float | None) -> BeliefSolution:
    from mdpkit.pomdp import baselines

    vectors = baselines.qmdp_vectors(model, tol)
    blind, _ = baselines.blind_vectors(model.dynamics, tol)
    rounding = rounding_of_a_backup(model, max(np.abs(vectors).max(), np.abs(blind).max()))
    low, high = (blind @ model.start).max() - rounding, (vectors @ model.start).max() + rounding
    return solution_from(
        model,
        [(vectors, np.arange(len(vectors)))],
        (low, high),
        converged=bool(high - low <= (tol or default_tol(low, high, rounding))),
        iterations=1,
        method="QMDP",
    )
