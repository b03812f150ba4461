import copy

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import isac_agents
from isac_gym import HIGHWAY, ROADSIDE, URBAN
from isac_gym.render import theme
from isac_gym.render.painter import Painter
from isac_train.cli import main
from support import WORLDS, assert_same, scene_of, start


@pytest.mark.parametrize("world", WORLDS)
def test_rendering_changes_no_episode(world):
    watched, unwatched = gym.make(world, render_mode="rgb_array"), gym.make(world)
    watched.reset(seed=2), unwatched.reset(seed=2)
    watched.action_space.seed(0)
    frames = []
    for _ in range(5):
        frames.append(watched.render())
        action = watched.action_space.sample()
        (obs, *rest), (expected_obs, *expected) = watched.step(action), unwatched.step(action)
        assert_same(obs, expected_obs)
        assert rest == expected
    assert (frames[0].shape, frames[0].dtype) == ((544, 960, 3), np.uint8)
    assert (frames[0] != frames[4]).any()
    np.testing.assert_array_equal(copy.deepcopy(watched).render(), watched.render())


def test_a_batch_renders_each_env_as_the_single_env_does():
    batch, *_ = start(URBAN, [4, 9], render_mode="rgb_array")
    single = gym.make(URBAN, render_mode="rgb_array")
    single.reset(options={"scene_id": 9})
    batch.step([[0, 0], [3, 2]]), single.step([3, 2])
    np.testing.assert_array_equal(batch.render()[1], single.render())


@pytest.mark.parametrize(("truck_x_m", "blocked"), [(24, True), (-40, False)])
def test_picture_rasters_radar_and_blocked_show_one_geometry(truck_x_m, blocked):
    settings = {"scene": {"vehicles": 1, "scatterers": 0}, "sensors": {"event_dropout": 0}, "render_mode": "rgb_array"}
    env, first, _ = start(HIGHWAY, 1, **settings)
    user_m, truck_m = np.array([30.0, 45]), np.array([truck_x_m, 36.0])
    scene_of(env).users[..., :4] = *user_m, 0, 0
    scene_of(env).vehicles[:] = 0
    scene_of(env).vehicles[:, 1] = *truck_m, 0, 0, 6, 2.5, 4, 1, 0, 100  # appears at step 1
    target_m = truck_m if blocked else user_m
    beam = round(32 * target_m[0] / np.hypot(*target_m) + 31.5)
    obs, *_, info = env.step([[beam, 0]])
    assert info["blocked"][0] == blocked

    frame, painter = env.render()[0], Painter(env.config, 120)

    def colour_at(point_m):
        x, y = (painter.street.pixels(point_m) + painter.street_rect[:2]).astype(int)
        return tuple(frame[y, x])

    assert (colour_at(user_m), colour_at(truck_m), colour_at(np.zeros(2))) == (theme.USER, theme.HEAVY, theme.BEAM)
    red, green, _ = colour_at(0.4 * user_m)
    assert (red > green) == blocked

    def centroid_m(raster):
        rows, columns = np.indices(raster.shape)
        return -256 + 8 * (np.average(columns, weights=raster) + 0.5), 62 - (np.average(rows, weights=raster) + 0.5)

    np.testing.assert_allclose(centroid_m(obs["events"][0, 0]), truck_m, atol=0.1)
    np.testing.assert_allclose(centroid_m(first["geometry"][0, 2]), 0, atol=0.1)
    peak = np.unravel_index(obs["heatmap"][0, 0].argmax(), (64, 64))
    assert peak == (round(np.hypot(*target_m) / 4.8794), beam)


def test_human_mode_draws_into_a_window(monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    shown, returned = (gym.make(ROADSIDE, render_mode=mode) for mode in ("human", "rgb_array"))
    shown.reset(seed=0), returned.reset(seed=0)
    np.testing.assert_array_equal(
        pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), returned.render()
    )
    shown.close()
    assert not pygame.display.get_init()


def test_rollout_writes_a_gif_or_an_mp4(tmp_path, capsys):
    for name, status in (("a.gif", 0), ("a.mp4", 0), ("a.avi", 2)):
        assert (
            main(["rollout", "--agent", "oracle", "--set", "max_episode_steps=6", "--video", str(tmp_path / name)])
            == status
        )
    assert Image.open(tmp_path / "a.gif").n_frames == imageio_ffmpeg.count_frames_and_secs(tmp_path / "a.mp4")[0] == 7
    assert ".gif or .mp4" in capsys.readouterr().err


def test_the_drawn_oracle_is_that_of_the_step_just_sent():
    env = gym.make(URBAN, observations=["truth_sinr_db"], render_mode="rgb_array")
    obs, _ = env.reset(options={"scene_id": 5})
    oracle = isac_agents.load("oracle", URBAN)
    for _ in range(30):
        obs = env.step(oracle.predict(obs)[0])[0]
    sent_mbps, oracle_mbps, _ = env.unwrapped._viewer.moments()[0].rates_mbps[1:].T
    assert np.ptp(sent_mbps) > 0
    np.testing.assert_allclose(oracle_mbps, sent_mbps, rtol=1e-6)
