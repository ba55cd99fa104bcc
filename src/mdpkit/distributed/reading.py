"""Read only this rank's rows of a model's file."""

from __future__ import annotations

import os
import struct
import zipfile
from dataclasses import fields
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from mdpkit.distributed.communicator import MPICommunicator
from mdpkit.distributed.partition import ARRAYS, Partition, cut
from mdpkit.errors import ModelError
from mdpkit.formats import npz
from mdpkit.formats.disk import FilePath, naming, suffix_of
from mdpkit.formats.files import adjusted, load
from mdpkit.model.mdp import MDP, Specification
from mdpkit.model.validation import DTYPES, checked_start

NOT_AN_MDP = "it holds no stored MDP, which is all that MPI can solve"


def read_partition(path: FilePath, comm: Any, discount: float | None, start: Any) -> Partition:
    communicator = MPICommunicator(comm)
    with communicator.together():
        if isinstance(path, str | os.PathLike) and suffix_of(path) == ".npz":
            with naming(path), npz.opened(path) as unpacker, open(path, "rb") as file:
                partition = cut(*_specification_and_arrays(unpacker, file), communicator)
        elif isinstance(model := load(path), MDP):
            partition = cut(model, {name: getattr(model, name) for name in ARRAYS}, communicator)
        else:
            raise ModelError(f"{path}: {NOT_AN_MDP}")
        return adjusted(partition, discount, start)  # type: ignore[no-any-return]


def _specification_and_arrays(unpacker: Any, file: IO[bytes]) -> tuple[Specification, dict[str, Any]]:
    _, kind, _, packed = unpacker.content()["record"]
    if "record" in (packed.get("model") or ()):  # a saved result brings its model
        _, kind, _, packed = packed["model"]["record"]
    if kind != MDP.__name__:
        raise ModelError(NOT_AN_MDP)
    settings = {field.name: unpacker.unpack(packed[field.name]) for field in fields(Specification)}
    if settings["given_start"] is not None:
        settings["given_start"] = checked_start(settings["given_start"], settings["states"])
    arrays: dict[str, Any] = {}
    for name in filter(packed.get, ARRAYS):
        member = unpacker.archive.getinfo(f"{packed[name]['array']}.npy")
        seekable = member.compress_type == zipfile.ZIP_STORED
        arrays[name] = _Member(file, member) if seekable else unpacker.unpack(packed[name])
        if arrays[name].dtype != DTYPES[name]:
            raise ValueError(f"{name} holds {arrays[name].dtype}")
    return Specification(**settings).with_discount(settings["discount"]), arrays


class _Member:
    """An uncompressed array in a zip file, from which slices are read on request."""

    def __init__(self, file: IO[bytes], member: zipfile.ZipInfo) -> None:
        file.seek(member.header_offset + 26)  # the lengths of the name and extra field that precede the data
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        np.lib.format.read_magic(file)
        (self.length,), _, self.dtype = np.lib.format.read_array_header_1_0(file)
        self.file, self.offset = file, file.tell()
        if self.offset + self.length * self.dtype.itemsize > os.fstat(file.fileno()).st_size:
            raise ValueError(f"{member.filename} declares {self.length:,} numbers")

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, part: slice) -> NDArray[Any]:
        wanted = range(self.length)[part]
        self.file.seek(self.offset + wanted.start * self.dtype.itemsize)
        return np.fromfile(self.file, self.dtype, len(wanted))
