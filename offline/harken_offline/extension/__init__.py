"""Add classes to a finished model, or correct its own, without its original audio."""
