"""Pictures and reports, and what they are drawn from.

The names in `ON_DEMAND` are imported when first used, since some of them need Matplotlib.
"""

from importlib import import_module
from typing import Any

from mdpkit.planning.history import History, history

__all__ = ["History", "history"]

ON_DEMAND = {
    "plot": ("mdpkit.views.plot", None),
    "Report": ("mdpkit.views.report", "Report"),
    "contrast": ("mdpkit.views.findings", "contrast"),
    "iterate_exactly": ("mdpkit.planning.rational", "iterate_exactly"),
}


def on_demand(name: str) -> Any:
    if name not in ON_DEMAND:
        raise AttributeError(f"module 'mdpkit' has no attribute {name!r}")
    module, member = ON_DEMAND[name]
    return import_module(module) if member is None else getattr(import_module(module), member)
