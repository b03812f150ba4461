"""The yardstick of speed: one step's heatmaps by the textbook, for six points."""

import time
from collections.abc import Callable

import numpy as np
import scipy.fft
from threadpoolctl import threadpool_limits

ANTENNAS, SUBCARRIERS, SYMBOLS, POINTS = 64, 256, 64, 6


def median_seconds(work: Callable[[], object], budget_s: float) -> float:
    """Of at least three calls, after one that warms the caches."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget_s:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def literal_cube_seconds(budget_s: float, shape: tuple[int, int, int] = (ANTENNAS, SUBCARRIERS, SYMBOLS)) -> float:
    """Form the noisy cube, transform it and average its power: in complex64, in reused memory, on one thread."""
    rng = np.random.default_rng(0)
    signal, samples = np.empty(shape, np.complex64), np.empty(shape, np.complex64)

    def heatmaps() -> tuple[np.ndarray, np.ndarray]:
        steering, delay, doppler = (
            np.exp(2j * np.pi * np.outer(rng.random(POINTS), range(n))).astype("c8") for n in shape
        )
        np.matmul(
            steering.T, np.einsum("pi,pl->pil", delay, doppler).reshape(POINTS, -1), out=signal.reshape(shape[0], -1)
        )
        rng.standard_normal(dtype=np.float32, out=samples.view(np.float32))
        by_range = scipy.fft.fft(np.add(samples, signal, out=samples), axis=1, overwrite_x=True)
        np.copyto(signal, by_range)
        by_angle = scipy.fft.fft(signal, axis=0, overwrite_x=True).view(np.float32)
        by_doppler = scipy.fft.fft(by_range, axis=2, overwrite_x=True).view(np.float32)
        return np.einsum("ari,ari->ar", by_angle, by_angle), np.einsum("ard,ard->rd", by_doppler, by_doppler)

    with threadpool_limits(1):
        return median_seconds(heatmaps, budget_s)
