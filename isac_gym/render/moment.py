"""One env at one step, on the host."""

from typing import NamedTuple

import numpy as np


class Moment(NamedTuple):
    scene_id: int
    step: int
    outcome: np.ndarray  # (OUTCOME,)
    rates_mbps: np.ndarray  # (step + 1, 3): the rate, the oracle's, and whether the step was blocked
    image: np.ndarray  # the heatmaps, or a radio map in dB
    paths: np.ndarray
    direct: np.ndarray
    users: np.ndarray
    vehicles: np.ndarray
    stations: np.ndarray
    scatterers: np.ndarray
    walls: np.ndarray
    roads: np.ndarray
