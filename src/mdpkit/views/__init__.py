"""Text, plots and reports."""

import lazy_loader

# `mdpkit.plot` is looked up here, and only then imports Matplotlib.
__getattr__ = lazy_loader.attach(__name__, submodules=["plot"])[0]
