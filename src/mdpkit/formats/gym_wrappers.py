"""Find the transition table among an environment's wrappers, and check that it describes the whole."""

from inspect import getattr_static
from typing import Any

from mdpkit.errors import ModelError
from mdpkit.learning.environment import refuse_vector_env

PACKAGES = ("gymnasium", "gym")
# The classes whose `step` and `reset` pass on actions, observations, rewards and terminations unchanged.
TRANSPARENT = {
    *("Wrapper", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}


def publisher(env: Any) -> Any:
    """The env or wrapper whose table `P` says what `env` does. It is an error if there is none."""
    refuse_vector_env(env)
    layers = _layers(env)
    owners = [layer for layer in layers if getattr_static(layer, "P", None) is not None]
    if not owners:
        raise ModelError(
            f"{layers[-1]} has no transition table `P`; mk.learn can learn from its samples instead"
        )
    *_, owner = (layer for layer in owners if layer.P is owners[0].P)  # the others only pass it on
    for wrapper in layers[: layers.index(owner)]:
        if not (_is_transparent(wrapper.step) and _is_transparent(wrapper.reset)):
            inner = "env.unwrapped" if owner is layers[-1] else f"the {type(owner).__name__} inside it"
            raise ModelError(
                f"the wrapper {type(wrapper).__name__} may change what the transition table says; pass "
                f"{inner} for the model without it, give the wrapper a table `P` of its own, "
                "or learn from its samples with mk.learn(env)"
            )
    if owner is layers[-1]:
        _refuse_changed_env(owner)
    return owner


def start_of(env: Any) -> Any:
    """The published start distribution, unless a wrapper's `reset` hides it."""
    for layer in _layers(env):
        if hasattr(layer, "initial_state_distrib"):
            return layer.initial_state_distrib
        if not _is_transparent(getattr(layer, "reset", None)):
            break
    return None


def time_limit(env: Any) -> int | None:
    """The steps after which the first of the `TimeLimit` wrappers truncates an episode."""
    return min(filter(None, (getattr(each, "_max_episode_steps", 0) for each in _layers(env))), default=None)


def _layers(env: Any) -> list[Any]:
    """From the outermost wrapper to the env itself."""
    is_wrapper = hasattr(env, "env") and getattr(env, "unwrapped", env) is not env
    return [env, *_layers(env.env)] if is_wrapper else [env]


def _is_transparent(method: Any) -> bool:
    return _is_gymnasiums(method) and method.__qualname__.partition(".")[0] in TRANSPARENT


def _is_gymnasiums(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def _refuse_changed_env(env: Any) -> None:
    if getattr(env, "fickle_passenger", False):
        raise ModelError("the transition table leaves out the fickle passenger; make the env without one")
    base = next(
        (cls for cls in type(env).__mro__ if _is_gymnasiums(cls) and ".envs." in cls.__module__), None
    )
    if base is not None and not (_is_gymnasiums(env.step) and _is_gymnasiums(env.reset)):
        raise ModelError(
            f"this env replaces the `step` or `reset` of {base.__name__}, which its transition table "
            "describes; if the table is still right, use mk.from_gymnasium(env.unwrapped.P).with_start(...), "
            "or else learn from its samples with mk.learn(env)"
        )
