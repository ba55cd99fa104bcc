"""A method, rule, world or format has one name in Python, on the command line and on the page."""

import json

import pytest

import mdpkit as mk
from mdpkit import registry
from mdpkit.cli.main import main
from mdpkit.playground.scene import LEARNERS, PLANNERS, STRATEGIES, Scene

NAMED = [registry.METHODS, registry.POMDP_METHODS, registry.RULES, registry.STRATEGIES, registry.WORLDS]


@pytest.mark.parametrize(
    "entry", [entry for each in NAMED for entry in each.values()], ids=lambda entry: entry.name
)
def test_a_name_is_the_python_name(entry):
    thing = entry.load()
    assert registry.plain(thing.__name__) == registry.plain(entry.name)
    assert getattr(mk.worlds if entry.name in registry.WORLDS else mk, thing.__name__) is thing


def test_every_format_has_its_code():
    assert all(
        callable(entry.load()) for each in (registry.READERS, registry.WRITERS) for entry in each.values()
    )


@pytest.mark.parametrize("entry", registry.METHODS.values(), ids=lambda entry: entry.name)
def test_a_method_by_any_of_its_spellings(entry, capsys):
    for name in (entry.name, entry.short, entry.load().__name__):
        assert main(["solve", "circle", "--method", name, "--json"]) == 0
        assert (
            json.loads(capsys.readouterr().out)["method"]
            == mk.solve(mk.worlds.circle(), name).method
            == entry.load().name
        )


def test_the_page_offers_the_same_names():
    assert {name.partition("/")[0] for name in PLANNERS} == set(registry.METHODS)
    assert (set(LEARNERS), set(STRATEGIES)) == (set(registry.RULES), set(registry.STRATEGIES))


@pytest.mark.parametrize(
    ("linked", "meant"),
    [
        ("value", "value-iteration"),
        ("in-place", "value-iteration/in-place"),
        ("q", "q-iteration"),
        ("policy", "policy-iteration"),
        ("policy-sweeps", "policy-iteration/sweeps"),
        ("modified", "modified-policy-iteration"),
        ("linear", "linear-program"),
    ],
)
def test_the_first_releases_links_still_open(linked, meant):
    scene = Scene().changed(
        {"planner": linked, "learner": "double-q", "rival": "double-q", "explore": "epsilon"}
    )
    assert (scene.planner, scene.learner, scene.rival, scene.explore) == (
        meant,
        *["double-q-learning"] * 2,
        "epsilon-greedy",
    )
