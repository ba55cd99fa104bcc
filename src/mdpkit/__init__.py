"""Finite Markov decision processes: describe, solve with a proven bound, learn, and see the result."""

# ruff: noqa: F401, F403
from mdpkit.api.beliefs import *
from mdpkit.api.learning import *
from mdpkit.api.modelling import *
from mdpkit.api.planning import *
from mdpkit.errors import Interrupted, ModelError, ModelWarning, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.pairs import from_pairs
