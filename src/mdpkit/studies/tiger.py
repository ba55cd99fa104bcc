"""When to stop listening for a tiger behind one of two doors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

import mdpkit as mk
from mdpkit import plot

AGREEING = "listen", "hear-left"


@dataclass(frozen=True)
class Settings:
    accuracy: Annotated[float, "the chance of hearing the tiger on its true side"] = 0.85
    listen_cost: Annotated[float, "of each listen"] = 1.0
    prize: Annotated[float, "behind the other door"] = 10.0
    penalty: Annotated[float, "for opening the tiger's door"] = 100.0
    discount: Annotated[float, "from 0 to 1"] = 1.0
    listens: Annotated[int, "how many to show"] = 10
    seed: Annotated[int, "of the sampled observations"] = 0


def study(given: Settings, progress: Callable[[str], object] | None = None) -> mk.Report:
    if not 0.5 < given.accuracy <= 1 or min(given.listen_cost, given.prize, given.penalty) < 0:
        raise mk.ModelError(
            "the accuracy must be over 0.5 and at most 1, and no cost or prize may be negative"
        )
    if not 1 <= given.listens <= 40:
        raise mk.ModelError(f"listens is {given.listens}; it must be from 1 to 40")
    stakes: dict[str, Any] = {"accuracy": given.accuracy, "prize": given.prize, "penalty": given.penalty}
    tiger = mk.worlds.tiger(listen_cost=given.listen_cost, discount=given.discount, **stakes)
    report = mk.Report("Tiger: when to stop listening", given, progress)
    report.heading("The problem")
    report.text(
        f"A tiger is behind one of two doors, each with chance 0.5. Listening costs {given.listen_cost:g} and gives",
        f"the true side with chance {given.accuracy:g}. The tiger's door pays {-given.penalty:g}, the other",
        f"{given.prize:+g}, and opening either ends the episode. The discount is {given.discount:g}.",
        "In the samples the tiger is on the left. The lead is how many more times it was heard left than right.",
    )
    beliefs = listening(report, tiger, given)
    doors(report, tiger, beliefs)
    stopping(report, tiger, beliefs)
    free_listening(report, mk.worlds.tiger(listen_cost=0, discount=given.discount, **stakes), beliefs)
    return report


def listening(report: mk.Report, tiger: mk.POMDP, given: Settings) -> Any:
    report.heading("1. The belief after each listen")
    report.verbatim(
        "b'(left) = P(heard | left) b(left) / [ P(heard | left) b(left) + P(heard | right) b(right) ]"
    )
    agreeing = tiger.filter([AGREEING] * given.listens)
    sample = mk.simulate(
        tiger, "listen", episodes=1, max_steps=given.listens, seed=given.seed, start="tiger-left"
    )
    heard = sample.path(0).observations  # type: ignore[attr-defined]
    sampled = tiger.filter(("listen", side) for side in heard)
    with report.figure(
        "beliefs", "Beliefs over time.", ["always heard left", f"sampled, seed {given.seed}"]
    ) as axes:
        plot.beliefs(tiger, agreeing, observations=[AGREEING[1]] * given.listens, ax=axes[0])
        plot.beliefs(tiger, sampled, observations=heard, ax=axes[1])
    leads = np.cumsum([0] + [1 if side == AGREEING[1] else -1 for side in heard])
    columns = {"listens": range(len(sampled)), "b(left), agreeing": agreeing[:, 0], "sampled": [None, *heard]}
    columns |= {"lead": leads, "b(left), sampled": sampled[:, 0]}
    columns |= {
        f"reward of {tiger.actions[a]}": [tiger.expected_rewards(b)[a] for b in sampled] for a in (1, 2)
    }
    report.table("belief-table", "The beliefs, and what each door would pay along the sample.", columns)
    report.finding(
        f"Agreeing observations give {', '.join(f'{b:.4g}' for b in agreeing[:4, 0])}.",
        f"In the sample, {heard.count('hear-right')} of {len(heard)} observations mislead, and the belief ends at",
        f"{sampled[-1, 0]:.6g}. Opposite observations cancel, so the belief depends only on the lead.",
    )
    return agreeing


def doors(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading("2. The expected reward of each door")
    _, left, right = np.array([tiger.expected_rewards(belief) for belief in beliefs]).T
    leads = np.arange(len(beliefs))
    with report.figure("doors", "Opening at once, by the lead.") as (ax,):
        plot.curves(leads, {"open-right": right, "open-left": left}, "lead", "expected reward", ax=ax)
    columns = {"lead": leads, "b(left)": beliefs[:, 0], "open-left": left, "open-right": right}
    report.table("door-table", "The same in figures.", columns)
    report.finding(
        f"The right door pays {', '.join(f'{reward:.4g}' for reward in right[:4])} as the lead grows from 0.",
        f"It first looks profitable at a lead of {np.argmax(right > 0)}."
        if (right > 0).any()
        else "It is not profitable at any of these leads.",
    )


def rule(tiger: mk.POMDP, beliefs: Any, enough: int) -> dict[str, Any]:
    """What "open at a lead of `enough`" is worth: the value of a chain over the size of the lead."""

    def outcomes(lead: int, action: str) -> Iterator[tuple[Any, ...]]:
        listen, *opening = tiger.expected_rewards(beliefs[lead])
        if lead == enough:
            yield "opened", 1.0, max(opening)
        else:
            agree, differ = tiger.observation_chances(beliefs[lead], "listen")
            yield from [(lead + 1, agree, listen), (abs(lead - 1), differ, listen)]

    chain = mk.from_function(outcomes, actions=["go"], start=0, terminal=["opened"], discount=tiger.discount)
    listens = mk.expected_visits(chain, "go").sum() - 2  # not the opening, nor the end
    return {
        "open at lead": enough,
        "expected listens": listens,
        "value": mk.evaluate(chain, "go").start_value,
    }


def stopping(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading(f"3. When to open, at discount {tiger.discount:g}")
    best = mk.solve(tiger, tol=1e-9, time_limit=10)
    q = [best.q_values(belief) for belief in beliefs]
    rows = [
        {"lead": lead, "Q, listen": q[lead]["listen"], "Q, open-right": q[lead]["open-right"]}
        | {"best action": best.action(belief)}
        for lead, belief in enumerate(beliefs)
    ]
    report.table("decisions", "Listening once more, against opening now.", rows, digits=7)
    rules = [rule(tiger, beliefs, lead) for lead in range(len(beliefs))]
    report.table(
        "rules", "A check: each stopping rule, evaluated exactly from the even belief.", rules, digits=7
    )
    with report.figure("alpha-vectors", "The optimal value of each belief; each thin line is one plan.") as (
        ax,
    ):
        plot.alpha_vectors(best, ax=ax)
    opens = next((row["lead"] for row in rows if row["best action"] != "listen"), None)
    tempted = next((row["lead"] for row in rows if row["Q, open-right"] > 0), None)
    report.finding(
        f"Open at a lead of {opens}, after {rules[opens]['expected listens']:.3g} listens on average."
        if opens is not None
        else f"Keep listening at every lead up to {len(rows) - 1}.",
        f"The even belief is worth {best.lower:.10g}, proven to within {best.error_bound:.1g}.",
        f"Opening looks profitable at {tempted}, where it pays {q[tempted]['open-right']:.4g}, but listening on is"
        f" worth {q[tempted]['listen']:.4g} there."
        if tempted is not None and rows[tempted]["best action"] == "listen"
        else "",
    )


def free_listening(report: mk.Report, tiger: mk.POMDP, beliefs: Any) -> None:
    report.heading("4. With free listening")
    values = np.array([rule(tiger, beliefs, lead)["value"] for lead in range(len(beliefs))])
    prize, leads = tiger.expected_rewards("tiger-left").max(), np.arange(len(beliefs))
    with report.figure(
        "free", "Each stopping rule when listening is free.", ["its value", "what it falls short"]
    ) as axes:
        plot.curves(leads, {"the rule": values}, "lead at which to open", "value", ax=axes[0])
        plot.level(prize, f"the prize, {prize:g}", ax=axes[0])
        plot.curves(
            leads, {"": prize - values}, "lead at which to open", "prize less value", log=True, ax=axes[1]
        )
    if tiger.discount == 1 and beliefs[1, 1] > 0:
        report.finding(
            f"Never: a longer lead is always worth more. At {leads[-1]} the value is {values[-1]:.8g}, and it tends",
            f"to {prize:g} without reaching it. No rule is optimal, since one that never opens earns 0.",
        )
    else:
        report.finding(
            f"Of these rules the best opens at a lead of {values.argmax()}, and is worth {values.max():.6g}.",
            "The discount makes waiting costly." if tiger.discount != 1 else "One listen leaves no doubt.",
        )
