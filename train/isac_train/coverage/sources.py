"""Where coverage maps come from: RadioMapSeer, or generated cities."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from isac_train.coverage.cities import GeneratedMaps
from isac_train.coverage.maps import CoverageMap, spread_over
from isac_train.coverage.radiomapseer import RadioMapSeer

QUANTILE_MAPS = 256


def open_maps(data: str | PathLike[str] | None, split: str) -> Sequence[CoverageMap]:
    """A split of the RadioMapSeer in the folder `data`, or of the generated cities."""
    return GeneratedMaps(split) if data is None else RadioMapSeer(data, split)


def training_snr_db(data: str | PathLike[str] | None) -> np.ndarray:
    """Cells of the training maps, sorted. For a part of RadioMapSeer with no training city, generated ones stand in."""
    maps = open_maps(data, "train") or open_maps(None, "train")
    return np.sort(np.concatenate([m.snr_db[m.scored()][::5] for m in spread_over(maps, QUANTILE_MAPS)]))
