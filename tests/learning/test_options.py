"""Every option of `learn` and `compare` changes the result, or is refused."""

import dataclasses
import inspect
from contextlib import suppress

import numpy as np
import pytest

import mdpkit as mk
from mdpkit.jit import forced
from mdpkit.learning.compare import SETTINGS
from mdpkit.learning.settings import RULES

RNG = np.random.default_rng(0)
MODEL = mk.from_arrays(RNG.dirichlet(np.ones(5), (3, 5)), RNG.normal(size=(5, 3)), start=0, discount=0.9)
WORLDS = {"model": MODEL, "env": mk.to_gymnasium(MODEL, max_steps=8)}
SHARED = {
    "rule": mk.DynaQ(1),
    "explore": mk.EpsilonGreedy(0.5),
    "alpha": 0.3,
    "policy": lambda state: 1,
    "initial": 5.0,
    "start": 2,
    "discount": 0.5,
    "max_steps": 2,
    "episodes": 7,
    "steps": 9,
    "snapshots": 2,
}
# What was learnt and when, as against the settings that a result repeats.
ECHOES = {"model", "rule", "explore", "alpha", "followed", "start", "discount", "max_steps", "seed", "seeds"}


@pytest.fixture(autouse=True)
def interpreted():
    with forced("interpreted"):
        yield


def outcome(function, *args, **options):
    result = function(*args, **options)
    fields = (field.name for field in dataclasses.fields(result))
    return [repr(getattr(result, name)) for name in fields if name not in {*ECHOES, "labels", "checkpoint"}]


def ignored(function, args, base, changes):
    before, names = outcome(function, *args, **base), []
    for name, value in changes.items():
        with suppress(mk.ModelError):
            if outcome(function, *args, **base | {name: value}) == before:
                names.append(name)
    return names


@pytest.fixture(params=RULES, ids=lambda rule: rule.__name__)
def rule(request):
    return request.param(MODEL) if request.param is mk.GreedyTD else request.param()


@pytest.mark.parametrize("world", WORLDS)
def test_learn(world, rule):
    base = {"rule": rule, "discount": 0.9, "episodes": 4, "max_steps": 6, "seed": 0}
    earlier = mk.learn(WORLDS[world], **base)
    changes = SHARED | {"seed": 1, "paths": True, "resume": earlier, "time_limit": 0}
    assert set(inspect.signature(mk.learn).parameters) == {*changes, "world", "progress", "unknown"}
    assert ignored(mk.learn, [WORLDS[world]], base, changes) == []


def test_a_continued_run(rule):
    run = mk.learn(MODEL, rule, episodes=5, max_steps=6, seed=0)
    assert ignored(mk.learn, [run], {"episodes": 4}, SHARED | {"seed": 1, "paths": True}) == []


@pytest.mark.parametrize("world", WORLDS)
def test_compare(world, rule):
    base = {"discount": 0.9, "episodes": 4, "max_steps": 6, "seeds": 1}
    changes = SHARED | {"seeds": [4], "score": False if world == "model" else MODEL}
    unseen = {"world", "settings", "shared", "executor", "progress"}  # the last two must change nothing
    assert {*inspect.signature(mk.compare).parameters, *SETTINGS} == {*changes, *unseen}
    assert ignored(mk.compare, [WORLDS[world], [rule]], base, changes) == []
