"""The state folder: a SQLite database of events and listening effort, and short clips."""
