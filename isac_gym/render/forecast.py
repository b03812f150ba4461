"""A band for the foot of a frame: an agent's forecast of the local radio map beside the truth."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from isac_gym.render import theme
from isac_gym.render.painter import FRAME
from isac_gym.render.theme import tile, write
from isac_gym.sensors.faults import MODALITIES

HEIGHT, SIDE, TOP = 208, 168, 28


def forecast_band(forecast: Mapping[str, np.ndarray], truth: np.ndarray | None) -> np.ndarray:
    """For the first env of an agent's `forecast`, and its `truth_radio_map`. With no truth yet, it is blank."""
    band = Image.new("RGB", (FRAME[0], HEIGHT), theme.PAGE)
    if truth is None:
        return np.array(band)
    maps = {"forecast": forecast["radio_map"][0], "true": truth[0]}
    panels = {f"{name} best beam": channels[1:-2].max(0) for name, channels in maps.items()}
    panels |= {f"{name} shadow": 0.75 * (1 - channels[-2]) for name, channels in maps.items()}
    for k, (title, values) in enumerate(panels.items()):
        left = 12 + k * (SIDE + 8) + k // 2 * 16
        tile(band, (left, TOP, SIDE, SIDE), values, (0, 1), smooth=False)
        write(band, left, TOP - 13, title)
    if "modality_weights" in forecast:
        left = 4 * SIDE + 80
        write(band, left, TOP - 13, "modality weights")
        for k, (name, weight) in enumerate(zip(MODALITIES, forecast["modality_weights"][0], strict=True)):
            y = TOP + 10 + 42 * k
            write(band, left, y, f"{name} {weight:.2f}", theme.INK, 12)
            ImageDraw.Draw(band).rectangle((left, y + 10, left + round(190 * float(weight)), y + 22), theme.BEAM)
    return np.array(band)
