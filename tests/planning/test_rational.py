from fractions import Fraction

import numpy as np
import pytest

import mdpkit as mk


def test_exact_sweeps_match_plain_fractions(examples):
    tenth, discount = Fraction(1, 10), Fraction(19, 20)
    new = worn = broken = 0
    for step in mk.iterate_exactly(mk.load(examples / "machine.csv", discount=0.95), 30):
        run, repair = 6 * tenth * worn + 4 * tenth * broken, 8 * tenth * new + 2 * tenth * worn
        new, worn, broken = (
            discount * (7 * tenth * new + 3 * tenth * worn),
            min(2 + discount * run, 5 + discount * repair, 12 + discount * new),
            15 + discount * new,
        )
        assert [step.value(state) for state in ("new", "worn", "broken")] == [new, worn, broken]


def test_exact_sweeps_match_floats_where_those_suffice():
    world = mk.worlds.walker()
    exact = mk.history(mk.iterate_exactly(world, 25))
    rounded = mk.history(mk.iterate(world, mk.ValueIteration(0, max_sweeps=25)))
    assert exact.changes == pytest.approx(rounded.changes)
    assert exact.last.values == pytest.approx(rounded.last.values)
    assert np.array_equal(exact.policy_changes, rounded.policy_changes)
    assert mk.solve(world).mistakes(exact.last) == []
    assert mk.solve(world).mistakes(world.always("right")) == ["1,2", "3,2", "1,1", "2,1", "3,1", "4,1"]


def test_a_policy_that_is_still_changing_has_not_settled():
    assert mk.history(mk.iterate(mk.worlds.circle(), mk.ValueIteration(0, max_sweeps=2))).settled is None


def test_too_many_exact_sweeps_are_refused():
    with pytest.raises(mk.ModelError, match="ask for fewer"):
        next(mk.iterate_exactly(mk.worlds.robot(), 100_000))
