"""Read building footprints from SUMO's polygons or from GeoJSON."""

import json
from typing import Any

import numpy as np
import pyproj
import shapely

from isac_gym.scene.street_settings import BUILDING_TYPES
from isac_gym.street.files import Attributes, kind_of, opened, parse_xml


def read_buildings(path: str, types: tuple[str, ...] = BUILDING_TYPES) -> tuple[np.ndarray, bool]:
    """Shapely polygons, and whether they are in degrees."""
    shapes, in_degrees = _geojson(path) if kind_of(path).endswith("json") else _sumo(path, types)
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError(f"{path} has a corner that is not a finite number")
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(np.array(shapes, object))))
    polygons = parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]
    if not len(polygons):
        raise ValueError(f"{path} holds no buildings; for SUMO's polygons, street.building_types says which types are")
    return polygons, in_degrees


def rasterise(path: str, centre: tuple[float, float], cells: int) -> np.ndarray:
    """True indoors, in 1 m cells, north up. Cell (cells // 2, cells // 2) is at `centre`, in the file's coordinates."""
    polygons, in_degrees = read_buildings(path)
    if in_degrees and not (np.abs(centre) <= (180, 90)).all():
        raise ValueError(f"{path} is in degrees, so a place in it is a longitude and a latitude; got {centre}")
    project = pyproj.Proj(proj="aeqd", lon_0=centre[0], lat_0=centre[1], ellps="WGS84") if in_degrees else None
    polygons = shapely.transform(polygons, lambda p: np.column_stack(project(*p.T)) if project else p - centre)
    along_m, raster = np.arange(cells) - cells // 2, np.zeros((cells, cells), bool)
    near = polygons[shapely.intersects(polygons, shapely.box(along_m[0], -along_m[-1], along_m[-1], -along_m[0]))]
    if not len(near):
        raise ValueError(
            f"{path} has no building within {cells // 2} m of {centre}, which is x and y in its coordinates"
        )
    for polygon, (west, south, east, north) in zip(near, shapely.bounds(near), strict=True):
        rows, columns = (
            slice(*np.searchsorted(along_m, [-north, -south])),
            slice(*np.searchsorted(along_m, [west, east])),
        )
        raster[rows, columns] |= shapely.contains_xy(polygon, along_m[columns], -along_m[rows, None])
    return raster


def _sumo(path: str, types: tuple[str, ...]) -> tuple[list[Any], bool]:
    rings: list[list[np.ndarray]] = []
    in_degrees, wanted = set(), False

    def start(name: str, attributes: Attributes) -> None:
        nonlocal wanted
        if name == "poly":
            kind = attributes.get("type", "")
            wanted = kind.startswith(types) and kind != "building.no" and len(attributes["shape"].split()) >= 3
            if wanted:
                rings.append([])
                in_degrees.add(attributes.get("geo", "0").lower() in ("1", "true"))
        if wanted and name in ("poly", "hole"):
            rings[-1].append(np.array([point.split(",")[:2] for point in attributes["shape"].split()], float))

    for _ in parse_xml(path, start):
        pass
    if len(in_degrees) > 1:
        raise ValueError(f"{path} has some buildings in metres and some in degrees")
    return [shapely.Polygon(shell, holes) for shell, *holes in rings], True in in_degrees


def _geojson(path: str) -> tuple[list[Any], bool]:
    """If any feature has OpenStreetMap's `building` tag, those without it are something else."""
    with opened(path) as file:
        content = file.read()
    try:
        document = json.loads(content)
        features = [f for f in document.get("features", [document]) if f.get("geometry", f)]
        tags = [(feature.get("properties") or {}).get("building") for feature in features]
        kept = [f for f, tag in zip(features, tags, strict=True) if tag != "no" and (tag or not any(tags))]
        shapes = [shapely.geometry.shape(feature.get("geometry", feature)) for feature in kept]
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}, line {error.lineno}: cut off or malformed ({error.msg})") from None
    except (AttributeError, KeyError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise ValueError(f"{path} is not GeoJSON: {error!r}") from None
    return shapes, bool((abs(shapely.get_coordinates(shapes)) <= (180, 90)).all())
