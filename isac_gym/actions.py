"""The action space, and the checks that keep bad actions away from the kernels."""

import operator
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from isac_gym.compute import Array
from isac_gym.config import Config
from isac_gym.scene.table import STATION
from isac_gym.state import State


def action_space(config: Config[Any]) -> Discrete | MultiDiscrete:
    sizes = config.action_sizes
    return Discrete(sizes[0]) if len(sizes) == 1 else MultiDiscrete(np.array(sizes))


def action_masks(state: State) -> Array:
    """(batch, sum of action sizes) bool, part after part as MaskablePPO takes it: False for absent stations' links."""
    config, xp = state.config, state.device.xp
    links = xp.repeat(state.scene.stations[:, :, STATION.present] > 0, config.radio.beams, axis=1)
    mcs = xp.ones((state.batch, len(config.rate.efficiencies)), bool)
    return xp.concatenate([links, *[mcs] * config.has_mcs, *[links] * config.probes], axis=1)


class ActionCheck:
    """Turns what a user passes to `step` into (batch, parts) int64 on the device, or raises a ValueError."""

    def __init__(self, state: State, batch_shape: tuple[int, ...]) -> None:
        config = state.config
        self.device, self.sizes = state.device, config.action_sizes
        self.shape = batch_shape + (action_space(config).shape or ())
        self._names = ["link", *["MCS"] * config.has_mcs, *["probe"] * config.probes]
        self._limits = np.array(self.sizes)
        self._device_limits = self.device.xp.asarray(self._limits)
        self._alone = state.batch == 1 and self.device.xp is np

    def __call__(self, actions: Any, validate: bool = True) -> Array:
        if self._alone and (parts := self._plain(actions)):
            return np.array([parts], np.int64)
        xp = self.device.xp
        on_card = xp is not np and hasattr(actions, "__cuda_array_interface__")
        try:
            array = xp.asarray(actions) if on_card else np.asarray(actions)
        except (TypeError, ValueError) as error:
            raise ValueError(f"an action must be an array of whole numbers of shape {self.shape}: {error}") from None
        if array.shape != self.shape:
            raise ValueError(f"an action must have shape {self.shape}, got {array.shape}")
        if array.dtype.kind not in "iuf":
            raise ValueError(f"an action must hold whole numbers, got dtype {array.dtype}")
        array, limits = array.reshape(-1, len(self.sizes)), self._device_limits if on_card else self._limits
        if not validate:  # kernels do not check bounds
            array = array.astype(np.int64).clip(0, limits - 1)
        elif not (fine := (array >= 0) & (array < limits) & (array.dtype.kind != "f" or array == array.round())).all():
            raise self._refusal(*(self.device.to_host(a) for a in (array, fine)))
        return xp.asarray(array).astype(np.int64, order="C")

    def _plain(self, actions: Any) -> list[int] | None:
        """One env's action, if it is plainly right. Array operations would cost a tenth of its step."""
        if type(actions) in (int, np.int64) and not self.shape:
            parts = [int(actions)]
        elif type(actions) is np.ndarray and actions.dtype == np.int64 and actions.shape == self.shape:
            parts = actions.ravel().tolist()
        else:
            return None
        return parts if min(parts) >= 0 and all(map(operator.lt, parts, self.sizes)) else None

    def _refusal(self, array: np.ndarray, fine: np.ndarray) -> ValueError:
        env, part = np.argwhere(~fine)[0]
        where = f" in env {env}" if len(array) > 1 else ""
        wanted = f"a whole number from 0 to {self.sizes[part] - 1}"
        return ValueError(f"the action's {self._names[part]}{where} must be {wanted}, got {array[env, part]}")
