"""The papers' experiments, run on our worlds."""
