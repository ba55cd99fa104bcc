import numpy as np
import pytest

from mdpkit import jit
from mdpkit.model.assembly import from_transitions
from mdpkit.model.spaces import Space
from mdpkit.simulation.sampling import alias_table, draw_start, draw_transition, sampler_of


@pytest.mark.parametrize("mode", ["interpreted", "compiled"])
def test_slots_hold_exactly_the_chances(mode):
    rng = np.random.default_rng(0)
    rows = [np.zeros(0), np.ones(1), np.full(10, 0.1), np.array([0, 1.0, 0]), np.array([0.25, 0, 0.5, 0.25])]
    for length in rng.integers(2, 60, size=200):
        row = rng.random(length) ** 5 * (rng.random(length) < 0.7)
        row[rng.integers(length)] += 0.01
        rows.append(row / row.sum())
    lengths = [len(row) for row in rows]
    probabilities = np.concatenate(rows)
    with jit.forced(mode):
        _, share, alias = alias_table(np.cumsum([0, *lengths]).astype(np.uint32), probabilities)
    kept = np.minimum(share, 1)
    held = (kept + np.bincount(alias, 1 - kept, len(kept))) / np.repeat(lengths, lengths)
    assert held == pytest.approx(probabilities, abs=1e-14)
    assert not held[probabilities == 0].any()


def _first_steps(sampler, rng, out):
    for row in range(len(out)):
        pair = sampler.first_pair[draw_start(sampler, rng)]
        state, reward, ended, final = draw_transition(sampler, pair, rng)
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = state, reward, ended, final


def test_draws_pay_real_rewards_and_agree_both_ways():
    model = from_transitions(
        Space("abc"),
        Space(["go"], "action"),
        state=np.array([0, 0, 0, 0, 1]),
        action=np.zeros(5, int),
        next_state=np.array([1, 1, 2, 2, 0]),
        probability=np.array([0.1, 0.2, 0.3, 0.4, 1.0]),
        reward=np.array([1.0, 2, 3, 4, 5]),
        ends=np.array([False, False, False, True, False]),
        terminal_values=np.array([0, 0, 7.0]),
    )
    slow, fast = np.empty((2, 20_000, 4))
    jit.kernel(_first_steps).interpreted(sampler_of(model), np.random.default_rng(1), slow)
    jit.kernel(_first_steps).uncached(sampler_of(model), np.random.default_rng(1), fast)
    assert np.array_equal(slow, fast)
    outcomes, counts = np.unique(fast, axis=0, return_counts=True)
    assert outcomes.tolist() == [[0, 5, 0, 0], [1, 1, 0, 0], [1, 2, 0, 0], [2, 3, 1, 7], [2, 4, 1, 0]]
    assert counts / len(fast) == pytest.approx([0.5, 0.05, 0.1, 0.15, 0.2], abs=0.012)
