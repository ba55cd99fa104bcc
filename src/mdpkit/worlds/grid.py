"""The description of a grid world, and its form as TOML: a map, a legend and the rules of movement."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.checks import check_choice
from mdpkit.model.numerals import parse_number
from mdpkit.model.spaces import suggestion
from mdpkit.model.validation import checked_discount, rounding_allowance

# Each action's step in (x, y), where y points up. Ties go to the first.
DIRECTIONS = {"up": (0, 1), "down": (0, -1), "right": (1, 0), "left": (-1, 0)}
OUTCOMES = (*DIRECTIONS, "stay")
MAX_CELLS = 100_000_000


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A kind of cell. Its rewards, where given, replace the grid's `step_reward` and `collision_reward`."""

    name: str = ""
    wall: bool = False
    start: bool = False
    terminal: bool = False  # the episode ends here
    absorbing: bool = False  # every action stays here, and pays the reward again
    reward: float | None = None
    collision_reward: float | None = None

    def __post_init__(self) -> None:
        _check_types(self)
        if self.wall + self.terminal + self.absorbing > 1 or (self.start and (self.wall or self.terminal)):
            roles = [role for role in ("wall", "start", "terminal", "absorbing") if getattr(self, role)]
            raise ModelError(f"a cell cannot be both {' and '.join(roles)}; keep one")
        if self.wall and (self.reward, self.collision_reward) != (None, None):
            raise ModelError("a wall is never entered and pays nothing; set the grid's collision_reward")


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Everything that a grid's TOML file says, checked. Edit one with `changed`."""

    map: str  # one line a row, top row first, one symbol a cell
    discount: float | None = None
    reward_on: str = "entry"  # a move pays for the cell it ends in or, with "state", the one it leaves
    step_reward: float = 0.0  # of the cells that have no reward of their own
    collision_reward: float | None = None  # paid instead by a move into a wall or the edge
    slip: float = 0.0  # the probability that a move goes another way
    slip_to: str = "sideways"  # or "any" other direction
    only_available_moves: bool = False  # leave out the actions that aim at a wall or the edge
    start: str | None = None  # "random" or a cell's "x,y"; by default the start cells, or random if none
    origin: int = 0  # the x and y of the bottom left cell
    legend: Mapping[str, Cell] = field(default_factory=dict)  # adds to DEFAULT_LEGEND
    moves: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # replaces `slip` by action

    def __post_init__(self) -> None:
        if isinstance(self.start, tuple | list):
            self.__dict__["start"] = ",".join(map(str, self.start))
        if isinstance(self.map, tuple | list):
            self.__dict__["map"] = "\n".join(map(str, self.map))
        _check_types(self)
        checked_discount(self.discount)
        check_choice(self.reward_on, ("entry", "state"), "reward_on")
        check_choice(self.slip_to, ("sideways", "any"), "slip_to")
        _check_probability(self.slip, "slip")
        if abs(self.origin) > MAX_CELLS:
            raise ModelError(f"origin is {self.origin}; it is usually 0 or 1")
        self.__dict__["legend"] = {symbol: _as_cell(symbol, cell) for symbol, cell in self.legend.items()}
        self.__dict__["moves"] = {action: _as_move(action, move) for action, move in self.moves.items()}
        self.__dict__["map"] = _tidy_map(self.map, self.kinds)

    def changed(self, **settings: Any) -> Grid:
        """A copy with other settings. Entries of `legend` and `moves` are added to those already there."""
        check_keys(settings, Grid)
        for table in ("legend", "moves"):
            if isinstance(settings.get(table), Mapping):
                settings[table] = {**getattr(self, table), **settings[table]}
        return replace(self, **settings)

    @property
    def kinds(self) -> dict[str, Cell]:
        """The whole legend, with the default symbols."""
        return {**DEFAULT_LEGEND, **self.legend}

    def outcomes(self, action: str) -> Mapping[str, float]:
        """The probability that an action heads in each direction, before walls are considered."""
        if action in self.moves:
            return self.moves[action]
        x, y = DIRECTIONS[action]
        excluded = [(x, y)] if self.slip_to == "any" else [(x, y), (-x, -y)]
        slips = [name for name, step in DIRECTIONS.items() if step not in excluded]
        return {action: 1 - self.slip} | dict.fromkeys(slips, self.slip / len(slips))


def check_keys(settings: Mapping[str, Any], kind: type[Grid] | type[Cell]) -> None:
    known = [setting.name for setting in fields(kind)]
    for key in settings:
        if key not in known:
            hint = suggestion(key, known) or f"; the settings are {', '.join(known)}"
            if kind is Cell and key in Grid.__dataclass_fields__:
                hint = "; in a TOML file, put it above [legend]"
            raise ModelError(f"a {kind.__name__.lower()} has no setting {key!r}{hint}")


def _check_types(settings: Grid | Cell) -> None:
    """Hold each field to its annotation, since TOML and the playground may send anything."""
    expected = {"bool": (bool, "true or false"), "str": (str, "text"), "int": (int, "a whole number")}
    for setting in fields(settings):
        value, annotation = getattr(settings, setting.name), str(setting.type)
        if value is None and annotation.endswith("None"):
            continue
        if annotation.startswith("float"):
            settings.__dict__[setting.name] = _as_number(value, setting.name)
            continue
        kind, words = expected.get(annotation.split()[0], (Mapping, "a table"))
        if not isinstance(value, kind):
            raise ModelError(f"{setting.name} is {value!r}; it must be {words}")


def _as_number(value: Any, what: str) -> float:
    """A finite number. TOML has no fractions or percentages, so these come as text: "1/3", "20%"."""
    with suppress(TypeError, ValueError, ArithmeticError):
        number = parse_number(value) if isinstance(value, str) else float(value)
        if math.isfinite(number) and not isinstance(value, bool):
            return number
    raise ModelError(f'{what} is {value!r}; it must be a number such as 0.25, "1/4" or "25%"')


def _check_probability(probability: float, what: str) -> float:
    if not 0 <= probability <= 1:
        raise ModelError(f"{what} is {probability:g}; it must be from 0 to 1")
    return probability


def _as_cell(symbol: Any, cell: Any) -> Cell:
    if not (isinstance(symbol, str) and len(symbol) == 1 and symbol.isprintable()):
        hint = "; in a TOML file, put settings above [legend]" if symbol in Grid.__dataclass_fields__ else ""
        raise ModelError(f"the legend has {symbol!r}, but a cell's symbol is one visible character{hint}")
    if isinstance(cell, Cell):
        return cell
    try:
        if not isinstance(cell, Mapping):
            raise ModelError(f"{cell!r} must be a table such as {{ reward = 1, terminal = true }}")
        check_keys(cell, Cell)
        return Cell(**cell)
    except ModelError as error:
        raise ModelError(f"legend, {symbol!r}: {error}") from None


def _as_move(action: Any, move: Any) -> dict[str, float]:
    check_choice(action, DIRECTIONS, "an action in moves")
    if not isinstance(move, Mapping):
        raise ModelError(f"moves.{action} is {move!r}; it must be a table such as {{ up = 0.9, left = 0.1 }}")
    probabilities = {}
    for outcome, probability in move.items():
        check_choice(outcome, OUTCOMES, f"a direction in moves.{action}")
        what = f"moves.{action}.{outcome}"
        probabilities[outcome] = _check_probability(_as_number(probability, what), what)
    if abs(sum(probabilities.values()) - 1) > rounding_allowance(len(probabilities)):
        raise ModelError(
            f"the probabilities in moves.{action} sum to {sum(probabilities.values()):.10g}, not 1"
        )
    return probabilities


def _tidy_map(text: str, kinds: Collection[str]) -> str:
    """The map without indentation, blank lines or blanks between cells, unless ' ' is in the legend."""
    rows = text.splitlines()
    if " " in kinds:
        rows = [row for row in rows if row]
    else:
        rows = [row.strip() for row in rows if row.strip()]
        if all(len(symbol) == 1 for row in rows for symbol in row.split()):
            rows = ["".join(row.split()) for row in rows]
    if not rows:
        raise ModelError("the map is empty")
    if (cells := sum(map(len, rows))) > MAX_CELLS:
        raise ModelError(f"the map has {cells:,} cells; the limit is {MAX_CELLS:,}")
    known = dict.fromkeys(map(ord, kinds))
    for number, row in enumerate(rows, 1):
        if unknown := row.translate(known):
            raise ModelError(
                f"row {number} of the map has {unknown[0]!r} in column {row.index(unknown[0]) + 1}, which is "
                f"not in the legend ({' '.join(kinds)}); add it there, or use . for a free cell"
            )
        if len(row) != len(rows[0]):
            raise ModelError(
                f"the map is ragged: row {number} has {len(row)} cells and row 1 has {len(rows[0])}; "
                "fill the shorter with . or #"
            )
    return "\n".join(rows)


DEFAULT_LEGEND = {
    ".": Cell(),
    "#": Cell(wall=True),
    "S": Cell(name="start", start=True),
    "G": Cell(name="goal", terminal=True, reward=1.0),
}


SLIPS = {
    "[\u201c\u201d\u2018\u2019]": "use straight quotation marks",
    "\N{NO-BREAK SPACE}": "retype the no-break space in it",
    r"\\": "write a backslash twice",
    r"\b(True|False|TRUE|FALSE)\b": "write true and false in small letters",
    r"=\s*([\u2212\u2013.]|-?[\d.]+(%|/|,\d))": 'write numbers as -0.25, or in quotes: "25%", "1/4"',
    r"^[^\w\s\"'\[] *=": "put quotation marks around the symbol",
    r"^\w+ *= *[A-Za-z]": "put quotation marks around text",
}


def from_toml(text: str, **overrides: Any) -> Grid:
    """The grid that TOML text describes, with some settings replaced."""
    import tomllib

    try:
        settings = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"this is not valid TOML: {error}{_culprit(text, str(error))}") from None
    check_keys(settings, Grid)
    if "map" not in settings:
        raise ModelError('a grid needs `map = """..."""`, above any [table]')
    return Grid(**settings).changed(**overrides) if overrides else Grid(**settings)


def _culprit(text: str, message: str) -> str:
    """The line that the parser's message points to, and a remedy for the usual slips."""
    if not (number := re.search(r"at line (\d+)", message)):
        return ""
    line = text.split("\n")[int(number[1]) - 1].strip()[:120]
    remedy = next((remedy for pattern, remedy in SLIPS.items() if re.search(pattern, line)), None)
    return f": {line!r}" + (f"; {remedy}" if remedy else "")


def to_toml(grid: Grid) -> str:
    """TOML that `from_toml` reads back as the same grid. Settings at their defaults are left out."""
    settings = _given(grid)
    rows = _escaped(settings.pop("map"))
    tables = {name: settings.pop(name) for name in ("legend", "moves")}
    lines = [*(f"{key} = {_value(value)}" for key, value in settings.items()), f'map = """\n{rows}\n"""']
    for name, table in tables.items():
        if table:
            lines += ["", f"[{name}]", *map(_entry, table.items())]
    return "\n".join(lines) + "\n"


def _given(settings: Grid | Cell) -> dict[str, Any]:
    values = ((setting, getattr(settings, setting.name)) for setting in fields(settings))
    return {setting.name: value for setting, value in values if value != setting.default}


def _entry(item: tuple[str, Any]) -> str:
    key, value = item
    return f"{key if key.isascii() and key.isidentifier() else _value(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, Cell):
        value = _given(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(map(_entry, value.items())) + " }" if value else "{}"
    if isinstance(value, str):
        letters = (letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in _escaped(value))
        return f'"{"".join(letters)}"'
    return str(value).lower()


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
