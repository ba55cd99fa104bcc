"""A learning run for a terminal."""

import numpy as np

from mdpkit.learning.run import Run
from mdpkit.learning.scoring import Scores
from mdpkit.views.text import counted, numbers, printable, table
from mdpkit.views.text_solution import LISTED_STATES, SAMPLED_STATES, has_map, policy_map, value_map

SHOWN_SCORES = 6


def run_text(run: Run, scores: Scores | str | None = None, *, every_state: bool = False) -> str:
    """`scores` may be the reason that there are none."""
    how = f"exploring by {run.explore}" if run.followed is None else "following the given policy"
    work = f"{counted(run.episodes, 'episode')}, {counted(run.steps, 'step')}"
    parts = [
        printable(f"{run.rule}, {how}, alpha {run.alpha}.")
        + f"\n{work}, discount {run.discount:g}, seed {run.seed}."
    ]
    frame = run.frame
    if has_map(frame) and not every_state:
        parts += [] if run.policy is None else [policy_map(frame, run.policy)]
        parts += [value_map(frame, run.values) or "--all, --csv or --json gives the values."]
    else:
        parts.append(_state_table(run, every_state))
    lines = []
    if run.episodes:
        last = max(1, run.episodes // 10)
        word = "cost" if frame.minimize else "return"
        lines.append(
            f"The last {counted(last, 'episode')} had a mean {word} of {run.returns[-last:].mean():.5g}, "
            f"undiscounted and while exploring, in {run.lengths[-last:].mean():,.1f} steps."
        )
    if isinstance(scores, Scores):
        parts.append(_score_table(scores))
        if scores.policy_value is not None:
            worth = "costs" if frame.minimize else "is worth"
            lines.append(
                f"From the start, the learnt policy {worth} {scores.policy_value[-1]:.7g} "
                f"and an optimal one {scores.best:.7g}."
            )
    elif scores is not None:
        lines.append(f"There is no exact answer to score against: {printable(scores)}")
    lines += [f"Note: {printable(note)}." for note in run.notes]
    return "\n\n".join([*parts, "\n".join(lines)]).rstrip()


def _state_table(run: Run, every_state: bool) -> str:
    frame, count = run.frame, len(run.values)
    shown = np.arange(count)
    if not every_state and count > LISTED_STATES:
        shown = np.sort(np.argsort(-run.state_visits, kind="stable")[:SAMPLED_STATES])
    columns = {
        "state": [frame.states[state] for state in shown.tolist()],
        "cost" if frame.minimize else "value": numbers(run.values[shown], 5),
        "visits": [f"{visits:,}" for visits in run.state_visits[shown].tolist()],
    }
    if run.policy is not None:
        actions = [*frame.actions, "(terminal)"]
        columns["action"] = [actions[action] for action in run.policy[shown].tolist()]
    text = table(list(columns), zip(*columns.values(), strict=True), "<>><"[: len(columns)])
    rest = count - len(shown)
    return text + f"\n... and {rest:,} less visited; --all, --csv or --json gives every state" * (rest > 0)


def _score_table(scores: Scores) -> str:
    rows = np.unique(np.linspace(0, len(scores.steps) - 1, SHOWN_SCORES).round().astype(int))
    columns = {
        "episodes": [f"{count:,}" for count in scores.episodes[rows].tolist()],
        "steps": [f"{count:,}" for count in scores.steps[rows].tolist()],
        "max error": numbers(scores.max_error[rows], 3),
        "rms error": numbers(scores.rms_error[rows], 3),
    }
    if scores.policy_value is not None:
        columns["policy's exact value"] = numbers(scores.policy_value[rows], 5)
    return table(list(columns), zip(*columns.values(), strict=True), ">" * len(columns))
