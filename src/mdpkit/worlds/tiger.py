"""The tiger problem of Kaelbling, Littman and Cassandra."""

from itertools import product

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.model.names import Names
from mdpkit.model.pomdp import POMDP
from mdpkit.model.pomdp_sensor import with_sensor
from mdpkit.model.transitions import from_transitions

SIDES = ("left", "right")


def tiger(
    *,
    accuracy: float = 0.85,
    listen_cost: float = 1.0,
    prize: float = 10.0,
    penalty: float = 100.0,
    episodic: bool = True,
    discount: float | None = 1.0,
) -> POMDP:
    """A tiger is behind one of two doors and a prize behind the other. Listening is right with `accuracy`.

    Opening a door ends the episode. With `episodic=False` the tiger hides again instead, which at
    `discount=0.95` is the usual benchmark.
    """
    if not 0 <= accuracy <= 1:
        raise ModelError(f"accuracy is {accuracy}; it must be a chance from 0 to 1")
    transitions = [(side, 0, side, 1.0, 0.0 - listen_cost) for side in range(2)]
    for side, door, hides in product(range(2), repeat=3):
        transitions.append((side, 1 + door, hides, 0.5, 0.0 - penalty if door == side else prize))
    states, actions, next_states, chances, rewards = map(np.array, zip(*transitions, strict=True))
    hidden = from_transitions(
        Names(f"tiger-{side}" for side in SIDES),
        Names(("listen", *(f"open-{side}" for side in SIDES)), "action"),
        state=states,
        action=actions,
        next_state=next_states,
        probability=chances,
        reward=rewards,
        ends=(actions > 0) & episodic,
        discount=discount,
    )

    def hear(action: str, state: str) -> dict[str, float]:
        right = accuracy if action == "listen" else 0.5
        wrong = round(1 - right, 15)  # so that 0.85 gives 0.15, not 0.15000000000000002
        return {f"hear-{side}": right if state == f"tiger-{side}" else wrong for side in SIDES}

    return with_sensor(hidden, hear)
