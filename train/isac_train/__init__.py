"""The command line, the benchmark, datasets and training of isac-gym."""
