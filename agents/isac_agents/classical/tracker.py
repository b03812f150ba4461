"""The strongest model-based agent: fuse the sensors into tracks, and pick the action of highest expected rate."""

from typing import Any

import numpy as np
from pydantic import Field

from isac_agents.adaptation import TargetOutage, by_expected_rate, by_sinr, by_target_outage, pick
from isac_agents.agent import Observation
from isac_agents.classical.echo_tracks import rig_of, take_echoes
from isac_agents.classical.model_based import ModelBased
from isac_agents.classical.object_tracks import Motion
from isac_agents.peaks import PeakFinder
from isac_gym import HIGHWAY, ROADSIDE, URBAN
from isac_gym.settings import Decibels, Positive

PEAKS = 8
# Tuned on validation scenes.
TUNED: dict[str, dict[str, Any]] = {HIGHWAY: {}, ROADSIDE: {}, URBAN: {"particles": 32}}


class Options(Motion):
    particles: int = Field(16, ge=1, le=1024)
    blur_bins: Positive = 0.03  # the error of a peak, however strong
    model_error_db: Positive = 0.3  # the error of a particle's SINR
    target_outage: TargetOutage = None
    backoff_db: Decibels | None = None  # a fixed margin below the mean forecast, in place of either rule


class Tracker(ModelBased):
    Options = Options

    def defaults(self) -> dict[str, Any]:
        return super().defaults() | TUNED[self.env_id]

    def needs(self) -> tuple[str, ...]:
        """Whichever of the world's own sensors it can use."""
        config, has = self.config, set(self.config.observations)
        echoes = "heatmap" in has and config.scene.counts.stations == 1 and not config.radio.sectored
        unused = {"objects", "quality"} if echoes and "objects" not in has else set()
        return ("heatmap", "last_action") * echoes + tuple(name for name in super().needs() if name not in unused)

    def prepare(self) -> None:
        options = self.options
        if options.target_outage and options.backoff_db is not None:
            raise ValueError("give target_outage or backoff_db, not both")
        if not self.config.has_mcs and (options.target_outage or options.backoff_db is not None):
            raise ValueError("target_outage and backoff_db need a world with an MCS")
        self.particles, self.finder, self.rig = options.particles, PeakFinder(self.config, PEAKS), rig_of(self.config)
        super().prepare()

    def refine(self, obs: Observation, tracks: np.ndarray, bodies: np.ndarray) -> None:
        if "heatmap" in obs:
            peaks, beam, alone = self.finder(obs["heatmap"]), self.last_link(obs).astype(float), "objects" not in obs
            self.device.run(len(peaks), take_echoes, tracks, bodies, peaks, beam, self.options.blur_bins, alone, self.rig)

    def decide(self, obs: Observation, tracks: np.ndarray, links: np.ndarray, sinr_db: np.ndarray) -> np.ndarray:
        options, mcs = self.options, np.zeros(len(links), np.int64)
        if not self.config.has_mcs:
            best = np.log1p(10 ** (sinr_db / 10)).mean(-1).argmax(1)
        elif options.backoff_db is not None:
            best, mcs = by_sinr(sinr_db.mean(-1) - options.backoff_db, self.thresholds_db)
        elif options.target_outage:
            std_db = np.hypot(sinr_db.std(-1), options.model_error_db)
            best, mcs = by_target_outage(sinr_db.mean(-1), std_db, options.target_outage, self.thresholds_db)
        else:
            margin = (sinr_db[..., None] - self.thresholds_db) * np.float32(1.7 / options.model_error_db)
            best, mcs = by_expected_rate(0.5 + 0.5 * np.tanh(margin / 2).mean(-2), self.config.rate.efficiencies)
        link = pick(links, best)
        if "heatmap" in obs:  # until the user's echo is found, stay on the beam of initial access
            link = np.where(tracks[:, 0, 1, 0] > 0, link, self.last_link(obs))
        return self.action(link, mcs)
