"""The columns that play no role. One that could change the answer is refused, and the rest are named."""

import re

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.tables.columns import Column, cells_of, encode, plain_numbers
from mdpkit.formats.tables.headings import Schema, words_of
from mdpkit.formats.tables.table import FALSE, SAMPLE_ROWS, TRUE, Table, Unused, as_word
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
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TAIL = re.compile(r"\d{3}(\.\d+)?|\d\d?")  # what follows a thousands separator or a decimal comma


def checked_notes(table: Table, schema: Schema) -> tuple[str, ...]:
    """A note that names the unused columns, once none of them could change the answer."""
    for unused in table.unused:
        heading, column, after = unused
        if after is not None:
            _refuse_split_numbers(table, schema, unused)
        if "terminal" not in table.columns and _holds_flags(heading, column):
            raise ModelError(
                f"the column {heading!r} holds true and false, and no column says where episodes end. If "
                f"true ends the episode, give {schema.how_to_map('terminal', heading)}; if it has no "
                f"bearing on that, give {schema.how_to_ignore(heading)}"
            )
        for kind, pattern in QUANTITIES.items():
            if re.search(pattern, words_of(heading)) and _has_effect(table, kind, column):
                raise ModelError(
                    f"the column {heading!r} looks like a {kind}, which could change the answer. "
                    f"{_use(table, schema, kind, heading)}"
                    f"To leave it out, give {schema.how_to_ignore(heading)}"
                )
    names = [repr(name) for name in (*(column.heading for column in table.unused), *table.ignored) if name]
    return (f"columns that were ignored: {', '.join(names)}",) if names else ()


def _use(table: Table, schema: Schema, kind: str, heading: str) -> str:
    """The way to make use of such a column, if there is one."""
    is_log = "probability" not in table.columns
    if is_log and kind == "probability":
        return "If the rows are a model's transitions and not a log, use mk.load, or leave out --log. "
    if is_log and kind != "duration" and "count" not in table.columns:
        return f"If it counts how often each step occurred, give {schema.how_to_map('count', heading)}. "
    return "Every step is taken to last one period. " if kind == "duration" else ""


def _holds_flags(heading: str, column: Column) -> bool:
    words = set(map(as_word, cells_of(column[:SAMPLE_ROWS])))
    try:
        words |= set(map(as_word, encode(column).cells)) if words <= TRUE | FALSE else set()
    except ModelError:  # it holds lists or dictionaries, as a log's `info` may
        return False
    if not words <= TRUE | FALSE or (
        words <= {"0", "1", "0.0", "1.0"} and re.fullmatch(NUMBERING, words_of(heading))
    ):
        return False
    return bool(words & TRUE and words & (FALSE | {"true", "yes"}))


def _has_effect(table: Table, kind: str, column: Column) -> bool:
    """Words, a column of ones, and the counts behind a table's probabilities have none."""
    counts = plain_numbers(column, ".")
    if counts is None:
        coded = encode(column)
        words = list(map(as_word, coded.cells))
        if kind == "duration" and any(word[:1].isdigit() and word != "1" for word in words):
            return True  # such as 2 h or 0:30
        counts = np.array([max(readings(word).values(), default=np.nan) for word in words])[coded.codes]
    if np.all(np.isnan(counts) | (counts == 1)):
        return False
    if kind != "count" or "probability" not in table.columns or len(counts) != len(table):
        return True
    state, action = table.names("state"), table.names("action")
    pair = np.unique(state.codes.astype(np.int64) * len(action.cells) + action.codes, return_inverse=True)[1]
    totals = np.bincount(pair, counts)[pair]
    return not np.all(np.abs(counts - table.probabilities() * totals) <= rounding_allowance(10) * totals)


def _refuse_split_numbers(table: Table, schema: Schema, unused: Unused) -> None:
    """An unquoted 1,250 leaves its 250 in the next column, where other rows have text or nothing."""
    heading, column, role = unused.heading, unused.cells, str(unused.after)
    holds_remarks = re.fullmatch(REMARKS, words_of(heading))
    if not holds_remarks and plain_numbers(column, ".") is not None:
        return
    coded = encode(column)
    words = list(map(as_word, coded.cells))
    if not holds_remarks and any(_NUMBER.fullmatch(word) and not _TAIL.fullmatch(word) for word in words):
        return
    if not (tails := [at for at, word in enumerate(words) if _TAIL.fullmatch(word)]):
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
            f"{schema.how_to_ignore(heading)}",
        )
