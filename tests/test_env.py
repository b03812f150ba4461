"""Gymnasium's contracts, for the single env and the vector env."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as vector_wrappers

import isac_gym
from isac_gym import HIGHWAY, ROADSIDE, URBAN
from support import QUICK, WORLDS, assert_same, scripted, start

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("settings", [{}, {"observations": QUICK, "probes": 2}])
def test_gymnasiums_checker_passes(world, settings, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gym.make(world, **settings).unwrapped)


def test_the_public_spaces():
    assert gym.make(HIGHWAY).action_space == gym.spaces.MultiDiscrete([64, 15])
    assert gym.make(URBAN, probes=2).action_space == gym.spaces.MultiDiscrete([32, 6, 32, 32])
    env = gym.make(ROADSIDE)
    assert env.action_space == gym.spaces.Discrete(64)
    shapes = [(name, space.shape) for name, space in env.observation_space.items()]
    assert shapes == [("heatmap", (2, 64, 64)), ("scatterers", (24, 3)), ("last_action", (2,))]
    other = gym.make(ROADSIDE, observations=["last_action", "heatmap", "scatterers"], radio={"tx_power_dbm": 5})
    assert list(other.observation_space.items()) == list(env.observation_space.items())


@pytest.mark.parametrize("world", WORLDS)
def test_a_scene_plays_alike_in_any_batch_slot_and_thread_count(world):
    scene, single = 2**33 + 5, gym.make(world, observations=QUICK)
    expected = [single.reset(options={"scene_id": scene})[0]]
    expected += [single.step(scripted(single, [scene], step)[0])[0] for step in range(12)]
    for batch, slot, threads in [(1, 0, 1), (7, 4, 1), (256, 200, 1), (256, 131, 3)]:
        ids = np.arange(batch)
        ids[slot] = scene
        env, obs, _ = start(world, ids, observations=QUICK, threads=threads)
        for step, alone in enumerate(expected):
            assert_same({name: array[slot] for name, array in obs.items()}, alone)
            obs = env.step(scripted(env, ids, step))[0]


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_env_behaves_as_gymnasiums_own(mode):
    settings = {"max_episode_steps": 4, "observations": ["heatmap", "geometry", "link_history"]}
    ours = gym.make_vec(HIGHWAY, 3, autoreset_mode=mode.value, **settings)
    theirs = gym.make_vec(HIGHWAY, 3, "sync", vector_kwargs={"autoreset_mode": mode}, **settings)
    assert ours.metadata["autoreset_mode"] is mode
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    for step in range(14):
        actions = scripted(ours, np.arange(3), step)
        (obs, *flags, info), (expected_obs, *expected_flags, expected) = ours.step(actions), theirs.step(actions)
        assert_same(obs, expected_obs)
        np.testing.assert_array_equal(flags, expected_flags)
        for row in np.flatnonzero(expected.get("_final_obs", [])):
            assert_same(info["final_obs"][row], expected["final_obs"][row])
            assert info["final_info"]["sinr_db"][row] == expected["final_info"]["sinr_db"][row]
        assert_same(*({name: i[name] for name in expected if not name.startswith("final")} for i in (info, expected)))
        mask = flags[2] if mode == AutoresetMode.DISABLED else np.zeros(3, bool)
        if (mask := mask | ([False, True, False] if step == 1 else False)).any():
            assert_same(*(env.reset(options={"reset_mask": mask})[0] for env in (ours, theirs)))


def test_disabled_autoreset_refuses_to_step_a_finished_env():
    env, *_ = start(ROADSIDE, 2, max_episode_steps=1, autoreset_mode="Disabled")
    env.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match="env 0 has finished"):
        env.step([0, 0])


def test_episode_statistics_survive_a_partial_reset():
    env = vector_wrappers.RecordEpisodeStatistics(gym.make_vec(ROADSIDE, 2, max_episode_steps=3))
    env.reset(seed=0)
    env.step([1, 1])
    env.reset(options={"reset_mask": np.array([False, True])})
    info = [env.step([1, 1]) for _ in range(2)][-1][-1]
    assert info["episode"]["l"].tolist() == info["episode_length"].tolist() == [3, 0]
    np.testing.assert_allclose(info["episode_return"], info["episode"]["r"])


@pytest.mark.parametrize("steps", [60, 240])
@pytest.mark.parametrize("world", WORLDS)
def test_max_episode_steps_sets_the_length_on_both_faces(world, steps):
    settings = {"max_episode_steps": steps, "observations": ["truth_user", "events"]}
    single, batch = gym.make(world, **settings), gym.make_vec(world, 1, **settings)
    single.reset(seed=1), batch.reset(seed=1)
    for step in range(1, steps + 1):
        action = scripted(batch, [0], step)
        (obs, reward, terminated, truncated, _), other = single.step(action[0]), batch.step(action)
        assert (terminated, truncated, reward) == (False, step == steps, other[1][0])
        assert other[3][0] == truncated
        assert_same(obs, {name: array[0] for name, array in other[0].items()})


def test_seeds_choose_training_scenes_and_never_test_scenes():
    env = gym.make_vec(ROADSIDE, 64, observations=["last_action"])
    ids = env.reset(seed=np.int64(3))[1]["scene_id"]
    assert ids.min() >= 2**21
    np.testing.assert_array_equal(env.reset(seed=list(range(3, 67)))[1]["scene_id"], ids)
    assert gym.make(ROADSIDE).reset(seed=np.int64(8))[1]["scene_id"] == ids[5]
    assert len({*ids, *env.reset()[1]["scene_id"]}) == 128
    env.reset(options={"scene_id": np.arange(64)})
    assert env.reset()[1]["scene_id"].min() >= 2**21
    assert len({gym.make(ROADSIDE).reset()[1]["scene_id"] for _ in range(2)}) == 2


def test_outputs_are_fresh_contiguous_and_of_fixed_types():
    env, obs, info = start(HIGHWAY, 2, observations=QUICK)
    kept, (later, reward, _, _, later_info) = copy.deepcopy((obs, info)), env.step([[1, 2], [3, 4]])
    env.step([[5, 6], [7, 8]])
    assert_same(obs | info, kept[0] | kept[1])
    assert all(
        array.flags.c_contiguous and np.isfinite(array).all()
        for array in (*later.values(), *later_info.values(), reward)
    )
    assert {k: v.dtype for k, v in info.items()} == {k: v.dtype for k, v in later_info.items()}
    assert len(vector_wrappers.DictInfoToList(env).step([[0, 0], [0, 0]])[-1]) == 2
    types = {name: type(value) for name, value in gym.make(HIGHWAY).reset()[1].items()}
    assert (
        types.items()
        >= {"rate_mbps": float, "sinr_db": float, "outage": bool, "blocked": bool, "scene_id": int}.items()
    )


def test_stock_wrappers_work():
    import torch

    env = vector_wrappers.NumpyToTorch(vector_wrappers.RecordEpisodeStatistics(gym.make_vec(URBAN, 2)))
    env.reset(seed=0)
    assert env.step(torch.zeros(2, 2, dtype=torch.int64))[0]["geometry"].shape == (2, 3, 64, 64)
    env = gym.make_vec(URBAN, 2, max_episode_steps=1, autoreset_mode="SameStep", dense_final_obs=True)
    env.reset(seed=0)
    assert torch.is_tensor(vector_wrappers.NumpyToTorch(env).step(torch.zeros(2, 2))[-1]["final_obs"]["events"])
    assert vector_wrappers.FlattenObservation(gym.make_vec(ROADSIDE, 2)).reset()[0].shape == (2, 8266)
    assert gym.wrappers.FrameStackObservation(gym.make(ROADSIDE), 4).reset()[0]["heatmap"].shape == (4, 2, 64, 64)


def test_a_spec_survives_json():
    env = gym.make(HIGHWAY, radio={"tx_power_dbm": 27}, scene={"user_speed_mps": (20, 25)}, max_episode_steps=9)
    rebuilt = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert rebuilt.unwrapped.config == env.unwrapped.config
    assert rebuilt.spec.max_episode_steps == 9


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("batch", [None, 40])
def test_a_copy_keeps_the_episode_and_branches(clone, batch):
    settings = {"max_episode_steps": 4, "observations": QUICK}
    env = gym.make_vec(HIGHWAY, batch, **settings) if batch else gym.make(HIGHWAY, **settings)
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(3)]
    env.step(actions[0])
    twin, stray = clone(env), clone(env)
    stray.step(actions[2])
    for action in actions:
        assert_same(twin.step(action)[0], env.step(action)[0])
    assert_same(twin.reset()[0], env.reset()[0])


def _step_in_child(env, queue):
    queue.put(env.step(np.zeros(64, int))[1])


def test_a_threaded_env_survives_a_fork():
    env, *_ = start(ROADSIDE, 64, threads=2)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.Process(target=_step_in_child, args=(env, queue), daemon=True).start()
    np.testing.assert_array_equal(queue.get(timeout=60), env.step(np.zeros(64, int))[1])


def test_spawned_workers_work():
    env = gym.make_vec(ROADSIDE, 2, "async", vector_kwargs={"context": "spawn"})
    assert_same(env.reset(seed=0)[0], gym.make_vec(ROADSIDE, 2).reset(seed=0)[0])
    env.close()


def test_memory_stays_flat_and_bounds_are_built_only_on_demand():
    env, *_ = start(HIGHWAY, 32, max_episode_steps=5)
    assert "observation_space" not in vars(env)
    tracemalloc.start()
    held = []
    for _ in range(3):
        for _ in range(60):
            env.step(np.zeros((32, 2), int))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 20_000


@pytest.mark.filterwarnings("ignore:invalid value")
def test_unchecked_actions_cannot_reach_outside_the_codebook():
    env, *_ = start(ROADSIDE, 3, validate_actions=False)
    assert set(env.step(np.array([np.nan, -7, 1e3]))[-1]["link"]) == {0, 63}


def test_masks_rule_out_absent_stations():
    env, obs, _ = start(URBAN, 32, probes=1, observations=["truth_sinr_db"])
    links = (obs["truth_sinr_db"].reshape(32, 4, 8).max(-1) > -40).repeat(8, 1)
    assert not links.all()
    np.testing.assert_array_equal(env.action_masks(), np.hstack([links, np.ones((32, 6), bool), links]))


def test_the_core_needs_no_torch():
    program = (
        "import sys, isac_train; sys.modules['torch'] = None;"
        f"isac_train.benchmark({ROADSIDE!r}, ['oracle', 'sweep-olla'], 2, progress=False)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_analysis_before_reset_is_refused():
    with pytest.raises(gym.error.ResetNeeded):
        isac_gym.radar_cube(gym.make(HIGHWAY))
