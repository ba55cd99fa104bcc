"""A policy from a file: a table, JSON, or a saved solution or run."""

from typing import Any

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, naming, read_text, suffix_of
from mdpkit.formats.files import load
from mdpkit.formats.tables.headings import Schema
from mdpkit.formats.tables.sources import read_table
from mdpkit.formats.tables.table import Table
from mdpkit.model.arrays import Coded, Integers
from mdpkit.model.mdp import MDP, NO_ACTION, Specification, stored_model
from mdpkit.model.numerals import parse_number
from mdpkit.model.policy import PolicyLike, as_policy
from mdpkit.model.spaces import Space

POLICY = Schema(("state", "action"), ("probability", "horizon"))


def read_policy(path: FilePath, model: Specification) -> PolicyLike:
    """A policy for `model`, checked, in a form that `evaluate` and `simulate` take.

    The file is a table of `state, action` and optionally `probability`; JSON from states to actions,
    or to the probabilities of actions; or what `mdpkit solve` wrote as CSV, JSON or .npz. States that have
    no choice may be left out.

    Examples
    --------
    >>> read_policy("examples/machine-policy.csv", load("examples/machine.csv"))["new"]
    {'run': 1.0}
    """
    model = stored_model(model)
    with naming(path):
        if suffix_of(path) == ".npz":
            policy = load(path)
            if not hasattr(policy, "policy"):
                raise ModelError(f"it holds a {type(policy).__name__}, which has no policy")
        else:
            table = _json_table(path) if suffix_of(path) == ".json" else read_table(path, POLICY)
            policy = _from_table(table, model)
        _ = as_policy(model, policy).at(0).probabilities  # which checks it
    return policy  # type: ignore[no-any-return]


def _from_table(table: Table, model: MDP) -> Any:
    if "horizon" in table.columns:
        _refuse_plan(max(map(parse_number, map(str, table.names("horizon").cells))))
    states = _positions(table, table.names("state"), model.states)
    actions = _positions(table, table.names("action", blanks=True), model.actions)
    rows = np.flatnonzero((actions != NO_ACTION) & ~model.terminal[states])
    random = "probability" in table.columns
    key = states[rows] * len(model.actions) + (actions[rows] if random else 0)
    repeated = np.delete(rows, np.unique(key, return_index=True)[1])
    if len(repeated):
        remedy = "keep one" if random else "keep one, or add a probability column"
        raise table.error(
            int(repeated[0]), f"{table.pair(int(repeated[0]))} repeats an earlier row; {remedy}"
        )
    if random:
        policy: dict[Any, dict[Any, float]] = {}
        for state, action, probability in zip(
            states[rows], actions[rows], table.probabilities()[rows], strict=True
        ):
            policy.setdefault(model.states[state], {})[model.actions[action]] = float(probability)
        return policy
    positions, given = model.pair_actions[model.first_pair[:-1]], np.diff(model.first_pair) == 1
    positions[states[rows]], given[states[rows]] = actions[rows], True
    if not given.all():
        missing = model.states[int(given.argmin())]
        raise ModelError(f"there is no action for state {missing!r}, which has {model.available(missing)}")
    return positions


def _refuse_plan(horizon: float) -> None:
    if horizon > 1:
        raise ModelError(
            f"it holds only the first step of a plan for {horizon:,.0f} steps. Save the plan as .npz to "
            "follow all of it, or delete the horizon from this file to repeat these actions at every step"
        )


def _positions(table: Table, column: Coded, names: Space) -> Integers:
    positions: list[int] = []
    try:
        for text in column.cells:
            positions.append(names.index(names.from_text(text)) if text else NO_ACTION)
    except ModelError as error:
        raise table.error(column.first_row(len(positions)), str(error)) from None
    return np.array(positions)[column.codes]


def _json_table(path: FilePath) -> Table:
    import json

    text = read_text(path)

    def without_repeats(entries: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in entries:
            if key in found:
                raise ModelError(f"the key {key!r} is given twice, as {found[key]!r} and {value!r}; keep one")
            found[key] = value
        return found

    try:
        data = json.loads(text, object_pairs_hook=without_repeats)
    except ModelError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelError(f"this is not valid JSON: {error}") from None
    if isinstance(data, dict) and isinstance(data.get("policy"), dict):
        _refuse_plan(data["horizon"] if isinstance(data.get("horizon"), int) else 1)
        data = data["policy"]
    if not isinstance(data, dict):
        raise ModelError('a policy in JSON looks like {"new": "run", "worn": {"run": 0.5, "repair": 0.5}}')
    rows = [
        (state, "" if action is None else str(action), probability)
        for state, choice in data.items()
        for action, probability in (choice.items() if isinstance(choice, dict) else [(choice, 1)])
    ]
    random = any(isinstance(choice, dict) for choice in data.values())
    roles = POLICY.required + ("probability",) * random
    columns = {role: [row[at] for row in rows] for at, role in enumerate(roles)}
    return Table(columns, place=lambda row: f"the entry {rows[row][0]!r}")
