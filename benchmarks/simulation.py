"""Steps a second of `mk.simulate` beside a Python loop over the same Gymnasium environment.

    python benchmarks/simulation.py

Both follow the optimal policy under the environment's step limit. The two mean returns must agree
within their sampling error. Our time includes preparing the sampler and keeping paths and visits.
"""

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from timing import timed

import mdpkit as mk

DISCOUNT, MAX_STEPS = 0.99, 200
OUR_STEPS, THEIR_STEPS = 10_000_000, 40_000
ENVIRONMENTS = {
    "FrozenLake 4x4": ("FrozenLake-v1", {}),
    "FrozenLake 8x8": ("FrozenLake8x8-v1", {}),
    "FrozenLake 100x100": ("FrozenLake-v1", {"desc": generate_random_map(100, 0.97, seed=0)}),
    "slippery CliffWalking": ("CliffWalking-v1", {"is_slippery": True}),
    "Taxi": (max(name for name in gym.registry if name.startswith("Taxi-")), {}),
}


def python_loop(env, policy, episodes):
    env.reset(seed=0)
    returns, steps = [], 0
    for _ in range(episodes):
        (state, _), total, weight, done = env.reset(), 0.0, 1.0, False
        while not done:
            state, reward, terminated, truncated, _ = env.step(policy[state])
            total, weight, steps = total + weight * reward, weight * DISCOUNT, steps + 1
            done = terminated or truncated
        returns.append(total)
    return np.array(returns), steps


def main():
    print("| environment | mdpkit steps/s | Gymnasium steps/s | ratio |\n|---|---|---|---|")
    for name, (identifier, options) in ENVIRONMENTS.items():
        env = gym.make(identifier, max_episode_steps=MAX_STEPS, disable_env_checker=True, **options)
        model = mk.from_gymnasium(env, discount=DISCOUNT)
        policy = mk.solve(model).policy
        length = mk.simulate(model, policy, episodes=20_000, max_steps=MAX_STEPS, seed=0).lengths.mean()

        model = mk.from_gymnasium(env, discount=DISCOUNT)
        episodes = int(OUR_STEPS / length)
        seconds, ours = timed(mk.simulate, model, policy, episodes=episodes, max_steps=MAX_STEPS, seed=0)
        our_rate = ours.lengths.sum() / seconds

        actions = policy.clip(0).tolist()
        seconds, (returns, steps) = timed(python_loop, env, actions, int(THEIR_STEPS / length))
        their_rate = steps / seconds

        error = ours.discounted_returns.std() / np.sqrt(len(returns))
        assert abs(returns.mean() - ours.mean_discounted_return) <= 4 * error + 1e-12, name
        print(f"| {name} | {our_rate:,.0f} | {their_rate:,.0f} | {our_rate / their_rate:.0f} |", flush=True)


if __name__ == "__main__":
    main()
