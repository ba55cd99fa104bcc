"""Load and save, by a file's suffix."""

import os
from dataclasses import replace
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, cannot_save, naming, read_text, suffix_of, text_file
from mdpkit.formats.tables.transitions import from_table
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.parsing import Start
from mdpkit.model.validation import checked_discount
from mdpkit.registry import READERS, WRITERS
from mdpkit.worlds.grid import from_toml, to_toml
from mdpkit.worlds.gridworld import gridworld
from mdpkit.worlds.layout import GridSpace

TABLE_OPTIONS = ("minimize", "terminal", "columns", "ignore", "sheet", "decimal", "similar_names")


def load(path: FilePath, *, discount: float | None = None, start: Start = None, **options: Any) -> Any:
    """The model in a .csv, .tsv, .xlsx, .toml, .npz, .pomdp or .mdp file, or a result saved as .npz.

    Parameters
    ----------
    path : str or path
    discount, start : optional
        Replace those in the file.
    **options
        Those of `from_table` for a table, and the settings of `Grid` for a grid.

    Examples
    --------
    >>> load("examples/machine.csv", discount=0.95).states
    ['new', 'worn', 'broken']
    """
    _check_path(path)
    checked_discount(discount)
    with naming(path):
        if suffix_of(path) not in READERS:
            raise ModelError(f"the name must end in {', '.join(READERS)}")
        read = READERS[suffix_of(path)].load()
        if read is read_transitions:  # a table's names may be spelt otherwise than its start
            return read(path, discount=discount, start=start, **options)
        if read is not read_grid:
            _check_options(options)
        return adjusted(read(path, **options), discount, start)


def read_transitions(path: FilePath, **options: Any) -> MDP:
    _check_options(options, ("discount", "start", *TABLE_OPTIONS))
    return from_table(path, **options)


def read_grid(path: FilePath, **settings: Any) -> MDP:
    return gridworld(from_toml(read_text(path), **settings))


def adjusted(model: Any, discount: float | None, start: Any) -> Any:
    """The model with another discount or start, where they are given."""
    if (discount is not None or start is not None) and not hasattr(model, "with_discount"):
        raise ModelError(f"it holds a {type(model).__name__}, whose discount and start cannot be changed")
    model = model if discount is None else model.with_discount(discount)
    return model if start is None else model.with_start(start)


def save(thing: object, path: FilePath) -> None:
    """Write a model or a result, completely or not at all.

    .npz holds anything, exactly. .csv and .tsv hold a model's transitions, or a solution's values and
    policy. .toml holds a grid world, and .pomdp a POMDP. Of a POMDP's solution, .alpha holds the
    vectors and .dot the policy graph.

    Examples
    --------
    >>> save(solution, "policy.csv")  # doctest: +SKIP
    """
    _check_path(path)
    if suffix_of(path) not in WRITERS:
        raise cannot_save(thing, path)
    WRITERS[suffix_of(path)].load()(thing.stored() if isinstance(thing, Specification) else thing, path)


def write_grid(model: object, path: FilePath) -> None:
    if not (isinstance(model, MDP) and isinstance(model.states, GridSpace)):
        raise cannot_save(model, path)
    with text_file(path) as file:
        file.write(grid_text(model))


def grid_text(model: MDP) -> str:
    """A grid world as TOML, with the discount and start that the model now has."""
    grid = replace(model.layout.grid, discount=model.discount)
    if (gridworld(grid).start != model.start).any():
        starts = model.start.nonzero()[0]
        if len(starts) > 1 and model.given_start is not None:
            raise ModelError("TOML cannot hold this start distribution; save the model as .npz")
        grid = replace(grid, start=model.states[starts[0]] if len(starts) == 1 else "random")
    return to_toml(grid)


def _check_path(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"expected a file's name, not a {type(path).__name__}")


def _check_options(options: dict[str, Any], known: tuple[str, ...] = ()) -> None:
    for name in options:
        if name not in known:
            hint = "; the discount is called `discount`" if name in ("gamma", "beta") else ""
            raise ModelError(f"the option `{name}` does not apply to this kind of file{hint}")
