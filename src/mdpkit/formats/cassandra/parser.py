"""The grammar of Cassandra's files.

Line ends mean nothing in it, but colons do. So the text is cut at its colons: a *piece* of one word is
an index, and a longer one holds an entry's last index, then its data, then the next entry's keyword.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from mdpkit.errors import ModelError
from mdpkit.formats.cassandra.entries import ANY, Entries, check_size
from mdpkit.model.arrays import Floats
from mdpkit.model.numerals import parse_number
from mdpkit.model.spaces import Space, suggestion
from mdpkit.model.validation import LARGEST_REWARD, checked_discount, checked_start

MAX_PAIRS = 20_000_000  # states times actions, and actions times observations
BLOCK = 1 << 20  # characters cut up at once
# What the writer puts for what the format lacks. Other programs see a discount of 1, and a comment.
NO_DISCOUNT = "discount: 1.0 # none was given\n"
MDP_START = "# for mdpkit, start:"
HEADER = (
    "discount",
    "values",
    "states",
    "actions",
    "observations",
    "start",
    "start include",
    "start exclude",
)
INDICES = {
    "T": ("action", "state", "state"),
    "O": ("action", "state", "observation"),
    "OO": ("action", "state", "state", "observation"),
    "R": ("action", "state", "state", "observation"),
}
_GLUED = re.compile(r"(\*|\d+(?=[+-]))(.+)")  # an index that needs no space after it, as in *5 or 0-5


class Numbered(Space):
    """The names 0, 1, 2, ... of things that a file only counts. Look-ups also take their text."""

    def find(self, name: object) -> int | None:
        return super().find(int(name) if isinstance(name, str) and _is_index(name) else name)


class _BadWord(ModelError):
    """A fault in one word of the piece being read."""

    def __init__(self, message: str, word: str) -> None:
        super().__init__(message)
        self.word = word


class Contents:
    """What a file says."""

    def __init__(self, text: str) -> None:
        text = text.replace(NO_DISCOUNT, "\n", 1).replace(MDP_START, "start:", 1)
        self.text = re.sub(r"#[^\n]*", "", text)
        self.names: dict[str, Space] = {}
        self.discount: float | None = None
        self.minimize = False
        self.start: Floats | None = None
        self.transitions = self.sensor = self.rewards = Entries(())
        self._given: set[str] = set()
        self._positions: dict[str, dict[str, int]] = {}
        self._indexable: set[str] = set()  # the kinds of which no name looks like an index
        self._was_reset = False

    def line_of(self, piece: int | None, word: str | None = None) -> int:
        """The line on which a piece begins, or first has a word. With no piece, the last line."""
        if piece is None:
            return 1 + self.text.rstrip().count("\n")
        at = next(islice(re.finditer(":|$", self.text), piece - 1, None)).end() if piece else 0
        found = word and re.compile(rf"(?<![^\s:]){re.escape(word)}(?![^\s:])").search(self.text, at)
        return 1 + self.text.count("\n", 0, found.start() if found else at)

    def take_header(self, keyword: str, words: list[str]) -> None:
        if (name := keyword.partition(" ")[0]) in self._given:
            raise ModelError(f"'{name}:' is given twice; remove one")
        self._given.add(name)
        if not words:
            raise ModelError(f"nothing follows '{keyword}:'")
        if name in ("discount", "values") and len(words) > 1:
            raise _BadWord(f"'{name}:' takes one word, so {words[1]!r} is out of place", words[1])
        if name == "discount":
            self.discount = checked_discount(_number(words[0]))
        elif name == "values":
            if (aim := words[0].lower().removesuffix("s")) not in ("reward", "cost"):
                raise ModelError(f"'values:' is {words[0]!r}; it must be reward or cost")
            self.minimize = aim == "cost"
        elif name == "start":
            self._take_start(keyword, words)
        elif self.transitions.sizes:
            raise ModelError(f"'{name}:' must come before the first T, O or R entry")
        else:
            self._take_names(name[:-1], words)

    def take_entry(self, letter: str, words: list[str], data: list[str], place: int) -> None:
        if not self.transitions.sizes:
            self.begin_entries()
        kinds, observed = INDICES[letter], "observation" in self.names
        if len(words) > len(kinds):
            raise ModelError(f"'{letter}:' takes at most {len(kinds)} indices; is a number missing?")
        if not observed and (letter[0] == "O" or words[3:] not in ([], ["*"])):
            raise ModelError("this entry is about observations, but there is no 'observations:' before it")
        if words[-1] not in self._positions[kinds[len(words) - 1]] and (glued := _GLUED.fullmatch(words[-1])):
            words, data = [*words[:-1], glued[1]], [glued[2], *data]
        if "-" in data or "+" in data:  # a sign is a token of its own
            data = re.sub(r"(?<!\S)([+-]) ", r"\1", " ".join(data)).split()
        try:
            indices = [self._positions[kind][word] for kind, word in zip(kinds, words, strict=False)]
        except KeyError:
            indices = [self._position(kind, word) for kind, word in zip(kinds, words, strict=False)]
        rules = self.transitions if letter == "T" else self.rewards if letter == "R" else self.sensor
        if letter == "O":
            indices.insert(1, ANY)  # the state left
        shape = rules.sizes[len(indices) :]
        if len(data) == 1 and not shape:
            rules.add(indices, _value(data[0], letter), place)
        elif len(data) == 1 and letter != "R" and data[0].lower() in ("uniform", "identity", "reset"):
            self._take_keyword(rules, letter, indices, data[0].lower(), place)
        else:
            values = _values(data, letter)
            if len(values) != math.prod(shape):
                raise ModelError(
                    f"{letter + ': ' + ' : '.join(words)!r} must be followed by {math.prod(shape):,} "
                    f"number{'s' * (math.prod(shape) > 1)}, but has {len(values):,}"
                )
            rules.add_block(indices, np.nonzero(values.reshape(shape)), values[values != 0], place)

    def begin_entries(self) -> None:
        for kind in ("state", "action"):
            if kind not in self.names:
                raise ModelError(f"'{kind}s:' is missing; it must come before the first T, O or R entry")
        states, actions = len(self.names["state"]), len(self.names["action"])
        observations = len(self.names.get("observation", "1"))
        if actions * max(states, observations) > MAX_PAIRS or actions * states**2 * observations >= 2**62:
            raise ModelError(
                f"{states:,} states, {actions:,} actions and {observations:,} observations are too many; "
                f"the limit is {MAX_PAIRS:,} for actions times either of the others"
            )
        self._positions.setdefault("observation", {"*": ANY})
        self.transitions = Entries((actions, states, states))
        self.sensor, self.rewards = (Entries((actions, states, states, observations)) for _ in range(2))

    def _take_names(self, kind: str, words: list[str]) -> None:
        if len(words) == 1 and words[0].isdecimal():
            if not (_is_index(words[0].lstrip("0")) and int(words[0].lstrip("0")) <= MAX_PAIRS):
                raise ModelError(f"there are {words[0][:20]} {kind}s; the limit is from 1 to {MAX_PAIRS:,}")
            self.names[kind], self._positions[kind] = (
                Numbered(range(int(words[0].lstrip("0"))), kind),
                {"*": ANY},
            )
        elif "*" in words:
            raise _BadWord(f"no {kind} can be called '*', which stands for all", "*")
        else:
            self.names[kind] = Space.checked(words, len(words), kind)
            self._positions[kind] = {"*": ANY} | {word: position for position, word in enumerate(words)}
        if len(words) == 1 or not any(map(_is_index, words)):
            self._indexable.add(kind)

    def _position(self, kind: str, word: str) -> int:
        """Where a name or an index points. If some names are themselves numbers, only names are taken."""
        known, names = self._positions[kind], self.names.get(kind, Space(()))
        if word not in known:
            if not _is_index(word) or kind not in self._indexable:
                hint = (
                    f"; they are 0 to {len(names) - 1}"
                    if isinstance(names, Numbered)
                    else suggestion(word, names)
                )
                raise _BadWord(f"there is no {kind} {word[:80]!r}{hint}", word)
            if int(word) >= len(names):
                raise _BadWord(f"there is no {kind} {word}; they are 0 to {len(names) - 1}", word)
            known[word] = int(word)
        return known[word]

    def _take_start(self, keyword: str, words: list[str]) -> None:
        if "state" not in self.names or self._was_reset:
            raise ModelError("'start:' must come after 'states:', and before any 'reset'")
        states = self.names["state"]
        if (
            keyword == "start"
            and len(words) == 1
            and words[0].lower() == "uniform"
            and words[0] not in states
        ):
            return
        numbers = all(word[0] in "0123456789.+-" for word in words)
        one_state = len(words) == 1 and (
            words[0] in states or (_is_index(words[0]) and int(words[0]) < len(states))
        )
        named = len(words) != len(states) and not isinstance(states, Numbered) and words[0] in states
        if keyword == "start" and numbers and not one_state and not named:
            self.start = _start_probabilities(words, states)
            return
        chosen = np.zeros(len(states), bool)
        for position in (self._position("state", word) for word in words):
            chosen[slice(None) if position == ANY else position] = True
        chosen ^= keyword == "start exclude"
        if not chosen.any():
            raise ModelError("'start exclude:' leaves no state to start in")
        self.start = chosen / np.count_nonzero(chosen)

    def _take_keyword(
        self, rules: Entries, letter: str, indices: list[int], keyword: str, place: int
    ) -> None:
        shape = rules.sizes[len(indices) :]
        free = [ANY] * (len(shape) - 1)
        self._was_reset |= keyword == "reset"
        if keyword == "identity" and (len(shape) != 2 or shape[0] != shape[1]):
            raise ModelError("'identity' can only stand for a square matrix")
        if keyword == "reset" and letter != "T":
            raise ModelError("'reset' can only stand for a row of T")
        if keyword == "uniform" or (keyword == "reset" and self.start is None):
            rules.add([*indices, *free, ANY], 1 / shape[-1], place)
            return
        row = self.start if keyword == "reset" and self.start is not None else np.ones(shape[-1])
        cells = np.flatnonzero(row)
        check_size(rules.implied + len(cells), 0, letter)
        rules.implied += len(cells)
        if keyword == "reset":
            rules.add_block(indices + free, [cells], row[cells], place)
        else:
            rules.add_block(indices, [cells, cells], row, place)


def parse(text: str) -> Contents:
    file = Contents(text)
    keyword, words, began, last = "", [], 0, file.text.count(":")
    try:
        for place, piece in enumerate(_pieces(file.text)):
            if len(piece) == 1 and keyword in INDICES and place < last:
                words.append(piece[0])
                continue
            following = "" if place == last else _pop_keyword(piece)
            if keyword in INDICES:
                if not piece:
                    raise ModelError(f"an index of '{keyword}:' is missing")
                file.take_entry(keyword, [*words, piece[0]], piece[1:], began)
            elif keyword:
                file.take_header(keyword, piece)
            elif piece:
                raise _BadWord(f"expected a keyword such as 'states:', but found {piece[0][:80]!r}", piece[0])
            keyword, words, began = following, [], place + 1
        if not file.transitions.sizes:
            began = last
            file.begin_entries()
    except ModelError as error:
        raise ModelError(f"line {file.line_of(began, getattr(error, 'word', None))}: {error}") from None
    return file


def _pieces(text: str) -> Iterator[list[str]]:
    begin = 0
    while (end := text.find(":", begin + BLOCK)) >= 0:
        yield from map(str.split, text[begin:end].split(":"))
        begin = end + 1
    yield from map(str.split, text[begin:].split(":"))


def _pop_keyword(piece: list[str]) -> str:
    if not piece:
        raise ModelError("a colon has nothing before it")
    word = piece.pop()
    if word.upper() in INDICES:
        return word.upper()
    if word.lower() in ("include", "exclude") and piece and piece.pop().lower() == "start":
        return f"start {word.lower()}"
    if word.lower() not in HEADER:
        hint = suggestion(word, HEADER) or "; an entry begins with T:, O: or R:"
        raise _BadWord(f"{word[:80]!r} comes before a colon, but is not a keyword{hint}", word)
    return word.lower()


def _is_index(word: str) -> bool:
    return word.isascii() and word.isdecimal() and len(word) < 19


def _start_probabilities(words: list[str], states: Space) -> Floats:
    if len(words) != len(states):
        raise ModelError(
            f"'start:' has {len(words):,} numbers for {len(states):,} states; "
            "to list states by their indices, write 'start include:'"
        )
    return checked_start(_values(words, "start"), states)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        try:
            return parse_number(word[:400])
        except ModelError as error:
            raise _BadWord(str(error), word) from None


def _value(word: str, letter: str) -> float:
    value = _number(word)
    if letter == "R" and not abs(value) <= LARGEST_REWARD:
        raise _BadWord(f"the reward is {word}; it must be finite, within ±{LARGEST_REWARD:g}", word)
    if letter != "R" and not 0 <= value <= 1.005:
        raise _BadWord(f"the probability is {word}; it must be from 0 to 1", word)
    return value


def _values(words: list[str], letter: str) -> Floats:
    known = {word: _value(word, letter) for word in dict.fromkeys(words)}
    return np.fromiter(map(known.__getitem__, words), np.float64, len(words))
