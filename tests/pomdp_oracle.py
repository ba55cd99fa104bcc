"""Small random POMDPs as dense arrays, and their values by brute force. Shares no code with the solvers."""

from dataclasses import dataclass

import numpy as np

import mdpkit as mk
from mdpkit.model.assembly import from_transitions
from mdpkit.model.spaces import Space


@dataclass
class Dense:
    moves: np.ndarray  # [a, s, s'], without the probability that the episode ends
    sensor: np.ndarray  # [a, s', o]
    rewards: np.ndarray  # [a, s]
    discount: float
    sign: float
    model: mk.POMDP

    def value(self, belief, horizon):
        """The best expected total, by trying every action after every history."""
        return self.sign * self._most(np.asarray(belief), horizon)

    def _most(self, weights, horizon):
        if horizon == 0 or not weights.any():
            return 0.0
        return max(
            self.sign * rewards @ weights
            + self.discount * sum(self._most(weights @ moves * seen, horizon - 1) for seen in sensor.T)
            for moves, sensor, rewards in zip(self.moves, self.sensor, self.rewards, strict=True)
        )

    def graph_value(self, graph):
        """What a policy graph earns from the start, by solving the chain on (node, state)."""
        nodes, states = len(graph), self.moves.shape[1]
        chain = np.zeros((nodes, states, nodes, states))
        for node, action in enumerate(graph.actions):
            for observation, target in enumerate(graph.edges[node]):
                if target >= 0:
                    chain[node, :, target] += self.moves[action] * self.sensor[action, :, observation]
        system = np.eye(nodes * states) - self.discount * chain.reshape(nodes * states, -1)
        return np.linalg.solve(system, self.rewards[graph.actions].ravel())[:states] @ self.model.start


def sparse_rows(rng, shape):
    probabilities = rng.random(shape) * (rng.random(shape) < rng.choice([0.3, 0.6, 1.0]))
    np.put_along_axis(probabilities, rng.integers(shape[-1], size=(*shape[:-1], 1)), 0.5, axis=-1)
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def random_pomdp(seed, discount, ending=0.0, most_states=4):
    """Each step ends the episode with a probability of from `ending` to twice that."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(2, most_states + 1), *rng.integers(2, 4, size=2)
    stops = ending * (1 + rng.random((actions, states)))
    moves = sparse_rows(rng, (actions, states, states)) * (1 - stops[..., None])
    sensor = sparse_rows(rng, (actions, states, observations))
    rewards = rng.normal(size=(actions, states)).round(2)
    probabilities = np.concatenate((moves, stops[..., None]), axis=2)
    action, state, arrival = np.nonzero(probabilities)
    hidden = from_transitions(
        Space(range(states)),
        Space(range(actions), "action"),
        state=state,
        action=action,
        next_state=arrival % states,
        probability=probabilities[action, state, arrival],
        reward=rewards[action, state],
        ends=arrival == states,
        start=sparse_rows(rng, (states,)),
        discount=discount,
        minimize=bool(seed % 2),
    )
    return Dense(moves, sensor, rewards, discount, hidden.sign, mk.with_sensor(hidden, sensor))
