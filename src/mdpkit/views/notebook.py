"""Models and results as a notebook shows them: a summary, a picture, and the first rows of a table."""

from contextlib import suppress
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.views import markup
from mdpkit.views.plot.figures import overview, png
from mdpkit.views.plot.subjects import model_of, value_word
from mdpkit.views.text_model import model_text

ROWS = 12
DPI = 90


def html(subject: Any) -> str:
    is_model = hasattr(subject, "with_discount")
    parts = [markup.tag("pre", model_text(subject) if is_model else repr(subject))]
    with suppress(ModelError):  # too large for a graph
        parts.append(markup.image(png(overview(subject), DPI), f"A picture of this {type(subject).__name__}"))
    if hasattr(subject, "q_values") and hasattr(subject, "values") and model_of(subject).layout is None:
        parts.append(_first_states(subject))
    return f"<div>{''.join(parts)}</div>"


def _first_states(result: Any) -> str:
    model = model_of(result)
    states = model.states[:ROWS]
    columns = {"state": list(map(str, states)), value_word(model): result.values[:ROWS]}
    if getattr(result, "gain", None) is not None:
        columns = {"state": columns["state"], "gain": result.gain[:ROWS], "bias": result.values[:ROWS]}
    if hasattr(result, "action") and result.policy is not None:
        columns["action"] = ["(terminal)" if a is None else str(a) for a in map(result.action, states)]
    rest = len(model.states) - len(states)
    return markup.table(columns) + (markup.tag("p", f"and {rest:,} more states") if rest else "")
