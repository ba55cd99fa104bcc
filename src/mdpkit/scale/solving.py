"""`solve` for a model given by functions, on several ranks, or with a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import numpy as np

from mdpkit.errors import Interrupted, ModelError, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.types import MAX_TRANSITIONS
from mdpkit.planning import discounted, horizon
from mdpkit.planning.driver import Stage, check_positive, drive
from mdpkit.planning.request import Request
from mdpkit.planning.solution import Solution
from mdpkit.scale import building
from mdpkit.scale.blocks import Block, checksum
from mdpkit.scale.checkpoint import Checkpoint
from mdpkit.scale.dynamics import Dynamics
from mdpkit.scale.memory import available_memory
from mdpkit.scale.operators import Operator, Spread, Unstored, Whole, even_bounds
from mdpkit.scale.outline import Outline
from mdpkit.scale.results import for_model
from mdpkit.scale.shares import ARRAYS, Share, cut, share_of
from mdpkit.scale.sweeps import SweepingImprover
from mdpkit.scale.team import Ranks, Team, team_of

USABLE_MEMORY = 0.75  # of what is free


def solve(model: MDP | Outline, request: Request, *checks: Callable[[object, Request], None]) -> Solution:
    """The caller's `checks` run here, so that a rank that fails them leaves no other waiting."""
    team = team_of(model.comm if request.comm is None and isinstance(model, Share) else request.comm)
    with team.together():
        for check in checks:
            check(model, request)
        _check(model, request, team)
        if request.method is not None:
            whole = model if isinstance(model, MDP) else model.stored()
            return drive(request.stages(whole), request.time_limit, request.progress)
        try:
            return for_model(drive(_stages(model, request, team), None, request.progress), model)
        except (NotConverged, Interrupted) as stop:
            stop.solution = stop.solution and for_model(stop.solution, model)
            raise


def _stages(model: MDP | Outline, request: Request, team: Team) -> Iterator[Stage[Solution]]:
    began, path = perf_counter(), request.checkpoint
    checkpoint = None if path is None else Checkpoint(path, request.checkpoint_every, team)
    form = _form(model, request, team)
    if checkpoint is not None:
        digest = checksum(Block.of(form), 0, len(form.states)) if isinstance(form, MDP) else form.checksum()
        if (saved := checkpoint.resumed(model, digest)) is not None:
            request = request._replace(initial_values=saved)
    stages = request.stages(form) if isinstance(form, MDP) else _operator_stages(form, request)
    if request.time_limit is not None:
        stages = _until(stages, began + request.time_limit, team)
    return stages if checkpoint is None else checkpoint.kept(stages)


def _form(model: MDP | Outline, request: Request, team: Team) -> MDP | Operator:
    """The model as this rank will hold it."""
    if isinstance(model, MDP):
        if not isinstance(team, Ranks):
            return model
        return Spread(cut(model, {name: getattr(model, name) for name in ARRAYS}, team), team)
    if isinstance(model, Share):
        return Spread(model, team)
    if not isinstance(model, Dynamics):
        return model.stored()
    bounds = even_bounds(len(model.states), team)
    owned = range(*bounds[team.rank :][:2])
    fits = _fits(model, owned, team)  # which also checks a sample of the states
    if not (fits if request.store is None else request.store):
        _check_can_sweep(model, request, "a model that is not stored")
        return Unstored(model, team)
    if not isinstance(team, Ranks):
        return model.in_memory(exact=False)
    part = building.build(model.rules, owned)._asdict()
    del part["transition_rewards"]
    return Spread(share_of(model, part, bounds, team), team)


def _fits(model: Dynamics, owned: range, team: Team) -> bool:
    size = building.estimate(model.rules, owned)
    room = USABLE_MEMORY * available_memory() / team.on_this_machine
    return bool(team.numbers(size.bytes_to_solve <= room and size.transitions < 0.9 * MAX_TRANSITIONS).all())


def _operator_stages(operator: Operator, request: Request) -> Iterator[Stage[Solution]]:
    model: Any = operator
    if request.horizon is not None:
        settings = request.horizon, request.terminal_values, request.tol, request.all_steps
        return horizon.stages(model, *settings, bellman=Whole(operator))
    first = request.first_values(model)
    values = np.zeros(len(operator.owned)) if first is None else operator.sign * operator.own(first)
    return discounted.rounds(operator, SweepingImprover(operator), request.tol, values)


def _until(stages: Iterator[Stage[Solution]], deadline: float, team: Team) -> Iterator[Stage[Solution]]:
    """The ranks' clocks differ, so they vote on when to stop."""
    for stage in stages:
        yield stage
        if team.numbers(perf_counter() >= deadline).any():
            return


def _check(model: MDP | Outline, request: Request, team: Team) -> None:
    check_positive(request.tol, "tol")
    check_positive(request.time_limit, "time_limit", zero=True)
    if request.store not in (None, True, False):
        raise ModelError(f"store is {request.store!r}; it must be True, False, or None to choose by size")
    if request.store is False and not isinstance(model, Dynamics):
        raise ModelError("this model is stored already; store=False is for one made by mk.from_dynamics")
    if request.checkpoint is None and request.checkpoint_every is not None:
        raise ModelError("`checkpoint_every` needs `checkpoint` with the name of a file")
    if request.store is False:
        _check_can_sweep(model, request, "a model that is not stored")
    if isinstance(team, Ranks):
        _check_can_sweep(model, request, "a solve on MPI")
        if isinstance(model, Share) and model.comm != team.comm:
            raise ModelError("the share was loaded for another communicator; leave out comm")
        settings = len(model.states), model.discount, model.minimize, request.tol, request.horizon
        if len(set(map(repr, team.objects(settings)))) > 1:
            raise ModelError("the ranks were given different models or settings; all must make the same call")


def _check_can_sweep(model: MDP | Outline, request: Request, what: str) -> None:
    """The other solvers analyse the whole graph of transitions."""
    if request.method is not None:
        lacking = "a textbook method"
    elif request.criterion == "average":
        lacking = "the average criterion"
    elif request.horizon is None and model.discount is None:
        raise ModelError("the model has no discount; give one below 1 (such as 0.95), or a horizon")
    elif request.horizon is None and model.discount == 1:
        lacking = "discount 1"
    else:
        return
    raise ModelError(
        f"{lacking} needs all the transitions in one process's memory, so it is not available for {what}; "
        "use the default method, with a discount below 1 or a horizon"
    )
