"""The daemon's sources. Each runs in its own thread, fills its own feed and fails alone."""
