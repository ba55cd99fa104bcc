"""The planning verbs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Never, overload

from mdpkit.errors import Interrupted, ModelError, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.names import suggestion
from mdpkit.model.parsing import state_values
from mdpkit.model.policy import as_policy
from mdpkit.model.pomdp import POMDP
from mdpkit.planning import textbook
from mdpkit.planning.driver import Progress, drive
from mdpkit.planning.evaluation import Evaluation, chain_of, evaluate_plan, evaluation_of
from mdpkit.planning.explain import Explanation, explanation
from mdpkit.planning.horizon import HorizonSolution
from mdpkit.planning.request import Request
from mdpkit.planning.solution import Solution
from mdpkit.planning.textbook import (
    Method,
    PolicyIteration,
    Step,
)
from mdpkit.scale.outline import Outline

# The packages behind these are imported by the calls that need them, so that a plain solve starts quickly.
if TYPE_CHECKING:
    from mdpkit.pomdp.solution import BeliefSolution
    from mdpkit.pomdp.solving import QMDP
    from mdpkit.scale.dynamics import Dynamics
    from mdpkit.simulation.result import Simulation


@overload
def solve(model: MDP | Outline, method: Method | None = None, **options: Any) -> Solution: ...
@overload
def solve(model: POMDP, method: QMDP | None = None, **options: Any) -> BeliefSolution: ...
def solve(  # type: ignore[misc]
    model: MDP | Outline | POMDP,
    method: Any = None,
    *,
    tol: float | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    all_steps: bool = False,
    criterion: str = "total",
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    initial_values: Any = None,
    store: bool | None = None,
    comm: Any = None,
    checkpoint: Any = None,
    checkpoint_every: float | None = None,
    **unknown: Never,
) -> Solution | BeliefSolution:
    """Optimal values and a policy, with max|values - V*| <= `error_bound` proven.

    With no `method` the bound is within `tol`, by default 1e-6 * min(1, max|V*|), or `NotConverged`
    is raised. A limit that you set returns what was reached, with `converged` to match.

    The `criterion` is the "total" of the rewards, at the model's discount, or their long-run "average".
    With a `horizon`, the total is over that many steps, followed by `terminal_values`. `all_steps` keeps
    every step's values and policy as they are found, rather than computing them again on request.

    `initial_values`, such as an earlier solution, gives a warm start. `checkpoint` names a file that
    is kept up to date, every `checkpoint_every` seconds, and resumed from if it exists. `comm` is an
    mpi4py communicator, all of whose ranks make the same call. A model from `from_dynamics` is stored
    if it fits in memory, unless `store` says otherwise.

    A POMDP gets a policy over beliefs, and `lower` and `upper` bounds on its value at the start. They
    are within `tol` of each other unless the time limit comes first, by default at 30 seconds.
    """
    for name in unknown:
        if name in ("discount", "gamma", "beta"):
            raise ModelError(
                f"the discount belongs to the model: solve model.with_discount({unknown[name]!r})"
            )
        raise ModelError(f"solve has no option {name!r}{suggestion(name, (*Request._fields,))}")
    at_scale = any(option is not None for option in (store, comm, checkpoint, checkpoint_every))
    if isinstance(model, POMDP):
        from mdpkit.pomdp import solving as belief_solver

        if at_scale or initial_values is not None:
            raise ModelError("a POMDP is solved on one process, with no checkpoint or warm start")
        if criterion not in ("total", "discounted") or terminal_values is not None or all_steps:
            raise ModelError(
                "a POMDP is solved for its total reward; leave out criterion, terminal_values and all_steps"
            )
        return belief_solver.solve(model, method, tol, horizon, time_limit, progress)
    request = Request(
        method, tol, horizon, terminal_values, all_steps, criterion, time_limit, progress
    )._replace(
        initial_values=initial_values,
        store=store,
        comm=comm,
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
    )
    if at_scale or isinstance(model, Outline):
        from mdpkit.scale import solving

        return solving.solve(model, request, _check_request)
    _check_request(model, request)
    return drive(request.stages(model), time_limit, progress)


def iterate(
    model: MDP, method: Method, *, each: str = "round", start: bool = False, tol: float | None = None
) -> Iterator[Step]:
    """Watch a textbook method work. Nothing is kept unless you keep it, as with `list`.

    There is a step after `each`:
    - "round": a sweep of value iteration, or an evaluation and improvement of policy iteration;
    - "phase": the same, but with "evaluate" and "improve" as separate steps;
    - "sweep": every sweep, including those within an evaluation;
    - "state": every update of one state.
    With `start`, the first step shows the values and policy before any work.
    """
    return textbook.iterate(_whole(model), method, tol, each, start)


def evaluate(model: MDP, policy: Any, method: Method | None = None, **options: Any) -> Evaluation:
    """The values of a policy, with a proven bound: in closed form, or by sweeps of a `ValueIteration`.

    A policy is a solution or a learning run, an array of positions in `model.actions`, a table of
    chances, a mapping or function from states to actions or to their chances, one action, or "uniform".
    The `options` are those of `solve`, such as `horizon`.
    """
    model = _whole(model)
    policy = getattr(policy, "plan", None) or policy
    if options.get("all_steps"):
        raise ModelError("an evaluation has only its first step's values; leave out all_steps")
    if isinstance(policy, HorizonSolution):
        if method is not None or options not in ({}, {"horizon": policy.horizon}):
            raise ModelError(
                "a finite-horizon solution is evaluated over its own horizon, with no other options; "
                "to repeat its first step's policy, evaluate solution.policy"
            )
        return evaluate_plan(model, policy)
    chances = as_policy(model, policy).probabilities
    if method is None and not options and model.discount not in (None, 1):
        method = PolicyIteration()  # with no choice to make, this is one exact evaluation
    try:
        return evaluation_of(model, chances, solve(chain_of(model, chances), method, **options))
    except (NotConverged, Interrupted) as stop:
        stop.solution = stop.solution and evaluation_of(model, chances, stop.solution)
        raise


def explain(subject: Any, state: Any, values: Any = None) -> Explanation:
    """One state's backup, term by term, and the margin of its best action.

    The `subject` is a solution, step, evaluation or learning run, whose values are backed up, or a
    model, which is solved unless `values` are given.
    """
    if isinstance(subject, MDP | Outline) and values is None:
        subject = solve(subject)
    model = _whole(getattr(subject, "model", subject))
    if values is not None:
        return explanation(model, state, state_values(model.states, values, "values"))
    ahead = getattr(subject, "next_values", subject.values)
    return explanation(model, state, ahead, getattr(subject, "gain", None))


def simulate(
    model: MDP | Dynamics | POMDP,
    policy: Any,
    *,
    episodes: int = 1000,
    max_steps: int | None = None,
    seed: int | None = None,
    start: Any = None,
    until: Any = None,
    paths: bool | None = None,
) -> Simulation:
    """Sample episodes of a policy, in any form that `evaluate` takes.

    An episode begins at `start` (a state or a distribution; by default the model's). It ends when the
    model ends it, at one of the states in `until`, or after `max_steps`: by default enough
    for the discount, or the horizon of a finite-horizon solution.
    With no `seed`, one is drawn and kept in the result.
    Paths are kept for the first two million steps; `paths=True` keeps all, and `False` none.

    A POMDP's policy is its solution, a function from a belief to an action, or one action.
    """
    from mdpkit.scale.dynamics import Dynamics
    from mdpkit.simulation import episodes as simulator

    if isinstance(model, POMDP):
        from mdpkit.pomdp import episodes as belief_simulator

        if until is not None:
            raise ModelError("`until` does not apply to a POMDP, whose state is hidden")
        return belief_simulator.simulate(model, policy, episodes, max_steps, seed, start, paths)
    run: dict[str, Any] = {"episodes": episodes, "max_steps": max_steps, "seed": seed}
    if isinstance(model, Dynamics):
        from mdpkit.scale import simulating

        return simulating.simulate(model, policy, start=start, until=until, paths=paths, **run)
    return simulator.simulate(_whole(model), policy, start=start, until=until, paths=paths, **run)


def _whole(model: Any) -> MDP:
    """The model with its transitions in memory."""
    model = model.stored() if isinstance(model, Outline) else model
    _check_model(model)
    return model  # type: ignore[no-any-return]


def _check_model(model: object) -> None:
    if isinstance(model, POMDP):
        raise ModelError("this needs an MDP; for a POMDP use solve or simulate, or give its hidden model.mdp")
    if not isinstance(model, MDP):
        given, makers = f"a {type(model).__name__}", "mk.load, mk.from_arrays, mk.from_gymnasium or the like"
        if hasattr(model, "observation_space"):
            given, makers = "an environment", "mk.from_gymnasium(env, discount=...)"
        raise ModelError(f"this needs an MDP, but was given {given}; make one with {makers}")


def _check_request(model: object, request: Request) -> None:
    if not isinstance(model, Outline):
        _check_model(model)
    method, horizon, criterion = request.method, request.horizon, request.criterion
    if criterion not in ("total", "discounted", "average"):
        raise ModelError(f"the criterion is {criterion!r}; it must be 'total' or 'average'")
    if criterion == "average" and (horizon is not None or method is not None):
        raise ModelError("the average criterion takes neither a horizon nor a textbook method")
    if horizon is not None and method is not None:
        raise ModelError(
            "a horizon is always solved by backward induction, so leave out the method; "
            "ValueIteration(threshold=0, max_sweeps=...) makes the same sweeps"
        )
    default = method is None and horizon is None and criterion != "average"
    if not default and (request.initial_values is not None or request.checkpoint is not None):
        raise ModelError(
            "a warm start or `checkpoint` is for the default method, with no horizon or average criterion; "
            "a textbook method takes its own initial_values"
        )
    if (request.terminal_values is not None or request.all_steps) and horizon is None:
        raise ModelError("terminal_values and all_steps need a horizon; give the number of steps")
