"""Learning from samples: the verbs, and the rules, strategies and schedules that they take."""

from mdpkit.learning.comparison import Comparison, compare
from mdpkit.learning.exploration import UCB, Curious, EpsilonGreedy, Optimistic, Softmax
from mdpkit.learning.learner import Learner
from mdpkit.learning.model_based import ADP, DynaQ
from mdpkit.learning.monte_carlo import MonteCarlo
from mdpkit.learning.run import Run
from mdpkit.learning.schedules import Decay, ExponentialDecay, LinearDecay
from mdpkit.learning.temporal import TD, DoubleQLearning, ExpectedSarsa, GreedyTD, QLearning, Sarsa
from mdpkit.learning.traces import SarsaLambda, TDLambda
from mdpkit.learning.training import learn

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
]
