"""The columns that play no role. One that could change the answer is refused, and the rest are named."""

import re

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.columns import Column, cells_of, encode
from mdpkit.formats.headings import how_to_ignore, how_to_map, words_of
from mdpkit.formats.table import FALSE, SAMPLE_ROWS, TRUE, Table, as_word
from mdpkit.model.numerals import readings
from mdpkit.model.validation import rounding_allowance

# Each is searched for in a heading's words.
QUANTITIES = {
    "count": r"^(n|num|number|times|visits|repeats|multiplicity)$|^(n|num|number of|no of) "
    r"(obs|observ|times|steps|trans|visits|samples|cases|rows)"
    r"|(?<!step )\b(counts?|freq|frequency|occurrences)\b",
    "weight": r"^(w|wt|wgt)$|\bweights?\b",
    "duration": r"^(dt|tau|delta t|elapsed|seconds|minutes|hours|days|weeks|months|years)$"
    r"|\b(durations?|sojourn|holding time|dwell|time taken)\b",
    "probability": r"^(p|pr|prob|probs|proba|chance|likelihood|transition prob)$|\bprobabilit",
}
NUMBERING = r"|unnamed.*|id|index|row|t|time|step|day|episode|run|trial|seed|.* id"  # where 0 and 1 count
REMARKS = r"|(note|comment|remark|description)s?"


def checked_notes(table: Table, is_log: bool) -> tuple[str, ...]:
    """A note that names the unused columns, once none of them could change the answer."""
    for heading, column, after in table.unused:
        if after is not None:
            _refuse_split_numbers(table, heading, column, after)
        if "terminal" not in table.columns and _holds_flags(heading, column):
            raise ModelError(
                f"the column {heading!r} holds true and false, and no column says where episodes end. If "
                f"true ends the episode, give {how_to_map('terminal', heading)}; if it has no bearing on "
                f"that, give {how_to_ignore(heading)}"
            )
        for kind, pattern in QUANTITIES.items():
            if re.search(pattern, words_of(heading)) and _has_effect(table, kind, column, is_log):
                raise ModelError(
                    f"the column {heading!r} looks like a {kind}, which could change the answer. "
                    f"{_use(table, kind, heading, is_log)}To leave it out, give {how_to_ignore(heading)}"
                )
    names = [repr(name) for name in (*(column.heading for column in table.unused), *table.ignored) if name]
    return (f"columns that were ignored: {', '.join(names)}",) if names else ()


def _use(table: Table, kind: str, heading: str, is_log: bool) -> str:
    """The way to make use of such a column, if there is one."""
    if is_log and kind == "probability":
        return "If the rows are a model's transitions and not a log, use mk.load, or leave out --log. "
    if is_log and kind != "duration" and "count" not in table.columns:
        return f"If it is the number of times that each step occurred, give {how_to_map('count', heading)}. "
    return "Every step is taken to last one period. " if kind == "duration" else ""


def _holds_flags(heading: str, column: Column) -> bool:
    if not set(map(as_word, cells_of(column[:SAMPLE_ROWS]))) <= TRUE | FALSE:
        return False
    words = set(map(as_word, encode(column).cells))
    if not words <= TRUE | FALSE or (
        words <= {"0", "1", "0.0", "1.0"} and re.fullmatch(NUMBERING, words_of(heading))
    ):
        return False
    return bool(words & TRUE and words & (FALSE | {"true", "yes"}))


def _has_effect(table: Table, kind: str, column: Column, is_log: bool) -> bool:
    """Text, a column of ones, and the counts behind a table's probabilities have none."""
    coded = encode(column)
    numbers = np.array([max(readings(as_word(cell)).values(), default=np.nan) for cell in coded.cells])
    if kind == "duration" and any(
        re.search(r"\d", as_word(coded.cells[at])) for at in np.flatnonzero(np.isnan(numbers))
    ):
        return True  # such as 2 h or 0:30
    if np.all(np.isnan(numbers) | (numbers == 1)):
        return False
    if is_log or kind == "duration":
        return True
    state, action, counts = table.names("state"), table.names("action"), numbers[coded.codes]
    pair = np.unique(state.codes.astype(np.int64) * len(action.cells) + action.codes, return_inverse=True)[1]
    totals = np.bincount(pair, counts)[pair]
    return not np.all(np.abs(counts - table.probabilities() * totals) <= rounding_allowance(10) * totals)


def _refuse_split_numbers(table: Table, heading: str, column: Column, role: str) -> None:
    """An unquoted 1,250 leaves its 250 in the next column, where other rows have text or nothing."""
    coded = encode(column)
    words = list(map(as_word, coded.cells))
    numeric = [at for at, word in enumerate(words) if word[:1].isdigit() and readings(word)]
    if not numeric or (len(numeric) == len(words) and not re.fullmatch(REMARKS, words_of(heading))):
        return
    tails = [at for at in numeric if re.fullmatch(r"\d{3}(\.\d+)?|\d\d?", words[at])]
    if len(tails) < len(numeric) and not re.fullmatch(REMARKS, words_of(heading)):
        return
    numbers, is_tail = table.numbers(role), np.isin(coded.codes, tails)
    is_short = np.array([len(word) < 3 for word in words])[coded.codes]
    # With a fraction in the column, its decimal mark is known not to be an unquoted comma.
    split = is_tail & (numbers % 1 == 0) & np.where(is_short, not (numbers % 1).any(), np.abs(numbers) < 1000)
    if split.any():
        row = int(split.argmax())
        raise table.error(
            row,
            f"{numbers[row]:g},{words[coded.codes[row]]} could be one {role}, or a {role} and a cell of the "
            f"column {heading!r}. If it is one number, write it without a comma; if not, give "
            f"{how_to_ignore(heading)}",
        )
