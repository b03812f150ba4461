"""Read building footprints from SUMO's polygons or from GeoJSON."""

import json
from typing import Any

import numpy as np
import shapely

from isac_gym.scene.street_settings import Street
from isac_gym.street.files import Attributes, kind_of, opened, parse_xml


def read_buildings(street: Street) -> tuple[np.ndarray, bool]:
    """Shapely polygons, and whether they are in degrees."""
    path = str(street.buildings)
    shapes, in_degrees = _geojson(path) if kind_of(path).endswith("json") else _sumo(path, street.building_types)
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(np.array(shapes, object))))
    polygons = parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]
    if not len(polygons):
        raise ValueError(f"{path} holds no buildings; for SUMO's polygons, street.building_types says which types are")
    return polygons, in_degrees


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
