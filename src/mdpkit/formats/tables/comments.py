"""The rows of a file that are not data: empty rows, comments, and rows that are commented out."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mdpkit.errors import ModelError

_ERROR_VALUE = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")  # as a spreadsheet exports them


def is_blank(cells: Sequence[Any]) -> bool:
    """Whether a row is empty, or is a comment whatever the other rows hold."""
    first = str(cells[0]).strip() if cells else ""
    if first and not _is_marked(first):
        return False
    return first[1:2] in (" ", "\t", "#") or not any(str(cell).strip() for cell in cells[1:])


def commented_out(columns: Sequence[Sequence[Any]], positions: Mapping[str, int]) -> set[str]:
    """The first cells, such as #3 or #worn, that mark a row as left out and are not an id or a name."""
    firsts = {str(cell).strip() for cell in set(columns[0])}
    marked = set(filter(_is_marked, firsts))
    if not marked or marked == firsts:
        return set()
    if 0 not in (positions["state"], positions["action"], positions.get("next_state")):
        return marked
    if "next_state" not in positions:  # the model will tell whether these are names
        return set()
    others = {str(cell).strip() for at in positions.values() if at for cell in set(columns[at])}
    known = firsts | others
    left_out = {name for name in marked - others if name[1:] in known}
    doubtful = sorted(name for name in marked - others - left_out if not name[1:2].isdigit())
    if doubtful and not any(map(_is_marked, others)):
        raise ModelError(
            f"the row that begins {doubtful[0]!r} could be a comment or hold a name; put a space after "
            "the # of a comment, or an apostrophe before the # of a name"
        )
    return left_out


def _is_marked(first: str) -> bool:
    return first.startswith("#") and not _ERROR_VALUE.fullmatch(first)
