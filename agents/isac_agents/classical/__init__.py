"""Model-based agents, in NumPy and kernels."""
