"""Which column of a table is which."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mdpkit.errors import ModelError
from mdpkit.model.spaces import suggestion

# Compared without case, spaces, punctuation or a unit in brackets.
SYNONYMS = {
    "horizon": "",
    "state": "s from fromstate statefrom source sourcestate src current currentstate origin obs observation "
    "startstate",
    "action": "a act decision choice control policy bestaction optimalaction",
    "next_state": "sprime s2 sp snext nexts next to tostate stateto target targetstate destination dest dst "
    "destinationstate successor newstate statenext nextobs nextobservation endstate",
    "probability": "p pr prob proba probs probabilities chance transitionprobability transitionprob",
    "reward": "r rew rewards payoff profit immediatereward",
    "cost": "c costs immediatecost",
    "terminal": "done dones terminated terminates terminals isterminal isdone end ends final",
    "truncated": "timeout timeouts istruncated truncation truncations timelimittruncated",
    "count": "counts frequency freq occurrences",
}
_ROLES = {word: role for role, words in SYNONYMS.items() for word in (role.replace("_", ""), *words.split())}


class Schema(NamedTuple):
    """The columns of a kind of table, in their usual order. A "reward" may be a "cost" instead."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    chosen: tuple[tuple[str, str], ...] = ()  # the user's heading for a role
    ignored: tuple[str, ...] = ()

    @property
    def wanted(self) -> tuple[str, ...]:
        return (*self.required, *["cost"] * ("reward" in self.required), *self.optional)

    def choosing(self, columns: Mapping[str, str] | None, ignore: Iterable[str] | str) -> "Schema":
        """With the user's `columns` and `ignore`."""
        if not isinstance(columns := {} if columns is None else columns, Mapping):
            raise ModelError(f"columns is {columns!r}; it must be a mapping such as {{'state': 'from'}}")
        for role, heading in columns.items():
            if role not in self.wanted:
                raise ModelError(
                    f"columns has the key {role!r}, but such a table has only {', '.join(self.wanted)}; "
                    "write each of these first, and then its heading"
                )
            if not isinstance(heading, str | int):
                raise ModelError(f"the {role} must be one column's heading, not {heading!r}")
        several = isinstance(ignore, Iterable) and not isinstance(ignore, str)
        ignored = tuple(map(str, ignore if several else [] if ignore is None else [ignore]))
        named = [*map(str, columns.values()), *set(ignored)]
        if twice := [heading for heading in named if named.count(heading) > 1]:
            raise ModelError(f"the column {twice[0]!r} is given two roles, or a role and ignored; keep one")
        return self._replace(
            chosen=tuple((role, str(name)) for role, name in columns.items()), ignored=ignored
        )

    def left_out(self, header: Sequence[Any]) -> set[int]:
        """The positions of the columns that the user ignores."""
        return {position for heading in self.ignored for position in _find(heading, header)}

    def roles(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """The positions of the headings that could play each role."""
        found = {role: at for role, heading in self.chosen if (at := _find(heading, header))}
        taken = self.left_out(header).union(*found.values())
        settled = {role for role, _ in self.chosen}
        settled |= {"reward", "cost"} if settled & {"reward", "cost"} else set()
        for position, heading in enumerate(header):
            role = _ROLES.get(_key(heading), "")
            if role in self.wanted and role not in settled and position not in taken:
                found.setdefault(role, []).append(position)
        return found

    def missing(self, header: Sequence[Any]) -> list[str]:
        found = {"reward" if role == "cost" else role for role in self.roles(header)}
        return [role for role in self.required if role not in found]

    def positions(self, header: Sequence[Any]) -> dict[str, int]:
        """Where each column is. Its proper name wins over a synonym."""
        for name in (*(heading for _, heading in self.chosen), *self.ignored):
            if not _find(name, header):
                raise ModelError(
                    f"there is no column {name!r} among {_listed(header)}{suggestion(name, header)}"
                )
        if missing := self.missing(header):
            raise ModelError(self._describe_missing(missing[0], header))
        positions = {}
        for role, found in self.roles(header).items():
            proper = [at for at in found if _key(header[at]) in (_key(role), "terminated")] or found
            if len(proper) > 1:
                raise ModelError(
                    f"the columns {header[proper[0]]!r} and {header[proper[1]]!r} could both be the "
                    f"{role}; remove or rename one"
                    + (
                        f", or give {self.how_to_map(role, header[proper[0]])}"
                        if header[proper[0]] != header[proper[1]]
                        else ""
                    )
                )
            positions[role] = proper[0]
        if "reward" in positions and "cost" in positions:
            raise ModelError(
                f"there are columns for both {header[positions['reward']]!r} and "
                f"{header[positions['cost']]!r}; to maximise the one, give "
                f"{self.how_to_map('reward', header[positions['reward']])}, and to minimise the other, "
                f"{self.how_to_map('cost', header[positions['cost']])}"
            )
        if "terminal" in positions and _key(header[positions["terminal"]]) in (
            "terminal",
            "terminals",
            "terminated",
        ):
            positions.pop("truncated", None)  # it matters only beside a `done`, which may cover both
        taken = self.left_out(header) | set(positions.values())
        for at, heading in (
            enumerate(header) if "terminal" in self.optional and "terminal" not in positions else ()
        ):
            if at not in taken and suggestion(_key(heading), ["terminal"], cutoff=0.8):
                raise ModelError(
                    f"the column {heading!r} is unknown; call it 'terminal', "
                    f"or give {self.how_to_ignore(heading)}"
                )
        return positions

    def how_to_map(self, role: str, heading: Any) -> str:
        """The option that also gives this column a role, in Python and on the command line."""
        columns = dict(self.chosen) | {role: str(heading)}
        return f"columns={columns!r} (--columns {shlex.join(map('='.join, columns.items()))})"

    def how_to_ignore(self, heading: Any) -> str:
        ignore = [*self.ignored, str(heading)]
        return f"ignore={ignore!r} (--ignore {shlex.join(ignore)})"

    def _describe_missing(self, role: str, header: Sequence[Any]) -> str:
        needed = ", ".join(self.required).replace("reward", "reward or cost")
        name = "'reward' or 'cost'" if role == "reward" else repr(role)
        hint = {
            "probability": "; if this is a log of steps, use mk.estimate or --log",
            "next_state": "; if this is a matrix, rewrite it with one row for each transition",
        }.get(role, "")
        return (
            f"there is no {name} column among {_listed(header)}; the header must name {needed}{hint}. "
            f"If it has another heading, give {self.how_to_map(role, 'HEADING')}"
        )


def words_of(heading: Any) -> str:
    """A heading in lower case, with one space between its words and no unit."""
    text = re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", str(heading)[:100].strip())
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()).strip()


def _find(name: str, header: Sequence[Any]) -> list[int]:
    """The columns with exactly this heading, or else those that differ only as synonyms may."""
    exact = [at for at, heading in enumerate(header) if str(heading).strip() == name.strip()]
    return exact or [at for at, heading in enumerate(header) if _key(heading) == _key(name) != ""]


def _listed(header: Sequence[Any]) -> str:
    return ", ".join(repr(str(heading)[:30]) for heading in header[:12])


def _key(heading: Any) -> str:
    return words_of(
        re.sub(
            "^[sS]['\N{RIGHT SINGLE QUOTATION MARK}\N{PRIME}](?= *$| *[(\\[])", "sprime", str(heading).strip()
        )
    ).replace(" ", "")
