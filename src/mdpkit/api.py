"""The verbs, which pass each kind of problem to its package."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from inspect import signature
from typing import TYPE_CHECKING, Any, Never, overload

from mdpkit.errors import Interrupted, ModelError, NotConverged
from mdpkit.formats.disk import FilePath
from mdpkit.model.arrays import Floats
from mdpkit.model.checks import checked_count
from mdpkit.model.dynamics import Dynamics
from mdpkit.model.mdp import MDP, Specification, checked_model, stored_model
from mdpkit.model.parsing import Start, StateSet, Values, state_values
from mdpkit.model.policy import PolicyLike, as_policy
from mdpkit.model.pomdp import POMDP
from mdpkit.model.spaces import suggestion
from mdpkit.planning import methods
from mdpkit.planning.backward_induction import FiniteHorizon, HorizonSolution
from mdpkit.planning.communicator import ALONE, Communicator
from mdpkit.planning.criteria import Criterion
from mdpkit.planning.driver import Iterate, Progress, drive
from mdpkit.planning.evaluation import Evaluation, chain_of, evaluate_plan, evaluation_of
from mdpkit.planning.lookahead import Explanation, explanation
from mdpkit.planning.matrix_free import operator_of
from mdpkit.planning.methods import Method
from mdpkit.planning.operator import BellmanOperator, SparseOperator
from mdpkit.planning.results import Solution, ValueFunction
from mdpkit.planning.solving import criterion_of
from mdpkit.planning.steps import Step
from mdpkit.registry import METHODS, POMDP_METHODS, Registry

# The packages behind these are imported by the calls that need them, so that a plain solve starts quickly.
if TYPE_CHECKING:
    from gymnasium import Env
    from mpi4py.MPI import Comm

    from mdpkit.distributed.partition import Partition
    from mdpkit.pomdp.solution import BeliefSolution
    from mdpkit.pomdp.solving import QMDP
    from mdpkit.simulation.result import Simulation


@overload
def solve(model: Specification, method: Method | str | None = None, **options: Any) -> Solution: ...
@overload
def solve(model: POMDP, method: QMDP | str | None = None, **options: Any) -> BeliefSolution: ...
def solve(
    model: Specification | POMDP,
    method: Method | QMDP | str | None = None,
    *,
    tol: float | None = None,
    horizon: int | None = None,
    terminal_values: Values | None = None,
    all_steps: bool = False,
    criterion: str = "total",
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    initial_values: Values | None = None,
    store: bool | None = None,
    comm: Comm | None = None,
    checkpoint: FilePath | None = None,
    checkpoint_every: float | None = None,
    **unknown: Never,
) -> Solution | BeliefSolution:
    """Optimal values and a policy, with max|values - V*| <= `error_bound` proven.

    Parameters
    ----------
    model : MDP, Dynamics or POMDP
    method : method or str, optional
        A textbook method, or its name. By default the solver chooses, from the model alone.
    tol : float, optional
        The largest error to allow; by default 1e-6 * min(1, max|V*|).
    horizon, terminal_values, all_steps
        Plan for so many steps, followed by these values. `all_steps` keeps every step's values and policy
        as they are found, rather than computing them again on request.
    criterion : {"total", "average"}
        The sum of the rewards at the model's discount, or their long-run average.
    time_limit : float, optional
        Seconds, after which what was reached is returned, with `converged` to match.
    progress : callable, optional
        Is told the `iterations`, `error_bound` and `seconds` after each round.
    initial_values : float, array, mapping or result, optional
        A warm start.
    store : bool, optional
        Whether to store a model from `from_dynamics`; by default, if it fits in memory.
    comm : mpi4py communicator, optional
        All of its ranks make the same call.
    checkpoint, checkpoint_every
        A file that is kept up to date, every so many seconds, and resumed from if it exists.

    Returns
    -------
    Solution or BeliefSolution
        A POMDP gets a policy over beliefs, and `lower` and `upper` bounds on its value at the start. They
        are within `tol` of each other unless the time limit comes first, by default at 30 seconds.

    Raises
    ------
    NotConverged
        If the tolerance cannot be met.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.solve(mk.worlds.walker()).action("1,1")
    'up'
    """
    for name in unknown:
        if name in ("discount", "gamma", "beta"):
            raise ModelError(
                f"the discount belongs to the model: solve model.with_discount({unknown[name]!r})"
            )
        raise ModelError(f"solve has no option {name!r}{suggestion(name, signature(solve).parameters)}")
    resumes = initial_values is not None or checkpoint is not None
    if isinstance(model, POMDP):
        from mdpkit.pomdp import solving

        if resumes or (store, comm, checkpoint_every) != (None, None, None):
            raise ModelError("a POMDP is solved on one process, with no checkpoint or warm start")
        if criterion not in ("total", "discounted") or terminal_values is not None or all_steps:
            raise ModelError(
                "a POMDP is solved for its total reward; leave out criterion, terminal_values and all_steps"
            )
        return solving.solve(model, _named(method, POMDP_METHODS), tol, horizon, time_limit, progress)

    communicator = _communicator(getattr(model, "comm", None) if comm is None else comm)
    with communicator.together():  # so that a rank that fails a check leaves no other waiting
        goal = criterion_of(checked_model(model), criterion, tol, horizon, terminal_values, all_steps)
        _check_combination(goal, method, resumes)
        _check_form(goal, method, store, communicator)
        if checkpoint is None and checkpoint_every is not None:
            raise ModelError("`checkpoint_every` needs `checkpoint` with the name of a file")
        if method is not None:
            return drive(
                methods.iterates(model.stored(), _named(method, METHODS), tol, time_limit),
                time_limit,
                progress,
            )
        if checkpoint is None:
            return drive(
                _iterates(goal, store, communicator, initial_values),
                time_limit,
                progress,
                communicator=communicator,
            )
        from mdpkit.distributed.checkpoint import Checkpoint

        file = Checkpoint(checkpoint, checkpoint_every, communicator)
        iterates = _iterates(goal, store, communicator, initial_values, file.resumed)
        return drive(iterates, time_limit, progress, communicator=communicator, save=file.save)


def _iterates(
    goal: Criterion,
    store: bool | None,
    communicator: Communicator,
    guess: Values | None,
    resumed: Callable[[BellmanOperator, str], Floats | None] = lambda T, objective: None,
) -> Iterator[Iterate[Solution]]:
    """The operator is built as the first is asked for, so that building counts towards the time limit."""
    if communicator is ALONE:
        T = operator_of(goal.model, goal.discount, store)
    else:
        from mdpkit.distributed.operator import operator_on_ranks

        T = operator_on_ranks(goal.model, goal.discount, store, communicator)
    if goal.needs_graph and not isinstance(T, SparseOperator):
        raise _needs_graph(goal.name, "a model that is not stored")
    if (saved := resumed(T, goal.objective)) is not None:
        guess = saved
    yield from goal.iterates(T, None if guess is None else T.values(guess, "initial_values"))


def _named(method: object, registry: Registry) -> Any:
    if not isinstance(method, str):
        return method
    if method not in registry:
        raise ModelError(f"there is no method {method!r} for this model; choose from {', '.join(registry)}")
    return registry[method].load()()


def _communicator(comm: Comm | None) -> Communicator:
    if comm is None:
        return ALONE
    from mdpkit.distributed.communicator import MPICommunicator

    return MPICommunicator(comm)


def _check_combination(goal: Criterion, method: object, resumes: bool) -> None:
    if method is not None and goal.name == "average":
        raise ModelError("the average criterion takes neither a horizon nor a textbook method")
    if method is not None and isinstance(goal, FiniteHorizon):
        raise ModelError(
            "a horizon is always solved by backward induction, so leave out the method; "
            "ValueIteration(threshold=0, max_sweeps=...) makes the same sweeps"
        )
    if resumes and (method is not None or isinstance(goal, FiniteHorizon)):
        raise ModelError(
            "a warm start or `checkpoint` is for the default method, with no horizon; "
            "a textbook method takes its own initial_values"
        )


def _check_form(goal: Criterion, method: object, store: bool | None, communicator: Communicator) -> None:
    model = goal.model
    if store not in (None, True, False):
        raise ModelError(f"store is {store!r}; it must be True, False, or None to choose by size")
    if store is False and not isinstance(model, Dynamics):
        raise ModelError("this model is stored already; store=False is for one made by mk.from_dynamics")
    if (method is not None or goal.needs_graph) and (store is False or communicator is not ALONE):
        form = "a model that is not stored" if store is False else "a solve on MPI"
        raise _needs_graph(goal.name if method is None else "a textbook method", form)
    if communicator is not ALONE:
        if getattr(model, "comm", communicator.comm) != communicator.comm:
            raise ModelError("the share was loaded for another communicator; leave out comm")
        settings = len(model.states), goal.objective, goal.tol, getattr(goal, "horizon", None)
        if len(set(map(repr, communicator.objects(settings)))) > 1:
            raise ModelError("the ranks were given different models or settings; all must make the same call")


def _needs_graph(what: str, form: str) -> ModelError:
    return ModelError(
        f"{what} needs all the transitions in one process's memory, so it is not available for {form}; "
        "use the default method, with a discount below 1, a horizon or the average criterion"
    )


def iterate(
    model: Specification,
    method: Method | str,
    *,
    each: str = "round",
    start: bool = False,
    tol: float | None = None,
) -> Iterator[Step]:
    """Watch a textbook method work. Nothing is kept unless you keep it, as with `list`.

    Parameters
    ----------
    model, method, tol
        As for `solve`.
    each : {"round", "phase", "sweep", "state"}
        A step follows each sweep of value iteration or round of policy iteration; the same, but with
        "evaluate" and "improve" apart; every sweep, even within an evaluation; or every update of a state.
    start : bool
        Begin with the values and policy before any work.

    Examples
    --------
    >>> import mdpkit as mk
    >>> [step.change for step in mk.iterate(mk.worlds.circle(), mk.ValueIteration(max_sweeps=2))]
    [4096.0, 1536.0]
    """
    return methods.shown_steps(stored_model(model), _named(method, METHODS), tol, each, start)


def evaluate(
    model: Specification, policy: PolicyLike, method: Method | str | None = None, **options: Any
) -> Evaluation:
    """The values of a policy, with a proven bound.

    Parameters
    ----------
    model : MDP or Dynamics
    policy
        A solution or a learning run, an array of positions in `model.actions`, a table of probabilities, a
        mapping or function from states to actions or to their probabilities, one action, or "uniform".
    method : method or str, optional
        A `ValueIteration` evaluates by sweeps. By default the policy's equations are solved.
    **options
        Those of `solve`, such as `horizon`.

    Examples
    --------
    >>> import mdpkit as mk
    >>> round(mk.evaluate(mk.worlds.walker(), "uniform").value("1,1"), 2)
    -1.59
    """
    model, policy = stored_model(model), getattr(policy, "plan", None) or policy
    if options.get("all_steps"):
        raise ModelError("an evaluation has only its first step's values; leave out all_steps")
    if isinstance(policy, HorizonSolution):
        if method is not None or options not in ({}, {"horizon": policy.horizon}):
            raise ModelError(
                "a finite-horizon solution is evaluated over its own horizon, with no other options; "
                "to repeat its first step's policy, evaluate solution.policy"
            )
        return evaluate_plan(model, policy)
    probabilities = as_policy(model, policy).probabilities
    if method is None and not options and model.discount not in (None, 1):
        method = "policy-iteration"  # with no choice to make, this is one exact evaluation
    try:
        return evaluation_of(model, probabilities, solve(chain_of(model, probabilities), method, **options))
    except (NotConverged, Interrupted) as stop:
        stop.solution = stop.solution and evaluation_of(model, probabilities, stop.solution)
        raise


def explain(
    subject: ValueFunction | Specification, state: Hashable, values: Values | None = None
) -> Explanation:
    """One state's backup, term by term, and the margin of its best action.

    Parameters
    ----------
    subject : result or model
        A solution, step, evaluation or learning run, whose values are backed up, or a model, which is
        solved unless `values` are given.
    state
    values : float, array, mapping or result, optional

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.explain(mk.worlds.walker(), "1,1").best
    ('up',)
    """
    model = stored_model(subject.specification if isinstance(subject, ValueFunction) else subject)
    if values is not None:
        return explanation(model, state, state_values(model.states, values, "values"))
    result = subject if isinstance(subject, ValueFunction) else solve(model)
    return explanation(model, state, getattr(result, "next_values", result.values), result.gain)


def simulate(
    model: Specification | POMDP,
    policy: PolicyLike | BeliefSolution,
    *,
    episodes: int = 1000,
    max_steps: int | None = None,
    seed: int | None = None,
    start: Start = None,
    until: StateSet = None,
    paths: bool | None = None,
) -> Simulation:
    """Sample episodes of a policy.

    Parameters
    ----------
    model : MDP, Dynamics or POMDP
    policy
        As for `evaluate`. A POMDP's is its solution, a function from a belief to an action, or one action.
    episodes : int
    max_steps : int, optional
        By default a plan's horizon, or enough for the discount.
    seed : int, optional
        By default one is drawn, and kept in the result.
    start : state or distribution, optional
    until : set of states, optional
        At which episodes stop.
    paths : bool, optional
        Keep all or none; by default those of the first two million steps.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.simulate(mk.worlds.circle(), "uniform", episodes=2, max_steps=5, seed=0).lengths
    array([5, 5])
    """
    from mdpkit.simulation import rollout

    settings = rollout.Settings(episodes, max_steps, seed, start, until, paths)
    if isinstance(model, POMDP):
        from mdpkit.pomdp import episodes as beliefs

        return beliefs.simulate(model, policy, settings)
    if isinstance(model, Dynamics):
        from mdpkit.simulation import side_by_side

        return side_by_side.simulate(model, policy, settings)
    return rollout.simulate(stored_model(model), policy, settings)


def to_gymnasium(
    model: MDP, *, max_steps: int | None = None, render_mode: str | None = None
) -> Env[int, int]:
    """The model as a Gymnasium environment, whose episodes are truncated after `max_steps`, if given.

    Examples
    --------
    >>> import mdpkit as mk
    >>> mk.to_gymnasium(mk.worlds.circle()).observation_space
    Discrete(8)
    """
    if not isinstance(model, MDP):
        raise ModelError(f"to_gymnasium takes an MDP, not a {type(model).__name__}")
    from mdpkit.formats.gym_env import make

    return make(model, None if max_steps is None else checked_count(max_steps, "max_steps"), render_mode)


def load_share(
    path: FilePath, comm: Comm, *, discount: float | None = None, start: Start = None
) -> Partition:
    """This rank's part of a model, for `solve`. Every rank of the mpi4py communicator must call it.

    Of an .npz file each rank reads only its own rows. Any other kind of file is first read whole.

    Examples
    --------
    >>> solve(load_share("model.npz", MPI.COMM_WORLD))  # doctest: +SKIP
    """
    from mdpkit.distributed.reading import read_partition

    return read_partition(path, comm, discount, start)
