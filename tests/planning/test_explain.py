import numpy as np
import pytest
from oracle import END, model_of, random_problem
from pytest import approx

import mdpkit as mk


def test_the_backup_is_written_out():
    first = next(mk.iterate(mk.worlds.circle(), mk.ValueIteration()))
    assert str(mk.explain(first, 2)).splitlines() == [
        "Q(2, 'clockwise')",
        "  = 0.75 * (-512 + 0.5 * 0)      to 3",
        "  + 0.25 * (-512 + 0.5 * 4096)   to 1",
        "  = 0   (1024 worse than the best)",
        "Q(2, 'counter-clockwise')",
        "  = 0.75 * (-512 + 0.5 * 4096)   to 1",
        "  + 0.25 * (-512 + 0.5 * 0)      to 3",
        "  = 1024",
        "max Q = 1024: 'counter-clockwise' is best by 1024",
    ]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("options", [{}, {"horizon": 2}, {"criterion": "average"}])
def test_the_terms_add_up_to_q(seed, options):
    problem = random_problem(seed, ending=0 if "criterion" in options else 0.2)
    solution = mk.solve(model_of(problem, discount=0.9, minimize=seed % 2 == 0), **options)
    for state in solution.model.states:
        explanation = mk.explain(solution, state)
        sums = {
            a.action: sum(term.contribution for term in a.terms) - explanation.gain
            for a in explanation.actions
        }
        assert sums == approx(solution.q_values(state))
        assert {backup.action: backup.q for backup in explanation.actions} == approx(sums)


def test_margins(examples):
    machine = mk.load(examples / "machine.csv", discount=0.95)
    worn = mk.explain(machine, "worn")
    assert worn.best == ("repair",)
    assert worn.margin == approx(2 + 0.95 * (0.6 * 6700 / 219 + 0.4 * 2900 / 73) - 6700 / 219)
    assert mk.explain(machine, "new").margin == np.inf
    tie = mk.explain(model_of([[(0.3, {END: 1}), (0.1 + 0.2, {END: 1})]], discount=1), 0, values=0)
    assert (tie.best, tie.margin) == ((0, 1), 0)


def test_terminal_and_unknown_states():
    assert str(mk.explain(mk.worlds.hazard(), "3,0")) == "State '3,0' is terminal, and worth 100."
    with pytest.raises(mk.ModelError, match="no state '9,9'"):
        mk.explain(mk.worlds.hazard(), "9,9")


def test_long_rows_are_summed_up():
    model = mk.from_arrays(np.full((1, 50, 50), 0.02), np.ones((50, 1)), discount=0.5)
    assert "1.56   " in str(mk.explain(model, 0))
    assert "from 39 more outcomes" in str(mk.explain(model, 0))
