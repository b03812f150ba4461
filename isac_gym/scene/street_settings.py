"""The `street` setting: a user's own traffic, buildings and stations."""

from typing import Annotated, Literal

from pydantic import Field

from isac_gym.settings import Positive, Settings

BUILDING_TYPES = ("building",)


class Mast(Settings):
    """Its place is in the trace's coordinates: metres, or longitude and latitude."""

    x: float = Field(ge=-1e8, le=1e8)
    y: float = Field(ge=-1e8, le=1e8)
    bearing_deg: float | None = Field(default=None, ge=-360, le=360)  # clockwise from north


class Street(Settings):
    traffic: str  # SUMO's floating-car data
    buildings: str | None = None  # SUMO's polygons, or GeoJSON
    stations: tuple[Mast, ...] = ()
    coordinates: Literal["metres", "degrees"] | None = None  # of the trace; None is to tell from its speeds
    network: str | None = None  # a SUMO network, for where its metres lie on the Earth
    routes: tuple[str, ...] | str = ()  # SUMO files whose vTypes give sizes
    sizes: dict[str, tuple[Positive, Positive, Positive]] = Field(default_factory=dict)  # by type or class
    building_types: tuple[str, ...] = BUILDING_TYPES  # of SUMO's polygons; "" takes them all
    reach_m: Annotated[float, Field(ge=5, le=1000)] | None = None  # how near a station a passage is
    neighbours: int = Field(default=16, ge=0, le=256)
    split: bool = True  # False lets every split play every passage

    def route_files(self) -> tuple[str, ...]:
        return (self.routes,) if isinstance(self.routes, str) else self.routes
