"""Models too big to write down, and too big for one machine."""

from typing import TYPE_CHECKING, Any

from mdpkit.formats.decoding import FilePath

if TYPE_CHECKING:
    from mdpkit.scale.shares import Share


def load_share(path: FilePath, comm: Any, *, discount: float | None = None, start: Any = None) -> "Share":
    """This rank's share of a model, for `solve`. Every rank of the mpi4py communicator must call it.

    Of an .npz file each rank reads only its own rows. Any other kind of file is first read whole.
    """
    from mdpkit.scale.reading import read_share

    return read_share(path, comm, discount, start)
