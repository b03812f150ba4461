"""Colours and type."""

from functools import cache, lru_cache

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

PAGE, PANEL, GRID = (14, 17, 24), (24, 29, 40), (48, 55, 72)
INK, FAINT_INK = (232, 236, 244), (146, 155, 175)
GROUND, ROAD, MARKING, BUILDING, OUTLINE = (36, 46, 54), (66, 73, 88), (118, 126, 142), (20, 24, 33), (92, 102, 124)
CAR, HEAVY, PASSER_BY, SCATTERER = (200, 208, 222), (245, 166, 74), (130, 160, 150), (150, 130, 200)
USER, BEAM, BOUNCE, BLOCKED, BLOCKED_BAND = (
    (94, 234, 160),
    (86, 190, 255),
    (206, 170, 255),
    (255, 96, 102),
    (66, 36, 46),
)
PALETTE = matplotlib.colormaps["magma"](np.arange(256), bytes=True)[:, :3].tobytes()


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(4096)
def _stencil(text: str, size: int) -> Image.Image:
    stencil = Image.new("L", (int(_font(size).getlength(text)) + 1, size * 4 // 3))
    ImageDraw.Draw(stencil).text((0, 0), text, 255, _font(size))
    return stencil


def write(
    image: Image.Image, x: float, y: float, text: str, colour: Colour = FAINT_INK, size: int = 13, align: float = 0
) -> int:
    """`align` 0 starts the text at x, and 1 ends it there. Its middle is at y. Returns where it ends."""
    stencil = _stencil(text, size)
    left = round(x - align * stencil.width)
    image.paste(colour, (left, round(y - stencil.height / 2)), stencil)
    return left + stencil.width


def tile(
    frame: Image.Image, rect: tuple[int, int, int, int], values: np.ndarray, span: tuple[float, float], smooth: bool
) -> None:
    """Draw `values` in colour. `rect` is left, top, width and height."""
    levels = Image.fromarray((255 * np.clip((values - span[0]) / (span[1] - span[0]), 0, 1)).astype(np.uint8))
    levels = levels.resize(rect[2:], Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST)
    levels.putpalette(PALETTE)
    frame.paste(levels.convert("RGB"), rect[:2])
    ImageDraw.Draw(frame).rectangle((*rect[:2], rect[0] + rect[2], rect[1] + rect[3]), outline=GRID)
