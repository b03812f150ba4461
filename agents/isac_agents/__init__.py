"""Reference, classical and learned agents for isac-gym."""

from typing import Any

from isac_agents.agent import Agent
from isac_agents.registry import AGENTS, load, needing_torch

__all__ = ["AGENTS", "Agent", "load", "predict_coverage"]


def __getattr__(name: str) -> Any:
    if name != "predict_coverage":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return needing_torch(name, "isac_agents.coverage.model:predict_coverage")
