"""Models and results as a notebook shows them: a summary, a picture, and the first rows of a table."""

from contextlib import suppress
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.model.dynamics import Dynamics
from mdpkit.planning.results import ValueFunction
from mdpkit.views import markup
from mdpkit.views.plot.figures import overview, png
from mdpkit.views.text_model import model_text
from mdpkit.views.text_results import shown_columns

ROWS = 12
DPI = 90


def html(subject: Any) -> str:
    is_model = hasattr(subject, "with_discount")
    parts = [markup.tag("pre", model_text(subject) if is_model else repr(subject))]
    if not isinstance(getattr(subject, "model", None), Dynamics):  # a picture would need the whole model
        with suppress(ModelError):  # too large for a graph
            parts.append(
                markup.image(png(overview(subject), DPI), f"A picture of this {type(subject).__name__}")
            )
    if isinstance(subject, ValueFunction) and subject.specification.layout is None:
        columns = shown_columns(subject, range(min(ROWS, len(subject.values))))
        columns |= {
            heading: list(map(str, columns[heading])) for heading in columns.keys() & {"state", "action"}
        }
        rest = len(subject.values) - ROWS
        parts += [markup.table(columns), markup.tag("p", f"and {rest:,} more states") * (rest > 0)]
    parts += [
        markup.tag("p", f"Note: {note}.") for note in getattr(getattr(subject, "model", None), "notes", ())
    ]
    return f"<div>{''.join(parts)}</div>"
