"""A solve or a learning run as a GIF."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mdpkit.errors import ModelError
from mdpkit.formats.disk import FilePath, replacing, suffix_of
from mdpkit.learning.results import Run
from mdpkit.model.checks import check_count, check_positive
from mdpkit.planning.history import checked_steps
from mdpkit.views.plot import canvas, maps, style
from mdpkit.views.plot.subjects import has_policy, model_of

MAX_FRAMES = 500
LAST_FRAME_SECONDS = 2.0


def animate(source: Run | Iterable[Any], path: FilePath, *, frames: int = 40, fps: float = 6.0) -> None:
    """Write the values and policy of the steps of `iterate`, or of a run's snapshots, on one colour scale.

    Of more steps than `frames`, the early ones are kept more densely, since they change the most.
    """
    if suffix_of(path) != ".gif":
        raise ModelError(f"an animation is a GIF, so the name {path} must end in .gif")
    check_count(frames, "frames", least=2, most=MAX_FRAMES)
    check_positive(fps, "fps")
    moments = _thinned(source.moments() if isinstance(source, Run) else checked_steps(source), frames)
    model = model_of(moments[0])
    low, high = min(at.values.min() for at in moments), max(at.values.max() for at in moments)
    if model.layout is None:  # bars start from zero, and their labels need room
        low, high = 1.4 * min(low, 0), 1.4 * max(high, 0)
    figure = Figure(canvas.size_for(model), dpi=80, layout="compressed")
    screen, ax = FigureCanvasAgg(figure), figure.subplots()
    images: list[Image.Image] = []
    for moment in reversed(moments):  # the last has the widest labels, so it sets the layout
        if images:
            figure.set_layout_engine("none")
            for artist in [*ax.images, *ax.collections, *ax.artists, *ax.patches, *ax.texts, *ax.lines]:
                artist.remove()
            style.forget(ax)
        maps.values(moment, ax=ax, policy=has_policy(moment), limits=(low, high), colour_bar=not images)
        ax.set_title(_title(moment))
        screen.draw()  # type: ignore[no-untyped-call]
        images.append(Image.fromarray(np.asarray(screen.buffer_rgba())[..., :3]))  # type: ignore[no-untyped-call]
    # One palette for all frames keeps the colours from flickering.
    samples = np.vstack([np.asarray(images[at]) for at in (0, len(images) // 2, -1)])
    palette = Image.fromarray(samples).quantize(method=Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in reversed(images))
    milliseconds = [min(max(1000 / fps, 20), 60_000)] * len(rest) + [1000 * LAST_FRAME_SECONDS]
    with replacing(path) as temporary:
        first.save(temporary, save_all=True, append_images=rest, duration=milliseconds, loop=0)


def _thinned(moments: Iterable[Any], frames: int) -> list[Any]:
    """At most `frames` of them, with the first and the last, and never more than that in memory."""
    kept: dict[int, Any] = {}
    for number, moment in enumerate(moments, 1):
        kept[number] = moment
        if len(kept) > frames:
            numbers = list(kept)
            times = np.sqrt(numbers)
            del kept[numbers[1 + int((times[2:] - times[:-2]).argmin())]]
    return list(kept.values())


def _title(moment: Any) -> str:
    if hasattr(moment, "episodes"):
        return f"after {moment.episodes:,} episodes ({moment.steps:,} steps)"
    kind = getattr(moment, "kind", "sweep")
    when = f"sweep {moment.iteration:,}" if kind == "sweep" else f"round {moment.iteration:,}, {kind}"
    return "start" if kind == "start" else f"{when}: change {moment.change:.3g}"
