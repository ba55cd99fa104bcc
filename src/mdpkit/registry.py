"""The one list of methods, rules, strategies, worlds and formats, for Python, the command and the page.

A name is the Python name in lower case with hyphens: `ValueIteration` is `value-iteration`. Nothing is
imported until it is loaded, so any layer may read this.
"""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Entry(NamedTuple):
    name: str
    place: str  # module:attribute, within this package
    title: str
    short: str = ""

    def load(self) -> Any:
        return resolve_name(f"mdpkit.{self.place}")


class Registry(Mapping[str, Entry]):
    """Entries by name. A look-up ignores case, hyphens, underscores and spaces, and takes short names."""

    def __init__(self, *entries: tuple[str, ...]) -> None:
        self.entries = [Entry(*entry) for entry in entries]

    def __getitem__(self, text: str) -> Entry:
        for entry in self.entries:
            if plain(text) in (plain(entry.name), entry.short or None):
                return entry
        raise KeyError(text)

    def __iter__(self) -> Iterator[str]:
        return (entry.name for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def titles(self) -> dict[str, str]:
        return {entry.name: entry.title for entry in self.entries}


def plain(name: str) -> str:
    return "".join(letter for letter in name.casefold() if letter not in "-_ ")


METHODS = Registry(
    ("value-iteration", "planning.value_iteration:ValueIteration", "Value iteration", "vi"),
    ("q-iteration", "planning.value_iteration:QIteration", "Q-iteration", "qi"),
    ("policy-iteration", "planning.policy_iteration:PolicyIteration", "Policy iteration", "pi"),
    (
        "modified-policy-iteration",
        "planning.policy_iteration:ModifiedPolicyIteration",
        "Modified policy iteration",
        "mpi",
    ),
    ("linear-program", "planning.linear_program:LinearProgram", "Linear program", "lp"),
)
POMDP_METHODS = Registry(("qmdp", "pomdp.solving:QMDP", "QMDP"))
RULES = Registry(
    ("monte-carlo", "learning.monte_carlo:MonteCarlo", "Direct utility estimation"),
    ("td", "learning.td:TD", "TD learning"),
    ("td-lambda", "learning.traces:TDLambda", "TD(λ)"),
    ("q-learning", "learning.td:QLearning", "Q-learning"),
    ("sarsa", "learning.td:Sarsa", "SARSA"),
    ("expected-sarsa", "learning.td:ExpectedSarsa", "Expected SARSA"),
    ("double-q-learning", "learning.td:DoubleQLearning", "Double Q-learning"),
    ("sarsa-lambda", "learning.traces:SarsaLambda", "SARSA(λ)"),
    ("dyna-q", "learning.model_based:DynaQ", "Dyna-Q"),
    ("adp", "learning.model_based:ADP", "Adaptive dynamic programming"),
    ("greedy-td", "learning.td:GreedyTD", "Greedy TD"),
)
STRATEGIES = Registry(
    ("epsilon-greedy", "learning.exploration:EpsilonGreedy", "ε-greedy"),
    ("softmax", "learning.exploration:Softmax", "Softmax"),
    ("ucb", "learning.exploration:UCB", "Upper confidence bound"),
    ("optimistic", "learning.exploration:Optimistic", "Optimistic"),
    ("curious", "learning.exploration:Curious", "Curious"),
)
WORLDS = Registry(
    ("walker", "worlds.classics:walker", "4 \N{MULTIPLICATION SIGN} 3 world"),
    ("hazard", "worlds.classics:hazard", "Hazard"),
    ("drift", "worlds.classics:drift", "Drift"),
    ("robot", "worlds.classics:robot", "Robot"),
    ("circle", "worlds.classics:circle", "Circle"),
    ("tiger", "worlds.classics:tiger", "Tiger"),
)

# A format is named by its suffix. Readers take (path, **options), and writers (thing, path).
READERS = Registry(
    *(
        (suffix, "formats.files:read_transitions", "a table")
        for suffix in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
    ),
    (".toml", "formats.files:read_grid", "a grid world"),
    (".npz", "formats.npz:read", "anything"),
    *((suffix, "formats.cassandra.reader:read", "Cassandra's format") for suffix in (".pomdp", ".mdp")),
)
WRITERS = Registry(
    (".npz", "formats.npz:write", "anything"),
    *((suffix, "formats.tables.writing:write", "an MDP or its solution") for suffix in (".csv", ".tsv")),
    (".toml", "formats.files:write_grid", "a grid world"),
    (".pomdp", "formats.cassandra.writer:write", "a POMDP"),
    (".mdp", "formats.cassandra.writer:write", "an MDP"),
    (".alpha", "formats.cassandra.solutions:write", "a POMDP's solution"),
    (".dot", "formats.cassandra.solutions:write_graph", "its policy graph"),
)
NOTEBOOK = Entry("html", "views.notebook:html", "a model or a result")
