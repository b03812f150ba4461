"""The benchmark: playing, metrics, sweeps, tables and plots."""
