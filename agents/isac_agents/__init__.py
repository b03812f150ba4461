"""Reference, classical and learned agents for isac-gym."""

from isac_agents.agent import Agent
from isac_agents.coverage import predict_coverage
from isac_agents.registry import AGENTS, load

__all__ = ["AGENTS", "Agent", "load", "predict_coverage"]
