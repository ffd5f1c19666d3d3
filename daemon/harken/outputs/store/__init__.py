"""The store as one of the daemon's outputs."""
