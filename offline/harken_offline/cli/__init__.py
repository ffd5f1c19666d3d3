"""The offline commands. Each imports its work inside `run`, so `--help` needs no torch."""
