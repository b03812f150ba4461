import numpy as np
import pytest
import scipy.stats

from isac_gym.compute import Device, Row, dialect, helper, kernel, lanes, maths
from isac_gym.compute.random import key_of, normal_pair, split, uniform


@kernel
def _evaluate(out: Row, x: Row):
    for k in lanes(len(x)):
        out[0, k], out[1, k], out[2, k] = log2(np.abs(x[k])), rough_log2(np.abs(x[k])), exp2(x[k])
        out[3, k], out[4, k] = cispi(x[k])
        out[5, k], out[6, k], out[7, k] = atan2pi(x[k], x[0] - x[k] * 0.3), dirichlet(x[k], 8.0), dirichlet(x[k], 5.0)


log2, rough_log2, exp2, cispi = maths.log2, maths.rough_log2, maths.exp2, maths.cispi
atan2pi, dirichlet = maths.atan2pi, maths.dirichlet


def test_polynomials_match_the_library_functions():
    x = np.random.default_rng(0).uniform(-40, 40, (2, 5000)).astype(np.float32)
    x[:, 1:7] = 1, 8, -16, 5, 10, 1e-3
    out = np.zeros((2, 8, 5000), np.float32)
    Device(1).run(2, _evaluate, out, x)
    x = x.astype(float)
    tone = [np.cos(2 * np.pi * x[..., None] * (np.arange(n) - (n - 1) / 2) / n).mean(-1) for n in (8, 5)]
    exact = [np.log2(abs(x)), np.log2(abs(x)), 2**x, np.cos(np.pi * x), np.sin(np.pi * x)]
    exact += [np.arctan2(x, x[:, :1] - 0.3 * x) / np.pi, *tone]
    for index, expected in enumerate(exact):
        np.testing.assert_allclose(out[:, index], expected, rtol=1e-6, atol=2e-4 if index == 1 else 2e-6)


@kernel
def _draw(out: Row, scene_id: Row):
    key = key_of(scene_id, 7, 3)
    for k in lanes(out.shape[1]):
        out[0, k], out[1, k] = normal_pair(key, k)
        out[2, k] = uniform(split(key, 1), k)


def test_random_numbers_are_independent_and_rightly_spread():
    out = np.zeros((512, 3, 1024), np.float32)
    Device(1).run(512, _draw, out, np.arange(512))
    for column, law in enumerate(["norm", "norm", "uniform"]):
        assert scipy.stats.kstest(out[:, column].ravel(), law).pvalue > 1e-3
    shifted = [out[:, 1], out[:, 2], np.roll(out[:, 0], 1, 0), np.roll(out[:, 0], 1, 1)]
    for other in shifted:
        for power in (1, 2):
            assert abs(np.corrcoef(out[:, 0].ravel() ** power, other.ravel() ** power)[0, 1]) < 0.006


def test_a_kernels_cache_key_follows_its_helpers_constants(monkeypatch):
    def checksum():
        return _draw.translate(dialect.Target(helper, {}, {}, grid=False)).checksum

    before = checksum()
    assert checksum() == before
    monkeypatch.setattr("isac_gym.compute.random.RADIUS_SQUARED_PER_OCTAVE", -1.0)
    assert checksum() != before


def test_an_error_in_another_thread_reaches_the_caller():
    device = Device(2)
    with pytest.raises(ZeroDivisionError):
        device.each(device.shards(np.arange(64)), lambda shard: 1 // (32 - int(shard.rows[0])))
