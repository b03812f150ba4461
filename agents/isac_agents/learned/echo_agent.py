"""What `wm4isac` and `beam-rnn` share: they see heatmaps, their own beams and the scatter map, through one network."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from isac_agents.agent import Memory, Observation
from isac_agents.learned.base import LearnedAgent
from isac_agents.learned.world_model import model
from isac_agents.learned.world_model.heads import TOKENS, Scores
from isac_agents.learned.world_model.memory import Belief


class Recall(NamedTuple):
    """The `state` of `predict`. `h` and `c` are the LSTM's from before it took in `latent`."""

    h: np.ndarray
    c: np.ndarray
    next_h: np.ndarray
    next_c: np.ndarray
    latent: np.ndarray
    beams: np.ndarray  # (batch, 2): those that lit the frame before and this one; -1 before the first frame
    scatter_tokens: np.ndarray


class EchoAgent(LearnedAgent):
    Architecture = model.Architecture

    def needs(self) -> tuple[str, ...]:
        return ("heatmap", "scatterers", "last_action")

    def build_network(self) -> torch.nn.Module:
        return model.WorldModel(self.config, self.architecture)

    def fit(self) -> dict[str, Any]:
        radio, radar = self.config.radio, self.config.radar
        shapes = {"radio.antennas": radio.antennas, "radar.symbols": radar.symbols, "radar.range_bins": radar.range_bins}
        return shapes | {"rate.model": self.config.rate.model}

    def blank_memory(self, batch: int) -> Memory:
        sizes = [self.architecture.hidden] * 4 + [self.architecture.latent_size]
        tokens = np.zeros((batch, self.config.radio.beams, TOKENS, 3), np.float32)
        return Recall._make([*(np.zeros((batch, n), np.float32) for n in sizes), np.full((batch, 2), -1, "f4"), tokens])

    @torch.inference_mode()
    def encode(self, obs: Observation) -> np.ndarray:
        """The latents of a batch of observations (eq. 10)."""
        beam, vision = self.last_link(obs), self.network.vision
        measured = self.tensor(vision.measure(np.ascontiguousarray(obs["heatmap"]), beam))
        return vision.encode(measured, self.tensor(beam).float())[0].cpu().numpy()

    @torch.inference_mode()
    def act(self, obs: Observation, memory: Memory, deterministic: bool) -> np.ndarray:
        recall, beam = Recall._make(memory), self.last_link(obs)
        first = recall.beams[:, 1] < 0
        if first.any():
            recall.scatter_tokens[first] = self.network.heads.scatter_tokens(obs["scatterers"][first])
        recall.beams[:] = np.column_stack([np.where(first, beam, recall.beams[:, 1]), beam])
        recall.h[:], recall.c[:], recall.latent[:] = recall.next_h, recall.next_c, self.encode(obs)
        belief, state = self._believe(recall)
        recall.next_h[:], recall.next_c[:] = (part[0].cpu().numpy() for part in state)
        return self.decide(self.network.heads(belief, self.tensor(recall.scatter_tokens)), deterministic)

    def _believe(self, recall: Recall) -> tuple[Belief, tuple[Tensor, Tensor]]:
        previous, beam = self.tensor(recall.beams).split(1, 1)
        state = self.tensor(recall.h[None]), self.tensor(recall.c[None])
        return self.network.remember(self.tensor(recall.latent[:, None]), beam, previous, state)

    @abstractmethod
    def decide(self, scores: Scores, deterministic: bool) -> np.ndarray:
        """The actions, given one step's scores of all beams."""
