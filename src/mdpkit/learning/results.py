"""What learning returns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.learning.environment import specification_of
from mdpkit.learning.scoring import Scorer, Scores
from mdpkit.model.arrays import Flags, Floats, Indices, Integers, read_only
from mdpkit.model.mdp import MDP, NO_ACTION, StateActionPairs
from mdpkit.planning.backup import first_by_state, tied_pairs
from mdpkit.planning.results import ValueFunction


class LearningPath(NamedTuple):
    """One episode by name. It has one more state than it has actions and rewards."""

    states: list[Any]
    actions: list[Any]
    rewards: list[float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Snapshot(ValueFunction):
    """What a learner believed at one moment.

    A rule that only predicts has no Q and no policy: they are None.
    """

    model: MDP | None  # None for an environment
    spaces: str  # an environment's, and otherwise empty
    episodes: int  # finished
    steps: int
    values: Floats
    pair_values: Floats | None  # type: ignore[assignment]

    @cached_property
    def specification(self) -> StateActionPairs:
        return specification_of(self.spaces) if self.model is None else self.model

    @cached_property
    def q(self) -> Floats | None:  # type: ignore[override]
        """Q-values as a (states, actions) table. An unavailable action has -inf, or for costs inf."""
        return None if self.pair_values is None else super().q

    @cached_property
    def greedy_pairs(self) -> Flags:
        """For each pair, whether no other in its state looks better."""
        spec, q = self.specification, self._learnt_q()
        # An estimate is not the sum of any terms, so no rounding can explain a gap.
        return read_only(tied_pairs(spec.first_pair, spec.sign * q, np.zeros(len(q)), 0.0))

    @cached_property
    def policy(self) -> Integers | None:
        """The first greedy action of each state, as a position in `actions`; -1 for terminal states."""
        if self.pair_values is None:
            return None
        spec = self.specification
        return read_only(spec.pair_actions[first_by_state(spec.first_pair, self.greedy_pairs)])

    @property
    def start_value(self) -> float:
        """The estimate at the model's start. An environment's start is known only to a whole run."""
        if self.model is None:
            raise ModelError("an environment's start is not known; ask the run, or use value(state)")
        return super().start_value

    def q_values(self, state: Hashable = None, /, **variables: int) -> dict[Any, float]:
        """The learnt value of each action that a state has."""
        self._learnt_q()
        return super().q_values(state, **variables)

    @cached_property
    def _actions_taken(self) -> Integers:
        self._learnt_q()
        return super()._actions_taken

    def _learnt_q(self) -> Floats:
        if self.pair_values is None:
            raise ModelError(
                "this rule only predicts values; for actions, learn with one like mk.QLearning()"
            )
        return self.pair_values

    def __repr__(self) -> str:
        return f"Snapshot({len(self.values):,} states, {self.episodes:,} episodes, {self.steps:,} steps)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Snapshot):
    """The outcome of learning, and all that is needed to go on with it. Costs stay costs.

    Examples
    --------
    >>> import mdpkit as mk
    >>> run = mk.learn(mk.worlds.circle(), steps=100, seed=0)
    >>> int(run.visits.sum())
    100
    """

    pair_visits: Integers
    returns: Floats  # by episode: the plain sum of its rewards, and the value of the state it ended in
    lengths: Integers
    terminated: Flags  # as against cut short
    starts: Indices

    snapshot_episodes: Integers
    snapshot_steps: Integers
    snapshot_values: Floats  # a row for each snapshot
    snapshot_pair_values: Floats | None

    path_pairs: Indices | None  # by step, if paths were kept
    path_rewards: Floats | None
    path_states: Indices | None  # the state after each step

    rule: str
    explore: str
    alpha: str
    followed: Floats | None  # the probability of each pair under the given policy
    start: Floats | None  # if not the model's
    discount: float
    max_steps: int
    seed: int
    notes: tuple[str, ...]

    room: int
    checkpoint: NDArray[np.uint8]

    @property
    def start_value(self) -> float:
        """The estimate at the model's start or, in an environment, its mean over the first states seen."""
        return (
            float(self.values[self.starts].mean())
            if self.model is None and self.episodes
            else super().start_value
        )

    def _columns(self) -> dict[str, NDArray[Any] | None]:
        return super()._columns() | {"visits": self.state_visits}

    @cached_property
    def visits(self) -> Integers:
        """How often each action was taken in each state, as a (states, actions) table."""
        return read_only(self.specification.by_state_and_action(self.pair_visits, 0).astype(np.int64))  # type: ignore[arg-type]

    @cached_property
    def state_visits(self) -> Integers:
        """How often the agent acted in each state."""
        return read_only(
            np.add.reduceat(self.pair_visits, self.specification.first_pair[:-1].astype(np.intp))
        )

    @cached_property
    def snapshots(self) -> list[Snapshot]:
        q = self.snapshot_pair_values
        snapshots = [
            Snapshot(
                model=self.model,
                spaces=self.spaces,
                episodes=int(self.snapshot_episodes[row]),
                steps=int(self.snapshot_steps[row]),
                values=values,
                pair_values=None if q is None else q[row],
            )
            for row, values in enumerate(self.snapshot_values)
        ]
        for snapshot in snapshots:
            snapshot.__dict__["specification"] = self.specification
        return snapshots

    def path(self, episode: int) -> LearningPath:
        """A finished episode. -1 is the last."""
        if self.path_pairs is None or self.path_rewards is None or self.path_states is None:
            raise ModelError("this run kept no paths; learn with paths=True")
        if not -self.episodes <= episode < self.episodes:
            raise ModelError(f"there is no episode {episode}: the run has {self.episodes:,}, from 0")
        first = int(self.lengths[:episode].sum())
        span, spec = slice(first, first + int(self.lengths[episode])), self.specification
        return LearningPath(
            [spec.states[state] for state in (int(self.starts[episode]), *self.path_states[span].tolist())],
            [spec.actions[action] for action in spec.pair_actions[self.path_pairs[span]].tolist()],
            self.path_rewards[span].tolist(),
        )

    @cached_property
    def scores(self) -> Scores:
        """The snapshots and the final estimate, measured against the exact answer."""
        if self.model is None:
            raise ModelError("the model is not known; give it: run.score(mk.from_gymnasium(env))")
        return self.score(self.model)

    def score(self, model: MDP) -> Scores:
        """`scores`, against a model with the same states and actions."""
        return self.scorer(model).scores(self.moments())

    def scorer(self, model: MDP) -> Scorer:
        """What scores this run: it holds the exact answer, so one can serve many runs."""
        shape, own = ((len(m.states), len(m.actions)) for m in (model, self.specification))
        if shape != own:
            raise ModelError(f"the model has {shape} states and actions, and the run {own}")
        if model.discount != self.discount:
            model = model.with_discount(self.discount)
        predicted = None
        if self.pair_values is None and self.followed is not None:
            predicted = self.followed
            if not np.array_equal(model.first_pair, self.specification.first_pair):
                predicted = self.specification.by_state_and_action(predicted, 0.0)[
                    model.pair_states, model.pair_actions
                ]
                predicted[model.pair_actions == NO_ACTION] = 1.0
        return Scorer(model, predicted, self.start)

    def moments(self) -> list[Snapshot]:
        """The snapshots, ending with the run itself."""
        is_last = len(self.snapshot_steps) > 0 and self.snapshot_steps[-1] == self.steps
        return self.snapshots if is_last else [*self.snapshots, self]

    def __repr__(self) -> str:
        return f"Run({self.rule}, {self.episodes:,} episodes, {self.steps:,} steps, seed={self.seed})"
