"""Load and save, by a file's suffix."""

import os
from dataclasses import replace
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.formats.atomic import text_file
from mdpkit.formats.decoding import FilePath, naming, read_text
from mdpkit.formats.sources import SPREADSHEETS, suffix_of
from mdpkit.formats.transition_table import from_table
from mdpkit.model.mdp import MDP
from mdpkit.model.validation import checked_discount
from mdpkit.worlds.grid_toml import from_toml, to_toml
from mdpkit.worlds.gridworld import gridworld
from mdpkit.worlds.layout import CellNames

TEXT_TABLES = (".csv", ".tsv", ".txt")
CASSANDRA = (".pomdp", ".mdp")
TABLE_OPTIONS = ("minimize", "terminal", "columns", "ignore", "sheet", "decimal", "similar_names")


def load(path: FilePath, *, discount: float | None = None, start: Any = None, **options: Any) -> Any:
    """The model in a .csv, .tsv, .xlsx, .toml, .npz, .pomdp or .mdp file, or a result saved as .npz.

    `discount` and `start` replace those in the file. Other keywords are those of `from_table` for a
    table, and the settings of `Grid` for a grid.
    """
    _check_path(path)
    checked_discount(discount)
    suffix = suffix_of(path)
    with naming(path):
        if suffix in TEXT_TABLES + SPREADSHEETS:
            _check_options(options, TABLE_OPTIONS)
            return from_table(path, discount=discount, start=start, **options)
        if suffix == ".toml":
            loaded: Any = gridworld(from_toml(read_text(path), **options))
        elif suffix == ".npz":
            from mdpkit.formats import npz

            _check_options(options)
            loaded = npz.read(path)
        elif suffix in CASSANDRA:
            from mdpkit.formats import cassandra

            _check_options(options)
            loaded = cassandra.read(path)
        else:
            raise ModelError("the name must end in .csv, .tsv, .xlsx, .toml, .npz, .pomdp or .mdp")
        return adjusted(loaded, discount, start)


def adjusted(model: Any, discount: float | None, start: Any) -> Any:
    """The model with another discount or start, where they are given."""
    if (discount is not None or start is not None) and not hasattr(model, "with_discount"):
        raise ModelError(f"it holds a {type(model).__name__}, whose discount and start cannot be changed")
    model = model if discount is None else model.with_discount(discount)
    return model if start is None else model.with_start(start)


def save(thing: Any, path: FilePath) -> None:
    """Write a model or a result, completely or not at all.

    .npz holds anything, exactly. .csv and .tsv hold a model's transitions, or a solution's values and
    policy. .toml holds a grid world, and .pomdp a POMDP. Of a POMDP's solution, .alpha holds the
    vectors and .dot the policy graph.
    """
    _check_path(path)
    suffix = suffix_of(path)
    thing = thing.stored() if hasattr(thing, "outline") else thing  # functions cannot be saved
    if suffix == ".npz":
        from mdpkit.formats import npz

        npz.write(thing, path)
    elif suffix in (".csv", ".tsv") and (isinstance(thing, MDP) or _has_values(thing)):
        from mdpkit.formats.writing import model_columns, result_columns, save_csv

        save_csv(model_columns(thing) if isinstance(thing, MDP) else result_columns(thing), path)
    elif (
        suffix == ".toml" and isinstance(getattr(thing, "states", None), CellNames) and isinstance(thing, MDP)
    ):
        with text_file(path) as file:
            file.write(grid_text(thing))
    elif suffix in CASSANDRA:
        from mdpkit.formats import cassandra_writer

        cassandra_writer.write(thing, path)
    elif suffix in (".alpha", ".dot"):
        from mdpkit.formats import alpha

        (alpha.write if suffix == ".alpha" else alpha.write_graph)(thing, path)
    else:
        raise ModelError(
            f"cannot save this {type(thing).__name__} as {path}; use .npz for anything, .csv or .tsv for "
            "an MDP or its solution, .toml for a grid world, or .pomdp for a POMDP"
        )


def grid_text(model: MDP) -> str:
    """A grid world as TOML, with the discount and start that the model now has."""
    grid = replace(model.layout.grid, discount=model.discount)
    if (gridworld(grid).start != model.start).any():
        starts = model.start.nonzero()[0]
        if len(starts) > 1 and model.given_start is not None:
            raise ModelError("TOML cannot hold this start distribution; save the model as .npz")
        grid = replace(grid, start=model.states[starts[0]] if len(starts) == 1 else "random")
    return to_toml(grid)


def _has_values(thing: Any) -> bool:
    model = getattr(thing, "model", None)
    return (isinstance(model, MDP) or hasattr(model, "outline")) and hasattr(thing, "values")


def _check_path(path: Any) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"expected a file's name, not a {type(path).__name__}")


def _check_options(options: dict[str, Any], known: tuple[str, ...] = ()) -> None:
    for name in options:
        if name not in known:
            hint = "; the discount is called `discount`" if name in ("gamma", "beta") else ""
            raise ModelError(f"the option `{name}` does not apply to this kind of file{hint}")
