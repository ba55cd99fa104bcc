"""Rules, strategies and schedules as text, and back.

The text is the Python that makes the part, such as `SarsaLambda(lam=0.9)`. It is parsed, never run.
"""

import ast
import math
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.learning.settings import PARTS, Function
from mdpkit.learning.temporal import GreedyTD
from mdpkit.model.mdp import MDP
from mdpkit.model.names import suggestion

MAX_TEXT = 1000


def as_text(part: Any, model: MDP | None = None) -> str:
    """What `from_text` reads, unless the part holds something of the user's own."""
    if isinstance(part, MDP):
        same = model is not None and part.probabilities is model.probabilities
        return "model" if same else "<another model>"
    if isinstance(part, int | float | Function):
        return repr(part)
    if type(part) in PARTS.values():
        fields = (f"{name}={as_text(value, model)}" for name, value in part._asdict().items())
        return f"{type(part).__name__}({', '.join(fields)})"
    return f"<{part!r}>" if isinstance(part, tuple) else f"<{type(part).__name__}>"


def from_text(text: str, name: str, model: MDP | None = None) -> Any:
    """A number or a part. Case, hyphens and empty brackets are optional: `q-learning` will do."""
    head, bracket, rest = text.strip().partition("(")
    if head[:1].isalpha():
        head = head.replace("-", "")
    try:
        if len(text) > MAX_TEXT:
            raise ValueError(f"it is over {MAX_TEXT} characters long")
        return _built(ast.parse(head + bracket + rest, mode="eval").body, model)
    except (SyntaxError, ValueError, TypeError) as error:
        reason = "it must be a number, or like Name(setting=0.5)" if type(error) is SyntaxError else error
        raise ModelError(f"{name} is {text[:MAX_TEXT]!r}: {reason}") from None


def _built(node: ast.expr, model: MDP | None) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise SyntaxError from None
    word = call.func.id.replace("_", "").casefold()
    if word in ("model", "inf"):
        return model if word == "model" else math.inf
    cls = next((cls for name, cls in PARTS.items() if name.casefold() == word), None)
    if cls is None:
        raise ValueError(f"there is no {call.func.id}{suggestion(word, PARTS)}")
    keywords = {str(keyword.arg): _built(keyword.value, model) for keyword in call.keywords}
    if cls is GreedyTD and not (call.args or keywords):
        return GreedyTD(model)
    return cls(*(_built(argument, model) for argument in call.args), **keywords)
