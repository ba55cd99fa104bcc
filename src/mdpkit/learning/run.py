"""What learning returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.learning.environment import outline
from mdpkit.learning.scoring import Judge, Scores
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP, NO_ACTION
from mdpkit.model.names import Names
from mdpkit.model.parsing import Result
from mdpkit.model.types import Flags, Floats, Indices, Integers, read_only
from mdpkit.planning.greedy import optimum_by_state


class Path(NamedTuple):
    """One episode by name. It has one more state than it has actions and rewards."""

    states: list[Any]
    actions: list[Any]
    rewards: list[float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Result, Displayed):
    """What a learner believed at one moment, in the order of `states` and `actions`.

    A rule that only predicts has no Q and no policy: they are None.
    """

    model: MDP | None  # None for an environment
    spaces: str  # an environment's, and otherwise empty
    episodes: int  # finished
    steps: int
    values: Floats
    pair_values: Floats | None  # Q by pair

    @cached_property
    def frame(self) -> MDP:
        """The model, or a stand-in with an environment's states and actions."""
        return outline(self.spaces) if self.model is None else self.model

    @property
    def states(self) -> Names:
        return self.frame.states

    @property
    def actions(self) -> Names:
        return self.frame.actions

    @cached_property
    def q(self) -> Floats | None:
        """Q-values as a (states, actions) table. Unavailable actions hold the worst infinity."""
        if self.pair_values is None:
            return None
        return read_only(self.frame.by_state_and_action(self.pair_values, -self.frame.sign * np.inf))

    @cached_property
    def greedy_pairs(self) -> Flags:
        """For each pair, whether no other in its state looks better."""
        q = self._choices()
        greedy: Flags = q == optimum_by_state(self.frame, q)[self.frame.pair_states]
        return read_only(greedy)

    @cached_property
    def policy(self) -> Integers | None:
        """The first greedy action of each state, as a position in `actions`; -1 for terminal states."""
        if self.pair_values is None:
            return None
        greedy = np.flatnonzero(self.greedy_pairs)
        return read_only(self.frame.pair_actions[greedy[np.searchsorted(greedy, self.frame.first_pair[:-1])]])

    def value(self, state: Any) -> float:
        return float(self.values[self.frame.states.index(state)])

    def action(self, state: Any) -> Any:
        """The policy's action in a state, or None if the state is terminal."""
        return next(iter(self.greedy_actions(state)), None)

    def greedy_actions(self, state: Any) -> list[Any]:
        """The actions that tie for best."""
        pairs = self.frame.pairs_of(self.frame.states.index(state))
        actions = self.frame.pair_actions[pairs][self.greedy_pairs[pairs]]
        return [self.frame.actions[action] for action in actions.tolist() if action != NO_ACTION]

    def q_values(self, state: Any) -> dict[Any, float]:
        """The learnt value of each action that a state has."""
        values = self._choices()[self.frame.pairs_of(self.frame.states.index(state))]
        return dict(zip(self.frame.available(state), values.tolist(), strict=False))

    def _choices(self) -> Floats:
        if self.pair_values is None:
            raise ModelError(
                "this rule only predicts values; for actions, learn with one like mk.QLearning()"
            )
        return self.pair_values

    def __repr__(self) -> str:
        return f"Estimate({len(self.values):,} states, {self.episodes:,} episodes, {self.steps:,} steps)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Estimate):
    """The outcome of learning, and all that is needed to go on with it. Costs stay costs."""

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
    followed: Floats | None  # the chance of each pair under the given policy
    start: Floats | None  # if not the model's
    discount: float
    max_steps: int
    seed: int
    notes: tuple[str, ...]

    room: int
    checkpoint: NDArray[np.uint8]

    @cached_property
    def visits(self) -> Integers:
        """How often each action was taken in each state, as a (states, actions) table."""
        return read_only(self.frame.by_state_and_action(self.pair_visits, 0).astype(np.int64))  # type: ignore[arg-type]

    @cached_property
    def state_visits(self) -> Integers:
        """How often the agent acted in each state."""
        return read_only(np.add.reduceat(self.pair_visits, self.frame.first_pair[:-1].astype(np.intp)))

    @cached_property
    def snapshots(self) -> list[Estimate]:
        q = self.snapshot_pair_values
        snapshots = [
            Estimate(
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
            snapshot.__dict__["frame"] = self.frame
        return snapshots

    def path(self, episode: int) -> Path:
        """A finished episode. -1 is the last."""
        if self.path_pairs is None or self.path_rewards is None or self.path_states is None:
            raise ModelError("this run kept no paths; learn with paths=True")
        if not -self.episodes <= episode < self.episodes:
            raise ModelError(f"there is no episode {episode}: the run has {self.episodes:,}, from 0")
        first = int(self.lengths[:episode].sum())
        span, frame = slice(first, first + int(self.lengths[episode])), self.frame
        return Path(
            [frame.states[state] for state in (int(self.starts[episode]), *self.path_states[span].tolist())],
            [frame.actions[action] for action in frame.pair_actions[self.path_pairs[span]].tolist()],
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
        return self.judge(model).scores(self.moments())

    def judge(self, model: MDP) -> Judge:
        """What scores this run: it holds the exact answer, so one can serve many runs."""
        shape, own = ((len(m.states), len(m.actions)) for m in (model, self.frame))
        if shape != own:
            raise ModelError(f"the model has {shape} states and actions, and the run {own}")
        if model.discount != self.discount:
            model = model.with_discount(self.discount)
        predicted = None
        if self.pair_values is None and self.followed is not None:
            predicted = self.followed
            if not np.array_equal(model.first_pair, self.frame.first_pair):
                predicted = self.frame.by_state_and_action(predicted, 0.0)[
                    model.pair_states, model.pair_actions
                ]
                predicted[model.pair_actions == NO_ACTION] = 1.0
        return Judge(model, predicted, self.start)

    def moments(self) -> list[Estimate]:
        """The snapshots, ending with the run itself."""
        is_last = len(self.snapshot_steps) > 0 and self.snapshot_steps[-1] == self.steps
        return self.snapshots if is_last else [*self.snapshots, self]

    def __repr__(self) -> str:
        return f"Run({self.rule}, {self.episodes:,} episodes, {self.steps:,} steps, seed={self.seed})"
