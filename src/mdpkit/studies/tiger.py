"""When to stop listening for a tiger behind one of two doors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

AGREEING = "listen", "hear-left"


@dataclass(frozen=True)
class Settings:
    accuracy: Annotated[float, "the probability of hearing the tiger on its true side"] = 0.85
    listen_cost: Annotated[float, "of each listen"] = 1.0
    prize: Annotated[float, "behind the other door"] = 10.0
    penalty: Annotated[float, "for opening the tiger's door"] = 100.0
    discount: Annotated[float, "from 0 to 1"] = 1.0
    listens: Annotated[int, "how many to show"] = 10
    seed: Annotated[int, "of the sampled observations"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    if not 0.5 < given.accuracy <= 1:
        raise mk.ModelError(f"accuracy is {given.accuracy}; it must be over 0.5, and at most 1")
    if not (given.listen_cost > 0 and given.prize > 0 and given.penalty >= 0):
        raise mk.ModelError("listen_cost and prize must be above 0, and the penalty 0 or more")
    if not 1 <= given.listens <= 40:
        raise mk.ModelError(f"listens is {given.listens}; it must be from 1 to 40")
    stakes: dict[str, Any] = {"accuracy": given.accuracy, "prize": given.prize, "penalty": given.penalty}
    tiger = mk.worlds.tiger(listen_cost=given.listen_cost, discount=given.discount, **stakes)
    report = mk.Report("Tiger: when to stop listening", given, progress)
    report.heading("The problem")
    report.text(
        f"""A tiger is behind one of two doors, each with probability 0.5. Listening costs
        {given.listen_cost:g} and gives the true side with probability {given.accuracy:g}. The tiger's door
        pays {-given.penalty:zg}, the
        other {given.prize:+g}, and opening either ends the episode. The discount is {given.discount:g}. In
        the sample the tiger is on the left. The lead is how many more times it was heard left than right."""
    )
    beliefs = tiger.filter([AGREEING] * given.listens)  # by lead
    listening(report, tiger, beliefs, given)
    doors(report, tiger, beliefs)
    stopping(report, tiger, beliefs)
    free_listening(report, mk.worlds.tiger(listen_cost=0, discount=given.discount, **stakes), beliefs)
    return report


def listening(report: mk.Report, tiger: mk.POMDP, agreeing: Any, given: Settings) -> None:
    report.heading("1. The belief after each listen")
    report.verbatim("b'(side) = P(heard | side) b(side) / Σ_t P(heard | t) b(t)")
    sample: Any = mk.simulate(
        tiger, "listen", episodes=1, max_steps=given.listens, seed=given.seed, start="tiger-left"
    )
    heard = sample.path(0).observations
    sampled = tiger.filter(("listen", side) for side in heard)
    with report.figure("beliefs", "Beliefs over time.", ["always heard left", "sampled"]) as (left, right):
        plot.beliefs(tiger, agreeing, observations=[AGREEING[1]] * given.listens, ax=left)
        plot.beliefs(tiger, sampled, observations=heard, ax=right)
    leads = np.cumsum([0] + [1 if side == AGREEING[1] else -1 for side in heard])
    _, open_left, open_right = np.array([tiger.expected_rewards(belief) for belief in sampled]).T
    columns = {"listens": range(len(sampled)), "observation": [None, *heard], "lead": leads}
    columns |= {"b(left)": sampled[:, 0], "open-left": open_left, "open-right": open_right}
    report.table("sample", "The sample, and what each door would pay along the way.", columns)
    report.finding(
        f"""Agreeing observations give {", ".join(f"{b:.4g}" for b in agreeing[:4, 0])}. In the sample,
        {heard.count("hear-right")} of {len(heard)} observations mislead, and the belief ends at
        {sampled[-1, 0]:.6g}. Opposite observations cancel, so the belief depends only on the lead."""
    )


def doors(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading("2. The expected reward of each door")
    _, left, right = np.array([tiger.expected_rewards(belief) for belief in beliefs]).T
    leads, rewards = np.arange(len(beliefs)), {"open-left": left, "open-right": right}
    with report.figure("doors", "Opening at once, by the lead.") as (ax,):
        plot.curves(leads, rewards, "lead", "expected reward", ax=ax)
    columns = {"lead": leads, "b(left)": beliefs[:, 0], **rewards}
    report.table("door-table", "The same in figures.", columns, digits=8)
    report.finding(
        f"The right door pays {', '.join(f'{reward:.4g}' for reward in right[:4])} as the lead grows from 0.",
        f"It first looks profitable at a lead of {np.argmax(right > 0)}."
        if (right > 0).any()
        else "It is not profitable at any of these leads.",
    )


def rule(tiger: mk.POMDP, beliefs: Any, enough: int) -> dict[str, Any]:
    """What "open at a lead of `enough`" is worth: the value of a chain over the size of the lead."""

    def outcomes(lead: int, action: str) -> list[tuple[Any, ...]]:
        listen, *opening = tiger.expected_rewards(beliefs[lead])
        if lead == enough:
            return [("opened", 1.0, max(opening))]
        agree, differ = tiger.observation_chances(beliefs[lead], "listen")
        return [(lead + 1, agree, listen), (abs(lead - 1), differ, listen)]

    chain = mk.from_function(outcomes, actions=["go"], start=0, terminal=["opened"], discount=tiger.discount)
    listens = mk.expected_visits(chain, "go").sum() - 2  # not the opening, nor the end
    value = mk.evaluate(chain, "go", mk.PolicyIteration()).start_value
    return {"open at lead": enough, "expected listens": listens, "value": value}


def stopping(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading(f"3. When to open, at discount {tiger.discount:g}")
    best = mk.solve(tiger)
    listen, _, right = np.array([list(best.q_values(belief).values()) for belief in beliefs]).T
    actions = [best.action(belief) for belief in beliefs]
    columns = {"lead": range(len(beliefs)), "Q, listen": listen, "Q, open-right": right, "best": actions}
    report.table("decisions", "Listening once more against opening now, by the POMDP solver.", columns, 6)
    with report.figure("alpha-vectors", "The optimal value of each belief. A thin line is a plan.") as (ax,):
        plot.alpha_vectors(best, ax=ax)
    rules = [rule(tiger, beliefs, lead) for lead in range(len(beliefs))]
    report.table("rules", "A check: each stopping rule, evaluated exactly.", rules, digits=7)
    opens = next((rules[lead] for lead, action in enumerate(actions) if action != "listen"), None)
    tempted = int(np.argmax(right > 0))
    report.finding(
        f"""Open at a lead of {opens["open at lead"]}. That takes {opens["expected listens"]:.3g} listens on
        average, and is worth {opens["value"]:.10g}."""
        if opens
        else f"Keep listening at every lead up to {len(rules) - 1}.",
        f"The solver proves that the optimum is {best.lower:.7g}, with a gap of {best.error_bound:.2g}.",
        f"""Opening looks profitable at {tempted}, where it pays {right[tempted]:.4g}, but listening on is
        worth {listen[tempted]:.4g} there."""
        * bool(right[tempted] > 0 and actions[tempted] == "listen"),
    )


def free_listening(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading("4. With free listening")
    values = np.array([rule(tiger, beliefs, lead)["value"] for lead in range(len(beliefs))])
    prize, leads = tiger.expected_rewards("tiger-left").max(), np.arange(len(beliefs))
    titles, xlabel = ["its value", "how far it falls short"], "lead at which to open"
    with report.figure("free", "Each stopping rule when listening is free.", titles) as (left, right):
        plot.curves(leads, {"the rule": values}, xlabel, "value", ax=left)
        plot.level(prize, f"the prize, {prize:g}", ax=left)
        plot.curves(leads, {"": prize - values}, xlabel, "the prize less the value", log=True, ax=right)
    if tiger.discount == 1 and beliefs[1, 1] > 0:
        report.finding(
            f"""Never: a longer lead is always worth more. At {leads[-1]} the value is {values[-1]:.8g}, and
            it tends to {prize:g} without reaching it. No rule is optimal, as one that never opens earns 0."""
        )
    else:
        report.finding(
            f"Of these rules the best opens at a lead of {values.argmax()}, and is worth {values.max():.6g}.",
            "The discount makes waiting costly." if tiger.discount != 1 else "One listen leaves no doubt.",
        )
