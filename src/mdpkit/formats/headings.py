"""Which column of a table is which."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mdpkit.errors import ModelError
from mdpkit.model.names import suggestion

# Compared without case, spaces, punctuation or a unit in brackets.
SYNONYMS = {
    "state": "s from fromstate statefrom source sourcestate src current currentstate origin obs observation "
    "startstate",
    "action": "a act decision choice control policy bestaction optimalaction",
    "next_state": "sprime s2 sp snext nexts next to tostate stateto target targetstate destination dest dst "
    "destinationstate successor newstate statenext nextobs nextobservation endstate",
    "probability": "p pr prob proba probs probabilities chance transitionprobability transitionprob",
    "reward": "r rew rewards payoff profit immediatereward",
    "cost": "c costs immediatecost",
    "terminal": "done terminated terminates isterminal isdone end ends final",
    "truncated": "timeout istruncated",
    "count": "counts frequency freq occurrences",
}
_ROLES = {word: role for role, words in SYNONYMS.items() for word in (role.replace("_", ""), *words.split())}


class Schema(NamedTuple):
    """The columns of a kind of table, in their usual order. A "reward" may be a "cost" instead."""

    required: tuple[str, ...]
    optional: tuple[str, ...]

    def roles(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """The positions of the headings that could play each role."""
        wanted = {*self.required, *self.optional, *(["cost"] if "reward" in self.required else [])}
        found: dict[str, list[int]] = {}
        for position, heading in enumerate(header):
            if (role := _ROLES.get(_key(heading))) in wanted:
                found.setdefault(role, []).append(position)
        return found

    def missing(self, header: Sequence[Any]) -> list[str]:
        found = {"reward" if role == "cost" else role for role in self.roles(header)}
        return [role for role in self.required if role not in found]

    def positions(self, header: Sequence[Any]) -> dict[str, int]:
        """Where each column is. Its proper name wins over a synonym."""
        if missing := self.missing(header):
            raise ModelError(self._describe_missing(missing[0], header))
        positions = {}
        for role, found in self.roles(header).items():
            proper = [at for at in found if _key(header[at]) in (_key(role), "terminated")] or found
            if len(proper) > 1:
                raise ModelError(
                    f"the columns {header[proper[0]]!r} and {header[proper[1]]!r} could both be the "
                    f"{role}; remove or rename one"
                )
            positions[role] = proper[0]
        if "reward" in positions and "cost" in positions:
            raise ModelError(
                f"there are columns for both {header[positions['reward']]!r} and "
                f"{header[positions['cost']]!r}; keep a reward to maximise or a cost to minimise"
            )
        if "terminal" in positions and _key(header[positions["terminal"]]) in ("terminal", "terminated"):
            positions.pop("truncated", None)  # it matters only beside a `done`, which may cover both
        for heading in header if "terminal" in self.optional and "terminal" not in positions else ():
            if suggestion(_key(heading), ["terminal"], cutoff=0.8):
                raise ModelError(f"the column {heading!r} is unknown; call it 'terminal', or remove it")
        return positions

    def _describe_missing(self, role: str, header: Sequence[Any]) -> str:
        needed = ", ".join(self.required).replace("reward", "reward or cost")
        seen = ", ".join(repr(str(heading)[:30]) for heading in header[:12])
        name = "'reward' or 'cost'" if role == "reward" else repr(role)
        hint = {
            "probability": "; if this is a log of steps, use mk.estimate or --log",
            "next_state": "; if this is a matrix, rewrite it with one row for each transition",
        }.get(role, "")
        return f"there is no {name} column among {seen}; the header must name {needed}{hint}"


def _key(heading: Any) -> str:
    text = str(heading)[:100].casefold().strip()
    text = re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", text)
    return re.sub(r"[\W_]", "", re.sub("^s['\N{RIGHT SINGLE QUOTATION MARK}\N{PRIME}]$", "sprime", text))
