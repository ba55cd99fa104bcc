"""Exact answers for tiny models, by trying every policy in rational arithmetic.

A problem is a list with, for each state, a list of actions `(reward, {next state: probability})`. The next
state `END` ends the episode. Nothing here shares code with the solvers.
"""

from fractions import Fraction
from itertools import product

import numpy as np

from mdpkit.model.assembly import from_transitions
from mdpkit.model.spaces import Space

END = -1
NEARLY_ONE = 1 - Fraction(1, 10**60)


def random_problem(seed, rewards=(-3, -1, 0, 0.5, 2), ending=0.15, most_states=5):
    """Cyclic or disconnected as chance has it, with probabilities that float64 holds exactly."""
    rng = np.random.default_rng(seed)
    states = int(rng.integers(1, most_states + 1))
    problem = []
    for _ in range(states):
        actions = []
        for _ in range(rng.integers(1, 4)):
            moves = {}
            for probability in [[1.0], [0.5, 0.5], [0.125, 0.875], [0.25, 0.25, 0.5]][
                rng.choice([0, 0, 1, 2, 3])
            ]:
                target = END if rng.random() < ending else int(rng.integers(states))
                moves[target] = moves.get(target, 0.0) + probability
            actions.append((float(rng.choice(rewards)), moves))
        problem.append(actions)
    return problem


def model_of(problem, **settings):
    rows = [
        (state, action, max(target, 0), probability, reward, target == END)
        for state, actions in enumerate(problem)
        for action, (reward, moves) in enumerate(actions)
        for target, probability in moves.items()
    ]
    columns = ("state", "action", "next_state", "probability", "reward", "ends")
    arrays = dict(zip(columns, map(np.array, zip(*rows, strict=True)), strict=True))
    arrays.update(probability=arrays["probability"].astype(float), reward=arrays["reward"].astype(float))
    states = Space.checked(None, len(problem), "state")
    actions = Space.checked(None, max(map(len, problem)), "action")
    return from_transitions(states, actions, **arrays, **settings)


def policies(problem):
    return product(*(range(len(actions)) for actions in problem))


def policy_values(problem, policy, discount):
    """Gauss-Jordan elimination on (I - discount P) v = r."""
    n, table = len(problem), []
    for state, action in enumerate(policy):
        reward, moves = problem[state][action]
        row = [(state == t) - Fraction(discount) * Fraction(moves.get(t, 0)) for t in range(n)]
        table.append([*row, Fraction(reward)])
    for i in range(n):
        table[i] = [x / table[i][i] for x in table[i]]
        for j in range(n):
            if j != i and table[j][i]:
                table[j] = [x - table[j][i] * y for x, y in zip(table[j], table[i], strict=True)]
    return [row[-1] for row in table]


def best_values(problem, discount):
    every = (policy_values(problem, policy, discount) for policy in policies(problem))
    return [max(column) for column in zip(*every, strict=True)]


def gain_and_bias(values_near_one):
    """From the Laurent series V = gain / (1 - discount) + bias + ..., for a gain with a small denominator."""
    gain = [(value * (1 - NEARLY_ONE)).limit_denominator(10**15) for value in values_near_one]
    return gain, [value - g / (1 - NEARLY_ONE) for value, g in zip(values_near_one, gain, strict=True)]


def distance(floats, exact):
    return max(abs(Fraction(float(x)) - y) for x, y in zip(floats, exact, strict=True))
