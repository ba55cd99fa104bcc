"""The picture that suits a model or a result, for `--plot` and for notebooks."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, replacing, suffix_of
from mdpkit.learning.comparison import Comparison
from mdpkit.learning.results import Run
from mdpkit.planning.history import History
from mdpkit.views.plot import canvas, episodes, hidden, lines, maps, network
from mdpkit.views.plot.animation import animate
from mdpkit.views.plot.subjects import Subject, has_policy, model_of

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".gif")
DPI = 130
CHART = 6.4, 3.0
PATHS = 5

Panel = tuple[str, Callable[..., Axes], tuple[float, float]]  # a title, what draws it, and its inches


def overview(subject: Subject) -> Figure:
    """A figure of one to three panels that sum up any model or result. Pyplot does not hold it."""
    titles, painters, sizes = zip(*_panels(subject), strict=True)
    widths, heights = zip(*sizes, strict=True)
    figure = Figure((max(widths), sum(heights)), layout="compressed")
    parts: Any = figure.subfigures(len(sizes), height_ratios=heights, squeeze=False)
    for title, painter, part in zip(titles, painters, parts.flat, strict=True):
        ax = painter(ax=(figure if len(sizes) == 1 else part).subplots())
        ax.set_title(title, fontsize=11)
        if len(ax.images) and ax.get_xlabel().startswith("x"):
            canvas.add_key(ax, model_of(subject))
    return figure


def save(subject: Any, path: FilePath) -> None:
    """Write a figure, axes, `grey_image`, or the `overview` of anything else. A .gif is made by `animate`."""
    if suffix_of(path) not in SUFFIXES:
        raise ModelError(f"cannot tell what to draw to {path}; end its name in {', '.join(SUFFIXES)}")
    if suffix_of(path) == ".gif":
        return animate(subject, path)
    with replacing(path) as temporary:
        if hasattr(subject, "__array_interface__"):
            if subject.dtype != "uint8" or subject.ndim != 2 or suffix_of(path) != ".png":
                raise ModelError("the only array that can be saved is a grey_image, as .png")
            return Image.fromarray(subject).save(temporary)
        figure: Any = subject.figure.figure if isinstance(subject, Axes | Figure) else overview(subject)
        return figure.savefig(temporary, dpi=DPI, bbox_inches="tight")  # type: ignore[no-any-return]


def png(figure: Figure, dpi: int = DPI) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return file.getvalue()


def _panels(subject: Any) -> list[Panel]:
    if isinstance(subject, History):
        return [("Convergence", partial(lines.convergence, subject), (6.4, 4.0))]
    if isinstance(subject, Comparison):
        title = f"Means of {len(subject.seeds)} seeds, with 95% intervals"
        shown = [metric for metric in ("return", "rms_error", "policy_value") if metric in subject.metrics]
        return [(title * (m == shown[0]), partial(lines.learning, subject, m), CHART) for m in shown]
    if hasattr(subject, "vectors_at"):
        return [("Alpha vectors", partial(hidden.alpha_vectors, subject), (6.4, 4.2))]
    model = model_of(subject)
    size = canvas.size_for(model)
    if hasattr(subject, "discounted_returns"):
        panels: list[Panel] = [("Returns", partial(episodes.returns, subject), CHART)]
        if getattr(subject, "visits", None) is not None:
            panels.insert(0, ("Visits over all episodes", partial(maps.visits, subject), size))
        if model.layout is not None and (kept := min(PATHS, getattr(subject, "paths_kept", 0))):
            panels.insert(0, ("The first episodes", partial(episodes.paths, subject, range(kept)), size))
        return panels
    if not hasattr(subject, "values"):
        if model.layout is None:
            return [("", partial(network.graph, model), network.SIZE)]
        return [("", partial(maps.world, model), size)]
    gain, policy = getattr(subject, "gain", None), has_policy(subject)
    what = "Gains" if gain is not None else "Costs" if model.minimize else "Values"
    draw = partial(maps.values, subject, gain, policy=policy, label=None if gain is None else "gain")
    listed = model.layout is not None or len(model.states) <= 40
    panels = [(what + " and policy" * (policy and listed), draw, size)]
    if isinstance(subject, Run):
        metric = "return" if subject.episodes > 1 or subject.model is None else "rms_error"
        panels.append(("Learning", partial(lines.learning, subject, metric), CHART))
    return panels
