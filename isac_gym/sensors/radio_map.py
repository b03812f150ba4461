"""`truth_radio_map`: the next step's local map of the oracle's station (QuaMoE-DRF eqs. 10-14), north up."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from isac_gym.compute import Array, Row, Scratch, Shard, kernel, lanes
from isac_gym.compute.maths import clip, fill, real, to_db
from isac_gym.radio.field import EXTRA_ROWS, trace_field
from isac_gym.radio.sinr import NextSinr
from isac_gym.sensors.objects import map_centre
from isac_gym.sensors.sensor import Sensor
from isac_gym.state import RADIO, SENSORS, State

LOWEST_DB, HIGHEST_DB = -10.0, 30.0
CLEAR_MARGIN_DB = 12.0  # a lead over the second beam that leaves no ambiguity


class RadioMap(Sensor):
    """Channels: SINR of an isotropic antenna, SINR of each beam, blockage, ambiguity."""

    def __init__(self, state: State) -> None:
        self.next = state.require(NextSinr)
        self.points_m = state.zeros(2, state.config.sensors.map_cells**2)
        self.station = state.zeros(dtype=np.int64)

    @staticmethod
    def space(config: Any) -> Box:
        cells = config.sensors.map_cells
        return Box(0, 1, (config.radio.beams + EXTRA_ROWS, cells, cells), np.float32)

    def observe(self, state: State, shard: Shard, out: Array) -> None:
        flat = out.reshape(*out.shape[:2], -1)
        shard.run(
            _locate, self.points_m, self.station.reshape(-1, 1), self.next.sinr_db, state.scene.users,
            state.scene.scene_id, state.step, state.radio, state.sensors, state.source,
        )  # fmt: skip
        trace_field(state, shard, flat, self.points_m, self.station, ahead=1)
        normalise(shard, flat)


def normalise(shard: Shard, field: Array) -> None:
    """Turn what `trace_field` wrote into the map's channels."""
    shard.run(_normalise, field, *shard.scratch(((2, field.shape[2]),)))


@kernel
def _locate(
    points_m: Row, station: Row, sinr_db: Row, users: Row, scene_id: Row, t: Row, radio: Array, sensors: Array,
    source: Array,
) -> None:  # fmt: skip
    x, y = map_centre(users, scene_id, t, sensors, source)
    cells = int(sensors[SENSORS.map_cells])
    cell_m, middle = sensors[SENSORS.map_size_m] / real(cells), 0.5 * real(cells - 1)
    for r in range(cells):
        for c in lanes(cells):
            points_m[0, r * cells + c] = x + (real(c) - middle) * cell_m
            points_m[1, r * cells + c] = y - (real(r) - middle) * cell_m
    for _ in lanes(1):
        best = 0
        for link in range(len(sinr_db)):
            if sinr_db[link] > sinr_db[best]:
                best = link
        station[0] = best // int(radio[RADIO.beams])


@kernel
def _normalise(field: Row, top_db: Scratch) -> None:
    beams = len(field) - EXTRA_ROWS
    fill(top_db, 2, -400.0)  # the best beam and the second best
    for k in range(1 + beams):
        for c in lanes(field.shape[1]):
            level_db = to_db(field[k, c])
            field[k, c] = clip((level_db - LOWEST_DB) * (1.0 / (HIGHEST_DB - LOWEST_DB)), 0.0, 1.0)
            ranked_db = level_db if k > 0 else -400.0
            top_db[1, c], top_db[0, c] = max(min(ranked_db, top_db[0, c]), top_db[1, c]), max(ranked_db, top_db[0, c])
    for c in lanes(field.shape[1]):
        clarity = min((top_db[0, c] - top_db[1, c]) * (1.0 / CLEAR_MARGIN_DB), 1.0)
        field[2 + beams, c] = 0.5 * (1.0 - clarity) + 0.5 * field[1 + beams, c]
