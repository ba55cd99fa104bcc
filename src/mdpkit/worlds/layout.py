"""Where a grid's states lie: their names, and what drawing needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdpkit.errors import ModelError
from mdpkit.model.arrays import Flags, Indices, read_only
from mdpkit.model.spaces import Space
from mdpkit.worlds.grid import DIRECTIONS, Cell, Grid


@dataclass(frozen=True, eq=False)
class Layout:
    """A grid as an image, top row first. States are its free cells in reading order."""

    grid: Grid
    moves: tuple[str, ...] = tuple(DIRECTIONS)  # the direction of each of the model's actions

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        rows = self.grid.map.count("\n") + 1
        return rows, (len(self.grid.map) + 1) // rows - 1

    @property
    def symbols(self) -> tuple[str, ...]:
        """The legend's symbols."""
        return tuple(self.grid.kinds)

    @property
    def legend(self) -> tuple[Cell, ...]:
        """What each of `symbols` stands for."""
        return tuple(self.grid.kinds.values())

    @property
    def directions(self) -> tuple[tuple[int, int], ...]:
        """Each action's step in (x, y), where y points up."""
        return tuple(DIRECTIONS[move] for move in self.moves)

    @cached_property
    def kinds(self) -> NDArray[np.unsignedinteger[Any]]:
        """An image of each cell's position in `legend`."""
        codes = [ord(symbol) for symbol in self.symbols]
        positions = np.zeros(max(codes) + 1, np.min_scalar_type(len(codes)))
        positions[codes] = range(len(codes))
        letters = np.frombuffer((self.grid.map + "\n").encode("utf-32-le"), "<u4")
        kinds: NDArray[np.unsignedinteger[Any]] = positions[letters.reshape(self.shape[0], -1)[:, :-1]]
        return read_only(kinds)

    @cached_property
    def walls(self) -> Flags:
        """An image of where the walls are."""
        walls: Flags = np.array([cell.wall for cell in self.legend])[self.kinds]
        return read_only(walls)

    @cached_property
    def cells(self) -> Indices:
        """Each state's place in the flattened image: its row and column are `divmod(cell, shape[1])`."""
        return read_only(np.flatnonzero(~self.walls).astype(np.uint32))

    def image(self, by_state: ArrayLike, wall: float = np.nan) -> NDArray[Any]:
        """Spread one number for each state, or one row of numbers, over the map."""
        by_state = np.asarray(by_state)
        image = np.full((*self.shape, *by_state.shape[1:]), wall, np.result_type(by_state, np.asarray(wall)))
        image[~self.walls] = by_state
        return image

    def marked(self, symbol: str) -> list[str]:
        """The names of the states that the map shows with this symbol."""
        shown = np.array(self.symbols)[self.kinds] == symbol
        return [GridSpace(self)[state] for state in np.flatnonzero(shown[~self.walls]).tolist()]

    def coordinates(self, cell: int) -> tuple[int, int]:
        """The x and y of a place in the flattened image."""
        row, column = divmod(cell, self.shape[1])
        return column + self.grid.origin, self.shape[0] - 1 - row + self.grid.origin

    def cell_at(self, x: int, y: int) -> int | None:
        """The place of (x, y) in the flattened image, or None if it is off the map."""
        rows, columns = self.shape
        row, column = rows - 1 - (y - self.grid.origin), x - self.grid.origin
        return row * columns + column if 0 <= row < rows and 0 <= column < columns else None


@dataclass(frozen=True, eq=False, repr=False)
class GridSpace(Space):
    """The names "x,y" of a grid's states, made when asked for. Look-ups also take (x, y)."""

    layout: Layout
    kind: str = "state"

    def find(self, name: Any) -> int | None:
        cell, cells = self._cell(name), self.layout.cells
        if cell is None or self.layout.walls.flat[cell]:
            return None
        return int(cells.searchsorted(np.uint32(cell)))

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        if (position := self.find(name)) is not None:
            return position
        if self._cell(name) is not None:
            raise ModelError(f"there is no state {name!r}: that cell is a wall")
        (rows, columns), origin = self.layout.shape, self.layout.grid.origin
        raise ModelError(
            f"there is no state {name!r}; cells are called 'x,y', from '{origin},{origin}' at the "
            f"bottom left to '{origin + columns - 1},{origin + rows - 1}' at the top right"
        )

    def from_text(self, text: str) -> Any:
        return self[self.index(text)]

    def _cell(self, name: Any) -> int | None:
        parts = name.strip("()").split(",") if isinstance(name, str) else name
        try:
            x, y = (int(str(part)) for part in parts)
        except (TypeError, ValueError):
            return None
        return self.layout.cell_at(x, y)

    def _name(self, cell: int) -> str:
        return "{},{}".format(*self.layout.coordinates(cell))

    def __len__(self) -> int:
        return len(self.layout.cells)

    def __getitem__(self, position: Any) -> Any:
        cells = self.layout.cells[position].tolist()
        return tuple(map(self._name, cells)) if isinstance(position, slice) else self._name(cells)

    def __iter__(self) -> Iterator[str]:
        return map(self._name, self.layout.cells.data)
