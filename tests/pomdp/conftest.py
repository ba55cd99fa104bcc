import pytest

from mdpkit.pomdp import solving


@pytest.fixture(autouse=True)
def no_race_with_the_clock(monkeypatch):
    monkeypatch.setattr(solving, "DEFAULT_TIME_LIMIT", 600)
