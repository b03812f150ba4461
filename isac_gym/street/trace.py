"""Read SUMO's floating-car data, as XML or CSV, into compact blocks of rows. Persons and containers are left out."""

import csv
import io
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pyarrow
import pyarrow.csv

from isac_gym.street.files import BLOCK_BYTES, Attributes, kind_of, opened, parse_xml

# x and y are of the front bumper, less `Trace.origin`, which keeps them exact enough in float32.
ROW = np.dtype(
    [("time_s", "f8"), ("vehicle", "i4"), ("x", "f4"), ("y", "f4"), ("angle_deg", "f4"), ("speed_mps", "f4")]
)
NUMBERS = ("time", "x", "y", "angle", "speed")
UNTYPED = "DEFAULT_VEHTYPE"


@dataclass
class Trace:
    path: str
    blocks: list[np.ndarray] = field(default_factory=list)
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))
    numbers: dict[str, int] = field(default_factory=lambda: defaultdict(count().__next__))  # by vehicle id
    types: dict[int, str] = field(default_factory=dict)  # by vehicle number

    def add(self, vehicles: np.ndarray, values: np.ndarray) -> None:
        """`values` has the columns NUMBERS."""
        if not len(values):
            return
        if not (fine := (abs(values) < 1e10).all(1)).all():
            name = list(self.numbers)[vehicles[fine.argmin()]]
            raise ValueError(
                f"{self.path}: {name!r} lacks a finite number in one of {NUMBERS}: {values[fine.argmin()]}"
            )
        if not self.blocks:
            self.origin = values[0, 1:3].copy()
        block = np.empty(len(values), ROW)
        block["time_s"], block["vehicle"] = values[:, 0], vehicles
        block["x"], block["y"], block["angle_deg"], block["speed_mps"] = (values[:, 1:] - [*self.origin, 0, 0]).T
        self.blocks.append(block)


def read_trace(path: str) -> Trace:
    trace = Trace(path)
    (_read_csv if kind_of(path) in ("csv", "tsv", "txt") else _read_xml)(trace)
    if not trace.blocks:
        raise ValueError(f"{path} holds no vehicles: street.traffic must be the file of SUMO's --fcd-output")
    return trace


def _seconds(text: str) -> float:
    """A number, or with SUMO's --human-readable-time, [days:]hours:minutes:seconds."""
    parts = text.split(":")[::-1]
    return sum(float(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86_400)[: len(parts)], strict=True))


def _read_xml(trace: Trace) -> None:
    values, vehicles, numbers, types, time_s = array("d"), array("i"), trace.numbers, trace.types, float("nan")

    def start(name: str, a: Attributes) -> None:
        nonlocal time_s
        if name == "vehicle":
            values.extend((time_s, float(a["x"]), float(a["y"]), float(a["angle"]), float(a["speed"])))
            vehicles.append(number := numbers[a["id"]])
            if number not in types:
                types[number] = a.get("type", UNTYPED)
        elif name == "timestep":
            time_s = _seconds(a["time"])

    for _ in parse_xml(trace.path, start):
        trace.add(np.array(vehicles), np.array(values).reshape(-1, len(NUMBERS)))
        del values[:], vehicles[:]


def _csv_batches(path: str) -> Iterator[pyarrow.RecordBatch]:
    """Columns under their short names, whatever their order, delimiter and prefix."""
    with opened(path) as file:
        header = next(io.TextIOWrapper(io.BytesIO(file.read(2**16)), "utf-8-sig", "replace"), "")
    delimiter = max(";,\t", key=header.count)
    names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter), [])]
    names = [name.removeprefix("timestep_").removeprefix("vehicle_") for name in names]
    if missing := [name for name in ("id", *NUMBERS) if name not in names]:
        raise ValueError(f"{path}, line 1: this is not SUMO's header, as it has no column for {', '.join(missing)}")
    kinds = dict.fromkeys(NUMBERS, pyarrow.float64()) | dict.fromkeys(("time", "id", "type"), pyarrow.string())
    options = {
        "read_options": pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=1, use_threads=False, block_size=BLOCK_BYTES
        ),
        "parse_options": pyarrow.csv.ParseOptions(
            delimiter=delimiter, invalid_row_handler=lambda row: "error" if row.text.strip() else "skip"
        ),
        "convert_options": pyarrow.csv.ConvertOptions(
            column_types=kinds, include_columns=list(kinds), include_missing_columns=True
        ),
    }
    with opened(path) as file:
        try:
            yield from pyarrow.csv.open_csv(file, **options)
        except pyarrow.ArrowInvalid as error:
            raise ValueError(f"{path} is cut off or malformed: {str(error).replace('Row #', 'line ')}") from None


def _read_csv(trace: Trace) -> None:
    for batch in _csv_batches(trace.path):
        ids, times = batch["id"].dictionary_encode(), batch["time"].dictionary_encode()
        names = [name.strip() for name in ids.dictionary.to_pylist()]
        firsts = np.unique(ids.indices, return_index=True)[1]
        numbers = np.array([trace.numbers[name] if name else -1 for name in names], np.int32)  # an empty step has no id
        for number, kind in zip(numbers.tolist(), batch["type"].take(firsts).to_pylist(), strict=True):
            trace.types.setdefault(number, (kind or "").strip() or UNTYPED)
        try:
            times_s = np.array([_seconds(text.strip() or "nan") for text in times.dictionary.to_pylist()])
        except ValueError as error:
            raise ValueError(f"{trace.path}: a time is not a number ({error})") from None
        columns = [times_s[times.indices], *(batch[name].to_numpy(zero_copy_only=False) for name in NUMBERS[1:])]
        vehicles = numbers[ids.indices]
        trace.add(vehicles[vehicles >= 0], np.column_stack(columns)[vehicles >= 0])
    trace.types.pop(-1, None)
