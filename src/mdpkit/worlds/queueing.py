"""Scheduling two servers among four queues: the network of Rybko and Stolyar.

    arrivals -> q1 (left server)  -> q2 (right server) -> done
    arrivals -> q3 (right server) -> q4 (left server)  -> done

Each server works on one of its two queues at a time. Time is uniformised: in a step, at most one
arrival or service happens.
"""

from collections.abc import Sequence
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.jit.tuples import replaced
from mdpkit.model.checks import check_count
from mdpkit.model.dynamics import Dynamics, from_dynamics

ARRIVAL_1, ARRIVAL_3, LEFT_SERVICE, RIGHT_SERVICE, NOTHING = range(5)


def queueing_network(
    capacity: int = 10,
    *,
    arrivals: Sequence[float] = (0.08, 0.08),
    services: Sequence[float] = (0.12, 0.12, 0.28, 0.28),
    discount: float | None = 0.99,
) -> Dynamics:
    """Minimise the number of jobs waiting. An action is the pair of queues to serve, left then right.

    `arrivals` are the probabilities in a step of a job joining q1 and q3, and `services` those of
    finishing a job in each queue while it is served. A full queue turns arrivals away, and blocks the one
    before it.
    """
    check_count(capacity, "capacity")
    if len(arrivals) != 2 or len(services) != 4:
        raise ModelError("give two probabilities in `arrivals` and four in `services`")
    arrive, serve = list(map(float, arrivals)), list(map(float, services))

    def probabilities(state: Any, served: tuple[int, int], event: int) -> float:
        each = arrive[0], arrive[1], serve[served[0] - 1], serve[served[1] - 1]
        return max(0.0, 1 - sum(each)) if event == NOTHING else each[event]

    def step(state: Any, served: tuple[int, int], event: int) -> tuple[Any, float]:
        after = state
        if event == ARRIVAL_1:
            after = replaced(state, 0, min(state.q1 + 1, capacity))
        elif event == ARRIVAL_3:
            after = replaced(state, 2, min(state.q3 + 1, capacity))
        elif event != NOTHING:
            queue = served[event - LEFT_SERVICE] - 1
            leaves = queue % 2 == 1
            if state[queue] > 0 and (leaves or state[queue + 1] < capacity):
                after = replaced(state, queue, state[queue] - 1)
                if not leaves:
                    after = replaced(after, queue + 1, state[queue + 1] + 1)
        return after, sum(state)

    return from_dynamics(
        step,
        states=dict.fromkeys(("q1", "q2", "q3", "q4"), capacity + 1),
        actions=[(1, 2), (1, 3), (4, 2), (4, 3)],
        events=NOTHING + 1,
        probabilities=probabilities,
        discount=discount,
        minimize=True,
        start=(0, 0, 0, 0),
    )
