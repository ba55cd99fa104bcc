"""Models and results in NumPy's .npz container, without pickle.

The member `mdpkit` holds JSON: {"format": 2, "content": ...}. In it, None, booleans, numbers, strings
and lists stand for themselves, and anything else is an object such as {"tuple": [...]} or
{"array": "model.rewards"}, which names another member. An instance of a class in `KINDS` is
{"record": [role, name, key, fields]}, and {"same": key} if it occurs again. Members are not compressed,
so a reader can seek to any part of an array.
"""

import errno
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from fractions import Fraction
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, replacing
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.spaces import Space

FORMAT = 2
# What format 1 called some classes and fields. It also lacks the fields that have defaults.
FORMAT_1_CLASSES = {"LargeSolution": "Solution", "LargeHorizonSolution": "HorizonSolution"}
FORMAT_1_FIELDS = {
    "POMDP": {
        "first_signal": "first_observed",
        "signals": "observed",
        "signal_chances": "observed_probabilities",
        "signal_rewards": "observed_rewards",
    },
    "Evaluation": {"chances": "probabilities"},
}
INDEX = "mdpkit"
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, "bytes": bytes}
MAX_EXPANSION = 2000  # deflate cannot do better than about 1,000 to 1


def write(thing: Any, path: FilePath) -> None:
    if kind_of(thing) is None:
        raise ModelError(f"cannot save a {type(thing).__name__}; save a model, a solution or a run")
    packer = _Packer()
    index = json.dumps({"format": FORMAT, "content": packer.pack(thing, "")})
    with replacing(path) as temporary, open(temporary, "wb") as file:
        members: dict[str, Any] = {INDEX: np.frombuffer(index.encode(), np.uint8), **packer.arrays}
        np.savez(file, **members)


def read(path: FilePath) -> Any:
    with opened(path) as unpacker:
        return unpacker.unpack(unpacker.content())


@contextmanager
def opened(path: FilePath) -> Iterator["_Unpacker"]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield _Unpacker(archive, os.path.getsize(path))
    except ModelError:
        raise
    except MemoryError:
        raise
    except Exception as error:  # a damaged archive can fail in zipfile, zlib, NumPy or JSON
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # as from a wild seek
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
        raise ModelError(f"the file is truncated, damaged or not an .npz ({error}); save it again") from None


class _Packer:
    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self.specifications: dict[int, Specification] = {}
        self.records: dict[int, str] = {}  # what is referred to twice, such as a model, is stored once

    def pack(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = where if where not in self.arrays else f"{where}.{len(self.arrays)}"
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, Specification) and not isinstance(value, MDP):  # its rows are not in memory
            value = self.specifications.setdefault(id(value), Specification(**value.settings()))
        if stored_as := kind_of(value):
            return self._record(value, stored_as, where)
        if isinstance(value, Space):
            items = value.items if isinstance(value.items, range) else list(value.items)
            return {"names": [self.pack(items, where), value.kind]}
        if isinstance(value, list):
            return self._list(value, where)
        if isinstance(value, dict):
            return {"dict": [self._list(item, where) for item in value.items()]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, Fraction):
            return {"fraction": [value.numerator, value.denominator]}
        for tag, kind in COLLECTIONS.items():
            if isinstance(value, kind):
                return {tag: self._list(value, where)}
        raise ModelError(
            f"cannot save {where}: it holds a {type(value).__name__}, which would need pickle; "
            "use text, numbers, tuples or frozensets"
        )

    def _list(self, items: Any, where: str) -> list[Any]:
        if set(map(type, items)) <= {str, int, float, bool}:
            return list(items)
        return [self.pack(item, where) for item in items]

    def _record(self, record: Any, stored_as: tuple[str, str], where: str) -> Any:
        if id(record) in self.records:
            return {"same": self.records[id(record)]}
        key = self.records[id(record)] = str(len(self.records))
        names = getattr(record, "_fields", None) or [field.name for field in fields(record) if field.init]
        packed = {name: self.pack(getattr(record, name), f"{where}.{name}".lstrip(".")) for name in names}
        return {"record": [*stored_as, key, packed]}


class _Unpacker:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self.archive, self.size = archive, size
        self.records: dict[str, Any] = {}

    def content(self) -> Any:
        if f"{INDEX}.npy" not in self.archive.namelist():
            held = ", ".join(name.removesuffix(".npy") for name in self.archive.namelist()[:8])
            raise ModelError(
                f"this .npz was not saved by mdpkit (it holds {held or 'nothing'}); "
                "read its arrays with numpy.load, and pass them to mk.from_arrays"
            )
        index = json.loads(self.array(INDEX).tobytes())
        self.format = index["format"]
        if self.format not in range(1, FORMAT + 1):
            raise ModelError(
                f"it has format {index['format']}, and this mdpkit reads up to {FORMAT}; upgrade mdpkit"
            )
        if "record" not in index["content"]:
            raise ValueError("it holds no model or result")
        return index["content"]

    def array(self, name: str) -> NDArray[Any]:
        """A member, after checking that the file is large enough for what its header declares."""
        with self.archive.open(f"{name}.npy") as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            declared = math.prod(shape) * dtype.itemsize
            if declared > min(self.archive.getinfo(f"{name}.npy").file_size, MAX_EXPANSION * self.size):
                raise ValueError(f"{name} declares {declared:,} bytes")
            member.seek(0)
            array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        array.setflags(write=False)
        return array

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.unpack(item) if isinstance(item, dict | list) else item for item in packed]
        if not isinstance(packed, dict):
            return packed
        ((tag, content),) = packed.items()
        match tag:
            case "array":
                return self.array(content)
            case "record":
                return self._record(*content)
            case "same":
                return self.records[content]
            case "names":
                return Space(self.unpack(content[0]), content[1])
            case "dict":
                return dict(self.unpack(content))
            case "range":
                return range(*content)
            case "fraction":
                return Fraction(*map(int, content))
        return COLLECTIONS[tag](self.unpack(list(content)))

    def _record(self, role: str, name: str, key: str, packed: dict[str, Any]) -> Any:
        if self.format == 1:
            name, renamed = FORMAT_1_CLASSES.get(name, name), FORMAT_1_FIELDS.get(name, {})
            packed = {renamed.get(field, field): value for field, value in packed.items()}
        values = {field: self.unpack(value) for field, value in packed.items()}
        _check_sizes(values)
        try:
            self.records[key] = class_of(role, name)(**values)
        except (ModelError, MemoryError):
            raise
        except Exception as error:  # the checksums held, so the cause may well lie outside the file
            raise ModelError(f"it was read, but building its {name} failed with {error!r}") from error
        return self.records[key]


def _check_sizes(result: dict[str, Any]) -> None:
    """Models check themselves. A result's arrays must fit its model before they meet in a kernel."""
    if not isinstance(model := result.get("model"), MDP):
        return
    for name in ("values", "policy", "gain", "terminal_values"):
        if isinstance(array := result.get(name), np.ndarray):
            unknown_action = (
                name == "policy" and array.dtype.kind == "i" and array.max() >= len(model.actions)
            )
            if len(model.states) not in array.shape or unknown_action:
                raise ValueError(f"its array {name!r} does not fit its model")


# The keys are part of the format, as are the names of each class's fields. If a class is moved or renamed,
# change only its place. A file can ask for no other class, and a module is imported only if it is asked for.
KINDS = {
    ("model", "MDP"): "mdpkit.model.mdp:MDP",
    ("model", "EstimatedMDP"): "mdpkit.formats.tables.logs:EstimatedMDP",
    ("model", "POMDP"): "mdpkit.model.pomdp:POMDP",
    ("result", "Solution"): "mdpkit.planning.results:Solution",
    ("result", "HorizonSolution"): "mdpkit.planning.backward_induction:HorizonSolution",
    ("result", "Evaluation"): "mdpkit.planning.evaluation:Evaluation",
    ("result", "Explanation"): "mdpkit.planning.lookahead:Explanation",
    ("result", "Simulation"): "mdpkit.simulation.result:Simulation",
    ("result", "Run"): "mdpkit.learning.results:Run",
    ("result", "Estimate"): "mdpkit.learning.results:Snapshot",
    ("result", "Scores"): "mdpkit.learning.scoring:Scores",
    ("result", "Comparison"): "mdpkit.learning.comparison:Comparison",
    ("result", "BeliefSolution"): "mdpkit.pomdp.solution:BeliefSolution",
    ("result", "BeliefSimulation"): "mdpkit.pomdp.episodes:BeliefSimulation",
    ("result", "PolicyGraph"): "mdpkit.pomdp.policy_graph:PolicyGraph",
    ("part", "ActionBackup"): "mdpkit.planning.lookahead:ActionBackup",
    ("part", "Term"): "mdpkit.planning.lookahead:Term",
    ("part", "Grid"): "mdpkit.worlds.grid:Grid",
    ("part", "Cell"): "mdpkit.worlds.grid:Cell",
    ("part", "Layout"): "mdpkit.worlds.layout:Layout",
    ("part", "CellNames"): "mdpkit.worlds.layout:GridSpace",
    ("part", "Outline"): "mdpkit.model.mdp:Specification",
    ("part", "Box"): "mdpkit.model.spaces:ProductSpace",
}
_STORED_AS = {place: kind for kind, place in KINDS.items()}


def kind_of(value: object) -> tuple[str, str] | None:
    """The role and name under which a value is stored, if its class is in the table."""
    return _STORED_AS.get(f"{type(value).__module__}:{type(value).__name__}")


def class_of(role: str, name: str) -> Any:
    if (role, name) not in KINDS:
        raise ModelError(f"it holds a {role} called {name}, which this mdpkit does not know; upgrade mdpkit")
    module, _, attribute = KINDS[role, name].partition(":")
    return getattr(import_module(module), attribute)
