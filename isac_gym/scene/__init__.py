"""Scenes, and the worlds that generate them."""
