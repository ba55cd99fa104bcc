"""Pictures of models and results. Each function draws on `ax`, or on a new figure, and returns the axes.

A *subject* is a solution, a step, an evaluation or a learning run; or a model, followed by what to draw.
"""

from mdpkit.views.plot.animation import animate
from mdpkit.views.plot.choices import policy, q_values
from mdpkit.views.plot.episodes import paths, returns
from mdpkit.views.plot.figures import overview, save
from mdpkit.views.plot.hidden import alpha_vectors, beliefs
from mdpkit.views.plot.lines import convergence, curves, learning, level, quality
from mdpkit.views.plot.maps import grey, grey_image, values, visits, world
from mdpkit.views.plot.network import graph
from mdpkit.views.plot.style import data

__all__ = [
    "alpha_vectors",
    "animate",
    "beliefs",
    "convergence",
    "curves",
    "data",
    "graph",
    "grey",
    "grey_image",
    "learning",
    "level",
    "overview",
    "paths",
    "policy",
    "q_values",
    "quality",
    "returns",
    "save",
    "values",
    "visits",
    "world",
]
