"""The kinds of setting. Each checks what a request sends, and tells the page what to show."""

from dataclasses import dataclass
from typing import Any

from mdpkit.errors import ModelError


@dataclass(frozen=True)
class Number:
    label: str
    low: float
    high: float
    slider: tuple[float, float, float] | None = None  # its ends and step; more can be typed
    whole: bool = False

    def checked(self, value: Any) -> float:
        kinds = (int,) if self.whole else (int, float)
        if type(value) not in kinds or not self.low <= value <= self.high:
            raise ModelError(
                f"{self.label} is {brief(value)}; it must be a {'whole ' * self.whole}number "
                f"from {self.low:,} to {self.high:,}"
            )
        return value if self.whole else float(value)


@dataclass(frozen=True)
class Choice:
    label: str
    options: dict[str, str]  # the title of each value

    def checked(self, value: Any) -> str:
        if not (isinstance(value, str) and value in self.options):
            known = ", ".join(map(repr, self.options))
            raise ModelError(f"{self.label} is {brief(value)}; it must be one of {known}")
        return value


@dataclass(frozen=True)
class Switch:
    label: str

    def checked(self, value: Any) -> bool:
        if not isinstance(value, bool):
            raise ModelError(f"{self.label} is {brief(value)}; it must be true or false")
        return value


def table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ModelError(f"{name} is {brief(value)}; it must be a JSON object")
    return value


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 40 else text[:37] + "..."
