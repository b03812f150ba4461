"""Sizes and radar cross-sections of generated vehicles."""

from isac_gym.compute import helper
from isac_gym.compute.maths import Real
from isac_gym.compute.random import Key, uniform

CAR_RCS_M2 = 10 ** (11.25 / 10)  # TR 38.901, 7.9.2.1
HEAVY_RCS_M2 = 10 ** (20 / 10)


@helper
def draw_body(key: Key, heavy: bool) -> tuple[Real, Real, Real, Real]:
    """Length, width and height in metres and cross-section in m², of a truck or bus, or else of a car."""
    if heavy:
        return 10.0 + 6.0 * uniform(key, 0), 2.55, 3.0 + uniform(key, 1), HEAVY_RCS_M2
    return 4.2 + uniform(key, 0), 1.9, 1.4 + 0.4 * uniform(key, 1), CAR_RCS_M2
