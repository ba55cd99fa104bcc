"""Learning speed in steps a second: mdpkit beside a jitted JAX scan and bettermdptools.

    python benchmarks/learning.py [jax] [seeds] [bettermdptools] [rules] [traces] [others] [defaults]

The peers need jax==0.12.1 (0.12.2 runs the scan ten times slower) and bettermdptools. Times are the
best of three or five, warm, but for the one long JAX run over 64 seeds. Ours is a whole call of `mk.learn` or
`mk.compare`. JAX's leaves out drawing its random numbers.
The exit status is 1 if a target is missed, or a learnt policy is poor.
"""

import sys

import numpy as np
from timing import timed

import mdpkit as mk

ALPHA, EPSILON, MAX_STEPS = 0.1, 0.1, 1000
SETTINGS = {"explore": mk.EpsilonGreedy(EPSILON), "alpha": ALPHA, "max_steps": MAX_STEPS}
misses = []


def grid(side=32):
    rows = ["." * (side - 1) + "G", *["." * side] * (side - 2), "S" + "." * (side - 1)]
    return mk.gridworld(rows, slip=0.2, step_reward=-0.01, discount=0.99)


def warm_timed(function, repeats=3):
    function()
    return timed(function, repeats=repeats)


def report(name, steps, seconds, remark=""):
    print(f"{name:44} {steps / seconds / 1e6:9.3f} M steps/s  {remark}", flush=True)
    return steps / seconds


def require(name, ratio, target):
    print(f"{name:44} {ratio:9.2f} x          target {target}")
    if ratio < target:
        misses.append(name)


def quality(model, policy, name):
    """The exact value of a learnt policy, which must be near the best."""
    best, worth = mk.solve(model).start_value, mk.evaluate(model, policy).start_value
    if worth < best - 0.1:
        misses.append(f"{name}'s policy")
    return f"policy worth {worth:.3f} of {best:.3f}"


def jax_learner(model):
    """Q-learning as one scan over pre-drawn numbers, in float32, on padded tables."""
    import jax
    import jax.numpy as jnp

    shape = len(model.states), len(model.actions), model.longest_row
    successors, bounds, rewards = np.zeros(shape, np.int32), np.full(shape, 2.0), np.zeros(shape)
    for pair in np.flatnonzero(model.pair_actions >= 0):
        row = slice(*model.first_transition[pair : pair + 2])
        place, size = (model.pair_states[pair], model.pair_actions[pair]), row.stop - row.start
        successors[place][:size], rewards[place][:size] = (
            model.next_states[row],
            model.transition_rewards[row],
        )
        bounds[place][: size - 1] = model.probabilities[row].cumsum()[:-1]
    successors, bounds, rewards, terminal = map(jnp.asarray, (successors, bounds, rewards, model.terminal))
    start = int(model.start.argmax())

    def step(carry, numbers):
        q, state, length = carry
        random_action = (numbers[1] * shape[1]).astype(jnp.int32)
        action = jnp.where(numbers[0] < EPSILON, random_action, jnp.argmax(q[state]))
        outcome = jnp.sum(numbers[2] >= bounds[state, action])
        arrived, reward = successors[state, action, outcome], rewards[state, action, outcome]
        target = reward + model.discount * jnp.where(terminal[arrived], 0, q[arrived].max())
        q = q.at[state, action].add(ALPHA * (target - q[state, action]))
        over = terminal[arrived] | (length + 1 >= MAX_STEPS)
        return (q, jnp.where(over, start, arrived), jnp.where(over, 0, length + 1)), None

    def learn(numbers):
        return jax.lax.scan(step, (jnp.zeros(shape[:2]), start, 0), numbers)[0][0]

    return learn


def against_jax(steps=10_000_000):
    import jax

    model = grid()
    learn = jax.jit(jax_learner(model))
    numbers = jax.numpy.asarray(np.random.default_rng(0).random((steps, 3), np.float32))
    contenders = {
        "mk.learn": lambda: mk.learn(model, mk.QLearning(), **SETTINGS, steps=steps, seed=0).policy,
        f"JAX {jax.__version__} scan": lambda: np.asarray(learn(numbers)).argmax(1),
    }
    # In turns, so that both meet the same moods of the machine.
    rounds = [{name: warm_timed(run, 1) for name, run in contenders.items()} for _ in range(5)]
    ours, theirs = (
        report(name, steps, min(each[name][0] for each in rounds), quality(model, rounds[0][name][1], name))
        for name in contenders
    )
    require("one seed", ours / theirs, 2)


def many_seeds(seeds=64, steps=2_000_000):
    import jax

    model = grid()
    seconds, found = warm_timed(
        lambda: mk.compare(model, [SETTINGS], seeds=seeds, steps=steps, score=False, progress=False)
    )
    ours = report(f"mk.compare, {seeds} seeds", seeds * steps, seconds, f"mean V {found.values.mean():.3f}")
    numbers = jax.numpy.asarray(np.random.default_rng(0).random((steps, 3, seeds), np.float32))
    learn = jax.jit(jax.vmap(jax_learner(model), in_axes=2)).lower(numbers).compile()
    seconds, q = timed(lambda: np.asarray(learn(numbers)))
    theirs = report(f"JAX vmap, {seeds} seeds", seeds * steps, seconds, f"mean V {q.max(2).mean():.3f}")
    if abs(q.max(2).mean() - found.values.mean()) > 0.02:
        misses.append("the two learnt different values")
    require("many seeds", ours / theirs, 4)


def against_bettermdptools(episodes=300):
    """It needs an environment, so it gets Gymnasium's slippery lake, 32 x 32 and with no holes."""
    import gymnasium
    from bettermdptools.algorithms.rl import RL

    rows = ["S" + "F" * 31, *["F" * 32] * 30, "F" * 31 + "G"]
    env = gymnasium.make("FrozenLake-v1", desc=rows, max_episode_steps=MAX_STEPS)
    counted = gymnasium.wrappers.RecordEpisodeStatistics(env, buffer_length=episodes)
    fixed = {"init_alpha": ALPHA, "min_alpha": ALPHA, "init_epsilon": EPSILON, "min_epsilon": EPSILON}
    RL(counted).q_learning(**fixed, n_episodes=episodes // 10, seed=0)
    seconds, _ = warm_timed(lambda: RL(env).q_learning(**fixed, n_episodes=episodes // 10, seed=0))
    theirs = report("bettermdptools", sum(counted.length_queue), seconds)
    for name, world, steps in (("the same env", env, 50_000), ("its model", mk.from_gymnasium(env), 10**7)):
        seconds, _ = warm_timed(
            lambda w=world, n=steps: mk.learn(w, **SETTINGS, discount=0.99, steps=n, seed=0)
        )
        report(f"mk.learn on {name}", steps, seconds, f"{steps / seconds / theirs:.1f} x")


def time_learning(name, model, rule=None, steps=2_000_000, **settings):
    seconds, _ = warm_timed(lambda: mk.learn(model, rule, **settings, steps=steps, seed=0))
    report(name, steps, seconds)


def every_rule():
    model = grid()
    quick = [mk.QLearning(), mk.Sarsa(), mk.ExpectedSarsa(), mk.DoubleQLearning(), mk.GreedyTD(model)]
    for rule in quick:
        time_learning(type(rule).__name__, model, rule, **SETTINGS)
    for rule in (mk.SarsaLambda(), mk.DynaQ(), mk.ADP()):
        time_learning(repr(rule)[:44], model, rule, 200_000, **SETTINGS)
    for rule in (mk.MonteCarlo(), mk.MonteCarlo(first_visit=True), mk.TD(), mk.TDLambda()):
        time_learning(repr(rule)[:44], model, rule, alpha=ALPHA, max_steps=MAX_STEPS)
    for explore in (mk.Softmax(0.01), mk.UCB(0.1), mk.Optimistic(1.0), mk.Curious()):
        time_learning(f"QLearning, {explore}", model, **SETTINGS | {"explore": explore})
    time_learning("QLearning, every default", model)


def traces():
    """The cost of a step follows lambda, which sets how many traces are alive, and not the table."""
    for side in (32, 320):
        for lam in (0.3, 0.9):
            name = f"SarsaLambda({lam}), {side * side:,} states"
            time_learning(name, grid(side), mk.SarsaLambda(lam), 500_000, **SETTINGS, snapshots=0)


def other_models():
    from scipy import sparse

    rng = np.random.default_rng(0)
    states, actions, successors = 100_000, 10, 20
    pairs = states * actions
    probabilities = rng.dirichlet(np.ones(successors), pairs).ravel()
    P = sparse.csr_array(
        (probabilities, rng.integers(states, size=len(probabilities)), np.arange(pairs + 1) * successors),
        (pairs, states),
    )
    garnet = mk.from_pairs(P, rng.random(pairs), *np.divmod(np.arange(pairs), actions), discount=0.95)
    models = {
        "robot": mk.worlds.robot(goal="terminal"),
        "hazard": mk.worlds.hazard(),
        "Taxi's model": mk.from_gymnasium("Taxi-v4", discount=0.99),
        "grid of a million states": grid(1000),
        "random, 100,000 x 10 x 20": garnet,
    }
    for name, model in models.items():
        time_learning(f"QLearning, {name}", model, steps=3_000_000, **SETTINGS)


def defaults(seeds=10):
    """What `mk.learn(model)` achieves, as the exact value of its policy from the start."""
    models = {name: getattr(mk.worlds, name)() for name in ("robot", "hazard", "drift", "circle", "walker")}
    models["robot, terminal goal"] = mk.worlds.robot(goal="terminal")
    for name in ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"):
        models[name] = mk.from_gymnasium(name, discount=0.99)
    for name, model in models.items():
        found = mk.compare(model, [mk.QLearning()], seeds=seeds, snapshots=1, progress=False)
        worth = found.policy_values[0, :, -1]
        print(
            f"{name:22} {found.times[-1]:>11,} steps  best {found.best:<10.5g} "
            f"median {np.median(worth):<10.5g} worst {worth.min():.5g}",
            flush=True,
        )


PARTS = {
    "jax": against_jax,
    "seeds": many_seeds,
    "bettermdptools": against_bettermdptools,
    "rules": every_rule,
    "traces": traces,
    "others": other_models,
    "defaults": defaults,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
    sys.exit(f"missed: {', '.join(misses)}" if misses else 0)
