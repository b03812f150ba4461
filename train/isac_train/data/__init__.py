"""Rollout datasets: collecting, loading and exporting them."""
