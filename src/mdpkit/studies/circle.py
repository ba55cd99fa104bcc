"""V, Q and the value of a policy, worked through on a ring of eight states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

WRITTEN_OUT = 12  # states, up to which the matrix is printed


@dataclass(frozen=True)
class Settings:
    world: Annotated[str | None, "a file with any MDP of up to 100 states"] = None
    discount: Annotated[float | None, "by default the world's, 0.5"] = None
    slip: Annotated[float, "the probability of moving the other way, if no world is given"] = 0.25
    sweeps: Annotated[tuple[int, ...], "after which to show V"] = (1, 2, 3, 100)
    steps: Annotated[int, "after which to show Q"] = 3
    policy: Annotated[str | None, "the one action to evaluate; by default the first, clockwise"] = None
    seed: Annotated[int, "of the random MDP on which the methods are checked"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    world = mk.load(given.world) if given.world else mk.worlds.circle(slip=given.slip)
    if not isinstance(world, mk.MDP) or len(world.states) > 100 or len(world.actions) > 10:
        raise mk.ModelError(
            "this study lists every state, so it needs an MDP of at most 100, with 10 actions"
        )
    world = world if given.discount is None else world.with_discount(given.discount)
    best = mk.solve(world, mk.PolicyIteration())
    report = mk.Report("Circle: V, Q and the value of a policy", given, progress)
    report.heading("The problem")
    report.text(
        f"""The states lie on a ring, and clockwise is s + 1. A move goes as wished with probability
        {1 - given.slip:g}, and otherwise the other way. State 1 pays {world.rewards[0]:g} and always leads to
        4. State 2 pays {world.rewards[2]:g}. A state pays as it is left."""
        if not given.world
        else ""
    )
    report.world(world)
    report.text("R(s, a) is what a step from s pays on average. Sweeps are synchronous and start from 0.")
    for part in (sweeps, closed_form, v_and_q, early_q, other_worlds):
        part(report, best, given)
    return report


def sweeps(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("1. Value iteration")
    world, aim = best.model.stored(), "min" if best.model.minimize else "max"
    report.verbatim(f"V_k(s) = {aim}_a [ R(s, a) + discount · Σ_t P(t | s, a) V_(k-1)(t) ]")
    after = {f"V_{k}": mk.solve(world, mk.ValueIteration(0, max_sweeps=k)).values for k in given.sweeps}
    columns = {"state": map(str, world.states), **after, "V*": best.values}
    report.table("sweeps", "The values after each number of sweeps.", columns, digits=7)
    course = mk.history(mk.iterate(world, mk.ValueIteration(1e-6)))
    with report.figure("convergence", "The max-norm change of each sweep.") as (ax,):
        plot.convergence(course, ax=ax)
    errors = (f"{np.abs(values - best.values).max():.4g} for {name}" for name, values in after.items())
    report.finding(
        f"The largest error is {', '.join(errors)}.",
        f"The greedy policy stops changing at sweep {course.settled}." * (course.settled is not None),
    )


def closed_form(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    world = best.model
    action = world.actions[0] if given.policy is None else world.actions.from_text(given.policy)
    report.heading(f"2. The value of always {action}")
    policy, discount = world.always(action), world.discount
    worth = mk.evaluate(world, policy)
    P, R = worth.equations()
    matrix = np.eye(len(R)) - discount * P.toarray()
    report.text(
        "Where that action is not available, a state's first is taken." * (set(policy.values()) != {action}),
        f"Its equations are linear: V = R + {discount:g} P V, or (I - {discount:g} P) V = R.",
    )
    if len(R) <= WRITTEN_OUT:
        names = [f"V({state})" for state in world.states]
        names = [name.ljust(max(map(len, names))) for name in names]
        rows = ["".join(f"{entry:z8.3g}" for entry in row) for row in matrix]
        signs = ["=" if at == len(R) // 2 else " " for at in range(len(R))]
        report.verbatim("\n".join(map("[{} ] [ {} ] {} [{:8.5g} ]".format, rows, names, signs, R)))
    columns = {"state": map(str, world.states), "R": R, "V": worth.values, "V*": best.values}
    report.table("closed-form", "The solution, beside the optimal values.", columns, digits=8)
    losses, mistakes = np.abs(best.values - worth.values), best.mistakes(policy)
    report.finding(
        f"State {world.states[0]} is worth {worth.values[0]:.6f} this way, and {best.values[0]:.6f} at best.",
        f"""The action is wrong in {"; ".join(map(str, mistakes))}. The loss is largest in state
        {world.states[int(losses.argmax())]}, at {losses.max():.5g}."""
        if mistakes
        else "The policy is optimal.",
    )


def q_table(world: mk.MDP, q: Any, greedy: Callable[[Any], list[Any]]) -> dict[str, Any]:
    columns: dict[str, Any] = {"state": map(str, world.states)}
    for action, column in zip(world.actions, q.T, strict=True):
        columns[f"Q, {action}"] = [value if np.isfinite(value) else None for value in column]
    best = [" | ".join(map(str, greedy(state))) for state in world.states]
    return columns | {"best Q": mk.values_from_q(world, q), "greedy action": best}


def v_and_q(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("3. Q* from V*, and V* from Q*")
    world, aim = best.model.stored(), "min" if best.model.minimize else "max"
    report.verbatim(f"Q*(s, a) = R(s, a) + discount · Σ_t P(t | s, a) V*(t)\nV*(s)    = {aim}_a Q*(s, a)")
    q = mk.q_from_values(world, best.values)
    columns = q_table(world, q, best.optimal_actions)
    report.table("q-star", "Q*, and the V* that it gives back.", columns, digits=7)
    if len(world.states) <= WRITTEN_OUT or world.layout is not None:
        with report.figure("policy", "The optimal policy and its values.", grid=world) as (ax,):
            (plot.graph if world.layout is None else plot.q_values)(best, ax=ax)
    report.finding(
        f"""The round trip changes no value by more than {np.abs(columns["best Q"] - best.values).max():.2g}.
        Its first step needs the model. The second does not, which is why learners estimate Q."""
    )


def early_q(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    world, k = best.model.stored(), given.steps
    report.heading(f"4. Q after {k} steps, read in two ways")
    *_, a = mk.iterate(world, mk.ValueIteration(0, max_sweeps=k))
    *_, b = mk.iterate(world, mk.QIteration(0, max_sweeps=k))
    caption = f"Reading A: Q = R + discount · P V_{k}. Its best entries are V_{k + 1}."
    report.table("q-from-v", caption, q_table(world, a.q, a.greedy_actions), digits=7)
    caption = f"""Reading B: {k} rounds of Q-iteration from 0, which is R + discount · P V_{k - 1}. Its best
        entries are V_{k}."""
    report.table("q-iterated", caption, q_table(world, b.q, b.greedy_actions), digits=7)
    differing = [state for state in world.states if a.greedy_actions(state) != b.greedy_actions(state)]
    ties = [state for state in differing if set(a.greedy_actions(state)) & set(b.greedy_actions(state))]
    opposed = "; ".join(
        f"in state {state} (A: {a.action(state)}, B: {b.action(state)}, optimal: {best.action(state)})"
        for state in differing
        if state not in ties
    )
    report.finding(
        "A looks one step further than B.",
        f"Their policies disagree {opposed}."
        if opposed
        else "Their policies have a choice in common everywhere.",
        f"They differ only in their ties in {'; '.join(map(str, ties))}." * bool(ties),
    )


def other_worlds(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("5. Q-iteration reaches the same V*")
    rng = np.random.default_rng(given.seed)
    P, R = rng.dirichlet(np.ones(30), (5, 30)), rng.normal(size=(30, 5))
    worlds = {"this one": best.model, "hazard": mk.worlds.hazard(), "drift": mk.worlds.drift()}
    worlds |= {"walker": mk.worlds.walker(), "random": mk.from_arrays(P, R, discount=0.95)}
    rows: list[dict[str, Any]] = []
    for name, world in worlds.items():
        exact = mk.solve(world, mk.PolicyIteration())
        rows.append({"MDP": name, "states": len(world.states), "discount": f"{world.discount:g}"})
        for kind, method in (("V", mk.ValueIteration(1e-10)), ("Q", mk.QIteration(1e-10))):
            found = mk.solve(world, method)
            rows[-1][f"{kind} sweeps"] = found.iterations
            rows[-1][f"{kind} error"] = np.abs(found.values - exact.values).max()
    caption = "Value iteration and Q-iteration to a change under 1e-10, against exact policy iteration."
    report.table("checks", caption, rows, digits=2)
    here, *elsewhere = (max(row["V error"], row["Q error"]) for row in rows)
    report.finding(
        f"""Here the larger error of the two methods is {here:.2g}. On {len(elsewhere)} other MDPs, the
        largest error of the same code is {max(elsewhere):.2g}."""
    )
