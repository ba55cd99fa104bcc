"""What mdpkit raises and warns."""

from typing import Any


class ModelError(ValueError):
    """Bad input. The message says where it is, what is wrong and what to do."""


class ModelWarning(UserWarning):
    """The input was accepted after a small repair, such as rescaling rounded probabilities."""


class NotConverged(RuntimeError):
    """The tolerance could not be met. `solution` is the best result reached, with its true bound."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the work. `solution` is the result so far, with its true bound."""

    def __init__(self, solution: Any = None) -> None:
        super().__init__()
        self.solution = solution
