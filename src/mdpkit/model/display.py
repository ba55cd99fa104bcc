"""Notebooks ask an object for its own HTML, which the registry's renderer makes."""

from mdpkit.registry import NOTEBOOK


class Displayed:
    def _repr_html_(self) -> str:
        return NOTEBOOK.load()(self)  # type: ignore[no-any-return]
