"""Names that may be one name spelt in two ways: in another letter case or spacing, or with a typo."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np

from mdpkit.formats.tables.table import joined
from mdpkit.model.arrays import Coded
from mdpkit.model.spaces import SUGGESTION_POOL

RARITY = 10  # a typo is at least this many times rarer than the name that was meant
# Numbers, signs and lone letters tell names apart on purpose, as in "room 12", "x+" and "bay B".
_LABELS = re.compile(r"[-+.]?\d+|[+<>=]|-$|^-|(?<![^\W\d_])[^\W\d_](?![^\W\d_])")


def twins(names: list[Any]) -> list[tuple[int, int]]:
    """The pairs of positions of names that differ only in letter case or spacing."""
    text = joined(names) or joined([name for name in names if isinstance(name, str)]) or ""
    folded = _likeness(text)
    if folded == text or len(set(folded.split("\0"))) == len(names):
        return []
    first: dict[Any, int] = {}
    pairs = ((first.setdefault(_likeness(name), at), at) for at, name in enumerate(names))
    return [(one, two) for one, two in pairs if one != two]


def merged_twins(names: Coded) -> Coded:
    """With twins merged into their commonest spelling."""
    spelling: dict[Any, Any] = {}
    for at in np.argsort(-np.bincount(names.codes), kind="stable").tolist():
        spelling.setdefault(_likeness(names.cells[at]), names.cells[at])
    return names.mapped(lambda name: spelling[_likeness(name)])


def typos(names: Coded, declared: Sequence[Any] = ()) -> dict[str, str]:
    """Each rare name, unless `declared`, that is one edit from a common name, with that name.

    An edit inserts, deletes or replaces a character, or swaps two neighbours (Damerau, 1964).
    """
    if len(names.cells) > SUGGESTION_POOL:  # so many names are a program's work
        return {}
    counts = dict(zip(names.cells, np.bincount(names.codes).tolist(), strict=True))
    texts = {name: _likeness(name) for name in counts if isinstance(name, str) and len(name) < 100}
    common: dict[str, list[str]] = {}  # by what is left after deleting a character, which neighbours share
    for name in (name for name in texts if counts[name] >= RARITY):
        for rest in _deletions(texts[name]):
            common.setdefault(rest, []).append(name)

    def neighbours(name: str) -> list[str]:
        near = {other for rest in _deletions(texts[name]) for other in common.get(rest, ())}
        return sorted(other for other in near if _is_slip(texts[name], texts[other]))

    found, most = {}, max(counts.values())
    for name in texts:
        if RARITY * counts[name] <= most and (near := neighbours(name)) and name not in declared:
            meant = max(near, key=counts.__getitem__)
            # Where common names are themselves one edit apart, as AAB and ABB are, they are a code.
            is_code = any(RARITY * counts[other] > counts[meant] for other in neighbours(meant))
            if RARITY * counts[name] <= counts[meant] and not (is_code and len(near) > 1):
                found[name] = meant
    return dict(sorted(found.items()))


def _deletions(text: str) -> set[str]:
    return {text[:at] + text[at + 1 :] for at in range(len(text) + 1)}


def _is_slip(typed: str, meant: str) -> bool:
    if typed == meant or _LABELS.findall(typed) != _LABELS.findall(meant):
        return False
    if sum(map(str.isalpha, meant)) < 3 and (set(typed) != set(meant) or not meant.isalpha()):
        return False  # any short name is near any other
    at = next(
        (at for at, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b),
        min(len(typed), len(meant)),
    )
    one, two = typed[at:], meant[at:]
    return one[1:] in (two, two[1:]) or one == two[1:] or one == two[1:2] + two[:1] + two[2:]


def _likeness(name: Any) -> Any:
    """The same for names that differ only in letter case or spacing. It also takes `joined` names."""
    if not isinstance(name, str):
        return name
    text = normalize("NFKC", name).casefold()
    if " " in text:
        text = (
            (re.sub("  +", " ", text) if "  " in text else text)
            .replace(" \0", "\0")
            .replace("\0 ", "\0")
            .strip()
        )
    return text
