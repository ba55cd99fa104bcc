"""The planning verbs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, overload

from mdpkit.errors import Interrupted, ModelError, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import pair_chances
from mdpkit.model.pomdp import POMDP
from mdpkit.planning import automatic, average, textbook
from mdpkit.planning import horizon as finite_horizon
from mdpkit.planning.driver import Progress, Stage, drive
from mdpkit.planning.evaluation import Evaluation, chain_of, evaluate_plan, evaluation_of, induced_chain
from mdpkit.planning.explain import Explanation, explanation
from mdpkit.planning.greedy import greedy_policy, q_from_values, values_from_q
from mdpkit.planning.horizon import HorizonSolution
from mdpkit.planning.settings import state_values
from mdpkit.planning.solution import Solution
from mdpkit.planning.textbook import (
    LinearProgram,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    QIteration,
    Step,
    ValueIteration,
)
from mdpkit.planning.visits import expected_visits, termination_chance
from mdpkit.pomdp import solving as belief_solver
from mdpkit.pomdp.solution import BeliefSolution
from mdpkit.simulation import episodes as simulator
from mdpkit.simulation.result import Simulation

__all__ = [
    "Evaluation",
    "Explanation",
    "HorizonSolution",
    "LinearProgram",
    "ModifiedPolicyIteration",
    "PolicyIteration",
    "QIteration",
    "Simulation",
    "Solution",
    "Step",
    "ValueIteration",
    "evaluate",
    "expected_visits",
    "explain",
    "greedy_policy",
    "induced_chain",
    "iterate",
    "q_from_values",
    "simulate",
    "solve",
    "termination_chance",
    "values_from_q",
]


@overload
def solve(model: MDP, method: Method | None = None, **options: Any) -> Solution: ...
@overload
def solve(model: POMDP, method: belief_solver.QMDP | None = None, **options: Any) -> BeliefSolution: ...
def solve(  # type: ignore[misc]
    model: MDP | POMDP,
    method: Any = None,
    *,
    tol: float | None = None,
    horizon: int | None = None,
    terminal_values: Any = None,
    all_steps: bool = False,
    criterion: str = "total",
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Solution | BeliefSolution:
    """Optimal values and a policy, with max|values - V*| <= `error_bound` proven.

    With no `method` the bound is within `tol`, by default 1e-6 * min(1, max|V*|), or `NotConverged`
    is raised. A limit that you set returns what was reached, with `converged` to match.

    The `criterion` is the "total" of the rewards, at the model's discount, or their long-run "average".
    With a `horizon`, the total is over that many steps, followed by `terminal_values`. `all_steps` keeps
    every step's values and policy as they are found, rather than computing them again on request.

    A POMDP gets a policy over beliefs, and `lower` and `upper` bounds on its value at the start. They
    are within `tol` of each other unless the time limit comes first, by default at 30 seconds.
    """
    if isinstance(model, POMDP):
        if criterion not in ("total", "discounted") or terminal_values is not None:
            raise ModelError("a POMDP is solved for its total reward, with no terminal_values")
        return belief_solver.solve(model, method, tol, horizon, time_limit, progress)
    _check_request(model, method, horizon, criterion, terminal_values is not None or all_steps)
    stages: Iterable[Stage[Solution]]
    if horizon is not None:
        stages = finite_horizon.stages(model, horizon, terminal_values, tol, all_steps)
    elif method is not None:
        stages = textbook.stages(model, method, tol, time_limit)
    elif criterion == "average":
        stages = average.stages(model, tol)
    else:
        stages = automatic.stages(model, tol)
    return drive(stages, time_limit, progress)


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
    _check_model(model)
    return textbook.iterate(model, method, tol, each, start)


def evaluate(model: MDP, policy: Any, method: Method | None = None, **options: Any) -> Evaluation:
    """The values of a policy, with a proven bound: in closed form, or by sweeps of a `ValueIteration`.

    A policy is a solution or a learning run, an array of positions in `model.actions`, a table of
    chances, a mapping or function from states to actions or to their chances, one action, or "uniform".
    The `options` are those of `solve`, such as `horizon`.
    """
    _check_model(model)
    if isinstance(policy, HorizonSolution):
        if method is not None or options not in ({}, {"horizon": policy.horizon}):
            raise ModelError(
                "a finite-horizon solution is evaluated over its own horizon, with no other options; "
                "to repeat its first step's policy, evaluate solution.policy"
            )
        return evaluate_plan(model, policy)
    chances = pair_chances(model, policy)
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
    if isinstance(subject, MDP) and values is None:
        subject = solve(subject)
    model = getattr(subject, "model", subject)
    _check_model(model)
    if values is not None:
        return explanation(model, state, state_values(model, values, "values"))
    ahead = getattr(subject, "next_values", subject.values)
    return explanation(model, state, ahead, getattr(subject, "gain", None))


def simulate(
    model: MDP | POMDP,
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
    model ends it, at one of the states in `until`, or after `max_steps`: by default 1,000, or the
    horizon of a finite-horizon solution. With no `seed`, one is drawn and kept in the result.
    Paths are kept for the first two million steps; `paths=True` keeps all, and `False` none.

    A POMDP's policy is its solution, a function from a belief to an action, or one action.
    """
    if isinstance(model, POMDP):
        from mdpkit.pomdp import episodes as belief_simulator

        if until is not None:
            raise ModelError("`until` does not apply to a POMDP, whose state is hidden")
        return belief_simulator.simulate(model, policy, episodes, max_steps, seed, start, paths)
    _check_model(model)
    return simulator.simulate(
        model,
        policy,
        episodes=episodes,
        max_steps=max_steps,
        seed=seed,
        start=start,
        until=until,
        paths=paths,
    )


def _check_model(model: object) -> None:
    if isinstance(model, POMDP):
        raise ModelError("this needs an MDP; for a POMDP use solve or simulate, or give its hidden model.mdp")
    if not isinstance(model, MDP):
        raise ModelError(
            f"this needs an MDP, but was given a {type(model).__name__}; "
            "make one with mk.load, mk.from_arrays, mk.from_gymnasium or the like"
        )


def _check_request(model: MDP, method: object, horizon: object, criterion: str, needs_horizon: bool) -> None:
    _check_model(model)
    if criterion not in ("total", "discounted", "average"):
        raise ModelError(f"the criterion is {criterion!r}; it must be 'total' or 'average'")
    if criterion == "average" and (horizon is not None or method is not None):
        raise ModelError("the average criterion takes neither a horizon nor a textbook method")
    if horizon is not None and method is not None:
        raise ModelError(
            "a horizon is always solved by backward induction, so leave out the method; "
            "ValueIteration(threshold=0, max_sweeps=...) makes the same sweeps"
        )
    if needs_horizon and horizon is None:
        raise ModelError("terminal_values and all_steps need a horizon; give the number of steps")
