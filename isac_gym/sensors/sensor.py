"""What every observation provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from isac_gym.compute import Array, Row, Shard, helper
from isac_gym.compute.maths import clip
from isac_gym.sensors.layout import Part, flat_scales
from isac_gym.state import State

# Bounds do not follow the settings, so that a model saved in one world loads in another.
SCALED_BOUND = 1e4
TRUTH_BOUND = 1e30


class Sensor(ABC):
    """One observation, as a pure function of the state."""

    def __init__(self, state: State) -> None:  # noqa: B027
        """Require the stages and allocate the memory that `observe` needs."""

    @staticmethod
    @abstractmethod
    def space(config: Any) -> Box: ...

    @abstractmethod
    def observe(self, state: State, shard: Shard, out: Array) -> None:
        """Write every element of `out` in the shard's rows."""


def image(*shape: int) -> Box:
    return Box(0, 255, shape, np.uint8)


def numbers(*shape: int, bound: float = SCALED_BOUND) -> Box:
    return Box(-bound, bound, shape, np.float32)


class VectorSensor(Sensor):
    """A flat vector of named parts, each scaled to about ±1."""

    def __init__(self, state: State) -> None:
        self.scales = state.device.xp.asarray(flat_scales(self.parts(state.config)))

    @staticmethod
    @abstractmethod
    def parts(config: Any) -> dict[str, Part]: ...

    @classmethod
    def space(cls, config: Any) -> Box:
        return numbers(len(flat_scales(cls.parts(config))))


@helper
def rescale(vector: Row, scales: Array) -> None:
    for k in range(len(vector)):
        vector[k] = clip(vector[k] / scales[k], -SCALED_BOUND, SCALED_BOUND)
