"""The library's results as the JSON that the page draws."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import mdpkit as mk
from mdpkit.model.arrays import Flags, Floats

Panel = dict[str, Any]
Point = tuple[int, float | None, float | None]  # of a curve: the time, the error, and a second measure

MAX_TERMS = 12


def numbers(
    model: mk.MDP, layer: str, values: Floats, q: Callable[[], Floats | None], best: Flags | None
) -> Panel:
    """What one board shows. `best` marks pairs; it is sent as a bit for each action of a state."""
    panel: Panel = {"values": values.tolist()}
    if layer == "q" and (table := q()) is not None:
        panel["q"] = np.where(np.isfinite(table), table, None).tolist()  # type: ignore[call-overload]
    if best is not None:
        bits = (best & (model.pair_actions >= 0)) << model.pair_actions.clip(0)
        panel["best"] = np.add.reduceat(bits, model.first_pair[:-1].astype(np.intp)).tolist()
    return panel


def backup(
    model: mk.MDP, state: int, inputs: Floats, value: float, note: str, chosen: Collection[Any] | None = None
) -> dict[str, Any]:
    """A state's backup from `inputs`, term by term. The `chosen` actions, or else the best, are marked."""
    explained = mk.explain(model, model.states[state], inputs)
    if not explained.actions:
        return {"note": "The episode ends here, so there is nothing to look ahead to.", "value": value}
    actions = []
    for action in explained.actions:
        terms = sorted(action.terms, key=lambda term: -term.probability)
        actions.append(
            {
                "action": str(action.action),
                "q": action.q,
                "chosen": action.action in (explained.best if chosen is None else chosen),
                "terms": [
                    term._replace(next_state=str(term.next_state))._asdict() for term in terms[:MAX_TERMS]
                ],
                "rest": [
                    len(terms[MAX_TERMS:]),
                    math.fsum(term.contribution for term in terms[MAX_TERMS:]),
                ],
            }
        )
    return {"note": note, "value": value, "discount": explained.discount, "actions": actions}


def next_point(curve: tuple[Point, ...]) -> int:
    """When a curve is next sampled: every time at first, then 2% later, so that it stays short."""
    last = curve[-1][0]
    return last + 1 + last // 50
