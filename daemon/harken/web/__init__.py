"""The dashboard: a subscriber in its own process, which also reads the store."""
