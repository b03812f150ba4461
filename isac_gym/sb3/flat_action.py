"""One `Discrete` action in place of (link, MCS), for DQN: `link * mcs_count + mcs`."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

MOST_ACTIONS = 2**20


def _flattened(space: Any) -> Discrete:
    count = math.prod(map(int, space.nvec)) if space.shape else int(space.n)
    if count > MOST_ACTIONS:
        raise ValueError(
            f"a flat action would have {count:,} choices, over the limit of {MOST_ACTIONS:,}: use fewer probes"
        )
    return Discrete(count)


def unflatten(flat: Any, space: Any) -> np.ndarray:
    """The action of `space` that each flat one stands for."""
    flat, count = np.asarray(flat), _flattened(space).n
    if flat.dtype.kind not in "iu" or ((flat < 0) | (flat >= count)).any():
        raise ValueError(f"a flat action must be a whole number from 0 to {count - 1}, got {flat}")
    return np.stack(np.unravel_index(flat, tuple(space.nvec)), -1) if space.shape else flat


class FlatAction(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ActionWrapper.__init__(self, env)
        self.action_space = _flattened(env.action_space)

    def action(self, action: Any) -> np.ndarray:
        return unflatten(action, self.env.action_space)


class VecFlatAction(VecEnvWrapper):
    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, action_space=_flattened(venv.action_space))

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(unflatten(actions, self.venv.action_space))

    def step_wait(self) -> Any:
        return self.venv.step_wait()
