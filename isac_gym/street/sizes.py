"""A trace names each vehicle's type but not its size. Find one."""

import re

import numpy as np

from isac_gym.scene.bodies import CAR_RCS_M2, HEAVY_RCS_M2
from isac_gym.scene.street_settings import Street
from isac_gym.street.files import elements

# Length, width and height in metres of SUMO's vehicle classes. The first that a type's name mentions is taken.
CLASSES = {
    "trailer": (16.5, 2.55, 4.0),
    "truck": (7.1, 2.4, 2.4),
    "coach": (14.0, 2.6, 4.0),
    "bus": (12.0, 2.5, 3.4),
    "tram": (22.0, 2.4, 3.2),
    "rail": (135.0, 2.84, 3.75),
    "delivery": (6.5, 2.16, 2.86),
    "emergency": (6.5, 2.16, 2.86),
    "motorcycle": (2.2, 0.9, 1.5),
    "moped": (2.1, 0.8, 1.7),
    "bicycle": (1.6, 0.65, 1.7),
    "pedestrian": (0.3, 0.5, 1.7),
    "passenger": (5.0, 1.8, 1.5),
}
OTHER_NAMES = {"lorry": "truck", "van": "delivery", "train": "rail", "bike": "bicycle", "biketype": "bicycle"}
OTHER_NAMES |= {"pedtype": "pedestrian"} | dict.fromkeys(("car", "taxi", "vehtype", "private"), "passenger")
SMALLEST_USER_M, HEAVY_FROM_M, SMALL_RCS_M2 = 2.0, 7.0, 1.0


def _class_of(name: str) -> str | None:
    words = {OTHER_NAMES.get(word, word) for word in map(str.lower, re.findall("[A-Z]?[a-z]+|[A-Z]+", name))}
    return next((kind for kind in CLASSES if kind in words), None)


def bodies_of(types: set[str], street: Street) -> tuple[dict[str, tuple[float, ...]], list[str]]:
    """Each type's length, width, height and cross-section, and the types that were taken as cars for want of better."""
    files = street.route_files()
    declared = {a.get("id"): (path, a) for path in files for _, a in elements(path, "vType")}
    if unused := street.sizes.keys() - types - CLASSES.keys():
        raise ValueError(f"street.sizes names {sorted(unused)}, but the trace's types are {sorted(types)}")
    bodies, unknown = {}, []
    for name in sorted(types):
        path, vtype = declared.get(name.partition("@")[0], ("", {}))  # SUMO marks a changed copy of a type with @
        kind = _class_of(vtype.get("vClass", "passenger")) if vtype else _class_of(name)
        if kind is None and name not in street.sizes and "length" not in vtype:
            unknown.append(name)
        default = street.sizes.get(kind or "passenger", CLASSES[kind or "passenger"])
        try:
            size = [
                float(vtype.get(key, value)) for key, value in zip(("length", "width", "height"), default, strict=True)
            ]
        except ValueError as error:
            raise ValueError(f"{path}: the size of the vType {name!r} is not a number ({error})") from None
        size = list(street.sizes.get(name, size))
        bodies[name] = (
            *size,
            float(np.select([size[0] >= HEAVY_FROM_M, size[0] > 3], [HEAVY_RCS_M2, CAR_RCS_M2], SMALL_RCS_M2)),
        )
    return bodies, unknown
