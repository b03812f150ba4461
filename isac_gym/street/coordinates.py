"""Bring a street's files onto one plane, in metres: the SUMO network's if it is known, or else a UTM zone."""

import contextlib
from functools import cached_property

import numpy as np
import pyproj

from isac_gym.scene.street_settings import Street
from isac_gym.street.files import elements, kind_of
from isac_gym.street.trace import Trace

METRES_PER_DEGREE = 111e3


class Plane:
    def __init__(self, street: Street, trace: Trace) -> None:
        self.street, self.origin = street, trace.origin
        self.in_degrees = street.coordinates == "degrees" if street.coordinates else _looks_like_degrees(trace)
        if self.in_degrees and (abs(trace.origin) > (180, 90)).any():
            raise ValueError(f'street.coordinates is "degrees", but {trace.path} starts at {trace.origin}')

    @cached_property
    def _network(self) -> tuple[pyproj.Proj, np.ndarray] | None:
        """The projection and offset in the <location> of the network, or of the polygons."""
        for path in filter(None, (self.street.network, self.street.buildings)):
            if kind_of(path).endswith("json"):
                continue
            with contextlib.closing(elements(path, "location")) as found:  # type: ignore[type-var]
                location = next(found, ("", {}))[1]
            if location.get("projParameter", "!") != "!":  # SUMO's mark for a network that is nowhere
                try:
                    return pyproj.Proj(location["projParameter"]), np.array(location["netOffset"].split(",")[:2], float)
                except (KeyError, ValueError, pyproj.exceptions.CRSError) as error:
                    raise ValueError(f"{path} has a <location> that makes no sense: {error}") from None
        return None

    @cached_property
    def _projection(self) -> tuple[pyproj.Proj, np.ndarray]:
        return self._network or (
            pyproj.Proj(proj="utm", zone=int(self.origin[0] + 180) // 6 % 60 + 1, ellps="WGS84"),
            np.zeros(2),
        )

    def check_can_take(self, path: str, in_degrees: bool) -> None:
        if in_degrees != self.in_degrees and self._network is None:
            units = ("metres", "degrees")
            raise ValueError(
                f"{path} is in {units[in_degrees]} and {self.street.traffic} in {units[self.in_degrees]}: set "
                "street.network to the geo-referenced SUMO network, which says where its metres lie on the Earth"
            )

    def to_metres(self, points: np.ndarray, in_degrees: bool) -> np.ndarray:
        if not in_degrees:
            return points
        project, offset_m = self._projection
        return np.column_stack(project(points[:, 0], points[:, 1])) + offset_m

    def to_trace(self, point_m: np.ndarray) -> np.ndarray:
        if not self.in_degrees:
            return point_m
        project, offset_m = self._projection
        x_m, y_m = point_m - offset_m
        return np.array(project(x_m, y_m, inverse=True))


def _looks_like_degrees(trace: Trace) -> bool:
    """Numbers small enough to be either are told apart by how far vehicles get at their stated speeds."""
    if any(
        (abs(block[axis] + at) > limit).any()
        for block in trace.blocks
        for axis, at, limit in zip("xy", trace.origin, (180, 90), strict=True)
    ):
        return False
    rows = np.sort(trace.blocks[len(trace.blocks) // 2], order=["vehicle", "time_s"])
    same = np.diff(rows["vehicle"]) == 0
    moved = np.hypot(np.diff(rows["x"]), np.diff(rows["y"]))[same].sum()
    driven_m = (rows["speed_mps"][1:] * np.diff(rows["time_s"]))[same].sum()
    for in_degrees, unit_m in ((False, 1), (True, METRES_PER_DEGREE)):
        if 0.2 * driven_m < moved * unit_m < 8 * driven_m:
            return in_degrees
    raise ValueError(
        f'the coordinates in {trace.path} could be metres or degrees: set street.coordinates to "metres" or "degrees"'
    )
