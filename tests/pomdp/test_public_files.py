"""The public files of ../shared/pomdp, against the figures recorded for SARSOP and pomdp-solve."""

import json
import math
from itertools import islice

import pytest

import mdpkit as mk
from mdpkit.pomdp import hsvi

pytestmark = pytest.mark.filterwarnings("ignore::mdpkit.ModelWarning")

EASY = ["1d", "4x3", "4x4", "heavenhell_1", "light_maze", "paint", "shuttle", "tiger_95", "tiger_reset"]
HARD = ["network", "aloha_10", "mit", "RockSample_5_5", "TagAvoid", "hallway", "hallway2"]
REPAIRED = {"4x4": "4x4_exact15ths", "light_maze": "light_maze_include", "ejs2": "ejs2_fixed"}


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "pomdp" / "reference.json").read_text())


def recorded(reference, name):
    return (reference["files"] | reference["repaired_copies"])[f"{REPAIRED.get(name, name)}.pomdp"]


def test_every_file_loads_and_is_written_back(shared, reference, tmp_path):
    for name, facts in reference["files"].items():
        mk.save(mk.load(shared / "pomdp" / name), tmp_path / name)
        model = mk.load(tmp_path / name)
        sizes = len(model.states), len(model.actions), len(getattr(model, "observations", ())) or None
        assert sizes == (facts["states"], facts["actions"], facts["observations"])
        assert model.discount == facts["discount"]
        if values := facts.get("optimal_values_own_policy_iteration"):
            assert mk.solve(model).values == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize("name", EASY + HARD)
def test_bounds_overlap_sarsops_and_the_policy_earns_them(shared, reference, name):
    model, sarsop = mk.load(shared / "pomdp" / f"{name}.pomdp"), recorded(reference, name)["sarsop"]
    goal = max(sarsop["upper"] - sarsop["lower"], 1e-3)
    # Turns are counted in work, not time: these are a few seconds' worth.
    iterate = next(iterate for iterate in islice(hsvi.iterates(model), 1500) if iterate.error_bound <= goal)
    solution, slack = iterate.solution(), 1e-5 * abs(sarsop["upper"])
    assert solution.lower <= sarsop["upper"] + slack and sarsop["lower"] <= solution.upper + slack
    steps = math.ceil(math.log(1e-4) / math.log(model.discount))
    result = mk.simulate(model, solution, episodes=200_000 // steps, max_steps=steps, seed=0, paths=False)
    low, high = result.interval(0.9999)
    assert solution.lower <= high + 1e-3 * abs(high) and low <= solution.upper + slack


@pytest.mark.parametrize(
    "name", ["1d", "4x3", "4x4", "concert", "ejs2", "light_maze", "network", "paint", "shuttle", "tiger_95"]
)
def test_values_match_pomdp_solve(shared, reference, name):
    model = mk.load(shared / "pomdp" / f"{name}.pomdp", discount=1 if name == "ejs2" else None)
    for run in recorded(reference, name)["pomdp_solve"]:
        horizon = None if run["horizon"] == "infinite" else run["horizon"]
        solution = mk.solve(model, horizon=horizon)
        assert solution.converged
        assert solution.value() == pytest.approx(run["value"], abs=1e-6 if horizon else 1e-5)
