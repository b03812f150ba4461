"""Fit the dominant-path model to real maps."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from isac_train.coverage.dominant_path import PathModel, snr_map_db
from isac_train.coverage.maps import CoverageMap
from isac_train.coverage.radiomapseer import FLOOR_DB

# Textbook values, which owe nothing to the maps, and the range that each may take.
START = PathModel(79, 20, 1, 1, 6, 8, 1, 12, 1, 8, 8, 23.5)
LOWEST = PathModel(60, 10, -10, -20, 0, 0, 0.2, -20, -20, 0, 0, 5)
HIGHEST = PathModel(99, 50, 20, 40, 30, 40, 2, 60, 40, 40, 40, 60)


def errors_db(model: PathModel, maps: Sequence[CoverageMap]) -> np.ndarray:
    """In every scored cell, with the model cut off where the real maps are."""
    errors = [(snr_map_db(m.buildings, m.transmitter, model).clip(FLOOR_DB) - m.snr_db)[m.scored()] for m in maps]
    return np.concatenate(errors).astype(float)


def fit_path_model(maps: Sequence[CoverageMap]) -> PathModel:
    def residuals(shares: np.ndarray) -> np.ndarray:
        return errors_db(to_model(shares), maps)[::7]

    def to_model(shares: np.ndarray) -> PathModel:
        return PathModel(*(LOWEST + (shares - 1) * span).tolist())

    # Shares run from 1 to 2, as the step for derivatives is relative, and must be wide: routes change in jumps.
    span = np.subtract(HIGHEST, LOWEST)
    start = 1 + np.subtract(START, LOWEST) / span
    return to_model(least_squares(residuals, start, bounds=(1, 2), diff_step=3e-3, ftol=2e-4, max_nfev=25).x)
