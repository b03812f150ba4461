"""Agents with trained weights. They need torch."""
