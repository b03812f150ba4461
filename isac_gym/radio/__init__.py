"""Blockage, paths, beams, SINR and rate."""
