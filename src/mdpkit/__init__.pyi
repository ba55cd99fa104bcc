"""The public names, and where each lives. A module is imported when one of its names is first used."""

from . import worlds as worlds
from .api import (
    evaluate as evaluate,
    explain as explain,
    iterate as iterate,
    load_share as load_share,
    simulate as simulate,
    solve as solve,
    to_gymnasium as to_gymnasium,
)
from .errors import (
    Interrupted as Interrupted,
    ModelError as ModelError,
    ModelWarning as ModelWarning,
    NotConverged as NotConverged,
)
from .formats.arrays import from_arrays as from_arrays
from .formats.files import load as load, save as save
from .formats.functions import from_function as from_function
from .formats.gym_model import from_gymnasium as from_gymnasium
from .formats.policies import read_policy as read_policy
from .formats.tables.logs import EstimatedMDP as EstimatedMDP, estimate as estimate
from .formats.tables.transitions import from_table as from_table
from .jit.tuples import replaced as replaced
from .learning.compare import compare as compare
from .learning.comparison import Comparison as Comparison
from .learning.exploration import (
    UCB as UCB,
    Curious as Curious,
    EpsilonGreedy as EpsilonGreedy,
    Optimistic as Optimistic,
    Softmax as Softmax,
)
from .learning.learner import Learner as Learner
from .learning.model_based import ADP as ADP, DynaQ as DynaQ
from .learning.monte_carlo import MonteCarlo as MonteCarlo
from .learning.results import Run as Run
from .learning.schedules import (
    Decay as Decay,
    ExponentialDecay as ExponentialDecay,
    LinearDecay as LinearDecay,
)
from .learning.td import (
    TD as TD,
    DoubleQLearning as DoubleQLearning,
    ExpectedSarsa as ExpectedSarsa,
    GreedyTD as GreedyTD,
    QLearning as QLearning,
    Sarsa as Sarsa,
)
from .learning.traces import SarsaLambda as SarsaLambda, TDLambda as TDLambda
from .learning.training import learn as learn
from .model.dynamics import Dynamics as Dynamics, from_dynamics as from_dynamics
from .model.mdp import MDP as MDP
from .model.pairs import from_pairs as from_pairs
from .model.pomdp import POMDP as POMDP
from .model.sensor import with_sensor as with_sensor
from .planning.backward_induction import HorizonSolution as HorizonSolution
from .planning.evaluation import Evaluation as Evaluation, induced_chain as induced_chain
from .planning.history import History as History, history as history
from .planning.linear_program import LinearProgram as LinearProgram
from .planning.lookahead import (
    Explanation as Explanation,
    greedy_policy as greedy_policy,
    q_from_values as q_from_values,
    values_from_q as values_from_q,
)
from .planning.occupancy import expected_visits as expected_visits, termination_chance as termination_chance
from .planning.operator import BellmanOperator as BellmanOperator
from .planning.policy_iteration import (
    ModifiedPolicyIteration as ModifiedPolicyIteration,
    PolicyIteration as PolicyIteration,
)
from .planning.rational import iterate_exactly as iterate_exactly
from .planning.results import Solution as Solution, ValueFunction as ValueFunction
from .planning.steps import Step as Step
from .planning.value_iteration import QIteration as QIteration, ValueIteration as ValueIteration
from .pomdp.policy_graph import PolicyGraph as PolicyGraph
from .pomdp.solution import BeliefSolution as BeliefSolution
from .pomdp.solving import QMDP as QMDP
from .simulation.result import Simulation as Simulation
from .views import plot as plot
from .views.findings import contrast as contrast
from .views.report import Report as Report
from .views.text_results import solution_text as solution_text
from .worlds.grid import Cell as Cell, Grid as Grid
from .worlds.gridworld import gridworld as gridworld
from .worlds.perishable import perishable_inventory as perishable_inventory
from .worlds.queueing import queueing_network as queueing_network
from .worlds.walls import with_wall_sensor as with_wall_sensor
