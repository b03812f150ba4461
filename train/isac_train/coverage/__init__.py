"""Coverage maps to learn from, real and generated, and the scoring of predictions."""
