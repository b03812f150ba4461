"""Kernels written once and run on the CPU or a GPU."""

from isac_gym.compute.device import Device, Shard, open_device
from isac_gym.compute.dialect import barrier, helper, lanes
from isac_gym.compute.kernels import Array, Row, Scratch, columns, kernel, serial_kernel

__all__ = [
    "Array",
    "Device",
    "Row",
    "Scratch",
    "Shard",
    "barrier",
    "columns",
    "helper",
    "kernel",
    "lanes",
    "open_device",
    "serial_kernel",
]
