"""What every source of coverage maps provides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage


class CoverageMap(NamedTuple):
    buildings: np.ndarray  # bool, in 1 m cells
    transmitter: tuple[int, int]  # row and column
    snr_db: np.ndarray  # NaN where it is not known
    city: int = 0

    def scored(self, rim: bool = False) -> np.ndarray:
        """The cells that count. A real map's rasters disagree on the `rim`, the cells that touch a building."""
        return ~(self.buildings if rim else ndimage.maximum_filter(self.buildings, 3)) & ~np.isnan(self.snr_db)


def spread_over(maps: Sequence[CoverageMap], count: int) -> list[CoverageMap]:
    """At most `count` maps, evenly spaced."""
    return [maps[int(k)] for k in np.linspace(0, len(maps), min(count, len(maps)), endpoint=False)]
