"""The model file: read, check, write; importing and fetching other people's models."""
