"""Counter-based random numbers: each is a hash of (scene id, stream, step, index), and no generator has state."""

import math
from typing import Any
from zlib import crc32

import numpy as np
from numpy import uint32 as u32
from numpy import uint64 as u64

from isac_gym.compute.dialect import helper
from isac_gym.compute.maths import Real, half_turn, log2, real

Key = Any  # a uint64 scalar
GOLDEN = u64(0x9E3779B97F4A7C15)
MIX_1, MIX_2 = u64(0xBF58476D1CE4E5B9), u64(0x94D049BB133111EB)
RADIUS_SQUARED_PER_OCTAVE = -2 * math.log(2)


def stream(name: str) -> int:
    """A number that keeps one use of randomness apart from all others."""
    return crc32(name.encode())


@helper
def mix(z: Key) -> Key:
    """SplitMix64's output function. It works on arrays too."""
    z = (z ^ (z >> u64(30))) * MIX_1
    z = (z ^ (z >> u64(27))) * MIX_2
    return z ^ (z >> u64(31))


@helper
def split(key: Key, index: Any) -> Key:
    return mix(key + (u64(index) + u64(1)) * GOLDEN)


@helper
def key_of(scene_id: Any, stream_id: Any, step: Any) -> Key:
    return split(split(mix(u64(scene_id)), stream_id), step)


@helper
def uniform(key: Key, index: Any) -> Real:
    """In (0, 1), ends excluded."""
    return (real(split(key, index) >> u64(41)) + 0.5) * (1.0 / 8388608.0)


@helper
def between(key: Key, index: Any, settings: Any, column: int) -> Real:
    """Uniform over the span whose ends are settings[column] and settings[column + 1]."""
    return settings[column] + (settings[column + 1] - settings[column]) * uniform(key, index)


@helper
def choice(key: Key, index: Any, count: Any) -> Any:
    """A whole number below `count`."""
    return np.int64(((split(key, index) >> u64(32)) * u64(count)) >> u64(32))


@helper
def sign(key: Key, index: Any) -> Real:
    return 1.0 if uniform(key, index) < 0.5 else -1.0


@helper
def normal_pair(key: Key, index: Any) -> tuple[Real, Real]:
    """Two independent unit normals, by Box-Muller.

    The hash is 32-bit, which doubles a vector's lanes: 22 bits give the radius (up to 5.6) and 10 the angle.
    """
    bits = u32(u32(index) + u32(key))
    bits = u32(u32(bits ^ (bits >> u32(16))) * u32(0x21F0AAAD))
    bits = u32(bits + u32(key >> u64(32)))
    bits = u32(u32(bits ^ (bits >> u32(15))) * u32(0x735A2D97))
    bits = u32(bits ^ (bits >> u32(15)))
    radius = np.sqrt(RADIUS_SQUARED_PER_OCTAVE * log2((real(bits >> u32(10)) + 0.5) * (1.0 / 4194304.0)))
    cos, sin = half_turn((real(bits & u32(511)) - 255.5) * (1.0 / 512.0))
    return (-radius if bits & u32(512) else radius) * cos, radius * sin


@helper
def normal(key: Key, index: Any) -> Real:
    return normal_pair(key, index)[0]
