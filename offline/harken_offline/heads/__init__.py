"""Heads: small models from an embedding to scores. Their targets run from 0 to 1."""
