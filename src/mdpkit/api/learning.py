"""Learning from samples: the verbs, and the rules, strategies and schedules that they take."""

from typing import Any

from mdpkit.errors import ModelError
from mdpkit.learning.comparison import Comparison, compare
from mdpkit.learning.exploration import UCB, Curious, EpsilonGreedy, Optimistic, Softmax
from mdpkit.learning.learner import Learner
from mdpkit.learning.model_based import ADP, DynaQ
from mdpkit.learning.monte_carlo import MonteCarlo
from mdpkit.learning.run import Run
from mdpkit.learning.schedules import Decay, ExponentialDecay, LinearDecay
from mdpkit.learning.settings import count
from mdpkit.learning.temporal import TD, DoubleQLearning, ExpectedSarsa, GreedyTD, QLearning, Sarsa
from mdpkit.learning.traces import SarsaLambda, TDLambda
from mdpkit.learning.training import learn
from mdpkit.model.mdp import MDP

__all__ = [
    "ADP",
    "TD",
    "UCB",
    "Comparison",
    "Curious",
    "Decay",
    "DoubleQLearning",
    "DynaQ",
    "EpsilonGreedy",
    "ExpectedSarsa",
    "ExponentialDecay",
    "GreedyTD",
    "Learner",
    "LinearDecay",
    "MonteCarlo",
    "Optimistic",
    "QLearning",
    "Run",
    "Sarsa",
    "SarsaLambda",
    "Softmax",
    "TDLambda",
    "compare",
    "learn",
    "to_gymnasium",
]


def to_gymnasium(model: MDP, *, max_steps: int | None = None, render_mode: str | None = None) -> Any:
    """The model as a Gymnasium environment, whose episodes are truncated after `max_steps`, if given."""
    if not isinstance(model, MDP):
        raise ModelError(f"to_gymnasium takes an MDP, not a {type(model).__name__}")
    from mdpkit.formats.gym_env import make

    return make(model, None if max_steps is None else count(max_steps, "max_steps", 1), render_mode)
