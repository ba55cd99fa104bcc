"""A table from any source, and the rules for reading its cells as names, numbers and flags."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.tables.columns import Column, cells_of, encode, plain_numbers
from mdpkit.formats.tables.headings import Schema
from mdpkit.model.arrays import Coded, Flags, Floats
from mdpkit.model.numerals import MARKS, decimal_marks, parse_number, readings
from mdpkit.model.validation import NEGLIGIBLE

NUMBER_ROLES = ("probability", "reward", "cost", "count")
TRUE = {"true", "t", "yes", "y", "1", "1.0", "1,0", "x", "wahr", "vrai", "verdadero", "waar", "ja"}
FALSE = {"false", "f", "no", "n", "0", "0.0", "0,0", "", "falsch", "faux", "falso", "onwaar", "nein"}
SAMPLE_ROWS = 50


# A spreadsheet would run a name that begins so, and # begins a comment. An apostrophe keeps it text.
FORMULA = r"'*(?:[=@#]|[+-](?!\d+(?:\.\d+)?$))"


class Unused(NamedTuple):
    """A column with no role, which the user has not said to ignore."""

    heading: str
    cells: Column
    after: str | None  # the role of the numbers before it, if a comma parts them


@dataclass(frozen=True)
class Table:
    """Equally long columns, by role."""

    columns: dict[str, Column]
    place: Callable[[int], str]  # a row's number as the user sees it, such as "line 4"
    from_file: bool = False  # then names are text, and blanks around them mean nothing
    usual_decimal: str | None = "."  # what 1.250 means in such a table, unless other cells say otherwise
    given_decimal: str | None = None
    unused: tuple[Unused, ...] = ()
    ignored: tuple[str, ...] = ()

    @staticmethod
    def of(
        schema: Schema, header: Sequence[Any], columns: Sequence[Column], commas: bool = False, **fields: Any
    ) -> "Table":
        """The table of all these columns, which in a text file may have had `commas` between them."""
        positions, ignored = schema.positions(header), schema.left_out(header)
        after = {at + 1: role for role, at in positions.items() if commas and role in NUMBER_ROLES}
        rest = sorted(set(range(len(header))) - ignored - set(positions.values()))
        return Table(
            {role: columns[at] for role, at in positions.items()},
            unused=tuple(Unused(str(header[at]).strip(), columns[at], after.get(at)) for at in rest),
            ignored=tuple(str(header[at]).strip() for at in sorted(ignored)),
            **fields,
        )

    def __post_init__(self) -> None:
        if self.given_decimal not in (None, *MARKS):
            raise ModelError(f"decimal is {self.given_decimal!r}; it must be '.' or ','")
        if not len(self):
            raise ModelError("the table has no rows")

    def __len__(self) -> int:
        return len(self.columns["state"])

    def error(self, row: int, message: str) -> ModelError:
        return ModelError(f"{self.place(row)}: {message}")

    def names(self, *roles: str, blanks: bool = False) -> Coded:
        """The names in these columns, one column after the other. A blank one is ""."""
        names = encode(*(self.columns[role] for role in roles))
        text = joined(names.cells)
        if text is None:
            names = names.mapped(_as_text if self.from_file else _as_name)
        if self.from_file:
            names = _tidied(names, text or joined(names.cells) or "")
        if not blanks and "" in names.cells:
            column, row = divmod(names.first_row(names.cells.index("")), len(self))
            hint = "" if self.from_file else " (pandas reads NA as missing unless keep_default_na=False)"
            raise self.error(row, f"the {roles[column]} is missing; every row needs one{hint}")
        return names

    def numbers(self, role: str) -> Floats:
        """A column of finite numbers."""
        numbers = self._plain[role]
        if numbers is not None and np.isfinite(numbers).all():
            return numbers
        return np.array(self._each(role, self._number), dtype=np.float64)[self._coded(role).codes]

    def probabilities(self) -> Floats:
        numbers = self.numbers("probability")
        wrong = (numbers < -NEGLIGIBLE) | (numbers > 1.005)
        if wrong.any():
            row = int(wrong.argmax())
            hint = f"; if it is a percentage, write {numbers[row]:g}%" if 2 <= numbers[row] <= 100 else ""
            raise self.error(
                row, f"{self.pair(row)}: the probability is {numbers[row]:.10g}; it must be from 0 to 1{hint}"
            )
        return numbers

    def flags(self, role: str) -> Flags | None:
        """A column of true and false, if there is one. Blank is false."""
        if role not in self.columns:
            return None
        return np.array(self._each(role, _flag), dtype=bool)[self._coded(role).codes]

    def pair(self, row: int) -> str:
        """A row's state and action, for messages."""
        state, action = (self.names(role, blanks=True) for role in ("state", "action"))
        return f"state {state.cells[state.codes[row]]!r}, action {action.cells[action.codes[row]]!r}"

    def _each(self, role: str, read: Callable[[Any], Any]) -> list[Any]:
        values: list[Any] = []
        try:
            for cell in self._coded(role).cells:
                values.append(read(cell))
        except ModelError as error:
            row = self._coded(role).first_row(len(values))
            raise self.error(row, f"{self.pair(row)}: the {role} {error}") from None
        return values

    def _number(self, cell: Any) -> float:
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            raise ModelError("is missing; write 0 if there is none")
        if isinstance(cell, str):
            # Only a number like 1,250 needs the rest of the table to be understood.
            doubtful = len(set(readings(cell).values())) > 1
            try:
                return parse_number(cell, self._decimal_for(cell) if doubtful else None)
            except ModelError as error:
                raise ModelError(f"{error}{', or give the `decimal` mark' * doubtful}") from None
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(cell)):
                return number
        raise ModelError(f"is {cell}; it must be a finite number")

    def _decimal_for(self, cell: str) -> str | None:
        marks = self._decimals
        if not marks and self.usual_decimal is not None and self.usual_decimal in cell:
            return self.usual_decimal
        return next(iter(marks)) if len(marks) == 1 else None

    @cached_property
    def _plain(self) -> dict[str, Floats | None]:
        """The columns of numbers that need no interpreting, unless a later cell shows another mark."""
        roles, mark = [role for role in NUMBER_ROLES if role in self.columns], self.early_decimal
        plain = {role: plain_numbers(self.columns[role], mark) for role in roles}
        if self._marks_among(lambda role: self._coded(role).cells if plain[role] is None else []) <= {mark}:
            return plain
        return {role: plain_numbers(self.columns[role], None) for role in roles}

    @cached_property
    def _decimals(self) -> set[str]:
        return self._marks_among(lambda role: self._coded(role).cells)

    @cached_property
    def early_decimal(self) -> str | None:
        """The decimal mark as far as the first rows show it."""
        marks = self._marks_among(lambda role: cells_of(self.columns[role][:SAMPLE_ROWS]))
        return self.usual_decimal if not marks else next(iter(marks)) if len(marks) == 1 else None

    def _marks_among(self, cells_in: Callable[[str], Sequence[Any]]) -> set[str]:
        if self.given_decimal is not None:
            return {self.given_decimal}
        marks = set()
        for role in NUMBER_ROLES:
            cells = cells_in(role) if role in self.columns else []
            marks |= decimal_marks(cells)
            if role == "probability":  # where 1,000 is never a thousand
                marks |= {mark for mark in MARKS if f"1{mark}000" in cells}
        return marks

    def _coded(self, role: str) -> Coded:
        if role not in self._encoded:
            self._encoded[role] = encode(self.columns[role])
        return self._encoded[role]

    @cached_property
    def _encoded(self) -> dict[str, Coded]:
        return {}


def joined(names: list[Any]) -> str | None:
    """Names as one text, which can be searched far faster than they can. None if some are not text."""
    try:
        return "\0".join(names)
    except TypeError:
        return None


def first_spellings(names: Coded, likeness: Callable[[Any], Any]) -> Coded:
    """With names that are alike merged into the first of them."""
    first: dict[Any, Any] = {}
    return names.mapped(lambda name: first.setdefault(likeness(name), name))


def _tidied(names: Coded, text: str) -> Coded:
    """Without what cannot be seen in a spreadsheet."""
    if not text.isascii() or any(blank in text for blank in " \t\n"):
        names = names.mapped(str.strip)
    if "'" in text:
        names = names.mapped(lambda name: name[1:] if re.match("'" + FORMULA, name) else name)
    if not text.isascii() and _as_seen(text) != text:
        names = first_spellings(names, _as_seen)
    return names


def _as_seen(text: str) -> str:
    return normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").replace("\N{ZERO WIDTH SPACE}", "")


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell)) or type(cell).__name__ == "NAType"


def _as_name(cell: Any) -> Any:
    return "" if _is_missing(cell) else cell.item() if isinstance(cell, np.generic) else cell


def _as_text(cell: Any) -> str:
    """A spreadsheet's cell as it is shown."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def as_word(cell: Any) -> str:
    return "" if _is_missing(cell) else str(cell).strip().casefold()


def _flag(cell: Any) -> bool:
    word = as_word(cell)
    if word not in TRUE and word not in FALSE:
        raise ModelError(f"column has {cell!r}; it must be true or false")
    return word in TRUE
