"""The local mean SINR of one station's beams at many points: path powers add, as their phases average out."""

from isac_gym.compute import Array, Row, Scratch, Shard, kernel, lanes
from isac_gym.compute.maths import GROUP, add_products, fill, padded, real
from isac_gym.radio.antenna import beam_amplitude, codebook_of, position_of, relative_to
from isac_gym.radio.blockage import BLOCKED_AMPLITUDE, LEG, NO_OWNER, attenuate, indirect_owner, legs_shape, put_leg
from isac_gym.radio.paths import bounce_amplitude, departure, direct_amplitude, passed, scatterer_position
from isac_gym.scene.table import SCATTERER, STATION, USER
from isac_gym.state import RADIO, State

EXTRA_ROWS = 3


def trace_field(state: State, shard: Shard, field: Array, points_m: Array, station: Array, ahead: int) -> None:
    """Fill `field` for `ahead` steps past the present.

    Args:
        field: (B, beams + EXTRA_ROWS, C). Row 0 gets the linear SINR of an isotropic antenna and the next rows that
            of each beam. The row after them gets 1 where a wall or vehicles block the direct path.
        points_m: (B, 2, C), x and y.
        station: (B,) int64.
    """
    scene, cells, count = state.scene, field.shape[2], state.counts.scatterers
    terms = padded(max(count, 1), GROUP)
    scratch = shard.scratch((legs_shape(cells), legs_shape(terms), (terms, field.shape[1]), (terms, cells)))
    shard.run(
        _field, field, points_m, station, *scratch, scene.stations, scene.users, scene.vehicles, scene.scatterers,
        scene.walls, state.step, ahead, state.radio, state.blockage,
    )  # fmt: skip


@kernel
def _field(
    field: Row, points_m: Row, m: Row, legs: Scratch, outward: Scratch, gains: Scratch, powers: Scratch,
    stations: Row, users: Row, vehicles: Row, scatterers: Row, walls: Row, step: Row, ahead: int, radio: Array,
    blockage: Array,
) -> None:  # fmt: skip
    station, t, cells, count = stations[m], step + ahead, field.shape[1], len(scatterers)
    mast, height, codebook = position_of(station), users[t, 0, USER.height_m], codebook_of(radio)
    beams, facing_x, facing_y = int(codebook[0]), station[STATION.facing_x], station[STATION.facing_y]
    at_1_m, exponent = station[STATION.present] * radio[RADIO.direct_amplitude], radio[RADIO.path_loss_exponent]

    for c in lanes(cells):
        put_leg(legs, c, mast, points_m[0, c], points_m[1, c], height, NO_OWNER)
    attenuate(legs, vehicles[t], walls, radio, blockage)
    for c in lanes(cells):
        amplitude = direct_amplitude(at_1_m, exponent, legs[LEG.length_m, c]) * passed(legs, c)
        field[0, c] = amplitude * amplitude
        shadowed = (legs[LEG.past_walls, c] < 1.0) | (legs[LEG.past_vehicles, c] < BLOCKED_AMPLITUDE)
        field[1 + beams, c] = 1.0 if shadowed else 0.0
    for k in range(beams):
        for c in lanes(cells):
            cos, sin = relative_to(facing_x, facing_y, legs[LEG.ahead_x, c], legs[LEG.ahead_y, c])
            amplitude = beam_amplitude(codebook, real(k), cos, sin)
            field[1 + k, c] = field[0, c] * amplitude * amplitude
    if count == 0:
        return

    owner, at_1_m = indirect_owner(blockage, NO_OWNER), station[STATION.present] * radio[RADIO.free_space_amplitude]
    for q in lanes(count):
        x, y, scatterer_height = scatterer_position(scatterers[q])
        put_leg(outward, q, mast, x, y, scatterer_height, owner)
    fill(gains, len(gains), 0.0)
    attenuate(outward, vehicles[t], walls, radio, blockage)
    for q in range(count):
        cos, sin = departure(station, outward, q)
        for k in lanes(1 + beams):
            amplitude = beam_amplitude(codebook, real(k - 1), cos, sin) if k > 0 else 1.0
            gains[q, k] = amplitude * amplitude
        start = scatterer_position(scatterers[q])
        rcs_m2 = scatterers[q, SCATTERER.rcs_m2]
        out_m = outward[LEG.length_m, q]
        arriving = at_1_m * passed(outward, q)
        for c in lanes(cells):
            put_leg(legs, c, start, points_m[0, c], points_m[1, c], height, owner)
        attenuate(legs, vehicles[t], walls, radio, blockage)
        for c in lanes(cells):
            amplitude = bounce_amplitude(arriving, rcs_m2, out_m, legs[LEG.length_m, c]) * passed(legs, c)
            powers[q, c] = amplitude * amplitude
    add_products(field, gains, powers, 1 + beams, count)
