"""A Gymnasium environment in which a millimetre-wave station senses traffic and picks its next beam and MCS."""

import gymnasium as gym

from isac_gym.analysis import echo_power, radar_cube, sinr_field, vector_parts
from isac_gym.presets import HIGHWAY, PRESETS, ROADSIDE, URBAN, configure
from isac_gym.scene.ids import split_ids
from isac_gym.sensors.cube import cube_power

__all__ = [
    "HIGHWAY",
    "ROADSIDE",
    "URBAN",
    "configure",
    "cube_power",
    "echo_power",
    "radar_cube",
    "sinr_field",
    "split_ids",
    "vector_parts",
]

for _id, _preset in PRESETS.items():
    gym.register(
        _id,
        entry_point="isac_gym.env:IsacEnv",
        vector_entry_point="isac_gym.vector:IsacVectorEnv",
        max_episode_steps=_preset.episode_steps,
        kwargs={"world": _id},
    )
