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
    slip: Annotated[float, "the chance of moving the other way, if no world is given"] = 0.25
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
    report.world(world)
    report.text("R(s, a) is the expected reward of a step from s. Sweeps are synchronous and start from 0.")
    sweeps(report, best, given)
    closed_form(report, best, given)
    v_and_q(report, best)
    early_q(report, best, given)
    other_worlds(report, world, given)
    return report


def sweeps(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    report.heading("1. Value iteration")
    world, counts = best.model, sorted(set(given.sweeps))
    report.verbatim(
        f"V_k(s) = {'min' if world.minimize else 'max'}_a [ R(s, a) + discount · Σ_t P(t | s, a) V_(k-1)(t) ]"
    )
    after = {f"V_{k}": mk.solve(world, mk.ValueIteration(0, max_sweeps=k)).values for k in counts}
    columns = {"state": list(map(str, world.states)), **after, "V*": best.values}
    report.table("sweeps", "The values after each number of sweeps.", columns, digits=7)
    course = mk.history(mk.iterate(world, mk.ValueIteration(1e-6)))
    with report.figure("convergence", "The max-norm change of each sweep.") as (ax,):
        plot.convergence(course, ax=ax)
    errors = ", ".join(
        f"{np.abs(values - best.values).max():.3g} for {name}" for name, values in after.items()
    )
    report.finding(
        f"The largest error is {errors}.",
        f"The greedy policy stops changing at sweep {course.settled}." * (course.settled is not None),
    )


def closed_form(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    world = best.model
    action = world.actions[0] if given.policy is None else world.actions.from_text(given.policy)
    report.heading(f"2. The value of always {action}")
    menus = {state: world.available(state) for state in world.states}
    policy = {state: action if action in menu else menu[0] for state, menu in menus.items() if menu}
    worth = mk.evaluate(world, policy)
    P, R = worth.equations()
    matrix = np.eye(len(R)) - world.discount * P.toarray()
    report.text(
        "Where that action is not available, the state's first is taken."
        * (set(policy.values()) != {action}),
        f"A fixed policy makes the equations linear: V = R + {world.discount:g} P V, so (I - {world.discount:g} P) V = R.",
    )
    if len(R) <= WRITTEN_OUT:
        names = [f"V({state})" for state in world.states]
        lines = (
            f"[{''.join(f'{entry:z8.4g}' for entry in row)} ] [ {name:{max(map(len, names))}} ]"
            f" {'=' if at == len(R) // 2 else ' '} [{R[at]:8.5g} ]"
            for at, (row, name) in enumerate(zip(matrix, names, strict=True))
        )
        report.verbatim("\n".join(lines))
    columns = {"state": list(map(str, world.states)), "R": R, "V": worth.values, "V*": best.values}
    report.table(
        "closed-form", f"The solution for always {action}, beside the optimal values.", columns, digits=8
    )
    losses, mistakes = np.abs(best.values - worth.values), best.mistakes(policy)
    report.finding(
        f"State {world.states[0]} is worth {worth.values[0]:.6f} under this policy, and {best.values[0]:.6f} at best.",
        f"The equations hold to {np.abs(matrix @ worth.values - R).max():.1g}.",
        f"The action is wrong in {', '.join(map(str, mistakes))}, and the loss is largest in state"
        f" {world.states[int(losses.argmax())]}: {losses.max():.5g}."
        if mistakes
        else "The policy is optimal.",
    )


def q_table(world: mk.MDP, q: Any, greedy: Callable[[Any], list[Any]]) -> dict[str, Any]:
    columns: dict[str, Any] = {"state": list(map(str, world.states))}
    for action, column in zip(world.actions, q.T, strict=True):
        columns[f"Q, {action}"] = [value if np.isfinite(value) else None for value in column]
    best = [" | ".join(map(str, greedy(state))) for state in world.states]
    return columns | {"best Q": mk.values_from_q(world, q), "greedy action": best}


def v_and_q(report: mk.Report, best: mk.Solution) -> None:
    report.heading("3. Q* from V*, and V* from Q*")
    world = best.model
    report.verbatim(
        "Q*(s, a) = R(s, a) + discount · Σ_t P(t | s, a) V*(t)\n"
        f"V*(s)    = {'min' if world.minimize else 'max'}_a Q*(s, a)"
    )
    q = mk.q_from_values(world, best.values)
    report.table(
        "q-star", "Q*, and the V* that it gives back.", q_table(world, q, best.optimal_actions), digits=7
    )
    if len(world.states) <= WRITTEN_OUT or world.layout is not None:
        with report.figure("policy", "The optimal policy and its values.", grid=world) as (ax,):
            plot.graph(best, ax=ax) if world.layout is None else plot.q_values(best, ax=ax)
    gap = np.abs(mk.values_from_q(world, q) - best.values).max()
    report.finding(
        f"The round trip returns V* to within {gap:.1g}." if gap else "The round trip returns V* exactly.",
        "The first step needs the model. The second does not, which is why learners estimate Q.",
    )


def early_q(report: mk.Report, best: mk.Solution, given: Settings) -> None:
    world, k = best.model, given.steps
    report.heading(f"4. Q after {k} steps, read in two ways")
    *_, ahead = mk.iterate(world, mk.ValueIteration(0, max_sweeps=k))
    *_, iterated = mk.iterate(world, mk.QIteration(0, max_sweeps=k))
    caption = f"Reading A: Q = R + discount · P V_{k}. Its best entries are V_{k + 1}."
    report.table("q-from-v", caption, q_table(world, ahead.q, ahead.greedy_actions), digits=7)
    caption = f"Reading B: {k} rounds of Q-iteration from 0, which is R + discount · P V_{k - 1}. Its best entries are V_{k}."
    report.table("q-iterated", caption, q_table(world, iterated.q, iterated.greedy_actions), digits=7)
    sets = {
        state: (set(ahead.greedy_actions(state)), set(iterated.greedy_actions(state)))
        for state in world.states
    }
    opposed = [
        f"in state {state} (A: {ahead.action(state)}, B: {iterated.action(state)}, optimal: {best.action(state)})"
        for state, (a, b) in sets.items()
        if a and not a & b
    ]
    ties = [str(state) for state, (a, b) in sets.items() if a & b and a != b]
    report.finding(
        "A looks one step further than B.",
        f"Their policies disagree {'; '.join(opposed)}." if opposed else "Their policies agree but for ties.",
        f"Only one of them has a tie in {', '.join(ties)}." * bool(ties),
    )


def other_worlds(report: mk.Report, world: mk.MDP, given: Settings) -> None:
    report.heading("5. Q-iteration reaches the same V*")
    chance = np.random.default_rng(abs(given.seed))
    random = mk.from_arrays(
        chance.dirichlet(np.ones(30), (5, 30)), chance.normal(size=(30, 5)), discount=0.95
    )
    worlds = {"this one": world, "hazard": mk.worlds.hazard(), "drift": mk.worlds.drift()}
    worlds |= {"walker": mk.worlds.walker(), "random": random}
    rows: list[dict[str, Any]] = []
    for name, model in worlds.items():
        exact = mk.solve(model, mk.PolicyIteration())
        row = {"MDP": name, "states": len(model.states), "discount": model.discount}
        for method in (mk.ValueIteration(1e-10), mk.QIteration(1e-10)):
            found = mk.solve(model, method)
            row[f"{found.method}: sweeps"] = found.iterations
            row[f"{found.method}: error"] = np.abs(found.values - exact.values).max()
        rows.append(row)
    report.table(
        "checks", "Both methods to a change under 1e-10, against exact policy iteration.", rows, digits=2
    )
    errors = [max(value for heading, value in row.items() if heading.endswith("error")) for row in rows]
    report.finding(
        f"Here both methods come within {errors[0]:.2g} of V*.",
        f"The same code comes within {max(errors[1:]):.2g} on {len(rows) - 1} other MDPs.",
    )
