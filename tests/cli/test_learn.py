import csv
import json
import shlex

import pytest

import mdpkit as mk
from mdpkit.cli.main import main


@pytest.fixture
def learn(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def learn(arguments, status=0):
        assert main(["learn", *shlex.split(arguments)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return learn


def test_json_has_the_librarys_numbers(learn):
    data = json.loads(
        learn("hazard --rule sarsa --epsilon 5% --alpha 1/n --episodes 30 --seed 3 --random-starts --json")
    )
    settings = {"explore": mk.EpsilonGreedy(0.05), "alpha": mk.Decay(), "start": "random"}
    run = mk.learn(mk.worlds.hazard(), mk.Sarsa(), **settings, episodes=30, seed=3)
    assert list(data["values"].values()) == run.values.tolist()
    assert (data["policy"]["0,2"], data["q"]["0,2"]) == (run.action("0,2"), run.q_values("0,2"))
    assert data["scores"]["max_error"] == run.scores.max_error.tolist()


def test_text(learn, examples):
    text = learn("walker --episodes 30 --seed 1")
    assert "seed 1" in text and "an optimal one 0.7053082" in text and "→" in text
    assert "following the given policy" in learn(
        "walker --rule 'TDLambda(lam=0.5)' --policy optimal --episodes 9"
    )
    assert "policy costs" in learn(
        f"{shlex.quote(str(examples / 'machine.csv'))} --discount 0.95 --steps 500"
    )


def test_a_run_survives_a_model_with_no_exact_answer(learn):
    assert "no exact answer" in learn("walker --set step_reward=0.1 --steps 100")


def test_resume(learn):
    learn("hazard --rule dyna-q --episodes 4 --seed 0 -o run.npz")
    assert learn("hazard --resume run.npz --episodes 3 --csv") == learn(
        "hazard --rule dyna-q --episodes 7 --seed 0 --csv"
    )


def test_environments(learn):
    rows = list(csv.DictReader(learn("Blackjack-v1 --discount 1 --steps 100 --csv").splitlines()))
    assert (len(rows), sum(int(row["visits"]) for row in rows)) == (704, 100)
    data = json.loads(learn("Taxi-v4 --discount 0.99 --episodes 2 --seed 0 --no-score --json"))
    assert data["max_steps"] == 200


def test_several_values_make_a_comparison(learn):
    rows = list(
        csv.DictReader(
            learn("hazard --epsilon 0.05 0.2 --alpha 0.5 --seeds 3 --episodes 5 --csv").splitlines()
        )
    )
    assert {row["setting"] for row in rows} == {"epsilon 0.05", "epsilon 0.2"}
    found = mk.compare(
        mk.worlds.hazard(), [{"explore": mk.EpsilonGreedy(0.05)}], alpha=0.5, seeds=3, episodes=5
    )
    assert float(rows[0]["mean"]) == found.returns[0, :, 0].mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hazard --rule qlerning", "did you mean 'QLearning'"),
        ("hazard --alpha 3", "alpha is 3"),
        ("hazard --epsilon 0.1 --explore UCB", "not both"),
        ("FrozenLake-v1", "--discount"),
        ("CartPole-v1 --discount 0.9", "in bins"),
        ("tiger", "hides its state"),
    ],
)
def test_bad_input(learn, arguments, message):
    assert message in learn(arguments, status=2)
