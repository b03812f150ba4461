"""Where a world's scenes come from: its own generator, or a user's street."""

from typing import Any, Protocol

import numpy as np

from isac_gym.compute import Device
from isac_gym.config import Config
from isac_gym.scene.table import Counts, Scene


class Scenes(Protocol):
    @property
    def counts(self) -> Counts: ...

    @property
    def min_samples(self) -> int: ...

    @property
    def layout_names(self) -> tuple[str, ...]: ...

    def check(self, device: Device) -> None: ...

    def generate(self, scene_ids: np.ndarray, samples: int, device: Device) -> Scene: ...

    def lengths(self, scene_ids: np.ndarray) -> np.ndarray:
        """The most steps that each scene has."""

    def held_out(self, scene_ids: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """For scenes that are to be scored: a number from 0 that those with common traffic share, and facts to report.

        A ValueError if they cannot be kept apart from the training scenes.
        """


def scenes_of(config: Config[Any]) -> Scenes:
    if config.street is None:
        return config.scene
    try:
        from isac_gym.street.scenes import StreetScenes
    except ModuleNotFoundError as error:
        raise ValueError(f'a street needs {error.name}: install the extra "street"') from error
    return StreetScenes(config, config.street)
