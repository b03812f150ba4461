"""What the training loop asks of a recipe."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from isac_agents.learned.base import LearnedAgent
from isac_gym.settings import Settings


class Task(NamedTuple):
    agent: LearnedAgent  # its network is the one to train, and its `env_kwargs` name the world
    settings: Any
    data: Path | None
    pretrained: bool
    seed: int


class Recipe(ABC):
    Settings: ClassVar[type[Settings]]  # with a field `architecture`
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    default_minutes: ClassVar[float]
    may_differ: ClassVar[tuple[str, ...]] = ()  # parts of the agent's `fit` that fine-tuning can change
    optimizer: torch.optim.Optimizer

    def __init__(self, task: Task) -> None:
        self.task, self.agent, self.settings = task, task.agent, task.settings
        self.rng = np.random.default_rng(task.seed)

    @abstractmethod
    def update(self, progress: float) -> dict[str, float]:
        """Do a little training, `progress` of the way through the budget, and return figures to log."""

    def pictures(self) -> dict[str, np.ndarray]:
        """RGB images for TensorBoard."""
        return {}

    def descend(self, loss: torch.Tensor, learning_rate: float) -> None:
        """One step of the optimizer."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(self.agent.network.parameters(), 1.0).isfinite():
            self.optimizer.step()


def one_cycle(progress: float) -> float:
    """The share of the peak learning rate: a short rise, then half a cosine."""
    return min(0.02 + progress / 0.03, 0.505 + 0.495 * math.cos(math.pi * min(progress, 1)))
