"""Finite Markov decision processes: describe, solve with a proven bound, learn, and see the result."""

# ruff: noqa: F401, F403
from typing import TYPE_CHECKING as _TYPE_CHECKING

from mdpkit.api import plots as _plots
from mdpkit.api.beliefs import *
from mdpkit.api.learning import *
from mdpkit.api.modelling import *
from mdpkit.api.planning import *
from mdpkit.api.plots import *
from mdpkit.api.scale import *
from mdpkit.errors import Interrupted, ModelError, ModelWarning, NotConverged
from mdpkit.model.mdp import MDP
from mdpkit.model.pairs import from_pairs

if _TYPE_CHECKING:
    from mdpkit.planning.rational import iterate_exactly as iterate_exactly
    from mdpkit.views import plot as plot
    from mdpkit.views.findings import contrast as contrast
    from mdpkit.views.report import Report as Report
else:
    __getattr__ = _plots.on_demand


def __dir__() -> list[str]:
    return [*globals(), *_plots.ON_DEMAND]
