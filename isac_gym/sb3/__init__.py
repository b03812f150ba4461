"""Stable-Baselines3 on the batched core. This is the only part of `isac_gym` that needs torch."""

from isac_gym.sb3.extractor import IsacExtractor
from isac_gym.sb3.flat_action import FlatAction, VecFlatAction
from isac_gym.sb3.vec_env import IsacVecEnv, make_vec_env

__all__ = ["FlatAction", "IsacExtractor", "IsacVecEnv", "VecFlatAction", "make_vec_env"]
