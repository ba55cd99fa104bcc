"""Refuse an unknown keyword, and say how mdpkit spells what was meant."""

from collections.abc import Collection, Iterable
from functools import wraps
from typing import Any, TypeVar

from mdpkit.errors import ModelError
from mdpkit.model.spaces import suggestion

C = TypeVar("C", bound=type)

SYNONYMS = {
    **dict.fromkeys(("lr", "learning_rate", "step_size"), "alpha"),
    **dict.fromkeys(("gamma", "discount_factor"), "discount"),
    "eps": "epsilon",
    "lambda_": "lam",
}
SPELLINGS = {
    "alpha": "alpha=0.1",
    "discount": "discount=0.99",
    "epsilon": "explore=mk.EpsilonGreedy(0.1)",
    "epsilon_decay": "explore=mk.EpsilonGreedy(mk.ExponentialDecay(0.99))",
    "temperature": "explore=mk.Softmax(1.0)",
    "lam": "rule=mk.SarsaLambda(lam=0.8)",
}


def refuse_unknown(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            meant = SYNONYMS.get(name, name)
            if meant in SPELLINGS and meant not in known:
                hint = f"; write it like {SPELLINGS[meant]} in the call of mk.learn or mk.compare"
            else:
                hint = suggestion(meant, known) or f"; it has {', '.join(known) or 'none'}"
            raise ModelError(f"{owner} has no setting {name!r}{hint}")


def checks_keywords(cls: C) -> C:
    """Apply `refuse_unknown` when a NamedTuple is made, whose class body may not define `__new__`."""
    part: Any = cls
    new = part.__new__

    @wraps(new)
    def checked(kind: type, /, *args: Any, **keywords: Any) -> Any:
        refuse_unknown(keywords, part._fields, part.__name__)
        return new(kind, *args, **keywords)

    part.__new__ = staticmethod(checked)
    return cls
