"""Copy a collected dataset into Minari's store."""

import itertools
import warnings
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np

from isac_train.data.store import Episode, EpisodeStore, cut

EPISODES_AT_ONCE = 32


def export_minari(folder: str | PathLike[str], dataset_id: str, split: str = "train") -> Any:
    """Return the new `MinariDataset`. An episode's metadata has its reset options, so that it can be replayed."""
    try:
        import minari
    except ImportError as error:
        raise ValueError('exporting needs Minari: install the extra "minari"') from error
    store = EpisodeStore(folder, split, None)
    manifest = store.manifest
    env = gym.make(manifest["env_id"], **{k: v for k, v in manifest["env_kwargs"].items() if k != "device"})
    buffers = (_buffer(store.episode(index), index, store.observations) for index in range(len(store)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it asks for an author and a link
        dataset = minari.create_dataset_from_buffers(
            dataset_id, [], env=env, algorithm_name=", ".join(manifest["behaviours"]), jpeg_encoding=False
        )
    try:
        while batch := list(itertools.islice(buffers, EPISODES_AT_ONCE)):
            dataset.update_dataset_from_buffer(batch)
    except BaseException:
        minari.delete_dataset(dataset_id)  # Minari's appends are not atomic, and would leave it miscounted
        raise
    return minari.load_dataset(dataset_id)


def _buffer(stored: Episode, index: int, observations: tuple[str, ...]) -> Any:
    from minari.data_collector import EpisodeBuffer

    episode, steps = cut(stored, 0, stored["length"]), np.arange(stored["length"])
    return EpisodeBuffer(
        id=index,
        options={"scene_id": int(episode["scene_id"])},
        observations={name: episode[name] for name in observations},
        actions=episode["action"],
        rewards=episode["reward"],
        terminations=steps < 0,
        truncations=steps == steps[-1],
    )
