"""Pictures of an episode: the street from above, what the station senses, and its rate against the oracle's."""

from isac_gym.render.viewer import RENDER_FPS, RENDER_MODES, Viewer

__all__ = ["RENDER_FPS", "RENDER_MODES", "Viewer"]
