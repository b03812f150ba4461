"""Scenes from a user's own street. This needs the extra "street"."""
